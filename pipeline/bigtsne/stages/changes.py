"""What differs between a stored run and today's call, and how the old map makes way."""

from typing import Any

from bigtsne.settings import flag_name
from bigtsne.stages.job import Job
from bigtsne.store.parts import Part
from bigtsne.store.records import Record, find_record, metadata_key, write_record
from bigtsne.store.run import EMBEDDING, LABELS, LANDMARKS, PICTURE, PREVIOUS

READING = ("key", "columns", "id", "bad_rows", "missing_chunks")  # these matter only through the rows that they give


def _shown(value: Any) -> str:
    return (
        "unset"
        if value is None
        else ",".join(map(_shown, value))
        if isinstance(value, list)
        else str(value).removesuffix(".0")
    )


def differences(record: Record, job: Job) -> list[str]:
    before, now = record["settings"], job.settings.record()
    named = {
        name: f"{flag_name(name)} was {_shown(before.get(name))} and is now {_shown(value)}"
        for name, value in now.items()
        if before.get(name) != value
    }
    found = [named.pop("id")] if job.parent and "id" in named else []  # it decides how rows are matched
    if record["digests"]["input"] != job.digests["input"]:
        shapes = (record["rows"], record["columns"]), (job.layout.input_rows, job.layout.input_width)
        was, now_is = (f"{rows:,} x {columns:,}" for rows, columns in shapes)
        found.append("the input's values changed" if was == now_is else f"the input was {was} and is now {now_is}")
    else:
        named = {name: text for name, text in named.items() if name not in READING}
    if record["digests"].get("parent") != job.digests.get("parent"):
        found.append("it is not an update of that map" if job.parent else "it is an update of another run")
    elif record["digests"].get("refit") != job.digests.get("refit"):
        found.append("it was made with --refit" if "refit" in record["digests"] else "it was made without --refit")
    if "ids" in job.digests and record["digests"].get("ids") != job.digests["ids"]:
        found.append("the rows' ids changed")
    if record["digests"].get("init") != job.digests.get("init"):
        named.setdefault("init", "the values of the --init file changed")
    elif "init" in job.digests:
        named.pop("init", None)
    return found + list(named.values())


def set_aside(job: Job, record: Record) -> str | None:
    """Move the map and its picture to previous/N. Labels go too if the rows are other ones."""
    objects, place = job.objects, None
    if "zarr.json" in objects.children(EMBEDDING):
        numbers = [
            int(name)
            for name in objects.children(PREVIOUS)
            if name.isdigit() and find_record(objects, f"{PREVIOUS}/{name}")
        ]
        place = f"{PREVIOUS}/{max(numbers, default=0) + 1}"
        objects.delete(place)
        write_record(objects, PREVIOUS, {})
        for name in (EMBEDDING, LANDMARKS, LABELS):
            Part(objects, name).copy_to(Part(objects, f"{place}/{name}"))
        if PICTURE in objects.children():
            objects.copy(PICTURE, objects, f"{place}/{PICTURE}")
        write_record(objects, place, record, durable=True)
    same_rows = record["digests"]["input"] == job.digests["input"]
    for key in (metadata_key(EMBEDDING), EMBEDDING, LANDMARKS, PICTURE, *(() if same_rows else (LABELS,))):
        objects.delete(key)
    return place
