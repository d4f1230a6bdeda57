"""Several inputs as one, in order, with columns matched by name."""

import os
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Self

import numpy as np

from bigtsne.errors import InputError
from bigtsne.sources.base import BATCH_ROWS, Array, Source, listing, match, stack, told_apart

FILE = "file"


class Joined(Source):
    def __init__(self, parts: list[Source]) -> None:
        self.parts, first = parts, parts[0]
        self._starts = np.cumsum([0, *(part.rows for part in parts)])
        name = first.name + (f" and {len(parts) - 1:,} more" if len(parts) > 1 else "")
        dtype = np.result_type(*(part.dtype for part in parts))
        super().__init__(name, (self._starts[-1], first.full_width), dtype, first.names)
        self.origins = [part.name for part in parts], self._starts[:-1].tolist()
        self.portable, self.sequential = all(p.portable for p in parts), any(p.sequential for p in parts)
        self.stride_rows, self.chunk_rows = max(p.stride_rows for p in parts), max(p.chunk_rows for p in parts)
        self.held_bytes = sum(part.held_bytes for part in parts)
        if any(part.filled is not None for part in parts):
            self.filled = sum((part.filled or part.full_width) * part.rows for part in parts) / max(self.rows, 1)
        self.key = first.key
        self.ids = first.ids if all(part.ids == first.ids for part in parts) else None
        self.labels, self.aliases, self.spare, self.scales = (FILE,), first.aliases, first.spare, first.scales

    def select(self, columns: Sequence[str] | None, reserved: Collection[str] = ()) -> Self:
        first, *others = (part.select(columns, reserved) for part in self.parts)
        self.chosen, names = first.chosen, first.column_names()
        for part in others:
            theirs = part.column_names()
            if names is not None and theirs is not None and theirs != names and not self._by_marker(columns):
                _align(part, theirs, first.name, names)
            if part.width != first.width:
                raise InputError(f"{part.name} has {part.width:,} columns, and {first.name} has {first.width:,}")
            for ours, other in zip(names or (), part.column_names() or (), strict=False):
                if ours in first.scales and part.scales.get(other, first.scales[ours]) != first.scales[ours]:
                    raise InputError(f'"{other}" has another gain or log scale in {part.name} than in {first.name}')
        return self

    def _by_marker(self, columns: Sequence[str] | None) -> bool:
        """Columns asked for by name are matched already, even where a marker moved to another detector."""
        return columns is not None and all(self.column_called(column) for column in columns)

    def _read(self, start: int, stop: int) -> Any:
        first, last = np.searchsorted(self._starts, [start, stop - 1], "right") - 1
        spans = zip(self.parts[first : last + 1], self._starts[first : last + 1].tolist(), strict=True)
        rows = stack([part.slice(max(start - at, 0), min(stop - at, part.rows)) for part, at in spans if part.rows])
        if self.filled is not None and isinstance(rows, np.ndarray):
            import scipy.sparse

            return scipy.sparse.csr_array(rows.astype(np.float64))
        return rows

    def slice(self, start: int, stop: int) -> Any:
        """The parts keep the decoded chunks."""
        return self._read(start, stop)

    def annotation(self, name: str) -> Iterator[Array]:
        if name.lower() != FILE or match(name, self.parts[0].annotations()):
            columns = [part.annotation(name) for part in self.parts]
            return (batch for column in columns for batch in column)
        folder = os.path.commonpath([os.path.dirname(part.name) for part in self.parts])
        names = told_apart([os.path.normpath(part.name).removeprefix(folder).lstrip("/") for part in self.parts])
        spans = (
            (name, part.rows - at)
            for name, part in zip(names, self.parts, strict=True)
            for at in range(0, part.rows, BATCH_ROWS)
        )
        return (np.full(min(left, BATCH_ROWS), name, object) for name, left in spans)


def _align(part: Source, theirs: list[str], first: str, names: list[str]) -> None:
    places = {name: at for at, name in enumerate(theirs)}
    found = [name if name in places else match(name, theirs) for name in names]
    lacks, extra = [n for n, f in zip(names, found, strict=True) if f is None], sorted(places.keys() - set(found))
    if lacks or extra:
        faults = [f"lacks {listing(lacks)}"] * bool(lacks) + [f"also has {listing(extra)}"] * bool(extra)
        raise InputError(f"{part.name} {' and '.join(faults)}, unlike {first}; choose shared ones with --columns")
    part.chosen = part.chosen[[places[str(name)] for name in found]]
