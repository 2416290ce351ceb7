"""Decides which columns of a table give the time, and how they write it."""

import itertools
import re
import time
from collections.abc import Mapping
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_connectors.errors import Doubt
from stream_connectors.files.arrays import Array, as_text, distinct_texts, to_numpy
from stream_connectors.files.number_columns import likely_numbers
from stream_connectors.files.tables import Table, is_text, label
from stream_connectors.meaning.names import Meaning, spelling
from stream_connectors.times.columns import (
    NANOSECONDS_IN,
    TimeForm,
    read_times,
    shapes_of,
    to_utc,
    with_time_of_day,
)
from stream_connectors.times.date_order import ORDER_WORDS, decide_order
from stream_connectors.times.text import EVIDENT, ORDERS, Times, is_number, needs_order, read_text
from stream_connectors.times.values import DAY, EPOCH_UNITS, MINUTE, SECOND, find_zone, zone_in_heading

TIME_HINTS = (*ORDERS, "epoch", "excel")
_DATE_IN_NAME = re.compile(r"(?<!\d)(19|20)\d\d([-_.]?)\d\d\2\d\d(?!\d)").search
_ZONE_NAME = re.compile(r"(?<=\d)(?: |Z?\[| \[)([A-Z][A-Za-z]+(?:/[A-Za-z_-]+)+)\]?$").search


class Timing(NamedTuple):
    """A column of dates or times, perhaps with a second for the time of day."""

    forms: Mapping[int, TimeForm]
    zone: tzinfo

    def read(self, columns: Mapping[int, pa.Array]) -> Times:
        dates, *clock = (read_times(columns[column], form) for column, form in self.forms.items())
        return with_time_of_day(dates, clock[0]) if clock else dates

    def sampled(self, table: Table) -> Times:
        return self.read({column: table.sample(column) for column in self.forms})

    def roles(self) -> dict[int, str]:
        return dict(zip(self.forms, ("date", "time") if len(self.forms) == 2 else ("ts",), strict=False))


def decide_timing(
    table: Table, named: Mapping[int, Meaning], hints: Mapping[int, str], zone: tzinfo
) -> Timing | None:
    """Chooses among the columns named as times. With none, one that plainly holds dates will do."""
    named = {column: meaning for column, meaning in named.items() if _filled(table.sample(column))}
    clocks = {column: form for column in named if (form := _clock_form(table, column, named))}
    timings: list[tuple[int, Timing]] = []
    doubts = []
    for column, meaning in named.items():
        if column not in clocks:
            try:
                form = _date_form(table, column, meaning, hints.get(column))
            except Doubt as doubt:
                if clocks:
                    doubt.settled_by = tuple(
                        {column: choice[column].replace("ts", "date"), min(clocks): "time"}
                        for choice in doubt.settled_by
                    )
                doubts.append((meaning.rank, doubt))
                continue
            heading = " ".join(table.names[place] for place in (column, *clocks))
            heading += "".join(f" {it}" for it in _zones_in_rows(table))
            timing = Timing({column: form}, zone_in_heading(heading, zone))
            if written := _zone_name(table.sample(column)):
                timing = timing._replace(zone=find_zone(written[1]))
            if clocks and _resolution(timing.sampled(table)) == DAY:
                timings += [
                    (named[clock].rank, timing._replace(forms={column: form, clock: clocks[clock]}))
                    for clock in clocks
                ]
            else:
                timings.append((meaning.rank, timing))
    if len(timings) + len(doubts) > 1:
        timings = [(tier, timing) for tier, timing in timings if timing.sampled(table).good.any()] or timings[
            : not doubts
        ]
    if doubts and all(
        tier > doubts[0][0] or _resolution(timing.sampled(table)) == DAY for tier, timing in timings
    ):
        raise doubts[0][1]
    if not timings and clocks:
        raise Doubt(f"{label(table, min(clocks))} has times of day, but no column has their date")
    return _agreed(table, timings) if timings else None


def looks_like_dates(column: pa.Array) -> bool:
    if not is_text(column):
        return bool(pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))
    dated = pc.match_substring_regex(as_text(column), r"^\s*\d{1,4}[-/.]\w+[-/.]\d{2,4}\b|^\d{8}[ T]\d")
    return _mostly(to_numpy(dated, bool))


def _zones_in_rows(table: Table) -> list[str]:
    """What a column named for the zone holds, if it holds one value."""
    named = (column for column, name in enumerate(table.names) if spelling(name) in ("tz", "timezone"))
    return [zones[0] for column in named if len(zones := distinct_texts(table.sample(column))[0]) == 1]


def _zone_name(column: pa.Array) -> re.Match[str] | None:
    """The zone that follows the first time: 09:30:00 US/Eastern. A row that names another is a bad one."""
    return _ZONE_NAME(as_text(column[:1])[0].as_py()) if is_text(column) and len(column) else None


