"""What a backtest has earned, in room that does not grow."""

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline

BLOCKS = 128

# The sums are in basis points. Gross ones are before the stated cost, which may change.
ACCOUNT = np.dtype(
    [
        ("block", "i8"),  # the one being filled
        ("block_trades", "i8"),
        ("move", "f8"),  # of the tracked price, in the trades' direction
        ("drawdown", "f8"),  # of the net earnings, from their peak so far
        ("max_drawdown", "f8"),
        ("losses", "i8"),  # this and the next: of the evidence
        ("worst_gross", "f8"),
        ("bad_prints", "i8"),  # this and the next: trades left out
        ("splits", "i8"),
        ("timed", "i8"),  # waits of a horizon, for the value of timing
        ("timed_gain", "f8"),
    ]
)

# Sums over a run of consecutive trades. The evidence is what a verdict may rest on: it has the losses that
# the figures leave out, no gain at an estimated spread, and no trade entered at a quote that had gone.
# An entry at a quote that trailed its basket counts at the next quote.
BLOCK = np.dtype(
    [
        ("ts", "i8"),  # of the last exit
        ("trades", "f8"),
        ("gross", "f8"),
        ("evidence_trades", "f8"),
        ("evidence_gross", "f8"),
    ]
)


@inline
def open_block(account: Record, blocks: Array, ts: int) -> int:
    """The block for the next trade. When all are full, neighbours merge and blocks double in length."""
    if max(blocks[account.block].trades, blocks[account.block].evidence_trades) >= account.block_trades:
        account.block += 1
        if account.block == BLOCKS:
            for k in range(BLOCKS // 2):
                first, second = blocks[2 * k], blocks[2 * k + 1]
                second.trades += first.trades
                second.gross += first.gross
                second.evidence_trades += first.evidence_trades
                second.evidence_gross += first.evidence_gross
                blocks[k] = second
            account.block //= 2
            account.block_trades *= 2
        fresh = blocks[account.block]
        fresh.trades = fresh.gross = fresh.evidence_trades = fresh.evidence_gross = 0.0
    blocks[account.block].ts = ts
    return int(account.block)


@inline
def add_trade(account: Record, block: Record, move: float, gross: float, cost: float) -> None:
    block.trades += 1
    block.gross += gross
    account.move += move
    account.drawdown = max(account.drawdown - (gross - cost), 0.0)
    account.max_drawdown = max(account.max_drawdown, account.drawdown)


@inline
def add_evidence(account: Record, block: Record, gross: float, cost: float) -> None:
    block.evidence_trades += 1
    block.evidence_gross += gross
    account.losses += gross < cost
    account.worst_gross = min(account.worst_gross, gross)


def equity(blocks: Array, cost: float) -> Array:
    """The net earnings so far at the end of each block."""
    curve: Array = np.cumsum(blocks["gross"] - cost * blocks["trades"])
    return curve
