"""Tick fields found in a JSON message by their paths."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from stream_connectors.errors import InputError, quoted
from stream_connectors.meaning.words import SIDE_READERS
from stream_connectors.ticks import ALL_FIELDS, DEPTH_FIELDS, PRICES

Path = tuple[str, ...]
_ROLES = [*ALL_FIELDS, "maker_side", "buyer_maker", "closed", "market"]


def follow(message: Any, path: Path) -> Any:
    """The value at a path of keys and array positions, or None."""
    for step in path:
        if type(message) is dict:
            message = message.get(step)
        elif type(message) is list and step.isdecimal() and int(step) < len(message):
            message = message[int(step)]
        else:
            return None
    return message


def _reader(paths: Mapping[str, Path]) -> Callable[[Any], dict[str, Any]]:
    """A function that gives the value at each path. Most paths are one key, which needs no walk."""
    keys = [(field, path[0]) for field, path in paths.items() if len(path) == 1]
    longer = [(field, path) for field, path in paths.items() if len(path) != 1]

    def read(message: Any) -> dict[str, Any]:
        fields, is_object = {}, type(message) is dict
        for field, key in keys:
            fields[field] = message.get(key) if is_object else follow(message, (key,))
        for field, path in longer:
            fields[field] = follow(message, path)
        return fields

    return read


class FieldPaths:
    """Paths such as `trade.p` or `levels.0.1`. A `*` stands for each element of an array of ticks."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self.takes_arrays = any(path[0] == "*" or path[0].isdecimal() for path in paths.values())
        self._each = each = max(map(_through_last_star, paths.values()), key=len, default=())
        self._of_message = _reader({field: path for field, path in paths.items() if "*" not in path})
        self._of_element = _reader({field: path[len(each) :] for field, path in paths.items() if "*" in path})
        for field, path in paths.items():
            if "*" in path and _through_last_star(path) != each:
                raise InputError(f"[fields]: {field} must go through {'.'.join(each)} like the others")

    def ticks(self, message: Any) -> list[dict[str, Any]]:
        shared = self._of_message(message)
        if not self._each:
            return [shared]
        elements = [message]
        for step in self._each:
            if step == "*":
                elements = [item for array in elements if type(array) is list for item in array]
            else:
                elements = [follow(element, (step,)) for element in elements]
        return [shared | self._of_element(item) for item in elements]


def user_paths(table: Mapping[str, object], features: Sequence[str] = ()) -> FieldPaths:
    """The settings' paths. A field that they leave out is looked for under its own name, beside the price."""
    given = {field: _checked(field, path, [*_ROLES, *features]) for field, path in table.items()}
    if len(given.keys() & SIDE_READERS) > 1:
        raise InputError("[fields]: give only one of side, maker_side and buyer_maker")
    priced = [given[field][:-1] for field in (*PRICES, "bids", "asks") if field in given]
    unsaid = {*ALL_FIELDS, *features} - ({"side"} if given.keys() & SIDE_READERS else set())
    if priced:  # beside someone else's price, an `id` may name the instrument and an `open` be the day's
        unsaid -= {"id", "open", "close_ts", "bids", "asks", *DEPTH_FIELDS}
    return FieldPaths({field: (*(priced or [()])[0], field) for field in sorted(unsaid)} | given)


def _checked(field: str, path: object, known: list[str]) -> Path:
    if field not in known:
        close = difflib.get_close_matches(field, known, n=1)
        advice = f"did you mean {close[0]}?" if close else "give a tick field, or a name in --features"
        raise InputError(f"[fields]: unknown field {quoted(field)}; {advice}")
    steps: Path = ()
    if isinstance(path, str):
        steps = tuple(path.removeprefix("$.").replace("[", ".").replace("]", "").removeprefix(".").split("."))
    if not steps or "" in steps:
        raise InputError(f'[fields]: {field} must be a path in quotes, like "data.0.p", not {quoted(path)}')
    return steps


def _through_last_star(path: Path) -> Path:
    return path[: len(path) - path[::-1].index("*")] if "*" in path else ()
