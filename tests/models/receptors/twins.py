"""Slow and obvious versions of the receptors' kernels."""

import math

import numpy as np


def dtw(one, other):
    """Between two sequences of (slope, duration) levels, oldest first."""
    table = np.full((len(one) + 1, len(other) + 1), np.inf)
    table[0, 0] = 0
    for i, (slope, duration) in enumerate(one):
        for j, (other_slope, other_duration) in enumerate(other):
            cost = abs(slope - other_slope) + abs(duration - other_duration)
            table[i + 1, j + 1] = cost + min(table[i, j], table[i, j + 1], table[i + 1, j])
    return table[-1, -1] / max(len(one), len(other)) / 512


def segments(moves, tolerance):
    """(slope, duration) levels of one window."""
    found, path, margins = [], [0.0], []
    roughness = mean_slope = mean_duration = last = counted = 0

    def close(duration):
        nonlocal mean_slope, mean_duration
        slope = path[duration] / duration
        mean_slope += (abs(slope) - mean_slope) / min(len(found) + 1, 48)
        mean_duration += (duration - mean_duration) / min(len(found) + 1, 256)
        shares = 0.5 + (slope / mean_slope / 5 if mean_slope else 0), duration / mean_duration / 2.5
        found.append([int(np.clip(share, 0, 1) * 256 + 0.5) for share in shares])
        path[:] = [point - path[duration] for point in path[duration:]]
        margins[:] = [margins[-1]] * (len(path) - 1)

    for move in moves:
        if move or last:
            counted += 1
            roughness += ((move - last) ** 2 - roughness) / min(counted, 128)
        last = move
        path.append(path[-1] + move)
        margins.append(tolerance * math.sqrt(roughness))
        points, steps = np.array(path[1:]), np.arange(1, len(path))
        if max((points - margins) / steps) > min((points + margins) / steps):
            close(1 + np.argmax(np.abs(points - points[-1] * steps / steps[-1])))
        elif len(points) == 255:
            close(255)
    if len(path) > 1:
        close(len(path) - 1)
    return found


class Gradis:
    def __init__(self, config):
        self.config, self.random = config, 1
        self.strengths, self.caches = {}, {}

    def draw(self, count):
        self.random = self.random * 48271 % (2**31 - 1)
        return self.random * count >> 31

    def shape(self, receptor):
        cache = self.caches[receptor]
        return min(cache, key=lambda member: round(sum(dtw(member, other) for other in cache), 12))

    def histogram(self, window):
        config, counts = self.config, np.zeros(self.config.capacity, int)
        for end in range(config.shortest, len(window) + 1):
            pieces = [window[end - n : end] for n in range(config.shortest, min(config.longest, end) + 1)]
            shapes = {receptor: self.shape(receptor) for receptor in self.strengths}
            for piece in pieces:
                near = sorted((dtw(piece, shape), receptor) for receptor, shape in shapes.items())
                near = [receptor for distance, receptor in near if distance <= config.radius]
                counts[near] += 1
                if near:
                    self.join(near[0], piece)
                elif (place := self.draw(config.capacity)) not in self.strengths:
                    self.strengths[place], self.caches[place] = config.initial_strength, [piece]
            for receptor in list(self.strengths):
                self.strengths[receptor] *= (1 - config.forgetting) ** len(pieces)
                if self.strengths[receptor] <= config.min_strength:
                    del self.strengths[receptor]
                    counts[receptor] = 0
        return counts

    def join(self, receptor, piece):
        self.strengths[receptor] += self.config.reinforcement * (1 - self.strengths[receptor])
        cache = self.caches[receptor]
        if len(cache) < self.config.members:
            cache.append(piece)
        else:
            one = self.draw(len(cache))
            other = (one + 1 + self.draw(len(cache) - 1)) % len(cache)
            cache[max(one, other, key=lambda member: dtw(cache[member], self.shape(receptor)))] = piece


def vote(stored, outcomes, histogram, k, worth):
    cosines = stored @ histogram / np.linalg.norm(stored, axis=1) / np.linalg.norm(histogram)
    grades = np.floor(cosines * 255) * (outcomes != 0)
    weights = np.where(grades >= np.sort(grades)[-k], grades, 0) / 256 * worth
    return 0.5 + 0.5 * (weights @ outcomes) / (weights.sum() + 4)


def piecewise_fit(x, y, breakpoints):
    """The least-squares line's values at x."""
    design = np.column_stack([np.ones_like(x), x, *(np.maximum(x - place, 0) for place in breakpoints)])
    return design @ np.linalg.lstsq(design, y)[0]


def muggeo_step(x, y, breakpoints):
    hinges = [np.maximum(x - place, 0) for place in breakpoints]
    jumps = [-1.0 * (x > place) for place in breakpoints]
    weights = np.linalg.lstsq(np.column_stack([np.ones_like(x), x, *hinges, *jumps]), y)[0]
    return weights[2 + len(hinges) :] / weights[2 : 2 + len(hinges)]
