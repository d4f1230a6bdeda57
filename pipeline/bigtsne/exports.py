"""Giving a map back: as a file, inside an AnnData file, or in copies of FCS files. Rows are checked first."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bigtsne.errors import InputError
from bigtsne.outputs import export
from bigtsne.outputs.export import Results
from bigtsne.settings import Settings
from bigtsne.sources import open_source
from bigtsne.sources.annotated import OBS_NAMES
from bigtsne.sources.base import Array, Source, told_apart
from bigtsne.store.records import Record


def _is_the_input(source: Source, record: Record) -> bool:
    from bigtsne.stages.survey import input_digest

    same_shape = (source.rows, source.width) == (record["rows"], record["columns"])
    return same_shape and input_digest(source, _settings(record)) == record["digests"]["input"]


def _settings(record: Record, **changes: Any) -> Settings:
    return Settings(**{**record["settings"], **changes})


def local(output: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(output):
        raise InputError(f"{output} is not on this machine; give a path")
    return Path(output).expanduser()


def local_file(output: str | os.PathLike[str], suffixes: Sequence[str] = ()) -> Path:
    """A file that may be replaced. A folder never may."""
    path = local(output)
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {path}; the name must end in one of {' '.join(suffixes)}")
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file")
    return path


def check_outside(output: Path, run: str, record: Record) -> None:
    """The record of projected rows also names the `reference` run's own inputs."""
    for address in (run, *record["inputs"], *record.get("reference", ())):
        if Path(os.path.realpath(output)).is_relative_to(os.path.realpath(address)):
            raise InputError(f"{output} is part of the run or of its input; choose another place")


def reopen_input(record: Record, **changes: Any) -> Source:
    return open_source(record["inputs"], _settings(record, **changes), record["label_columns"])


def open_input(record: Record) -> Source:
    """The run's input, if it is still what was mapped."""
    if not record["inputs"]:
        raise InputError("the run was made from an array in memory, so it has no input to read again")
    source = reopen_input(record)
    if not _is_the_input(source, record):
        raise InputError(f"{source.name} has changed since the run, so the map may not match its rows")
    return source


def to_file(results: Results, record: Record, run: str, output: Path, force: bool, source: Any = None) -> None:
    """`source` is the input of `results`, if that is not the run's own."""
    check_outside(output, run, record)
    from_fcs = record["inputs"] and all(name.lower().endswith((".fcs", ".lmd")) for name in record["inputs"])
    if from_fcs and output.suffix.lower() not in export.WRITERS and (output.is_dir() or not output.suffix):
        _to_fcs(results, source or open_input(record), record, output, force)
    else:
        export.export(results, output, force)


def _to_fcs(results: Results, source: Any, record: Record, folder: Path, force: bool) -> None:
    from bigtsne.outputs.fcs_copy import write_copy

    stems = [Path(part.address).stem + part.name.removeprefix(part.address).replace("#", "-") for part in source.parts]
    paths = [folder / f"{stem}.fcs" for stem in told_apart(stems)]
    for path in paths:
        if os.path.realpath(path) in map(os.path.realpath, [*record["inputs"], *record.get("reference", ())]):
            raise InputError(f"{path} is an input of the run; export to another folder")
        export.check_replaceable(path, force)
    maps = np.split(results.embedding(), np.cumsum([part.rows for part in source.parts]))
    for path, part, y in zip(paths, source.parts, maps, strict=False):
        write_copy(path, part.events(0, part.rows), part.channels, part.keywords, y)


def _rows_by_id(ids: Array, names: Array, path: Path) -> Array:
    if np.array_equal(ids, names):
        return np.arange(len(ids))
    places = {name: at for at, name in enumerate(ids.tolist())}
    if len(places) < len(ids) or len(set(names.tolist())) < len(names):
        raise InputError(
            f"the rows of {path} are not in the run's order, and repeated ids keep them from being matched"
        )
    for name in names.tolist():
        if name not in places:
            raise InputError(f"{path} has the row {name!r}, which the run does not")
    return np.array([places[name] for name in names.tolist()])


def _holds_the_input(path: Path, record: Record) -> bool:
    for key in (record["settings"]["key"], None, "X"):
        try:
            if _is_the_input(open_source(path, _settings(record, key=key), record["label_columns"]), record):
                return True
        except InputError:
            continue
    return False


def into(results: Results, record: Record, path: Path) -> str | None:
    """Rows are matched by id, or where ids say nothing, by finding the run's input in the file."""
    from bigtsne.outputs.into_anndata import add_map
    from bigtsne.sources.nodes import obs_column

    if path.suffix.lower() == ".zip":
        raise InputError(f"{path} is a zip file, which cannot be changed safely; unpack it first")
    names, embedding = obs_column(path, record["settings"]["id"] or OBS_NAMES), results.embedding()
    if len(names) != len(embedding):
        raise InputError(f"{path} has {len(names):,} rows, and the run has {len(embedding):,}")
    ids = results.ids.whole().astype(str) if results.ids else None
    if ids is not None and not np.array_equal(ids, np.arange(len(ids)).astype(str)):
        embedding = embedding[_rows_by_id(ids, names.astype(str), path)]
    elif not _holds_the_input(path, record):
        raise InputError(f"the run has no ids to match, and {path} does not hold the values that it mapped")
    return add_map(path, embedding)
