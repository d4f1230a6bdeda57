"""CSV and TSV."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from bigtsne.errors import InputError
from bigtsne.settings import Settings
from bigtsne.sources.base import Array, Source, StreamSource, require
from bigtsne.sources.dialect import MISSING, sniff
from bigtsne.sources.files import refuse_key
from bigtsne.sources.text import decode, unpacked

pa = require("pyarrow", "reading CSV", "tables")
arrow_csv = require("pyarrow.csv", "reading CSV", "tables")
compute = require("pyarrow.compute", "reading CSV", "tables")

LONGEST_LINE = 1 << 22  # bytes
MOST_COLUMNS = 100_000
TOTALS = (b"Total", b"TOTAL", b"Totals", b"Grand Total", b"Sum", b"SUM")
HEAD = 1 << 18


def _head(address: str) -> tuple[str, str]:
    """Enough whole lines to judge the layout, and their encoding."""
    with unpacked(address) as file:
        data = file.read(HEAD)
        ended = len(data) < HEAD
        if not ended and max(data.count(b"\n"), data.count(b"\r")) < 20:
            data += (more := file.read(4 * LONGEST_LINE))
            ended = len(more) < 4 * LONGEST_LINE
    if not ended:
        end = max(data.rfind(b"\n"), data.rfind(b"\r"))
        if end < 0:
            raise InputError(f"{address} has a line of over {LONGEST_LINE >> 20} MiB, which is the limit")
        data = data[: end - end % 2 if data[:2] in (b"\xff\xfe", b"\xfe\xff") else end]
    return decode(address, data)


class Delimited(StreamSource):
    sequential = True

    def __init__(self, address: str) -> None:
        self.name = address
        text, self._encoding = _head(address)
        if any(line.count(mark) >= MOST_COLUMNS for line in text.splitlines()[:20] for mark in ",;\t"):
            raise InputError(f"{address} has over {MOST_COLUMNS:,} columns, which is the limit for text")
        self._dialect = dialect = sniff(address, text)
        self._block = min(max(1 << 20, 16 * max(map(len, text.splitlines()))), LONGEST_LINE)
        rows, self._blank = self._count()
        names = [name or ("row" if at == 0 and dialect.row_names else str(at)) for at, name in enumerate(dialect.names)]
        super().__init__(address, (rows, len(names)), np.float64, names)
        names = self.names or []
        self.spare = [name for name, numeric in zip(names, dialect.numeric, strict=True) if not numeric]
        self.spare += names[: dialect.row_names] + [name for name in names if name.startswith("Unnamed: 0")]
        self.ids = names[0] if dialect.row_names else None

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        invalid = pa.ArrowInvalid  # an unfinished read may be closed at exit, after the module's names are gone
        try:
            yield
        except invalid as error:
            found = re.match(r"In CSV column #(\d+): Row #(\d+): .*invalid value '(.*)'", str(error), re.DOTALL)
            if found:
                column = self._dialect.names[int(found[1])] or found[1]
                raise InputError(
                    f'{self.name}: column "{column}" holds {found[3][:80]!r} near line {found[2]}, not a number.'
                    " Fix it or, if the column is no feature, name it with --labels or leave it out of --columns"
                ) from None
            if "straddl" in str(error):
                raise InputError(
                    f"{self.name} has an unclosed quote, or a line far longer than the first ones"
                ) from None
            raise

    def _parse(self, columns: list[int], kind: Any) -> Iterator[Any]:
        dialect, wanted = self._dialect, [str(at) for at in columns]
        names = [str(at) for at in range(len(dialect.names))]
        options = (
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=self._block,
                skip_rows=dialect.skip,
                column_names=names,
                encoding=self._encoding,
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(f"{dialect.separator} \t\x1a") else "skip",
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, kind),
                include_columns=wanted,
                null_values=MISSING,
                decimal_point=dialect.decimal,
            ),
        )
        with self._explained(), unpacked(self.name) as file:
            yield from arrow_csv.open_csv(file, *options)

    def _count(self) -> tuple[int, Array]:
        """The number of rows, and the places of those that are nothing but separators."""
        seen, last, blanks = 0, b"", [np.zeros(0, np.int64)]
        for batch in self._parse(list(range(len(self._dialect.names))), pa.binary()):
            empty = np.ones(len(batch), bool)
            for column in batch.columns:
                empty &= compute.binary_length(column).to_numpy() == 0
                if not empty.any():
                    break
            blanks.append(np.flatnonzero(empty) + seen)
            seen += len(batch)
            last = last if empty.all() else batch.column(0)[int(np.flatnonzero(~empty)[-1])].as_py()
        if last.strip(b" :") in TOTALS:
            raise InputError(f"{self.name} ends in a row of totals, which is no item to map; remove that row")
        return seen - sum(map(len, blanks)), np.concatenate(blanks)

    def _kept(self, columns: list[int], kind: Any) -> Iterator[Any]:
        seen = 0
        for batch in self._parse(columns, kind):
            keep = np.ones(len(batch), bool)
            keep[self._blank[slice(*np.searchsorted(self._blank, [seen, seen + len(batch)]))] - seen] = False
            seen += len(batch)
            yield batch if keep.all() else batch.filter(keep)

    def _batches(self, start: int) -> Iterator[tuple[int, Array]]:
        at = 0
        for batch in self._kept(self.chosen.tolist(), pa.float64()):
            if len(batch):
                yield at, batch.to_tensor(null_to_nan=True).to_numpy()
            at += len(batch)

    def annotations(self) -> list[str]:
        return self.names or []

    def _annotation(self, name: str) -> Iterator[Array]:
        """As text, so that 007 stays 007. Labels that are all numbers become numbers later."""
        for batch in self._kept([self.annotations().index(name)], pa.string()):
            yield np.array([cell.strip() or None for cell in batch.column(0).to_pylist()], object)


def read(address: str, settings: Settings) -> list[Source]:
    refuse_key(address, settings)
    return [Delimited(address)]
