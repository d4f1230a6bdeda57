"""How a text table is laid out, judged from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from bigtsne.errors import InputError

SEPARATORS = "\t;,| "
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan")
SAVED_INDEX = ("Unnamed: 0", "index", "level_0", "__index_level_0__", "__null_dask_index__")
LINES = 500
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
# Money, percentages and grouped digits are meant as numbers, so they must fail rather than pass for text.
_DRESSED = re.compile(r"[-+\u2212($€£\s]*\d[\d.,'\u2019\s]*[%$€£)\s]*")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Dialect(NamedTuple):
    separator: str
    decimal: str
    skip: int  # lines above the first row
    names: list[str]  # "" where there is none
    numeric: list[bool]
    row_names: bool  # in the first column


class Line(NamedTuple):
    end: int
    cells: list[str]


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def mostly_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in map(str.strip, cells) if cell not in MISSING]
    return 2 * sum(_is_number(cell) or bool(_DRESSED.fullmatch(cell)) for cell in present) >= len(present)


def split(text: str, separator: str, most: int | None = LINES) -> list[Line]:
    """The lines that are not blank."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    lines = (Line(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return list(islice((line for line in lines if any(line.cells)), most))


def _width(lines: list[Line]) -> int:
    return Counter(len(line.cells) for line in reversed(lines[len(lines) // 2 :])).most_common(1)[0][0]


def _fit(text: str, separator: str) -> tuple[float, int]:
    """The share of the lower lines' cells that are numbers, in lines of the usual width; and that width."""
    try:
        lines = split(text, separator, 60)
    except csv.Error:
        return -1, 0
    if not lines:
        return -1, 0
    lower, width = lines[len(lines) // 2 :], _width(lines)
    numbers = sum(_is_number(cell) for line in lower if len(line.cells) == width for cell in line.cells[:1000])
    return round(numbers / (len(lower) * min(width, 1000)), 2), width


def _numbers_name_the_columns(first: list[str], below: list[list[str]], numeric: list[bool]) -> bool:
    """As pandas writes them for an array, or wavelengths and years: rising whole numbers above fractions."""
    if not first[0] and all(cells[0] for cells in below):
        return True
    names = [cell for cell, is_numeric in zip(first, numeric, strict=True) if is_numeric]
    if len(names) < 2 or not all(name.isdecimal() for name in names):
        return False
    whole_below = any(
        all(c.lstrip("-").isdecimal() for c, n in zip(cells, numeric, strict=True) if n) for cells in below
    )
    rising = all(int(a) < int(b) for a, b in pairwise(names))
    return rising and (not whole_below or (len(names) > 4 and names == [str(i) for i in range(len(names))]))


def _top(name: str, lines: list[Line], numeric: list[bool]) -> tuple[Line | None, int]:
    """(header, place of the first row). Above the header may stand a title; below it nothing is skipped."""
    width = len(numeric)

    def numbers(cells: list[str]) -> int:
        return sum(n and _is_number(c) for c, n in zip(cells[::-1], numeric[::-1], strict=False))

    def full(cells: list[str]) -> bool:
        return 2 * sum(map(bool, cells)) > width - 1 - (not cells[0])

    rows = [i for i, (_, cells) in enumerate(lines) if len(cells) == width and numbers(cells)]
    first = next((i for i in rows if 2 * numbers(lines[i].cells) > sum(numeric)), len(lines) - 1)
    for i in reversed(range(first)):
        cells = lines[i].cells
        worded = 2 * sum(cell not in MISSING and not _is_number(cell) for cell in cells) > width - 2
        if len(cells) in (width, width - 1) and full(cells) and worded and (width > 2 or len(cells) == width or not i):
            above = lines[i - 1].cells if i else []
            if width > 2 and len(above) == width and all(above[1:]):
                raise InputError(f"{name} has two header lines, {lines[i - 1].end} and {lines[i].end}; keep only one")
            return lines[i], i + 1
    below = [line.cells for line in lines[first + 1 :] if len(line.cells) == width]
    if below and len(lines[first].cells) == width and _numbers_name_the_columns(lines[first].cells, below, numeric):
        return lines[first], first + 1
    return None, next(
        (i for i in range(first) if numbers(lines[i].cells) and _is_number(lines[i].cells[0] or "0")), first
    )


def _decimal(name: str, separator: str, cells: list[str]) -> str:
    commas = [cell for cell in cells if "," in cell and _is_number(cell)]
    if len(commas) <= sum("." in cell for cell in cells):
        return "."
    if separator != ";" and all(_GROUPED.fullmatch(cell) for cell in commas):
        raise InputError(
            f"{name}: {commas[0]!r} may have a decimal comma or a thousands separator; save it with neither"
        )
    return ","


def sniff(name: str, text: str) -> Dialect:
    separator = max(SEPARATORS, key=lambda one: _fit(text, one))
    lines = split(text, separator)
    if not lines:
        raise InputError(f"{name} is empty")
    width = _width(lines)
    lower = [line.cells for line in lines[min(len(lines) // 2, 20) :] if len(line.cells) == width]
    columns = list(zip(*lower, strict=True))
    numeric = [mostly_numbers(column) for column in columns]
    if not any(numeric):
        raise InputError(f"{name} has no row of numbers")
    header, first = _top(name, lines, [n and any(column) for n, column in zip(numeric, columns, strict=True)])
    names = [""] * width if header is None else [""] * (width - len(header.cells)) + header.cells
    numeric = [n and bool(title or any(column)) for n, title, column in zip(numeric, names, columns, strict=True)]
    decimal = _decimal(name, separator, [c for n, column in zip(numeric, columns, strict=True) if n for c in column])
    saved = header is not None and names[0] in ("", *SAVED_INDEX) and any(columns[0])
    row_names = width > 1 and (saved or (not numeric[0] and len(set(columns[0])) == len(lower)))
    skip = header.end if header else lines[first - 1].end if first else 0
    return Dialect(separator, decimal, skip, names, numeric, row_names)
