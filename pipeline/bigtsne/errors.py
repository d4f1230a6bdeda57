"""The errors that bigtsne raises on purpose."""

PAUSED = 75  # the exit status


class BigTSNEError(Exception):
    """A run cannot go on, for the reason in the message. Exit status 1."""


class InputError(BigTSNEError, ValueError):
    """The input, an option or the resources given cannot work. Exit status 2."""


class Paused(BigTSNEError):
    """The run stopped at a signal or its time limit. The same call resumes it. Exit status 75."""


class Damaged(BigTSNEError):
    """A stored object is missing or fails its checksum. The pipeline makes it again."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.key = key

    def __str__(self) -> str:
        return f"{self.key} in the run is missing or damaged; repeat the command that made the run to mend it"


def missing_extra(what: str, extra: str) -> InputError:
    return InputError(f'{what} needs the extra "{extra}": in a clone of bigtsne, run pip install ".[{extra}]"')
