"""One small table, saved in the ways that people and programs save it."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from stream_connectors import read_ticks
from stream_connectors.errors import InputError

TICKS = pd.DataFrame(
    {
        "ts": pd.date_range("2024-03-11 09:30:05", periods=12, freq="7h"),
        "symbol": ["Nestlé", "MSFT"] * 6,
        "price": [1234.5 + 1.25 * step for step in range(12)],
        "size": [1000.0 * step for step in range(1, 13)],
        "side": ["buy", "sell", "sell"] * 4,
    }
)
CSV = TICKS.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)
RECORDS = json.loads(TICKS.to_json(orient="records", date_format="iso"))
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def csv(table=TICKS, **options):
    return table.to_csv(**{"index": False} | options)


def spelled(format, marks=",."):
    change = str.maketrans(",.", marks)
    return TICKS.assign(
        **{name: [format.format(x).translate(change) for x in TICKS[name]] for name in ("price", "size")}
    )


def split(date, time):
    return TICKS.drop(columns="ts").assign(Date=TICKS.ts.dt.strftime(date), Time=TICKS.ts.dt.strftime(time))


def written(write, **options):
    file = io.BytesIO()
    write(file, **options)
    return file.getvalue()


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(**sheets):
    file = io.BytesIO()
    with pd.ExcelWriter(file, engine="openpyxl") as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
    return file.getvalue()


DATE_FORMATS = [
    "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f+00:00", "%Y/%m/%d %H:%M:%S", "%Y.%m.%d %H:%M:%S",
    "%d.%m.%Y %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%m/%d/%y %H:%M:%S",
    "%d-%m-%Y %H:%M:%S",
    "%d-%b-%Y %H:%M:%S", "%b %d, %Y %H:%M:%S", "%a, %d %B %Y %H:%M:%S GMT", "%Y%m%d %H%M%S", "%Y%m%d%H%M%S",
    "%Y%m%dT%H%M%SZ", "%Y%m%d-%H:%M:%S.000", "%Y-%m-%dD%H:%M:%S.000000000", "%Y-%m-%d %H:%M:%S UTC",
]  # fmt: skip

FORMS = {
    **{f"dates {form}": lambda form=form: csv(date_format=form) for form in DATE_FORMATS},
    **{
        name: lambda name=name: CSV.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    **{f"separator {mark!r}": lambda mark=mark: csv(sep=mark) for mark in ";\t| "},
    **{f"line ends {end!r}": lambda end=end: CSV.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n")},
    **{
        f"epoch {unit}": lambda unit=unit: csv(TICKS.assign(ts=TICKS.ts.dt.as_unit(unit).astype("int64")))
        for unit in ("s", "ms", "us", "ns")
    },
    "offsets": lambda: csv(TICKS.assign(ts=TICKS.ts.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata"))),
    "offsets after GMT": lambda: csv(
        TICKS.assign(ts=TICKS.ts + pd.Timedelta("2h")), date_format="%d.%m.%Y %H:%M:%S GMT+0200"
    ),
    "spreadsheet days": lambda: csv(
        TICKS.drop(columns="ts").assign(Date=(TICKS.ts - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"))
    ),
    "date and time": lambda: csv(split("%d/%m/%Y", "%H:%M:%S")),
    "compact date and time": lambda: csv(split("%y%m%d", "%H%M%S")),
    "compact day first": lambda: csv(split("%d%m%y", "%H%M%S")),
    "leading zeros lost": lambda: csv(split("%Y%m%d", "%H%M%S").astype({"Time": int})),
    "a date beside the time": lambda: csv(TICKS.assign(date=TICKS.ts.dt.date)),
    "decimal commas": lambda: csv(sep=";", decimal=","),
    "quoted decimal commas": lambda: csv(decimal=","),
    "thousands commas": lambda: csv(spelled("{:,.2f}")),
    "thousands points": lambda: csv(spelled("{:,.2f}", ".,"), sep=";"),
    "thousands spaces": lambda: csv(spelled("{:,.2f}", "\u202f,"), sep=";"),
    "thousands apostrophes": lambda: csv(spelled("{:,.2f}", "'."), sep=";"),
    "whole sizes with points": lambda: csv(
        spelled("{:,.2f}", ".,").assign(size=spelled("{:,.0f}", ".,")["size"]), sep=";"
    ),
    "dollars": lambda: csv(spelled("${:,.2f}")),
    "sizes in thousands": lambda: csv(TICKS.assign(size=[f"{size / 1000}K" for size in TICKS["size"]])),
    "all quoted": lambda: csv(quoting=1),
    "quotes after spaces": lambda: csv(quoting=1).replace('","', '", "'),
    "spaces": lambda: CSV.replace(",", " , "),
    "no last line end": lambda: CSV.rstrip(),
    "trailing separators": lambda: CSV.replace("\n", ",\n"),
    "trailing separators in rows": lambda: f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "trailing separator in the header": lambda: f"{HEADER},\n{BODY}",
    "empty last cells left out": lambda: f"{HEADER},note\n" + BODY.replace("buy", "buy,checked"),
    "empty rows": lambda: "\n" + CSV.replace("buy\n", "buy\n\n,,,,\n  \n"),
    "titles": lambda: f'sep=,\nTrades, March 2024\n"Exported by","me"\n\n{CSV}',
    "units": lambda: f"{HEADER}\nUTC,,USD,shares,\n{BODY}",
    "groups": lambda: f"When,What,Trade,,\n{CSV}",
    "vendor names": lambda: f"<Time Stamp>,TICKER,Last Price (USD),Qty [lots],Buy/Sell\n{BODY}",
    "unnamed index": lambda: TICKS.set_index("ts").rename_axis(None).to_csv(),
    "notes of several lines": lambda: csv(TICKS.assign(note='said "hi",\nthen left')),
    "buyer is maker": lambda: csv(TICKS.drop(columns="side").assign(isBuyerMaker=TICKS.side == "sell")),
    "signed sizes": lambda: csv(
        TICKS.drop(columns="side").assign(size=TICKS["size"].where(TICKS.side == "buy", -TICKS["size"]))
    ),
    "newest first": lambda: csv(TICKS[::-1]),
    "gzip": lambda: gzip.compress(CSV.encode()),
    "gzip in parts": lambda: gzip.compress(f"{HEADER}\n".encode()) + gzip.compress(BODY.encode()),
    "gzip of utf-16": lambda: gzip.compress(CSV.encode("utf-16")),
    "bzip2": lambda: bz2.compress(CSV.encode()),
    "xz": lambda: lzma.compress(CSV.encode()),
    "zstd": lambda: pa.compress(CSV.encode(), "zstd", asbytes=True),
    "zip": lambda: zipped(**{"a/t.csv": CSV, "__MACOSX/a/._t.csv": "\0\5", "report.txt": "12 ticks"}),
    "zip of two": lambda: zipped(**{"a.csv": csv(TICKS[::2]), "b.csv": csv(TICKS[1::2])}),
    "parquet": lambda: written(TICKS.to_parquet),
    "parquet with an index": lambda: written(
        TICKS.astype({"symbol": "category"}).set_index("ts").rename_axis(None).to_parquet
    ),
    "parquet in gzip": lambda: gzip.compress(written(TICKS.to_parquet)),
    "feather": lambda: written(TICKS.to_feather),
    "xlsx": lambda: workbook(notes=pd.DataFrame({"Price list": ["see next sheet"]}), ticks=TICKS),
    "xlsx date and time": lambda: workbook(
        ticks=TICKS.drop(columns="ts").assign(date=TICKS.ts.dt.normalize(), time=TICKS.ts.dt.time)
    ),
    "json lines": lambda: LINES,
    "json lines from Windows": lambda: LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "json lines with other names": lambda: LINES.replace('"ts"', '"Timestamp"').replace('"size"', '"qty"'),
    "json lines newest first": lambda: "".join(LINES.splitlines(keepends=True)[::-1]),
    "json array": lambda: json.dumps(RECORDS),
    "json document": lambda: json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_ticks(read, form):
    ticks = read(FORMS[form](), "saved")
    assert ticks.attrs["skipped"] == 0
    assert ticks[TICKS.columns].to_dict("list") == TICKS.assign(ts=TICKS.ts.dt.tz_localize("UTC")).to_dict(
        "list"
    )


DOUBTS = {
    "no header": (BODY, "no header"),
    "no price": ("ts,weight\n1700000000,5\n", "no column is named as a price"),
    "no time": ("when,price\nlater,5\n", "say it is the time"),
    "no date": ("time,price\n09:30:00,5\n", "no column has their date"),
    "day or month": ("date,price\n01/02/2024,5\n01/03/2024,6\n", "day first or month first"),
    "day and month": ("date,price\n13/02/2024,5\n02/14/2024,6\n", "both day-first"),
    "one compact date": ("date,time,price\n201001,100000,5\n", "year first or day first"),
    "times disagree": ("timestamp,datetime,price\n1700000000,2023-11-14 23:13:20,5\n", "disagree"),
    "long rows": ("ts,price\n1700000000,1,5\n1700000001,1,6\n", "more cells than the header"),
    "commas": ('ts,price\n1700000000,"1,234"\n1700000001,"1,235"\n', "decimals or thousands"),
    "two prices": ("ts,price,price\n1700000000,5,6\n", "both look like the price"),
    "days or seconds": ("ts,price\n45000.5,5\n", "count days"),
    "rounded times": ("ts,price\n1.72316E+12,5\n1.72316E+12,6\n", "spreadsheet has rounded"),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubt_is_named_with_the_first_row_and_the_option(read, doubt):
    content, cause = DOUBTS[doubt]
    with pytest.raises(InputError, match=rf"(?s){cause}.*First row: \S.*--columns"):
        read(content)


@pytest.mark.parametrize(
    "doubt", ["day or month", "one compact date", "times disagree", "commas", "two prices", "days or seconds"]
)
def test_the_offered_options_work_and_differ(read, doubt):
    content = DOUBTS[doubt][0]
    with pytest.raises(InputError) as refusal:
        read(content)
    first, second, *_ = (
        read(content, columns=option) for option in re.findall(r"--columns (\S+)", str(refusal.value))
    )
    assert len(first) == len(second) == content.count("\n") - 1
    assert not first.equals(second)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "empty"),
        (HEADER, {}, "no rows"),
        ("ts,price\nsoon,5\n", {}, "line 2: ts 'soon'"),
        ('{"type":"heartbeat"}\n', {}, "only 1 messages of other kinds"),
        (bytes(range(256)) * 9, {}, "not a CSV"),
        (gzip.compress(CSV.encode())[:-30], {}, "cannot be read"),
        (b"PAR1 cut off", {}, "cannot be read"),
        (zipped(**{"t.csv": CSV})[:-30], {}, "cannot be read"),
        (zipped(**{"[Content_Types].xml": ""}), {}, "workbook"),
        (CSV, {"tz": "Mars/Olympus"}, "unknown time zone"),
        (CSV, {"columns": "ts,_,prize"}, "unknown field 'prize'"),
        (CSV, {"columns": "ts,_,price,price"}, "twice"),
        (CSV, {"columns": "ts:dym,_,price"}, "dmy"),
        (CSV, {"columns": "ts,symbol"}, "must name a price"),
        (CSV, {"columns": "ts,_,_,_,_,_,price"}, "only 5"),
        (CSV, {"symbol": "ONE"}, "several symbols"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_file_or_option_is_one_error(read, content, options, cause):
    with pytest.raises(InputError, match=cause):
        read(content, **options)


def test_missing_files_folders_and_rival_sheets_are_refused(tmp_path, read):
    with pytest.raises(InputError, match="no such file"):
        read_ticks(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="is a folder"):
        read_ticks(tmp_path)
    with pytest.raises(InputError, match="several sheets"):
        read(workbook(one=TICKS, two=TICKS))