def _filled(column: pa.Array) -> bool:
    return bool(
        column.null_count < len(column)
        and (not is_text(column) or as_text(column).unique().to_pylist() != [""])
    )


def _mostly(flags: Array) -> bool:
    return bool(2 * np.count_nonzero(flags) > len(flags))


def _resolution(times: Times) -> int:
    values = times.nanoseconds[times.good]
    return next((step for step in (DAY, MINUTE, SECOND) if not (values % step).any()), 1)


def _agreed(table: Table, timings: list[tuple[int, Timing]]) -> Timing:
    """The finest time of the best tier, provided that the others of that tier say the same."""
    if len(timings) == 1:
        return timings[0][1]
    read = [(tier, timing, timing.sampled(table)) for tier, timing in timings]
    # A bare date gives way to an event's own time, even one under a less common name.
    read.sort(key=lambda it: (1.5 if _resolution(it[2]) == DAY and it[0] < 2 else it[0], _resolution(it[2])))
    (best_tier, best, ours), *others = read
    for tier, other, theirs in others:
        slack = max(SECOND, _resolution(ours), _resolution(theirs))
        gaps = to_utc(ours, best.zone)[0] - to_utc(theirs, other.zone)[0]
        apart = np.abs(gaps[ours.good & theirs.good]) >= (2 * DAY if slack == DAY else slack)
        if tier == best_tier and apart.sum() > len(apart) // 100:
            first, second = (label(table, max(timing.forms)) for timing in (best, other))
            raise Doubt(
                f"{first} and {second} both give the time, and they disagree", best.roles(), other.roles()
            )
    return best


def _whole_numbers(column: pa.Array) -> Array | None:
    """The sample's values, if most are bare whole numbers."""
    if pa.types.is_temporal(column.type):
        return None
    text = pc.ascii_trim_whitespace(as_text(column))
    whole = pc.match_substring_regex(text, r"^\d{1,18}$")
    return to_numpy(text.filter(whole).cast(pa.int64()), np.int64) if _mostly(to_numpy(whole, bool)) else None


def _clock_form(table: Table, column: int, named: Mapping[int, Meaning]) -> TimeForm | None:
    sample = table.sample(column)
    if pa.types.is_time(sample.type) or pa.types.is_duration(sample.type):
        return TimeForm("digits", None)
    if named[column].role == "date" or pa.types.is_temporal(sample.type):
        return None
    if is_text(sample) and _mostly(
        to_numpy(pc.match_substring_regex(as_text(sample), r"^\s*\d\d?:\d\d"), bool)
    ):
        return TimeForm("digits", None)
    if not any(meaning.role == "date" for meaning in named.values()):
        return None
    # Digits beside a date: 930, 93000 or 93000123. Only the longest tells which, so look until it is clear.
    longest = 0
    for part in itertools.chain([sample], table.scan(column)):
        numbers = _whole_numbers(part)
        if numbers is None:
            break
        longest = max(
            longest,
            len(str(numbers.max())),
            pc.mode(pc.binary_length(pc.ascii_trim_whitespace(as_text(part))))[0][0].as_py(),
        )
        if longest > 4 and (longest > 6 or numbers.max() >= 2400):
            break
    form = TimeForm("digits", None, next((width for width in (4, 6, 9) if 0 < longest <= width), 0))
    if form.width and read_times(sample, form).good.mean() > 0.9:
        return form
    return _count_of_day(table, column)


def _count_of_day(table: Table, column: int) -> TimeForm | None:
    """Beside a date, numbers that are no times by themselves count from midnight, in the unit that fits."""
    as_epochs, counts = read_times(table.sample(column), TimeForm()), likely_numbers(table.sample(column))
    recent = (as_epochs.nanoseconds > 10**17) & (as_epochs.nanoseconds < time.time_ns() + DAY)
    if _mostly(recent) or not _mostly(counts >= 0):
        return None
    most = max(np.nanmax(likely_numbers(part), initial=0) for part in table.scan(column))
    units = [name for name, unit in NANOSECONDS_IN.items() if most * unit <= DAY]
    return TimeForm(units[0], None) if units and most > 2400 else None  # less may be hours, or part of a day


def _date_form(table: Table, column: int, meaning: Meaning, hint: str | None) -> TimeForm:
    sample = table.sample(column)
    if hint in ("epoch", "excel") or pa.types.is_temporal(sample.type):
        return TimeForm(hint if hint == "excel" else "epoch")
    shapes = {shape.strip(): letters.shape[1] for shape, _, letters in shapes_of(as_text(sample))}
    usual = max(shapes, key=shapes.__getitem__, default=b"")
    written = _zone_name(sample)
    form = TimeForm(suffix=written[0].removeprefix("Z").lower().encode() if written else b"")
    usual = usual.removesuffix(form.suffix)
    if is_number(usual):
        form = _number_form(table, column, usual, meaning.role == "date" or hint is not None)
        if form.numbers != "digits":
            return form
    elif not needs_order(usual):
        return form._replace(order=hint or EVIDENT)
    return form._replace(order=hint or decide_order(table, column, form))


