"""Every option, once. The command line, the TOML file, the Python API and the run record come from here."""

import dataclasses
import math
import numbers
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bigtsne.errors import InputError

FLAT_METRICS = ("euclidean", "cosine")  # every engine takes these
OTHER_METRICS = (
    "manhattan", "chebyshev", "canberra", "braycurtis", "correlation", "spearmanr", "haversine", "hellinger",
    "jensen_shannon", "symmetric_kl", "wasserstein_1d", "hamming", "jaccard", "dice", "matching", "kulsinski",
    "rogerstanimoto", "russellrao", "sokalsneath", "sokalmichener", "yule",
)  # fmt: skip
METRIC_ALIASES = {"l2": "euclidean", "minkowski": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_FEATURES_ONLY = ("bad_rows", "arcsinh", "standardize", "pca", "metric", "search_neighbors", "landmarks")
NOT_FOR = {
    "features": (),
    "distances": _FEATURES_ONLY,
    "similarities": (*_FEATURES_ONLY, "perplexity", "affinity", "neighbors"),
}
MOST_LANDMARKS, LANDMARK_PERPLEXITY = 200_000, 7.0  # short steps keep the walks on the manifold
INITS = ("pca", "random", "spectral")
Parser = Callable[[Any], Any]


def _number(kind: type, wanted: str, allowed: Callable[[float], bool]) -> Parser:
    def parse(value: Any) -> Any:
        try:
            number = float(value)
        except (TypeError, ValueError):
            raise ValueError(wanted) from None
        if isinstance(value, bool) or not math.isfinite(number) or kind(number) != number or not allowed(number):
            raise ValueError(wanted)
        return kind(number)

    return parse


def _choice(*choices: str, aliases: dict[str, str] | None = None) -> Parser:
    def parse(value: Any) -> str:
        name = str(value).lower()
        name = (aliases or {}).get(name, name)
        if name not in choices:
            raise ValueError("one of " + ", ".join(choices))
        return name

    return parse


def _several(item: Parser) -> Parser:
    """One value, a list of them, or text with commas."""

    def parse(value: Any) -> tuple[Any, ...]:
        values = [value] if isinstance(value, str | numbers.Number) else list(value)
        pieces = [piece for v in values for piece in (v.split(",") if isinstance(v, str) else [v])]
        if not pieces:
            raise ValueError("at least one value")
        return tuple(item(piece) for piece in pieces)

    return parse


def _amount(reader: str, wanted: str) -> Parser:
    def parse(value: Any) -> float:
        if isinstance(value, numbers.Real):
            return (int if reader == "parse_bytes" else float)(_number(float, wanted, lambda x: x > 0)(value))
        import dask.utils

        if reader == "parse_bytes" and isinstance(value, str):
            value = re.sub(r"(?i)([kmgt])$", r"\1iB", value.strip())  # as SLURM and Docker read 16G
        try:
            amount = getattr(dask.utils, reader)(value)
        except (KeyError, IndexError, TypeError, ValueError):
            raise ValueError(wanted) from None
        if not str(value)[:1].isdigit() or not amount > 0:
            raise ValueError(wanted)
        return amount

    return parse


def _flag(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("true or false")
    return bool(value)


def _start(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


_count = _number(int, "a whole number of 1 or more", lambda x: x >= 1)
_positive = _number(float, "a number above 0", lambda x: x > 0)
_one_or_more = _number(float, "a number of 1 or more", lambda x: x >= 1)
_size = _amount("parse_bytes", "a size such as 16G or 500MiB")
_duration = _amount("parse_timedelta", "a duration such as 90s, 30m or 4h")


def _dof(value: Any) -> float:
    if str(value).strip().lower() in ("inf", "infinity"):
        return math.inf
    return _number(float, "a number above 0, or inf", lambda x: x > 0)(value)


def option(default: Any, parse: Parser, metavar: str | None, text: str, repeat: bool = False) -> Any:
    """A field with its check and its help. No metavar makes it a flag."""
    metadata = {"parse": parse, "metavar": metavar, "help": text, "repeat": repeat}
    return dataclasses.field(default=default, metadata=metadata)


def flag_name(field: str) -> str:
    return "--" + field.replace("_", "-")


@dataclass(frozen=True)
class _Options:
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            try:
                object.__setattr__(self, field.name, field.default if value is None else field.metadata["parse"](value))
            except (TypeError, ValueError) as wanted:
                raise InputError(f"{flag_name(field.name)} is {value!r}; it must be {wanted}") from None


@dataclass(frozen=True)
class Settings(_Options):
    """What decides the map."""

    key: str | None = option(
        None, str, "NAME", "The array to read within a container, such as obsm/X_pca; a vector column in a table."
    )
    columns: tuple[str, ...] | None = option(
        None, _several(str), "A,B", "The columns to use: names, or numbers and ranges from 0, such as 0,7-17."
    )
    id: str | None = option(None, str, "NAME", "The column that names the rows. [default: the input's own row names]")
    kind: str = option(
        "features",
        _choice("features", "distances", "similarities"),
        "features|distances|similarities",
        "What the input's values are. Distances and similarities are between the rows.",
    )
    bad_rows: str = option(
        "fail", _choice("fail", "skip"), "fail|skip", "What to do with rows that hold NaN or infinity."
    )
    missing_chunks: str = option(
        "fail", _choice("fail", "fill"), "fail|fill", "What to do with zarr rows that have no stored chunk."
    )
    arcsinh: float | None = option(None, _positive, "COFACTOR", "Replace each value x by arcsinh(x / COFACTOR).")
    standardize: bool = option(False, _flag, None, "Give each column mean 0 and variance 1.")
    pca: int | None = option(None, _count, "N", "Keep the first N principal components.")
    metric: str = option(
        "euclidean",
        _choice(*FLAT_METRICS, *OTHER_METRICS, aliases=METRIC_ALIASES),
        "NAME",
        "euclidean, cosine, or one of pynndescent's, such as manhattan or correlation.",
    )
    perplexity: tuple[float, ...] | None = option(
        None,
        _several(_one_or_more),
        "P",
        "The effective number of neighbours; repeat to mix scales. [default: 30; 7 with --landmarks]",
        True,
    )
    affinity: str = option(
        "perplexity", _choice("perplexity", "uniform"), "perplexity|uniform", "How a row weighs its neighbours."
    )
    neighbors: int | None = option(
        None, _count, "K", "Neighbours for each row. [default: 3 x perplexity; 15 if uniform]"
    )
    search_neighbors: int | None = option(
        None, _count, "K", "Search for this many, and keep the nearest. A sweep's runs share a search in this way."
    )
    search: str = option(
        "auto", _choice("auto", "scan", "nndescent", "exact"), "auto|scan|nndescent|exact", "The neighbour search."
    )
    recall: float = option(
        0.95,
        _number(float, "above 0 and at most 1", lambda x: 0 < x <= 1),
        "R",
        "The share of true neighbours to find.",
    )
    landmarks: int | None = option(
        None,
        _number(int, f"a whole number from 10 to {MOST_LANDMARKS:,}", lambda x: 10 <= x <= MOST_LANDMARKS),
        "N",
        "Map N sampled rows, by random walks over all rows, and project the others.",
    )
    dims: int = option(2, _count, "N", "Dimensions of the map: 1, 2 or 3, or any with --theta 0.")
    dof: float = option(1.0, _dof, "X", "Degrees of freedom; below 1, the map splits into finer clusters. inf is SNE.")
    exaggeration: float = option(1.0, _positive, "X", "Extra attraction to the end; above 1, clusters are tighter.")
    init: Any = option(
        "pca", _start, "pca|random|spectral|FILE", "The start. A .npy file has a row for each input row."
    )
    schedule: str | None = option(
        None, _choice("fast", "classic"), "fast|classic", "The descent; classic is openTSNE's. [default: fast]"
    )
    iterations: int | None = option(
        None,
        _number(int, "a whole number from 1 to 1,000,000", lambda x: 1 <= x <= 1e6),
        "N",
        "Stretch the schedule's phases to this many steps in all.",
    )
    early_exaggeration: float = option(12.0, _positive, "X", "Extra attraction in the first phase.")
    early_compression: float | None = option(
        None, _positive, "X", "A pull to the origin in the first phase, such as 0.5."
    )
    jitter: float | None = option(
        None, _positive, "X", "Noise of this size at each step, falling to none; such as 0.3."
    )
    learning_rate: float | None = option(None, _positive, "X", "A fixed rate, on openTSNE's scale; selects classic.")
    theta: float = option(
        0.5, _number(float, "from 0 to 1", lambda x: 0 <= x <= 1), "X", "Coarseness of the repulsion; 0 is exact t-SNE."
    )
    seed: int = option(
        0, _number(int, "a whole number from 0 to 2^53", lambda x: 0 <= x <= 2**53), "N", "Moves the start."
    )
    restarts: int = option(1, _count, "N", "Descend from N seeds on one P, and keep the lowest KL.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learning_rate is not None and self.schedule == "fast":
            raise InputError("--learning-rate selects the classic schedule; leave out --schedule fast")
        if self.dof == math.inf:  # a Gaussian has no far field to approximate
            object.__setattr__(self, "theta", 0.0)
        if self.dims > 3 and self.theta > 0:
            raise InputError(f"--dims is {self.dims}; it must be 1, 2 or 3, unless --theta 0 asks for exact t-SNE")
        if self.metric in OTHER_METRICS and self.search == "scan":
            raise InputError(
                f"--search scan takes euclidean and cosine; for {self.metric} use auto, nndescent or exact"
            )
        if self.affinity == "uniform" and self.perplexity is not None:
            raise InputError("--affinity uniform has no perplexity; set the number of neighbours with --neighbors")
        object.__setattr__(self, "schedule", self.schedule or ("fast" if self.learning_rate is None else "classic"))
        for field in dataclasses.fields(self):
            if field.name in NOT_FOR[self.kind] and getattr(self, field.name) != field.default:
                raise InputError(f"{flag_name(field.name)} has no meaning for --kind {self.kind}; leave it out")
        if self.kind == "features":  # a supplied graph may have too few neighbours for the default
            object.__setattr__(self, "perplexity", self.scales or None)
        if self.neighbors is not None and self.neighbors < max(self.perplexity or [0]):
            raise InputError(f"--neighbors {self.neighbors} is too few for a perplexity of {max(self.scales):g}")

    @property
    def scales(self) -> tuple[float, ...]:
        """The perplexities: none under uniform weights, or for similarities."""
        usual = LANDMARK_PERPLEXITY if self.landmarks else 30.0
        return () if self.affinity == "uniform" or self.kind == "similarities" else self.perplexity or (usual,)

    @property
    def given_start(self) -> bool:
        return not (isinstance(self.init, str) and self.init in INITS)

    def record(self) -> dict[str, Any]:
        """As JSON. One perplexity is a number, and several are a list."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        values["init"] = self.init if isinstance(self.init, str) else "array"
        values["dof"] = self.dof if math.isfinite(self.dof) else "inf"
        values["perplexity"] = self.scales[0] if len(self.perplexity or ()) == 1 else self.perplexity
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


@dataclass(frozen=True)
class Resources(_Options):
    """How the work is done. None of this changes the map."""

    threads: int | None = option(None, _count, "N", "Threads on this machine. [default: the cores allowed]")
    memory: int | None = option(None, _size, "SIZE", "Budget for the whole job, such as 16G. [default: what is free]")
    workers: int | None = option(None, _count, "N", "Start this many local Dask worker processes.")
    scheduler: str | None = option(None, os.fspath, "ADDRESS|FILE", "Use a running Dask cluster.")
    dashboard: bool = option(False, _flag, None, "With --workers, serve Dask's dashboard on loopback.")
    time_limit: float | None = option(
        None, _duration, "TIME", "Checkpoint and exit with 75 after this long, such as 4h."
    )
    checkpoint_every: float = option(60.0, _duration, "TIME", "Time between checkpoints of the descent, in seconds.")
    reuse: str | None = option(None, os.fspath, "RUN", "Take over every stage of another run that matches.")
    force: bool = option(
        False, _flag, None, "If the input or settings changed, set the old map aside and redo the rest."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.workers and self.scheduler:
            raise InputError("--workers starts a cluster and --scheduler joins one; give only one of them")


def _lines(value: Any) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(map(str, value))


@dataclass(frozen=True)
class Queue(_Options):
    """Where SLURM's jobs go."""

    partition: str | None = option(None, str, "NAME", "The partition.")
    account: str | None = option(None, str, "NAME", "The account to charge.")
    directive: tuple[str, ...] | None = option(
        None, _lines, "TEXT", "An sbatch option for the job that makes the map, such as --directive=--qos=long.", True
    )
    worker_threads: int = option(4, _count, "N", "Cores of each worker.")
    worker_memory: int | None = option(None, _size, "SIZE", "Memory of each worker. [default: from the plan]")
    worker_time: float | None = option(None, _duration, "TIME", "Wall time of each worker, which is then replaced.")
    worker_partition: str | None = option(
        None, str, "NAME", "For the workers and their scheduler. [default: --partition]"
    )
    worker_account: str | None = option(None, str, "NAME", "For the workers and their scheduler. [default: --account]")
    worker_directive: tuple[str, ...] | None = option(
        None, _lines, "TEXT", "An sbatch option for the workers and their scheduler.", True
    )
    interface: str | None = option(None, str, "NAME", "The network for Dask, such as ib0. [default: SLURM's own]")
    logs: str | None = option(
        None, os.fspath, "FOLDER", "Gets a folder of scripts, logs and keys. [default: in the run]"
    )


def as_flags(options: dict[str, Any]) -> list[str]:
    """Options as words of a command."""
    words = []
    for name, value in options.items():
        values = list(value) if isinstance(value, list | tuple) else [value]
        for one in [",".join(map(str, values))] if name == "columns" and value else values:
            words += [] if one is None or one is False else [flag_name(name) + ("" if one is True else f"={one}")]
    return words


PROJECT_OPTIONS = (
    "key", "columns", "id", "bad_rows", "missing_chunks", "perplexity", "neighbors",
    "threads", "memory", "workers", "scheduler", "dashboard", "force",
)  # fmt: skip


def inherited_options(run: Settings, given: dict[str, Any]) -> dict[str, Any]:
    """A run's settings under the options given, without those that the given ones rule out."""
    options = {**vars(run), "init": None, "restarts": None, "search_neighbors": None}
    if given.get("learning_rate") or given.get("schedule"):
        options.update(schedule=None, learning_rate=None)
    if given.get("affinity") or given.get("perplexity"):
        options.update(affinity=None, perplexity=None, neighbors=None)
    if run.dof == math.inf and given.get("dof"):
        options.update(theta=None)
    return options | given


def split_options(options: dict[str, Any]) -> tuple[Settings, Resources]:
    names = [[field.name for field in dataclasses.fields(kind)] for kind in (Settings, Resources)]
    for name in options.keys() - {*names[0], *names[1]}:
        raise InputError(f"there is no option {name!r}; the options are {', '.join(names[0] + names[1])}")
    settings, resources = ({name: options[name] for name in some if name in options} for some in names)
    return Settings(**settings), Resources(**resources)
