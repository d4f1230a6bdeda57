"""How a run is cut into parts. Only the data's shape and the settings decide, never the machine."""

import math
from dataclasses import dataclass

from bigtsne.errors import InputError
from bigtsne.settings import OTHER_METRICS, Settings
from bigtsne.sources.base import Source

MOST_ROWS = 2**31 - 1024  # ids are int32
MOST_EXACT_ROWS = 10_000
MOST_NEIGHBORS = 10_000
DENSE_METRICS = ("spearmanr", "yule")
CELL_ROWS = 320
COVARIANCE_COLUMNS = 2048  # wider input gets a randomised PCA
PCA_PASSES = 8
DENSE_COLUMNS = 256  # sparse rows up to this width take less room dense than their edges do
STAND_IN_COLUMNS, STAND_IN_PASSES = 48, 3  # wider ones are cut into cells by their leading components


def _power_of_two(wanted: float, least: int, most: int) -> int:
    return 1 << max(int(max(min(wanted, most), least)).bit_length() - 1, 0)


@dataclass(frozen=True)
class Layout:
    input_rows: int
    input_width: int
    rows: int  # without the skipped ones
    settings: Settings
    stored_sparse: bool
    filled: float  # values in a row, on average: nonzero ones if it is sparse, usable ones in a supplied matrix
    longest: int  # of such rows
    lineage: str = ""  # "update" places some rows on a parent's map, and "refit" moves all rows from there
    moving: int = 0  # rows that an update places

    def record(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "settings"}

    @property
    def updating(self) -> bool:
        return self.lineage == "update"

    @property
    def landmarking(self) -> bool:
        return bool(self.settings.landmarks) and not self.updating

    @property
    def fitted(self) -> int:
        """Rows in the descent."""
        return (self.landmarking and self.settings.landmarks) or self.rows

    @property
    def walks(self) -> int:
        """From each landmark. All of them together take about this many steps for each row."""
        return min(max((1 << 28) // self.rows, 256), 2048)

    @classmethod
    def of(cls, source: Source, settings: Settings) -> "Layout":
        """As far as it can be known before the survey."""
        filled = source.width if source.filled is None else source.filled
        return cls(source.rows, source.width, source.rows, settings, source.filled is not None, filled, source.width)

    @property
    def supplied(self) -> bool:
        """The input is distances or similarities."""
        return self.settings.kind != "features"

    @property
    def sparse(self) -> bool:
        """Slices of the input stay sparse."""
        most = COVARIANCE_COLUMNS if self.settings.pca else DENSE_COLUMNS
        return self.stored_sparse and (self.supplied or self.input_width > most)

    @property
    def stand_in(self) -> bool:
        """The neighbour search runs on sparse rows, and everything else on their leading components."""
        return self.sparse and not self.settings.pca and not self.supplied

    @property
    def width(self) -> int:
        """Columns of the dense rows after preparation."""
        return STAND_IN_COLUMNS if self.stand_in else self.settings.pca or self.input_width

    @property
    def row_words(self) -> int:
        """The size of a prepared row, in units of four bytes."""
        return self.width + int(3 * self.filled) * self.stand_in

    @property
    def scales(self) -> tuple[float, ...]:
        """The perplexities. A supplied graph too thin for the default one gets uniform weights."""
        s = self.settings
        thin = self.supplied and self.sparse and s.perplexity is None and self.filled <= max(s.scales, default=0)
        return () if thin else s.scales

    @property
    def start(self) -> str:
        s = self.settings
        if s.given_start or self.lineage:
            return "given"
        return "spectral" if self.supplied and s.init == "pca" else s.init

    @property
    def k(self) -> int:
        """Neighbours to search for."""
        return max(self.kept, min(self.settings.search_neighbors or 0, self.rows - 1))

    @property
    def kept(self) -> int:
        """Neighbours of each row in P."""
        s = self.settings
        if s.kind == "similarities":
            return math.ceil(self.filled)
        if self.supplied and self.sparse and not self.scales:
            return min(s.neighbors or self.longest, self.longest)
        usual = self.rows if s.theta == 0 and s.scales and not s.landmarks else int(3 * max(s.scales, default=5))
        return min(s.neighbors or usual, self.rows - 1, self.longest if self.supplied else self.rows)

    @property
    def block_rows(self) -> int:
        """Input rows in one task."""
        fitting = (1 << 22) // (512 if self.stand_in or (self.supplied and self.sparse) else self.width)
        return _power_of_two(min(max(self.input_rows / 8, 8192), fitting), 16, 1 << 16)

    @property
    def blocks(self) -> int:
        return -(-self.input_rows // self.block_rows)

    @property
    def slice_rows(self) -> int:
        """Few enough to hold as float64."""
        return _power_of_two(1024 if self.sparse else (1 << 20) // self.input_width, 1, self.block_rows)

    def slices(self, block: int) -> list[tuple[int, int]]:
        begin, end = block * self.block_rows, min((block + 1) * self.block_rows, self.input_rows)
        return [(at, min(at + self.slice_rows, end)) for at in range(begin, end, self.slice_rows)]

    @property
    def buckets(self) -> int:
        """Groups of rows that are cut into cells together."""
        return -(-self.rows // min(max(self.rows // 16, 20_000), 1 << 18, max((1 << 24) // self.row_words, 256)))

    @property
    def sample_rows(self) -> int:
        """Rows from which the buckets are drawn up."""
        return max(min(512 * self.buckets, max(1 << 16, 96 * self.buckets)), 1024 if self.width > 1024 else 8192)

    @property
    def partition_rows(self) -> int:
        """Rows in one partition of the graph: a power of two, and at most 2^16, for 16-bit offsets."""
        s = self.settings
        if self.supplied:
            return self.block_rows
        wanted = 1 << 16 if s.search == "nndescent" or s.metric in OTHER_METRICS else max(self.rows / 24, 8192)
        return _power_of_two(min(wanted, (6 << 20) / self.k, (1 << 24) / self.row_words), 256, 1 << 16)

    @property
    def linked(self) -> int:
        """Rows that have edges in the graph."""
        return self.moving if self.updating else self.rows

    @property
    def partitions(self) -> int:
        return max(-(-self.linked // self.partition_rows), 1)

    def partition(self, number: int) -> range:
        return range(number * self.partition_rows, min((number + 1) * self.partition_rows, self.linked))

    @property
    def judged_rows(self) -> int:
        """Rows whose exact neighbours check the graph and score the map."""
        return self.rows if self.rows <= 5000 else 1024 if self.updating else 2048

    @property
    def pca_passes(self) -> int:
        if self.stand_in:
            return STAND_IN_PASSES
        return 0 if not self.settings.pca else 1 if self.input_width <= COVARIANCE_COLUMNS else PCA_PASSES

    def check(self) -> "Layout":
        s, rows = self.settings, self.rows
        usable = f"{rows:,} row{'s' * (rows != 1)}" + (" left after skipping" if rows < self.input_rows else "")
        if rows < 3:
            raise InputError(f"the input has {usable}; a map needs at least 3")
        if self.input_rows > MOST_ROWS:
            raise InputError(f"the input has {self.input_rows:,} rows, and the limit is {MOST_ROWS:,}")
        if self.supplied and self.input_width != rows:
            raise InputError(f"--kind {s.kind} needs a square matrix, and the input is {rows:,} x {self.input_width:,}")
        if self.fitted > rows:
            raise InputError(f"--landmarks is {self.fitted:,}, and the input has {usable}")
        if s.theta == 0 and self.fitted > MOST_EXACT_ROWS:
            what = "--dof inf is SNE with exact forces" if s.dof == math.inf else "--theta 0 is exact t-SNE"
            found = f"--landmarks is {self.fitted:,}" if self.landmarking else f"the input has {usable}"
            raise InputError(f"{what}, for at most {MOST_EXACT_ROWS:,} rows; {found}")
        if max(self.scales, default=0) > rows - 1:
            raise InputError(
                f"a perplexity of {max(s.scales):g} is too high for {usable}; the largest allowed is {rows - 1}"
            )
        if self.k > MOST_NEIGHBORS and s.kind != "similarities":
            raise InputError(
                f"that needs {self.k:,} neighbours a row, and the limit is {MOST_NEIGHBORS:,}; lower --perplexity"
            )
        if s.pca and s.pca > min(self.input_width, rows):
            raise InputError(f"--pca is {s.pca}, but the input has {self.input_width:,} columns and {usable}")
        if s.metric == "haversine" and self.width != 2:
            raise InputError("--metric haversine needs two columns: latitude and longitude, in radians")
        if self.stand_in and s.standardize and s.metric not in ("euclidean", "manhattan", "chebyshev"):
            raise InputError(f"--standardize would make sparse rows dense under {s.metric}; add --pca")
        if self.stand_in and s.metric in DENSE_METRICS:
            raise InputError(f"--metric {s.metric} takes no sparse rows; add --pca, or choose another metric")
        if self.supplied and max(self.scales, default=0) > self.filled:
            raise InputError(
                f"a perplexity of {max(self.scales):g} needs more neighbours than the graph's {self.filled:.0f} a row;"
                " lower it, or leave it out for uniform weights"
            )
        return self
