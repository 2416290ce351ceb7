"""A workbook's sheet of ticks, written out as CSV so that it is read like any other."""

import csv
import itertools
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from stream_connectors.errors import InputError, quoted
from stream_connectors.files.headers import find_header
from stream_connectors.meaning.names import has_price, meanings_of


def write_sheet(workbook: Path, out: Path) -> None:
    try:
        with workbook.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
    except CalamineError as error:
        raise InputError(f"cannot open the workbook: {error}") from None
    sheets = [sheet for sheet in sheets if sheet.height]
    chosen = [sheet for sheet in sheets if _has_ticks(sheet)] or sheets[:1]
    if len(chosen) > 1:
        names = ", ".join(quoted(sheet.name) for sheet in chosen[:5])
        raise InputError(f"several sheets hold ticks ({names}); save each as a file of its own")
    with out.open("w", encoding="utf-8", newline="") as text:
        for sheet in chosen:
            csv.writer(text, lineterminator="\n").writerows(map(_cells, sheet.iter_rows()))


def _has_ticks(sheet: Any) -> bool:
    rows = [_cells(row) for row in itertools.islice(sheet.iter_rows(), 100)]
    header = find_header(rows)
    meanings = meanings_of(header.names)
    has_numbers = any(cell[:1].isdigit() for row in rows[header.end :] for cell in row)
    return has_price(meanings) and len(set(meanings) - {None}) > 1 and has_numbers


def _cells(row: list[Any]) -> list[str]:
    # Every number in a workbook is a float, ids and epoch times too.
    return [
        str(int(cell)) if type(cell) is float and cell.is_integer() else str(cell).replace("\n", " ")
        for cell in row
    ]
