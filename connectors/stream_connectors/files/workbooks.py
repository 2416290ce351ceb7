"""A workbook's sheet of ticks, written out as CSV so that it is read like any other."""

import csv
import itertools
import re
import zipfile
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from stream_connectors.errors import InputError, quoted
from stream_connectors.files.headers import find_header
from stream_connectors.files.sources import check_expansion
from stream_connectors.meaning.layouts import has_price, meanings_of

MOST_EMPTY_CELLS = 2_000_000


def write_sheet(workbook: Path, out: Path) -> None:
    if zipfile.is_zipfile(workbook):
        _check_size(workbook)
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


def _check_size(workbook: Path) -> None:
    """calamine holds every cell of the box around a sheet's cells, and a copy of each shared text."""
    size = workbook.stat().st_size
    with zipfile.ZipFile(workbook) as archive:
        check_expansion(sum(member.file_size for member in archive.infolist()), size)
        texts = b"".join(archive.read(name) for name in archive.namelist() if "sharedstrings" in name.lower())
        longest = max(map(len, texts.split(b"</si>")))
        for sheet in (archive.read(name) for name in archive.namelist() if "worksheets/" in name):
            check_expansion(longest * sheet.count(b't="s"') // 16, size)
            cells = re.findall(rb"""c r=["']([A-Z]+)(\d+)["'][^>/]*>""", sheet) or [(b"A", b"1")]
            right = max({column for column, _ in cells}, key=lambda column: (len(column), column))
            bottom = max(int(row) for _, row in cells)
            width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(right)))
            if width * bottom > MOST_EMPTY_CELLS + 4 * len(cells):
                raise InputError(
                    f"a sheet reaches to column {right.decode()} and row {bottom:,}, with over "
                    f"{MOST_EMPTY_CELLS:,} empty cells; delete the stray cells out there, or save it as CSV"
                )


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
