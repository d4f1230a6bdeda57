"""How a run is cut into parts. Only the data's shape and the settings decide, never the machine."""

from dataclasses import dataclass

from bigtsne.errors import InputError
from bigtsne.settings import OTHER_METRICS, Settings

MOST_ROWS = 2**31 - 1024  # ids are int32
MOST_COLUMNS = 1_000_000
MOST_EXACT_ROWS = 10_000
MOST_NEIGHBORS = 10_000
CELL_ROWS = 320
COVARIANCE_COLUMNS = 2048  # wider input gets a randomised PCA
PCA_PASSES = 8


def _power_of_two(wanted: float, least: int, most: int) -> int:
    return 1 << max(int(max(min(wanted, most), least)).bit_length() - 1, 0)


@dataclass(frozen=True)
class Layout:
    input_rows: int
    input_width: int
    rows: int  # without the skipped ones
    settings: Settings

    @property
    def width(self) -> int:
        """Columns after preparation."""
        return self.settings.pca or self.input_width

    @property
    def k(self) -> int:
        s = self.settings
        usual = self.rows if s.theta == 0 and s.scales else int(3 * max(s.scales, default=5))
        return min(s.neighbors or usual, self.rows - 1)

    @property
    def block_rows(self) -> int:
        """Input rows in one task."""
        fitting = (1 << 22) // self.width
        return _power_of_two(min(max(self.input_rows / 8, 8192), fitting), 16, 1 << 16)

    @property
    def blocks(self) -> int:
        return -(-self.input_rows // self.block_rows)

    def slices(self, block: int) -> list[tuple[int, int]]:
        """A block's rows, in ranges small enough to hold as float64."""
        height = _power_of_two((1 << 20) // self.input_width, 1, self.block_rows)
        begin, end = block * self.block_rows, min((block + 1) * self.block_rows, self.input_rows)
        return [(at, min(at + height, end)) for at in range(begin, end, height)]

    @property
    def buckets(self) -> int:
        """Groups of rows that are cut into cells together."""
        return -(-self.rows // min(max(self.rows // 16, 20_000), 1 << 18, max((1 << 24) // self.width, 256)))

    @property
    def sample_rows(self) -> int:
        """Rows from which the buckets are drawn up."""
        return max(min(512 * self.buckets, max(1 << 16, 96 * self.buckets)), 1024 if self.width > 1024 else 8192)

    @property
    def partition_rows(self) -> int:
        """Rows in one partition of the graph: a power of two, and at most 2^16, for 16-bit offsets."""
        s = self.settings
        wanted = 1 << 16 if s.search == "nndescent" or s.metric in OTHER_METRICS else max(self.rows / 24, 8192)
        return _power_of_two(min(wanted, (6 << 20) / self.k, (1 << 24) / self.width), 256, 1 << 16)

    @property
    def partitions(self) -> int:
        return -(-self.rows // self.partition_rows)

    def partition(self, number: int) -> range:
        return range(number * self.partition_rows, min((number + 1) * self.partition_rows, self.rows))

    @property
    def judged_rows(self) -> int:
        """Rows whose exact neighbours check the graph and score the map."""
        return self.rows if self.rows <= 5000 else 2048

    @property
    def pca_passes(self) -> int:
        return 0 if not self.settings.pca else 1 if self.input_width <= COVARIANCE_COLUMNS else PCA_PASSES

    def check(self) -> "Layout":
        s, rows = self.settings, self.rows
        usable = f"{rows:,} row{'s' * (rows != 1)}" + (" left after skipping" if rows < self.input_rows else "")
        if rows < 3:
            raise InputError(f"the input has {usable}; a map needs at least 3")
        if self.input_rows > MOST_ROWS or self.input_width > MOST_COLUMNS:
            shape = f"{self.input_rows:,} x {self.input_width:,}"
            raise InputError(f"the input is {shape}; the limits are {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns")
        if s.theta == 0 and rows > MOST_EXACT_ROWS:
            raise InputError(f"--theta 0 is exact t-SNE, for at most {MOST_EXACT_ROWS:,} rows; the input has {usable}")
        if max(s.scales, default=0) > rows - 1:
            raise InputError(
                f"a perplexity of {max(s.scales):g} is too high for {usable}; the largest allowed is {rows - 1}"
            )
        if self.k > MOST_NEIGHBORS:
            raise InputError(
                f"that needs {self.k:,} neighbours a row, and the limit is {MOST_NEIGHBORS:,}; lower --perplexity"
            )
        if s.pca and s.pca > min(self.input_width, rows):
            raise InputError(f"--pca is {s.pca}, but the input has {self.input_width:,} columns and {usable}")
        if s.metric == "haversine" and self.width != 2:
            raise InputError("--metric haversine needs two columns: latitude and longitude, in radians")
        return self
