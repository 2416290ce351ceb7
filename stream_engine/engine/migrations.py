"""Reads the state of each released format into today's arrays.

What a format did not have stays as it is for a new symbol. Arrays are named `stage.array.field`, and their
first axis is the symbol.
"""

from typing import Any

import numpy as np

from stream_engine.compiled.kernel import Array
from stream_engine.config.neighbours import NeighbourConfig
from stream_engine.engine.network_migration import migrate_networks
from stream_engine.engine.snapshot import Snapshot, by_field, unsound
from stream_engine.evaluation import tallies
from stream_engine.market.clock import EARLY_TICKS
from stream_engine.market.repeats import REMEMBERED
from stream_engine.models.neighbours.model import WIDEST
from stream_engine.models.neighbours.selectors import LEVEL_GRADE, build_search, top_grade
from stream_engine.models.network.model import Network
from stream_engine.records.signals import SIGNAL

_NUMBERS_1 = ("price", "p_receptors", "p_network", "p_neighbours", "p_up", "p_move", "expected_bps")
_SIGNAL_1 = np.dtype(
    [
        *[("slot", "<i4"), ("seq", "<i8"), ("ts", "<i8")],
        *[(name, "<f8") for name in _NUMBERS_1],
        *[("direction", "i1"), ("reason", "i1")],
    ]
)


def signals_of_format_1(stored: bytes) -> Array:
    """A journal's signals. They did not say how long they stand, so they have expired at once."""
    old = np.frombuffer(stored, _SIGNAL_1)
    signals = np.zeros(len(old), SIGNAL)
    signals[list(_SIGNAL_1.names or ())], signals["expires"] = old, old["ts"]
    return signals


class _Move:
    """Copies stored arrays to their new places, and refuses any that does not have the shape of its place."""

    def __init__(self, stored: dict[str, Array], targets: dict[str, Array]) -> None:
        self.stored, self.targets = stored, targets

    def __getitem__(self, name: str) -> Array:
        if name not in self.stored:
            raise unsound(f"{name!r} is missing")
        return self.stored[name]

    def put(self, name: str, values: Array, *index: Any) -> None:
        target = self.targets[name][(slice(None), *index)]
        if values.shape != target.shape or not np.can_cast(values.dtype, target.dtype, "same_kind"):
            raise unsound(f"{name} has the wrong shape or type")
        target[...] = values

    def fields(self, old: str, new: str, names: str, *index: Any) -> None:
        for name in names.split():
            self.put(f"{new}.{name}", self[f"{old}.{name}"], *index)

    def same(self, prefix: str, names: str, *index: Any) -> None:
        self.fields(prefix, prefix, names, *index)


def migrate(snapshot: Snapshot, targets: dict[str, Array], network: Network, slots: range) -> None:
    """Format 1 had one horizon, in steps. It becomes the first lane, and its rings that lane's places."""
    move, horizon = _Move(by_field(snapshot.arrays), targets), snapshot.config.horizon
    if not isinstance(horizon, int):
        raise unsound("its horizon is not a number of steps")
    try:
        if snapshot.config.basket_width > WIDEST:
            _narrow_windows(move, snapshot.config.neighbours)
        for part in (_market, _queue, _receptors, _neighbours, _decision, _scores):
            part(move, horizon)
        migrate_networks(move.__getitem__, network, slots, horizon)
    except (IndexError, ValueError) as error:  # from sums of arrays whose shapes do not agree
        raise unsound(str(error).removeprefix("the state is damaged: ").split(";")[0]) from None


