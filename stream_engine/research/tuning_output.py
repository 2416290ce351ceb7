"""What `tune` found: as a table, as plain values, and as a settings file."""

from typing import Any

import msgspec
import tomli_w
from rich.console import Group
from rich.table import Table
from rich.text import Text

from stream_engine.config.engine import Config
from stream_engine.evaluation.intervals import Average
from stream_engine.research.tuning import Trial, Tuning


def verdict(tuning: Tuning) -> str:
    start = f"the {_start_name(tuning)}"
    if tuning.is_better:
        return f"The winner beats {start} on the held-out part."
    if not tuning.has_skill:
        return f"The winner is no better than {start}: on the held-out part it shows no skill over a coin."
    if tuning.winner.config == tuning.start.config:
        return f"The winner is no better than {start}: no candidate beat them."
    return f"The winner is no better than {start} on the held-out part, beyond what chance would give."


def render(tuning: Tuning) -> Group:
    trials = tuning.start, tuning.winner
    table = Table("", _start_name(tuning), "winner", box=None, pad_edge=False)
    table.add_row(
        "skill, held-out part", *(f"{trial.held_out_skill.value:.2%}" for trial in trials), style="bold"
    )
    table.add_row("  95% interval", *(_interval(trial.held_out_skill) for trial in trials))
    table.add_row("  winner's gain", "", f"{tuning.gain.value:+.2%} ({_interval(tuning.gain)})")
    table.add_row("skill, searched part", *(f"{trial.searched_skill:.2%}" for trial in trials))
    table.add_row()
    for name in tuning.start.values:
        table.add_row(name, *(Text(_shown(trial.values[name])) for trial in trials))
    summary = f"{tuning.tried} candidates tried; {tuning.gain.size:,.0f} outcomes held out."
    return Group(Text(verdict(tuning), style="bold"), Text(summary), Text(), table)


def plain(tuning: Tuning) -> dict[str, Any]:
    return {
        "better": tuning.is_better,
        "verdict": verdict(tuning),
        "candidates": tuning.tried,
        "held_out_outcomes": int(tuning.gain.size),
        "gain": tuning.gain.value,
        "gain_interval": tuning.gain.interval(),
        "start": _plain_trial(tuning.start),
        "winner": _plain_trial(tuning.winner),
    }


def settings_file(tuning: Tuning, other_tables: dict[str, dict[str, Any]]) -> str:
    """The recommended settings. A winner that proved nothing is kept too, but as comments."""
    kept = {name: table for name, table in other_tables.items() if table}
    text = f"# {verdict(tuning)}\n\n{tomli_w.dumps(_changes(tuning.recommended.config) | kept)}"
    if tuning.winner.config == tuning.recommended.config:
        return text
    winner = tomli_w.dumps(_changes(tuning.winner.config))
    comments = "".join(f"# {line}".rstrip() + "\n" for line in winner.splitlines())
    return f"{text}\n# The winner's settings, which are not in use:\n#\n{comments}"


def _changes(config: Config) -> dict[str, Any]:
    """What differs from the defaults, and what the search was for."""
    changed = _differences(msgspec.to_builtins(config), msgspec.to_builtins(Config()))
    return {"horizon": config.horizon, "bar": config.bar} | changed


def _differences(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _differences(value, defaults[name]) if isinstance(value, dict) else value
        for name, value in values.items()
        if value != defaults[name]
    }


def _start_name(tuning: Tuning) -> str:
    models = {"receptors", "network", "neighbours"}
    return "given settings" if models & _changes(tuning.start.config).keys() else "defaults"


def _plain_trial(trial: Trial) -> dict[str, Any]:
    return {
        "held_out_skill": trial.held_out_skill.value,
        "held_out_interval": trial.held_out_skill.interval(),
        "searched_skill": trial.searched_skill,
        "settings": trial.values,
    }


def _interval(average: Average) -> str:
    interval = average.interval()
    return "{:.2%} to {:.2%}".format(*interval) if interval else "unknown"


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    return "unset" if value is None else str(value)
