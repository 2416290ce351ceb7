"""The lanes of the queue: one for each of the user's horizons, and then the inner rungs that help them."""

import numpy as np

from stream_engine.compiled.kernel import Array
from stream_engine.config.engine import Config, Horizon

MOST_PLACES = 512  # in a lane on the clock, whatever the rate of ticks
MOST_STUDIES = 64
FIRST_RUNG, LONGEST_UNTAUGHT = 3, 5  # steps, or time bars
REACH = 10  # the most that a horizon may be of the one that it learns from
NO_TEACHER = -1
_PLACES_IN_TRANSIT = 4  # a time bar's outcome is handed out a step or two after it is due

LANE = np.dtype(
    [
        ("length", "i8"),
        ("on_clock", "i8"),
        ("first_place", "i8"),
        ("places", "i8"),
        ("first_study", "i8"),
        ("studies", "i8"),
        ("spacing", "i8"),  # the least time between entries once the lane is half full
    ]
)


def rungs_for(horizons: list[Horizon], bar_ns: int) -> list[Horizon]:
    """Most of what can be foreseen happens soon, where outcomes are many. So each long horizon gets a shorter
    one to learn from, of about its square root, unless there is one within reach already.
    """
    rungs, unit = [], bar_ns if horizons[0].on_clock else 1
    if not unit:  # how many steps such a horizon has is not known
        return [Horizon(FIRST_RUNG)]
    lengths = sorted(horizon.length for horizon in horizons)
    while lengths:
        length = lengths.pop()
        if length > LONGEST_UNTAUGHT * unit and not (lengths and lengths[-1] * REACH >= length):
            rung = round((length / unit) ** 0.5) * unit
            if rung > max(lengths, default=0):
                lengths.append(rung)
                rungs.append(Horizon(rung, horizons[0].on_clock))
    return rungs[::-1]


class Lanes:
    """The lanes' places lie end to end, and so do their studies. The user's horizons come first."""

    def __init__(self, config: Config) -> None:
        self.horizons = list(map(Horizon.of, config.horizons))
        self.rungs = rungs_for(self.horizons, config.bar_ns)
        lanes = self.horizons + self.rungs
        # Each lane's teacher is the next shorter one.
        self.climb = sorted(range(len(lanes)), key=lambda lane: (lanes[lane].on_clock, lanes[lane].length))
        teachers = dict(zip(self.climb, [NO_TEACHER, *self.climb], strict=False))
        self.teachers = [teachers[lane] for lane in range(len(lanes))]
        self.table = table = np.zeros(len(self.horizons) + len(self.rungs), LANE)
        for lane, horizon in zip(table, lanes, strict=True):
            lane["length"], lane["on_clock"] = horizon
            lane["places"], lane["spacing"] = _room(horizon, config.bar_ns)
        table["studies"] = np.minimum(table["places"], MOST_STUDIES)
        table["first_place"] = np.cumsum(table["places"]) - table["places"]
        table["first_study"] = np.cumsum(table["studies"]) - table["studies"]
        self.places, self.studies = int(table["places"].sum()), int(table["studies"].sum())
        own = table[: len(self.horizons)]
        self.horizon_places, self.horizon_studies = int(own["places"].sum()), int(own["studies"].sum())

    def shared_with(self, other: "Lanes") -> dict[str, Array]:
        """For lanes, places and studies: the indexes of those that both have, here and there."""
        theirs = {key: index for index, key in enumerate(other._keys())}
        pairs = [(index, theirs[key]) for index, key in enumerate(self._keys()) if key in theirs]

        def stretches(first: str, count: str) -> Array:
            parts = [
                np.add.outer(
                    [self.table[first][own], other.table[first][far]], np.arange(self.table[count][own])
                )
                for own, far in pairs
            ]
            return np.hstack(parts)

        return {
            "lane": np.array(pairs).T,
            "place": stretches("first_place", "places"),
            "study": stretches("first_study", "studies"),
        }

    def _keys(self) -> list[tuple[str, Horizon]]:
        return [("horizon", each) for each in self.horizons] + [("rung", each) for each in self.rungs]


def _room(horizon: Horizon, bar_ns: int) -> tuple[int, int]:
    if not horizon.on_clock:
        return horizon.length, 0
    if bar_ns and horizon.length // bar_ns + _PLACES_IN_TRANSIT <= MOST_PLACES:
        return horizon.length // bar_ns + _PLACES_IN_TRANSIT, 0
    return MOST_PLACES, -(-2 * horizon.length // MOST_PLACES)