def _market(move: _Move, horizon: int) -> None:
    move.same("bars.book", "bid ask bid_size ask_size last_trade price quote_ts price_is_mid")
    move.same("bars.bar", "seq ticks end volume trade_price net_buys")
    move.same("bars", "basket_now basket_before")
    move.same("moves.path", "price price_before_jump clock unbroken_since spacing spacings moves")
    move.same("moves.path", "usual_move square_move moving_share")
    move.same("moves", "basket_variance")
    move.same("features.window", "running age trades usual_size usual_root_size")
    move.same("features.window", "below_high above_low", slice(2))
    move.same("features.window", "quotes spread usual_spread")

    # The last step's time is the best that is known of the last tick's.
    ts, seq = move["moves.path.clock"], move["bars.bar.seq"]
    for name in ("clock.ts", "clock.priced_ts", "history.trade_ts", "history.quote_ts"):
        move.put(f"order.{name}", ts)
    for name in ("book.price_ts", "bar.ts"):
        move.put(f"bars.{name}", ts)
    # Its ticks count as too old to be remembered, so any that come again are taken for repeats.
    move.put("order.history.ticks", np.where(seq > 0, REMEMBERED + 1, 0))
    move.put("order.seen.clock", np.repeat(ts[:, None], REMEMBERED, axis=1))
    move.put("order.clock.ticks", np.where(seq > 0, seq + EARLY_TICKS, 0))
    move.put("order.clock.spacing", move["moves.path.spacing"])
    move.put("order.tally.repeats", move["bars.bar.duplicates"])
    move.put("order.ids", move["bars.recent_ids"])
    move.put("order.history.ids", move["bars.book.ids_seen"])
    move.put("order.history.highest_id", move["bars.book.highest_id"])


