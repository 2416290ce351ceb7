"""Finds the ticks in a message that has one of the vendors' shapes."""

import functools
import re
import tomllib
from collections.abc import Callable
from importlib.resources import files
from string import Template
from typing import Any

from stream_connectors.messages.paths import FieldPaths, Path, follow

Fields = dict[str, Any]

_WRAPPERS = frozenset(("stream", "hd", "tags", "metrics"))


def _test(written: str) -> tuple[Path, Callable[[str], re.Match[str] | None]]:
    path, _, pattern = written.partition("~")
    return tuple(path.split(".")), re.compile(pattern).fullmatch


def _word(value: object) -> str:
    return "" if value is None else "?" if type(value) in (list, dict) else str(value)


class _Shape:
    def __init__(self, venue: str, needs: str, fields: str) -> None:
        self.keys = {re.split("[.~]", need)[0] for need in needs.split()}
        self._venue, self._tests = venue, [_test(need) for need in needs.split() if "~" in need]
        paths, start, self._picks = {}, "", None
        for field, path in (pair.split("=") for pair in fields.split()):
            if field == "in":
                start = f"{path}."
            else:
                paths[field] = tuple((start + path.partition("~")[0]).split("."))
                self._picks = _test(path)[1] if field == "only" else self._picks
        self._paths = FieldPaths(paths) if paths else None

    def ticks(self, message: Any) -> list[Fields] | None:
        """None if the message has another shape."""
        symbol = None
        for path, matches in self._tests:
            value = follow(message, path)
            if not (found := matches(value if type(value) is str else _word(value))):
                return None
            if found.lastindex:  # Binance has its symbols in lower case there, and in upper case elsewhere
                symbol = found[1].upper()
        ticks = self._paths.ticks(message) if self._paths else []
        for tick in ticks:
            tick["venue"] = self._venue
            if symbol:
                tick.setdefault("symbol", symbol)
        return [tick for tick in ticks if self._picks(_word(tick.pop("only")))] if self._picks else ticks


@functools.cache
def _shapes() -> list[_Shape]:
    table = tomllib.loads(files("stream_connectors.meaning").joinpath("vendors.toml").read_text("utf-8"))
    return [_Shape(*(Template(it).substitute(table["shorthand"]) for it in row)) for row in table["shapes"]]


@functools.lru_cache(maxsize=256)
def _shapes_with(keys: tuple[str, ...]) -> list[_Shape]:
    return [shape for shape in _shapes() if shape.keys.issubset(keys)]


def vendor_ticks(message: Fields | list[Any]) -> list[Fields] | None:
    """The ticks in an exchange's message, which may be none; None if it has no shape that we know."""
    keys = tuple(message) if type(message) is dict else ("1", "2")
    for shape in _shapes_with(keys) if len(keys) < 64 and len("".join(keys)) < 1024 else ():
        if (ticks := shape.ticks(message)) is not None:
            return ticks
    return None


def unwrapped(message: Fields) -> list[Fields]:
    """The flat objects in the wrappers of Binance's combined streams, Databento and Telegraf."""
    if _WRAPPERS.isdisjoint(message):
        return [message]
    if "stream" in message and type(data := message.get("data")) is dict:
        return [data | {"stream": message["stream"]}]
    match message:
        case {"hd": dict(head), **rest}:
            levels = rest.pop("levels", None)
            numbered = enumerate(levels[:10] if type(levels) is list else ())
            book = {
                f"{key}_0{n}": it for n, level in numbered if type(level) is dict for key, it in level.items()
            }
            return [head | rest | book]
        case {"name": _, "timestamp": ts, "tags": dict(tags), "fields": dict(fields)}:
            return [{"ts": ts, "is_metric": True} | tags | fields]
        case {"metrics": [{"tags": _}, *_] as metrics}:
            return [flat for metric in metrics if type(metric) is dict for flat in unwrapped(metric)]
    return [message]
