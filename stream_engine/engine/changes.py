"""What becomes of learned state when the settings change."""

import functools
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import msgspec
import numpy as np

from stream_connectors.errors import InputError
from stream_engine.compiled.kernel import Array
from stream_engine.config.engine import Config, Horizon
from stream_engine.engine.stages import Stages
from stream_engine.market.inputs import inputs_of
from stream_engine.records.lanes import Lanes

# Nothing learned depends on these.
_FREE = (
    "cost_bps",
    "spread_bps",
    "latency",
    "bar_grace",
    "min_confidence",
    "max_symbols",
    "candle_time",
    "network.forgetting",
)
# State is carried over a change of these, as far as it still applies.
_CARRIED = ("horizon", "basket", "features", "neighbours.k")


def check_fits(stored: Config, given: Config) -> None:
    """Refuses settings under which nothing that was learned would apply."""
    old, new = _fixed_settings(stored), _fixed_settings(given)
    if not set(_horizons(stored)) & set(_horizons(given)):
        old["horizon"], new["horizon"] = (_listed(config.horizons) for config in (stored, given))
    if changes := [f"{name} {old[name]}, not {new[name]}" for name in old if old[name] != new[name]]:
        raise InputError(
            f"the stored state was learned with {' and '.join(changes)}; "
            "go on with the stored settings, or start afresh with another --state"
        )


def same_layout(stored: Config, given: Config) -> bool:
    old, new = ((_horizons(each), each.baskets, each.features, each.neighbours.k) for each in (stored, given))
    return old == new


def describe_changes(stored: Config, given: Config) -> list[str]:
    """In sentences: what starts afresh, and what is dropped."""
    sentences = []
    for kind, old, new in zip(("horizon", "feature"), _parts(stored), _parts(given), strict=True):
        sentences += [f"The {kind} {label!r} starts afresh." for key, label in new.items() if key not in old]
        sentences += [f"The {kind} {label!r} is dropped." for key, label in old.items() if key not in new]
    members = dict.fromkeys(
        member for each in (stored, given) for basket in each.baskets for member in basket
    )
    if moved := [member for member in members if _basket(stored, member) != _basket(given, member)]:
        sentences.append(f"The basket of {_listed(moved)} has changed, so what depends on it starts afresh.")
    if stored.trading_terms != given.trading_terms:
        sentences.append("The backtest starts afresh, as latency, spread_bps or bar_grace has changed.")
    return sentences


def carry_over(old: Stages, new: Stages, symbols: Sequence[str], slots: range) -> None:
    """`old` holds just these symbols. In `new` they get the slots, which are blank."""
    shared = Lanes(new.config).shared_with(Lanes(old.config))
    shared["column"] = _pairs(new.config.features, old.config.features)
    shared["input"] = _pairs(*([each.name for each in inputs_of(stages.config)] for stages in (new, old)))
    rebasketed = [_basket(old.config, symbol) != _basket(new.config, symbol) for symbol in symbols]
    for name in new.by_name.keys() & old.by_name.keys():
        stage, earlier = new.by_name[name], old.by_name[name]
        notes = type(stage.state).__annotations__.values()
        for note, array, blank, source in zip(notes, stage.state, stage.blank, earlier.state, strict=True):
            target, kinds = array[slots.start : slots.stop], getattr(note, "__metadata__", ())
            _copy_shared(target, source, [None, *map(shared.get, kinds)])
            if "basket" in kinds or stage.of_basket:
                target[rebasketed] = blank
        stage.carry_from(earlier, slots, shared, rebasketed)


def _pairs(here: Sequence[str], there: Sequence[str]) -> Array:
    """The places of the names that both have."""
    pairs = [(place, there.index(name)) for place, name in enumerate(here) if name in there]
    return np.array(pairs, int).reshape(-1, 2).T


def _copy_shared(target: Array, source: Array, axes: list[Array | None]) -> None:
    """`axes` has pairs of places for the first axes. Any other axis is copied from its start."""
    picks = [
        np.tile(np.arange(min(room, held)), (2, 1)) if pairs is None else pairs[:, pairs[0] < room]
        for room, held, pairs in zip_longest(target.shape, source.shape, axes[: target.ndim])
    ]
    here, there = (np.ix_(*side) for side in zip(*picks, strict=True))
    target[here] = source[there]


def _horizons(config: Config) -> list[Horizon]:
    return list(map(Horizon.of, config.horizons))


def _parts(config: Config) -> list[dict[Any, Any]]:
    """The labels of the horizons and of the features, each under what it is known by."""
    return [
        dict(zip(_horizons(config), config.horizons, strict=True)),
        {name: name for name in config.features},
    ]


def _basket(config: Config, symbol: str) -> tuple[str, ...]:
    return _baskets_by_member(config).get(symbol, ())


@functools.lru_cache(maxsize=2)
def _baskets_by_member(config: Config) -> dict[str, tuple[str, ...]]:
    return {member: basket for basket in config.baskets for member in basket}


def _listed(items: Sequence[object]) -> str:
    return ", ".join(map(repr, items))


def _fixed_settings(config: Config) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, value in msgspec.to_builtins(config).items():
        if isinstance(value, dict):
            settings |= {f"{name}.{inner}": repr(item) for inner, item in value.items()}
        else:
            settings[name] = repr(value)
    return {name: value for name, value in settings.items() if name not in _FREE + _CARRIED}
