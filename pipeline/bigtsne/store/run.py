"""The top of a run: its record, and the results that users read."""

from typing import Any

from bigtsne.errors import InputError
from bigtsne.store import lease
from bigtsne.store.objects import Folder, Objects
from bigtsne.store.records import METADATA, Record, find_record, write_record

FORMAT = 1
EMBEDDING, PICTURE, LABELS, WORK, PREVIOUS, PROGRESS = (
    "embedding",
    "picture.png",
    "labels",
    "work",
    "previous",
    "progress",
)
LANDMARKS = "landmarks"
SLURM, KEEPER, WORKERS = "slurm", "slurm/keeper", "slurm/workers"  # each has one writer
STAGES = ("ingest", "partition", "neighbors", "affinities", "optimize", "finish")


def read_run(objects: Objects) -> Record:
    record = find_record(objects, "")
    if record is None or "format" not in record:
        raise InputError(f"{objects.address} is not a bigtsne run")
    if record["format"] > FORMAT:
        raise InputError(f"{objects.address} has format {record['format']}, from a newer bigtsne; upgrade to open it")
    return record


def check_destination(objects: Objects) -> None:
    """Refuse a place that holds anything but a run."""
    if isinstance(objects, Folder) and objects.path("").is_file():
        raise InputError(f"--out {objects.address} is a file; choose a new folder")
    if objects.children() and "format" not in (find_record(objects, "") or {}):
        raise InputError(
            f"--out {objects.address} holds files that are not a bigtsne run; choose a new or empty folder"
        )


def create_run(objects: Objects) -> None:
    check_destination(objects)
    if METADATA not in objects.children():
        blank: Record = {"state": "paused", "rows": None, "settings": {}, "stages": [], "quality": {}}
        try:
            write_record(objects, "", {"format": FORMAT, **blank}, exclusive=True, durable=True)
        except FileExistsError:
            pass  # another job got there first, and the lease decides between the two
        except OSError as error:
            raise InputError(f"cannot write to --out {objects.address}: {error.strerror}") from None


def status(objects: Objects) -> dict[str, Any]:
    """The run's record, with the state as it is now: a run whose job was killed is paused."""
    number, holder = lease.latest(objects)
    record = read_run(objects)
    if submitted := find_record(objects, SLURM):
        keeper, workers = find_record(objects, KEEPER) or {}, find_record(objects, WORKERS) or {"jobs": []}
        error = keeper.get("error") if keeper.get("lease") == number else None  # unless a later job has tried
        record["slurm"] = {**submitted, "workers": workers["jobs"], "starts": keeper.get("starts", 0), "error": error}
        record |= {"state": "failed", "error": error} if error and record["state"] != "done" else {}
    # A job claims a record only once it has read its input, so the lease knows of it sooner.
    if record["state"] != "done" and holder is not None and lease.is_alive(holder):
        return {**record, "state": "running", "progress": holder.get("progress")}
    return {**record, "state": "paused" if record["state"] == "running" else record["state"], "progress": None}
