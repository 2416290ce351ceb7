"""Tick fields found in a JSON message by their paths."""

import difflib
from collections.abc import Mapping
from typing import Any

from stream_connectors.errors import InputError, quoted
from stream_connectors.ticks import FIELDS, PRICES, SIDE_READERS

Path = tuple[str, ...]
_KNOWN = list(dict.fromkeys((*FIELDS, *SIDE_READERS)))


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


class FieldPaths:
    """Dotted paths such as `trade.p` or `levels.0.1`. A `*` stands for each element of an array of ticks."""

    def __init__(self, table: Mapping[str, object]) -> None:
        paths = {field: _checked(field, path) for field, path in table.items()}
        if len(paths.keys() & SIDE_READERS) > 1:
            raise InputError("[fields]: give only one of side, maker_side and buyer_maker")
        self.takes_arrays = any(path[0] == "*" or path[0].isdecimal() for path in paths.values())
        self._each = max(map(_through_last_star, paths.values()), key=len, default=())
        self._of_message: list[tuple[str, Path]] = []
        self._of_element: list[tuple[str, Path]] = []
        for field, path in paths.items():
            if "*" not in path:
                self._of_message.append((field, path))
            elif _through_last_star(path) == self._each:
                self._of_element.append((field, path[len(self._each) :]))
            else:
                raise InputError(f"[fields]: {field} must go through {'.'.join(self._each)} like the others")

    def ticks(self, message: Any) -> list[dict[str, Any]]:
        shared = {field: follow(message, path) for field, path in self._of_message}
        if not self._each:
            return [shared]
        elements = [message]
        for step in self._each:
            if step == "*":
                elements = [item for array in elements if type(array) is list for item in array]
            else:
                elements = [follow(element, (step,)) for element in elements]
        return [shared | {field: follow(item, path) for field, path in self._of_element} for item in elements]


def user_paths(table: Mapping[str, object]) -> FieldPaths:
    """The settings' paths. A field that they leave out is looked for under its own name, beside the price."""
    given = {field: _checked(field, path) for field, path in table.items()}
    beside = next((given[field][:-1] for field in PRICES if field in given), ())
    unsaid = [f for f in FIELDS if f not in given and not (f == "side" and given.keys() & SIDE_READERS)]
    # An `id` beside someone else's price may well name the instrument, and would make duplicates of all.
    return FieldPaths(
        {f: ".".join((*beside, f)) for f in unsaid if f != "id" or not given.keys() & PRICES} | dict(table)
    )


def _checked(field: str, path: object) -> Path:
    if field not in _KNOWN:
        close = difflib.get_close_matches(field, _KNOWN, n=1)
        advice = f"did you mean {close[0]}?" if close else f"the fields are {', '.join(_KNOWN)}"
        raise InputError(f"[fields]: unknown field {quoted(field)}; {advice}")
    steps: Path = ()
    if isinstance(path, str):
        steps = tuple(path.removeprefix("$.").replace("[", ".").replace("]", "").removeprefix(".").split("."))
    if not steps or "" in steps:
        raise InputError(f'[fields]: {field} must be a path in quotes, like "data.0.p", not {quoted(path)}')
    return steps


def _through_last_star(path: Path) -> Path:
    return path[: len(path) - path[::-1].index("*")] if "*" in path else ()
