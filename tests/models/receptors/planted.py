"""Planted patterns, written apart from the product's generator, in several readings of the paper."""

import itertools

import numpy as np

WINDOW = 400

READINGS = [
    {"prices": prices, "noise": noise, "slopes": slopes}
    for prices, noise, slopes in itertools.product(
        ("multiplied", "added", "added near zero"), ("on prices", "accumulated"), ("units", "degrees")
    )
]


def planted(seed, pairs, prices="multiplied", noise="on prices", slopes="units"):
    """Prices, and each pair's class."""
    random = np.random.default_rng(seed)

    def trends(count, low=-60, high=60):
        return [(random.uniform(low, high), random.integers(5, 31)) for _ in range(count)]

    def moves(some):
        steps = np.array([slope for slope, duration in some for _ in range(duration)])
        return np.tan(np.radians(steps)) if slopes == "degrees" else steps

    def instance(pattern):
        pattern = list(pattern)
        if random.random() < 0.3:
            for _ in range(random.integers(1, 3)):
                place, kind = random.integers(len(pattern)), random.integers(3)
                pattern[place : place + (kind != 0)] = trends(int(kind != 1))
        return moves(pattern)

    patterns = {way: [trends(max(5, round(random.normal(8, 1)))) for _ in range(5)] for way in (1, -1)}
    classes = random.choice([1, -1], pairs)
    windows = []
    for way in classes:
        first, second = (instance(patterns[way][index]) for index in random.integers(5, size=2))
        cuts = np.sort(random.integers(max(0, WINDOW - len(first) - len(second)) + 1, size=2))
        before, between = moves(trends(30))[: cuts[0]], moves(trends(30))[: cuts[1] - cuts[0]]
        windows.append(np.concatenate([before, first, between, second, moves(trends(50))])[:WINDOW])
        drift = np.zeros(1)
        while drift.sum() <= 0:
            drift = moves(trends(50, low=-30))[:WINDOW]
        windows.append(way * drift)

    steps = np.concatenate(windows)
    steps /= steps.std()
    jitter = random.normal(0, 0.1, len(steps))
    path = np.cumsum(steps + jitter) if noise == "accumulated" else np.cumsum(steps) + jitter
    if prices == "multiplied":
        return 100 * np.exp(path * 1e-4), classes
    return path - path.min() + (np.ptp(path) if prices == "added" else 10), classes
