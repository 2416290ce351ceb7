"""Reads a settings file. Flags win over it, and it wins over the defaults."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stream_connectors.errors import InputError
from stream_engine.config.engine import Config

# Tables that say where ticks come from and signals go, and so are not the engine's.
_OTHER_TABLES = ("service", "fields", "exchange")


def load_config(
    path: Path | str | None = None, defaults: Mapping[str, Any] | None = None, **flags: Any
) -> Config:
    """The engine's settings from a TOML file. A flag that is None was not given."""
    in_file = {name: value for name, value in _read(path).items() if name not in _OTHER_TABLES}
    given = {name: value for name, value in flags.items() if value is not None}
    return Config.build({**(defaults or {}), **in_file, **given})


def load_table(path: Path | str | None, name: str) -> dict[str, Any]:
    """The file's `service`, `fields` or `exchange` table."""
    table = _read(path).get(name, {})
    if not isinstance(table, dict):
        raise InputError(f"{path}: {name!r} must be a table; put its keys under a line [{name}]")
    return table


def _read(path: Path | str | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        settings = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the settings in {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None
    if isinstance(service := settings.get("service"), dict) and "bar_grace" in service:
        settings.setdefault("bar_grace", service.pop("bar_grace"))  # the backtest needs it, in a replay too
    return settings