def _queue(move: _Move, horizon: int) -> None:
    """The steps that were waiting are still scored. The costly models do not study them."""
    seq, own = move["bars.bar.seq"], slice(horizon)
    waiting = seq[:, None] - (seq[:, None] - np.arange(horizon)) % horizon
    for name in ("entered", "last_seq"):
        for lane in range(move.targets["queue.cursors.entered"].shape[1]):
            move.put(f"queue.cursors.{name}", seq, lane)
    for name in ("settled", "handed_out"):
        move.targets[f"queue.cursors.{name}"][:] = seq[:, None]
        move.put(f"queue.cursors.{name}", np.maximum(seq - horizon, 0), 0)
    move.put("queue.cursors.trial_due", (seq + horizon - 1) // horizon * horizon + 1, 0)
    move.put("queue.pending.seq", np.maximum(waiting, 0), own)
    move.put("queue.pending.due", waiting + horizon, own)
    move.put("queue.pending.price", move["outcomes.waiting.price"], own)
    move.put("queue.pending.overlap", np.full(waiting.shape, float(horizon)), own)
    move.put("queue.pending.is_trial", (waiting - 1) % horizon == 0, own)


def _receptors(move: _Move, horizon: int) -> None:
    move.same("receptors", "sequence matches strengths members gaps random counts inverse_norms")
    move.same("receptors", "shapes", slice(None), slice(move["receptors.strengths"].shape[1]))
    move.same("receptors.segmenter", "last_move roughness moves mean_slope mean_duration segments")
    move.same("receptors.segmenter", "least_slope greatest_slope duration path")
    move.same("receptors.clock", "part steps_in_part stored")
    move.same("receptors", "outcomes", 0)
    move.fields("receptors.clock", "receptors", "settled p_up", 0)
    seqs, due = move.targets["receptors.seqs"], move["receptors.clock.due"]
    for slot, stored in enumerate(move["receptors.clock.stored"].tolist()):
        for number in range(max(stored - due.shape[1], 0), stored):
            seqs[slot, number % seqs.shape[1]] = max(due[slot, number % due.shape[1]] - horizon, 0)


def _narrow_windows(move: _Move, config: NeighbourConfig) -> None:
    """A window had every member of a basket. It keeps those that have the first seats, in finer grades."""
    search, length = build_search(config, config.windows), max(config.windows)
    members = move["neighbours.status.members"].clip(1)
    kept = np.minimum(members, WIDEST)[:, None]
    lags, seats = np.divmod(np.arange(length * WIDEST), kept)
    entries = lags * members[:, None] + seats
    finer = np.array(
        [top_grade(search, min(m, WIDEST)) / max(top_grade(search, m), 1) for m in members.tolist()]
    )
    for name, axis, level in (
        ("window", 1, 0),
        ("columns", 1, LEVEL_GRADE),
        ("asked_windows", 2, LEVEL_GRADE),
    ):
        old = np.moveaxis(move[f"neighbours.{name}"], axis, -1)
        spread = (slice(None), *[None] * (old.ndim - 2))
        grades = np.take_along_axis(old, entries[spread], -1).astype(float) - level
        grades = np.ceil((abs(grades) - 0.5) * finer[spread][..., None]).clip(0, LEVEL_GRADE - 1) * np.sign(
            grades
        )
        move.stored[f"neighbours.{name}"] = np.moveaxis((grades + level).astype(old.dtype), -1, axis)
    move.stored["neighbours.status.members"] = kept[:, 0]


def _neighbours(move: _Move, horizon: int) -> None:
    move.same("neighbours.status", "last_stored written members bound")
    move.same("neighbours", "window columns times distances rungs")
    move.same("neighbours", "outcomes weights", 0)
    move.same("neighbours.panels", "trust with_outcome with_itself with_other", 0)
    move.put("neighbours.reached", move["neighbours.status.written"], 0)
    move.put("neighbours.p_up", move["neighbours.status.p_up"], 0)
    number = move["neighbours.status.asked"]
    present = np.arange(len(number)), number % horizon
    move.put("neighbours.asked.number", number)
    move.put("neighbours.asked.ts", move["neighbours.asked.ts"][present])
    move.put("neighbours.asked.sign", move["neighbours.asked.sign"][present])
    move.put("neighbours.query", move["neighbours.asked_windows"][present])
    move.put("neighbours.votes", move["neighbours.asked_votes"][present], 0)


def _decision(move: _Move, horizon: int) -> None:
    opinions = slice(move.targets["mixer.latest"].shape[2])
    move.fields("mixer.forecasts", "mixer", "chances")
    move.fields("mixer.forecasts", "mixer", "log_odds", slice(None), opinions)
    move.same("mixer", "trust", 0)
    move.same("mixer", "weights", 0, opinions)
    move.targets["mixer.covariance"] /= 20  # the weights that are new start nearly still, and loosen in time
    move.same("mixer", "covariance", 0, opinions, opinions)
    move.put("mixer.mean_sizes", move["mixer.loudness"], 0)

    move.put("magnitude.busy", move["magnitude.symbol.busy"])
    move.put("magnitude.slope.products", move["magnitude.symbol.agreement"], 0)
    move.put("magnitude.slope.squares", move["magnitude.symbol.boldness"], 0)
    move.same("magnitude.forecasts", "cell unit lean")
    for old, new in (("symbol.overall", "overall"), ("cells", "cells")):
        move.fields(f"magnitude.{old}", f"magnitude.{new}", "moved size", 0)
        for count in ("seen", "moves"):  # they were counted with their overlap
            move.put(f"magnitude.{new}.{count}", move[f"magnitude.{old}.{count}"] / horizon, 0)

    move.same("gate.test", "against_coin against_base_rate trials lean", 0)
    move.put("gate.forecasts", move["scorekeeper.pending.p_up"])
    move.same("gate.latest", "seq ts price p_up p_move expected_bps direction reason", 0)
    move.same("gate.latest", "p_receptors p_network p_neighbours", 0)
    move.put("gate.latest.expires", move["gate.latest.ts"], 0)


def _scores(move: _Move, horizon: int) -> None:
    """The record of skill stays. Earnings were tallied by other rules, and start afresh."""
    move.same("scorekeeper.record", "block block_steps price reason quoted_steps last_change scored", 0)
    move.same("scorekeeper.record", "outcome_sum momentum_sum", 0)
    move.same("scorekeeper.pending", "p_up base_rate_lean momentum_lean last_change direction")
    move.same("scorekeeper", "bins", 0)
    blocks, ts, skill = move["scorekeeper.blocks"], move["moves.path.clock"], slice(tallies.SEPARATE)
    move.put("scorekeeper.blocks", blocks[:, :, skill], 0, slice(None), skill)
    move.put("scorekeeper.blocks", blocks[:, :, tallies.SCORED] / horizon, 0, slice(None), tallies.SEPARATE)
    move.put("scorekeeper.record.ts", ts, 0)
    move.put("scorekeeper.starts", np.repeat(ts[:, None], tallies.BLOCKS, axis=1), 0)  # blocks had no times

    moves = move["scorekeeper.record.moves"]
    move.put("spread.estimates.moves", np.nan_to_num(moves).clip(0, 1e18).astype(np.int64), 0)
    for name in ("size", "square", "product"):
        move.put(
            f"spread.estimates.mean_{name}", move[f"scorekeeper.record.{name}_sum"] / np.maximum(moves, 1), 0
        )
    # The mean change stands in for the estimate until the price next moves.
    move.put("spread.estimates.bps", 1e4 * move.targets["spread.estimates.mean_size"][:, 0], 0)
    move.put("spread.estimates.price", move["bars.book.last_trade"], 0)
