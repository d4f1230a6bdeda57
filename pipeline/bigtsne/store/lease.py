"""Who holds a run. The holder is the creator of the highest-numbered lease, for as long as it lives."""

import contextlib
import os
import socket
import time
import uuid
from pathlib import Path

import psutil

from bigtsne.errors import BigTSNEError, InputError
from bigtsne.store.objects import Objects
from bigtsne.store.records import Record, find_record, write_record

LEASES = "lease"
HEARTBEAT = 1.0  # seconds
EXPIRY = 30.0  # a holder on another host that is silent this long is dead
_ended: set[str] = set()  # this process's own leases, in case a full disk kept them from saying so


def _host() -> str:
    """Equal only where process ids mean the same: containers can share a host name."""
    marks = [socket.gethostname()]
    with contextlib.suppress(OSError):
        marks += [Path("/proc/sys/kernel/random/boot_id").read_text().strip(), os.readlink("/proc/self/ns/pid")]
    return " ".join(marks)


def _started(pid: int) -> float | None:
    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else round(process.create_time() - psutil.boot_time())
    except psutil.Error:
        return None


def latest(objects: Objects) -> tuple[int, Record | None]:
    """The highest lease. One that was killed before its record was written does not count."""
    for number in sorted((int(name) for name in objects.children(LEASES) if name.isdigit()), reverse=True):
        with contextlib.suppress(FileNotFoundError):
            objects.get(f"{LEASES}/{number}/zarr.json")
            return number, find_record(objects, f"{LEASES}/{number}")
    return 0, None


def is_alive(holder: Record | None) -> bool:
    if holder is None or holder["released"] or holder["token"] in _ended:
        return False
    if holder["host"] == _host():
        started = _started(holder["pid"])
        return started is not None and abs(started - holder["started"]) <= 1
    return bool(time.time() - holder["heartbeat"] < EXPIRY)


class Lease:
    def __init__(self, objects: Objects) -> None:
        """Take the run. A holder elsewhere is watched until it shows life or expires, whatever its clock says."""
        number, holder = latest(objects)
        busy = InputError(f"{objects.address} is in use by another job; wait for it to end, or choose another --out")
        if holder is not None and not holder["released"] and holder["host"] != _host():
            stale = time.time() - holder["heartbeat"] > EXPIRY
            deadline = time.monotonic() + (3 * HEARTBEAT if stale else EXPIRY)
            while time.monotonic() < deadline:
                time.sleep(HEARTBEAT / 2)
                if latest(objects) != (number, holder):
                    raise busy
        elif is_alive(holder):
            raise busy
        self.objects, self.number = objects, number + 1
        self._owner: Record = {
            "host": _host(),
            "token": uuid.uuid4().hex,
            "pid": os.getpid(),
            "started": _started(os.getpid()),
        }
        try:
            self.renew(exclusive=True)
        except FileExistsError:
            raise busy from None
        if not self.held():
            raise busy
        for name in objects.children(LEASES):
            if name.isdigit() and int(name) < number:
                objects.delete(f"{LEASES}/{name}")

    def renew(self, exclusive: bool = False, **news: object) -> None:
        record = {**self._owner, "heartbeat": time.time(), "released": False, "stop": False, **news}
        write_record(self.objects, f"{LEASES}/{self.number}", record, exclusive=exclusive)

    def release(self) -> None:
        _ended.add(self._owner["token"])
        with contextlib.suppress(OSError, BigTSNEError):
            self.renew(released=True)

    def held(self) -> bool:
        return latest(self.objects)[0] == self.number


class Watch:
    """How a task on a worker learns that its driver wants to stop, has died or has been replaced."""

    def __init__(self, objects: Objects, number: int) -> None:
        self._objects, self._number = objects, number
        self._looked, self._changed, self._seen, self._stop = 0.0, time.monotonic(), 0.0, False

    def is_set(self) -> bool:
        now = time.monotonic()
        if now - self._looked > HEARTBEAT:
            number, holder = latest(self._objects)
            if holder is not None and holder["heartbeat"] != self._seen:
                self._seen, self._changed = holder["heartbeat"], now
            ended = holder is not None and (holder["stop"] or holder["released"])
            self._looked, self._stop = now, number > self._number or ended or now - self._changed > 10 * EXPIRY
        return self._stop
