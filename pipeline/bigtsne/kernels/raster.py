"""Points into pixels."""

from typing import Any

from bigtsne.kernels.compiler import kernel


@kernel
def splat_points(x: Any, y: Any, entries: Any, table: Any, frame: Any, marker: Any, sums: Any) -> int:
    """Add table[entry] to the pixels of a marker around each point, and count the points in view.

    The last of the table's four channels is a weight, and an entry of weight 0 is left out. NaN is never in view.
    """
    left, top, across, down = frame
    height, width, seen = sums.shape[0], sums.shape[1], 0
    for i in range(len(x)):
        u, v = (x[i] - left) * across, (top - y[i]) * down
        if 0 <= u < width and 0 <= v < height and table[entries[i], 3]:
            seen += 1
            for at in range(len(marker)):
                row, column = int(v) + marker[at, 0], int(u) + marker[at, 1]
                if 0 <= row < height and 0 <= column < width:
                    for channel in range(4):
                        sums[row, column, channel] += table[entries[i], channel]
    return seen
