"""RL-GRADIS: receptors that strengthen when their shape recurs, and fade when it does not."""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, inline
from stream_engine.compiled.lines import in_lines, whole_lines
from stream_engine.config.receptors import AlphabetConfig
from stream_engine.models.receptors.dtw import FAR, UNIT, blank_bank, blank_table, put, read_distances, warp

_MODULUS = 2**31 - 1  # of Lehmer's random number generator


class Alphabet(NamedTuple):
    shapes: Array  # a bank of the receptors' representatives
    strengths: Array  # firing strengths; 0 for a free place
    members: Array  # for each receptor, a bank of the subsequences in its cache
    gaps: Array  # for each receptor, the distances between those
    random: Array


class Rules(NamedTuple):
    """An AlphabetConfig as kernels read it, and their scratch space."""

    reinforcement: float
    forgetting: float
    min_strength: float
    radius: int
    initial_strength: float
    shortest: int
    table: Array
    cache: Array  # one receptor's members, in whole lines
    distances: Array  # row n: from the newest n segments to each receptor; row 0: to a cache's members


def blank_alphabet(config: AlphabetConfig) -> Alphabet:
    return Alphabet(
        in_lines(blank_bank(config.longest, config.capacity)),
        np.zeros(config.capacity),
        np.stack([blank_bank(config.longest, config.members)] * config.capacity),
        np.zeros((config.capacity, config.members, config.members), np.int32),
        np.ones(1, np.int64),
    )


def blank_sequence(config: AlphabetConfig) -> Array:
    return np.zeros((config.longest, 2), np.int16)


def rules_of(config: AlphabetConfig) -> Rules:
    width = whole_lines(max(config.capacity, config.members), np.int16)
    return Rules(
        float(config.reinforcement),
        float(config.forgetting),
        float(config.min_strength),
        int(config.radius * UNIT),
        float(config.initial_strength),
        config.shortest,
        blank_table(config.longest, width),
        in_lines(blank_bank(config.longest, config.members)),
        np.zeros((config.longest + 1, width), np.int32),
    )


@inline
def push(sequence: Array, slope: int, duration: int) -> None:
    for place in range(len(sequence) - 1, 0, -1):
        sequence[place, 0], sequence[place, 1] = sequence[place - 1, 0], sequence[place - 1, 1]
    sequence[0, 0], sequence[0, 1] = slope, duration


@inline
def match(shapes: Array, sequence: Array, length: int, rules: Rules, counts: Array) -> int:
    """Adds to each receptor's count the subsequences that end now within its radius. Returns the sum."""
    warp(sequence, length, shapes, rules.table)
    radius, total = np.int32(rules.radius), np.int32(0)
    for taken in range(rules.shortest, length + 1):
        distances = rules.distances[taken]
        read_distances(rules.table, taken, shapes, rules.shortest, distances)
        for receptor in range(len(counts)):
            within = distances[receptor] <= radius
            counts[receptor] += within
            total = np.int32(total + within)
    return int(total)


@inline
def learn(alphabet: Alphabet, sequence: Array, length: int, rules: Rules) -> None:
    """Takes in the subsequences that `match` has just measured. Call `free_faded` next."""
    kept = 1.0
    for taken in range(rules.shortest, length + 1):
        receptor = _nearest(rules.distances[taken], len(alphabet.strengths), rules.radius)
        if receptor >= 0:
            alphabet.strengths[receptor] += rules.reinforcement * (1 - alphabet.strengths[receptor])
        else:
            receptor = _found(alphabet, rules.initial_strength)
        if receptor >= 0:
            _join(alphabet, receptor, sequence, taken, rules)
        kept *= 1 - rules.forgetting
    strengths = alphabet.strengths
    for receptor in range(len(strengths)):
        strengths[receptor] *= kept


@inline
def free_faded(alphabet: Alphabet, rules: Rules) -> int:
    """Frees the place of one receptor that has faded, and returns it; -1 once there is none."""
    strengths, lengths, dead = alphabet.strengths, alphabet.shapes[-1], -1
    for receptor in range(len(strengths)):
        faded = (strengths[receptor] <= rules.min_strength) & (lengths[receptor] > 0)
        dead = max(dead, receptor if faded else -1)
    if dead >= 0:
        strengths[dead] = lengths[dead] = 0
    return dead


@inline
def _nearest(distances: Array, count: int, radius: int) -> int:
    least = np.int32(FAR)
    for receptor in range(count):
        least = min(least, distances[receptor])
    if least <= radius:
        for receptor in range(count):
            if distances[receptor] == least:
                return receptor
    return -1


@inline
def _found(alphabet: Alphabet, strength: float) -> int:
    """Tries one place, at random. Taking any free one would fill them all from one stretch of the past."""
    receptor = _draw(alphabet.random, len(alphabet.strengths))
    if alphabet.strengths[receptor] > 0:
        return -1
    alphabet.strengths[receptor] = strength
    lengths = alphabet.members[receptor, -1]
    for member in range(len(lengths)):
        lengths[member] = 0
    return receptor


@inline
def _join(alphabet: Alphabet, receptor: int, sequence: Array, length: int, rules: Rules) -> None:
    """MinSOD: the representative is the cached member with the least summed distance to the others."""
    members, gaps, distances = alphabet.members[receptor], alphabet.gaps[receptor], rules.distances[0]
    held = 0
    while held < len(gaps) and members[-1, held] > 0:
        held += 1
    place = held if held < len(gaps) else _outlier_of_two(gaps, alphabet.random)
    held = max(held, place + 1)
    put(members, place, sequence, length)
    if held > 1:
        for row in range(len(members)):
            for member in range(held):
                rules.cache[row, member] = members[row, member]
        warp(sequence, length, rules.cache, rules.table)
        read_distances(rules.table, length, rules.cache, rules.shortest, distances)
    for member in range(held):
        gaps[place, member] = gaps[member, place] = distances[member] if member != place else 0
    centre = _centre(gaps, held)
    for row in range(len(members)):
        alphabet.shapes[row, receptor] = members[row, centre]


@inline
def _centre(gaps: Array, held: int) -> int:
    centre, least = 0, FAR * held
    for member in range(held):
        total = 0
        for other in range(held):
            total += int(gaps[member, other])
        if total < least:
            centre, least = member, total
    return centre


@inline
def _outlier_of_two(gaps: Array, random: Array) -> int:
    """Of two members drawn at random, the one farther from the representative."""
    from_centre = gaps[_centre(gaps, len(gaps))]
    one = _draw(random, len(gaps))
    other = (one + 1 + _draw(random, len(gaps) - 1)) % len(gaps)
    return one if from_centre[one] >= from_centre[other] else other


@inline
def _draw(random: Array, count: int) -> int:
    random[0] = random[0] * 48271 % _MODULUS
    return int(random[0] * count >> 31)
