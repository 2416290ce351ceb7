"""The base of every group of settings: frozen, typed, and strict about names."""

import difflib
from collections.abc import Mapping
from typing import Any, Self

import msgspec
import msgspec.inspect

from stream_connectors.errors import InputError, quoted


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    @classmethod
    def build(cls, values: Mapping[str, Any]) -> Self:
        """Checks plain values, such as a TOML table's, against the names, types and ranges declared."""
        known = cls.setting_names()
        for name in _dotted_names(values, known):
            if name not in known:
                raise InputError(f"unknown setting {name!r}; {_suggestion(name, known)}")
        try:
            return msgspec.convert(msgspec.to_builtins(values, enc_hook=_plain_number), cls)
        except (msgspec.ValidationError, TypeError) as error:
            fault, _, place = str(error).partition(" - at `$.")
            name = place.rstrip("`")
            if name and (given := _value_of(name, values)) is not None:
                fault = f"{fault.partition(', got')[0]}, not {quoted(given)}"
                if fault.startswith("Invalid enum value"):
                    fault = f"expected {_choices(cls, name)}, not {quoted(given)}"
            raise InputError(f"setting {name!r}: {fault}" if name else fault) from None

    @classmethod
    def setting_names(cls) -> list[str]:
        """Every name, with those of inner sections as `section.name`."""
        names = []
        for field in msgspec.structs.fields(cls):
            names.append(field.name)
            if isinstance(field.type, type) and issubclass(field.type, Section):
                names += [f"{field.name}.{inner}" for inner in field.type.setting_names()]
        return names


def _dotted_names(values: Mapping[str, Any], known: list[str]) -> list[str]:
    names = []
    for name, value in values.items():
        names.append(name)
        if isinstance(value, Mapping) and any(other.startswith(f"{name}.") for other in known):
            names += [f"{name}.{inner}" for inner in value]
    return names


def _value_of(name: str, values: Any) -> Any:
    """None for a name that is not of a single value."""
    for part in name.split("."):
        values = values.get(part) if isinstance(values, Mapping) else None
    return None if isinstance(values, Mapping) else values


def _choices(section: type[Section], name: str) -> str:
    kind: Any = msgspec.inspect.type_info(section)
    for part in name.split("."):
        kind = next(field.type for field in kind.fields if field.name == part)
    kinds = getattr(kind, "types", [kind])
    words = [repr(value) for each in kinds for value in getattr(each, "values", ())]
    return " or ".join(words + ["a list" for each in kinds if hasattr(each, "item_type")])


def _suggestion(name: str, known: list[str]) -> str:
    misplaced = [other for other in known if other.rpartition(".")[2] == name.rpartition(".")[2]]
    close = misplaced or difflib.get_close_matches(name, known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"the settings are {', '.join(known)}"


def _plain_number(value: Any) -> Any:
    if not hasattr(value, "tolist"):  # NumPy's numbers and arrays have it
        raise TypeError(f"a setting cannot be a {type(value).__name__}")
    return value.tolist()
