"""The error that users can mend."""

from collections.abc import Mapping


class InputError(ValueError):
    """A bad file, option, setting or tick. The message names the cause and the mend."""


class Doubt(InputError):
    """An input could be read in several ways. `settled_by` lists them, as roles by column."""

    def __init__(self, cause: str, *settled_by: Mapping[int, str]) -> None:
        super().__init__(cause)
        self.settled_by = settled_by


def quoted(value: object, limit: int = 40) -> str:
    """Users' data for a message: short, and with nothing in it that a terminal would obey."""
    if isinstance(value, list | dict):
        return "[...]" if isinstance(value, list) else "{...}"
    text = repr(value[: limit + 1] if isinstance(value, str | bytes) else value)
    return text if len(text) <= limit + 2 else f"{text[:limit]}..."
