"""Draws a board: in place on a terminal, and as plain lines elsewhere."""

import asyncio
import time
from collections.abc import Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from stream_engine.evaluation.wording import ABSENT, percent, printable
from stream_engine.service.health.messages import Status
from stream_engine.view.board import Board, Track

FRAME_SECONDS = 0.25
LINES_SECONDS = 2.0
STALE_SECONDS = 10.0  # a forecast heard longer ago is shown with its age

_BLOCKS = "▁▂▃▄▅▆▇█"
_FORECASTS = {1: ("▲ up", "bold green"), -1: ("▼ down", "bold red"), 0: ("none", "dim")}
_HEALTH_STYLES = {"ok": "green", "warming_up": "yellow", "waiting": "yellow", "partly_quiet": "yellow"}
_UNITS = (("years", 365.25 * 86400), ("days", 86400), ("h", 3600), ("min", 60), ("s", 1))
_WIDEST_NAME = 26
_WIDEST_TREND = 40
_WIDTHS = {
    "symbol": 6,
    "trend": 5,
    "price": 9,
    "call": 6,
    "p_up": 4,
    "reason": 14,
    "skill": 7,
    "calls": 7,
    "right": 5,
}
_TEXT_COLUMNS = ("symbol", "trend", "call", "reason")


async def show(board: Board, console: Console) -> None:
    """Runs until it is cancelled."""
    await board.listening.wait()
    if console.is_interactive:
        with Live(console=console, auto_refresh=False, vertical_overflow="crop") as live:
            while True:
                live.update(render(board, console.width, console.height), refresh=True)
                await asyncio.sleep(FRAME_SECONDS)
    since = 0.0
    while True:
        await asyncio.sleep(LINES_SECONDS if since else 2 * FRAME_SECONDS)
        lines, since = list(plain_lines(board, since)), time.monotonic()
        print(*lines, sep="\n", file=console.file, flush=True)


def render(board: Board, width: int, height: int) -> RenderableType:
    heading, ranked = list(_heading(board)), board.ranked()
    shown = ranked[: max(1, height - len(heading) - 4)]
    names = [Text(printable(symbol), "bold") for symbol, _ in shown]
    gap = 2 if width >= 100 else 1
    longest = max([6, *(name.cell_len for name in names)])
    widths = _fit_columns(longest, width - len("^C"), gap)  # an echo that wrapped would shift the view
    columns = (
        Column(title, width=size, justify="left" if title in _TEXT_COLUMNS else "right", no_wrap=True)
        for title, size in widths.items()
    )
    table = Table(*columns, box=None, header_style="dim", padding=(0, gap, 0, 0))
    for name, (_, track) in zip(names, shown, strict=True):
        trend = Text(sparkline(list(track.prices), widths.get("trend", 1)), "cyan")
        cells = dict(zip(_WIDTHS, [name, trend, *_cells(track)], strict=True))
        table.add_row(*(cells[title] for title in widths))
    hidden = len(ranked) - len(shown)
    more = [Text(f"and {hidden:,} more symbols", "dim")] if hidden else []
    return Group(*heading, Text(), table, *more)


def _fit_columns(longest_name: int, width: int, gap: int) -> dict[str, int]:
    """Each column's width. A narrow terminal loses whole columns, since a cut figure says nothing."""
    widths = _WIDTHS | {"symbol": min(longest_name, _WIDEST_NAME)}

    def spare() -> int:
        return width - sum(widths.values()) - gap * len(widths)

    for title in ("calls", "right", "trend", "reason", "skill"):
        if spare() < 0:
            del widths[title]
    if "trend" in widths:
        widths["trend"] = min(widths["trend"] + spare(), _WIDEST_TREND)
    return widths


def plain_lines(board: Board, since: float) -> Iterator[str]:
    """The engines' state, and each symbol that has had a signal or a score since that monotonic time."""
    clock = time.strftime("%H:%M:%S")
    yield from (f"{clock} {line.plain}" for line in _heading(board))
    for symbol, track in board.ranked():
        if max(track.heard_at, track.scored_at) > since:
            price, call, p_up, reason, skill, calls, right = (cell.plain for cell in _cells(track))
            yield (
                f"{clock} {printable(symbol)}: price {price}, forecast {call.split()[-1]} ({reason}), "
                f"p_up {p_up}, skill {skill}, calls {calls}, right {right}"
            ).replace(ABSENT, "-")


def sparkline(prices: Sequence[float], width: int) -> str:
    if not prices:
        return ""
    stride = -(-len(prices) // width)
    points = prices[::-stride][::-1]
    low, span = min(points), max(points) - min(points)
    return "".join(_BLOCKS[round((price - low) / span * 7) if span else 3] for price in points)


def duration(seconds: float) -> str:
    unit, length = next(((unit, length) for unit, length in _UNITS if abs(seconds) >= length), ("ms", 1e-3))
    value = seconds / length
    return f"{value:z.{1 if abs(value) < 10 else 0}f} {unit}"


def _heading(board: Board) -> Iterator[Text]:
    if board.trouble:
        yield Text(f"{board.broker}: {printable(board.trouble)}", "bold red")
    elif not board.engines:
        yield Text(f"{board.broker}: no engine has reported here yet", "yellow")
    else:
        yield from (_engine_line(name, status) for name, status in sorted(board.engines.items()))


def _engine_line(name: str, status: Status) -> Text:
    line = Text.assemble((f"engine {printable(name)}: ", "bold"), no_wrap=True, overflow="ellipsis")
    if status.state == "offline" and status.shards:
        return line.append(f"offline, {status.shards_online} of {status.shards} shards up", "bold red")
    if status.state == "offline":
        return line.append("offline", "bold red")
    health = status.health or "ok"
    line.append(health.replace("_", " "), _HEALTH_STYLES.get(health, "bold red"))
    line.append(f", {status.tick_rate:,.0f} ticks/s")
    if status.lag_seconds is not None:
        line.append(f", lag {duration(status.lag_seconds)}")
    horizons = printable(",".join(map(str, status.horizons or [status.horizon])))
    return line.append(f", bar {printable(status.bar)}, horizon {horizons}", "dim")


def _cells(track: Track) -> list[Text]:
    signal, score = track.signal, track.score
    forecast, record = [Text(ABSENT)] * 4, [Text(ABSENT)] * 3
    if signal:
        call, style = _FORECASTS[signal.direction]
        age, reason = time.monotonic() - track.heard_at, signal.reason.replace("_", " ")
        if age > STALE_SECONDS:
            style, reason = "dim", f"{reason} {duration(age)} ago" if signal.direction else reason
        price = f"{signal.price:.{7 if signal.price >= 1 else 5 if signal.price >= 0.01 else 3}g}"
        forecast = [Text(price), Text(call, style), Text(f"{signal.p_up:.2f}"), Text(reason, style)]
    if score:
        right = ABSENT if score.hit_rate is None else f"{score.hit_rate:.0%}"
        record = [Text(percent(score.skill)), Text(_count(score.calls)), Text(right)]
    return forecast + record


def _count(number: int) -> str:
    return f"{number:,}" if number < 10**6 else f"{number / 10**6:.1f}M"