def _number_form(table: Table, column: int, shape: bytes, is_date: bool) -> TimeForm:
    sample = table.sample(column)
    if is_text(sample) and shape.endswith(b"e+00") and len(shape) <= len("1.72316E+12"):
        raise Doubt(
            f"a spreadsheet has rounded the times in {label(table, column)} to a few digits; "
            "save the file again with that column formatted as whole numbers",
            {column: "ts:epoch"},
        )
    if shape.startswith(b"0" * 14 + b"."):  # 20240102093000.5
        shape = shape[:14]
    if shape.isdigit() and (len(shape) in (8, 12, 14, 17) or (is_date and 5 <= len(shape) <= 7)):
        form = TimeForm("digits", width=8 if len(shape) == 7 else 6 if len(shape) == 5 else len(shape))
        orders = ORDERS if is_date else ORDERS[:1]
        if any(read_times(sample, form._replace(order=order)).good.mean() > 0.9 for order in orders) and not (
            len(shape) == 5 and _like_days(sample)
        ):
            return form._replace(width=form.width if form.width <= 8 else 0)
    if form_of_day := _from_midnight(table, column, shape):
        return form_of_day
    if _like_days(sample):
        if is_date or "date" in table.names[column].lower():
            return TimeForm("excel")
        if not table.is_frame:
            raise Doubt(
                f"{label(table, column)} may count days, as spreadsheets do, or seconds",
                {column: "ts:excel"},
                {column: "ts:epoch"},
            )
    numbers = None if table.is_frame else _whole_numbers(sample)
    if numbers is not None and 10**7 < numbers.max() < DAY // 10**6:
        raise Doubt(
            f"{label(table, column)} may count seconds into the early 1970s, or milliseconds from midnight, "
            "which cannot be read until the file's name has the date, as in 20240312_trades.csv",
            {column: "ts:epoch"},
        )
    return TimeForm()


def _from_midnight(table: Table, column: int, shape: bytes) -> TimeForm | None:
    """Lean counts milliseconds from midnight and LOBSTER seconds. Both put the date in the file's name."""
    named, counts = _DATE_IN_NAME(table.file_name), read_times(table.sample(column), TimeForm())
    date, most = (
        named and read_text(named[0].replace("_", "-")),
        counts.nanoseconds[counts.good].max(initial=0),
    )
    if not date or not date.good[0] or most > 1000 * DAY or "date" in table.names[column].lower():
        return None
    if shape.isdigit() and most <= DAY:
        cause = (
            f"{label(table, column)} may count seconds or milliseconds from midnight; write the times in full"
        )
        raise Doubt(cause, {column: "ts:epoch"})
    return TimeForm("ms" if most > DAY else "s", midnight=int(date.nanoseconds[0]))


def _like_days(sample: pa.Array) -> bool:
    """Whether the numbers, as a spreadsheet's count of days, fall between 1954 and today."""
    times = read_times(sample, TimeForm())
    seconds = times.nanoseconds[times.good] / SECOND
    return bool(len(seconds) and seconds.min() > 20_000 and seconds.max() < 25_571 + time.time() / 86_400)


def describe_timing(table: Table, timing: Timing) -> dict[int, str]:
    notes = {}
    times = timing.sampled(table)
    for column, form in timing.forms.items():
        sample = table.sample(column)
        shape = (
            next((shape for shape, _, _ in shapes_of(as_text(sample[:1]))), b"")
            if not pa.types.is_temporal(sample.type)
            else b""
        )
        shape = shape.removesuffix(form.suffix)
        if form.order is None:
            notes[column] = "time of day"
        elif form.midnight:
            notes[column] = f"ts, {form.numbers} from midnight on the date in the file's name"
        elif form.numbers == "excel":
            notes[column] = "ts, a spreadsheet's count of days"
        elif form.numbers == "epoch" and is_number(shape):
            value = float(as_text(sample[:1])[0].as_py().replace(",", "."))
            notes[column] = (
                f"ts, epoch {next((name for limit, _, name in EPOCH_UNITS if value < limit), 'ns')}"
            )
        else:
            notes[column] = (
                f"{timing.roles()[column]}, {ORDER_WORDS[form.order] if needs_order(shape) else 'dates'}"
            )
    if not times.zoned[times.good].all():
        notes[column] += f", in {timing.zone}"
    return notes
