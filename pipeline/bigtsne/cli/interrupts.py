"""Signals pause a run: it checkpoints, and the process ends with status 75."""

import os
import signal
import sys
import threading
import time

from bigtsne.errors import PAUSED

DEADLINE = 16.0  # seconds for a checkpoint; a task that takes longer is left behind, which is safe


def stop_on_signals() -> threading.Event:
    stop = threading.Event()

    def watchdog() -> None:
        stop.wait()
        time.sleep(DEADLINE)
        print("the run is paused; the same command resumes it", file=sys.stderr, flush=True)
        os._exit(PAUSED)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup keeps its meaning
            signal.signal(number, lambda *_: stop.set())
    threading.Thread(target=watchdog, daemon=True).start()
    return stop
