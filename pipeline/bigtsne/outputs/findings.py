"""What a reader should know before trusting a map, in plain words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bigtsne.store.arrays import Array
from bigtsne.store.records import Record

UNSETTLED = 0.03  # of the KL, lost in the last tenth of the steps; the default schedules lose up to 2%


def _input(status: Record, figures: dict[str, Any], sigma: Array | None) -> Iterator[str]:
    rows, graph = status["layout"]["rows"], status["graph"]
    perplexity = float(np.max(status["settings"]["perplexity"] or 30)) if graph["weights"] == "perplexity" else 0
    if perplexity > max(rows / 4, 2):
        yield (
            f"A perplexity of {perplexity:g} is too high for {rows:,} rows: each row counts much of the data as its"
            f" neighbours, so small groups merge. Try {max(rows // 10, 2)}."
        )
    if (figures["duplicates"] or 0) > 0.05:
        yield (
            f"About {figures['duplicates']:.0%} of the rows have exact duplicates. Heaps of copies form tight islands"
            " that look like clusters; remove them unless they are real."
        )
    if graph["rows_off_perplexity"] > 0.01 * rows:
        yield f"{graph['rows_off_perplexity']:,} rows missed the perplexity, having tied or too few neighbours."
    if status["skipped_rows"]:
        yield f"{status['skipped_rows']:,} bad rows were skipped, and are not in the map."
    if sigma is not None and len(sigma) and (spread := np.divide(*np.quantile(sigma, [0.95, 0.05]))) > 10:
        yield (
            f"The input's density varies widely: sigma differs {spread:.0f}-fold between rows. The map evens that out,"
            " so the sizes of clusters say nothing about their spread."
        )
    if graph["graph_recall"] < 0.9:
        yield f"The graph holds only {graph['graph_recall']:.0%} of the true neighbours. Raise --recall."


def _map(status: Record, figures: dict[str, Any], curve: Array | None) -> Iterator[str]:
    if curve is not None:
        fall = np.interp(0.9 * curve[-1, 0], *curve.T) - curve[-1, 1]
        if fall > max(UNSETTLED * curve[-1, 1], 0.01) or curve[-1, 0] < 100:
            yield (
                f"The descent had not settled: it took {curve[-1, 0]:.0f} steps, and the KL changed by {abs(fall):.3f}"
                " in the last tenth of them. Raise --iterations."
            )
    if (figures["trustworthiness"] or 1) < 0.9:
        yield (
            f"Trustworthiness is only {figures['trustworthiness']:.2f}: many rows that are near in the map are far"
            " apart in the input. The data may have little structure that so few dimensions can show."
        )
    errors = figures["label_error"]
    if errors and errors["map"] > errors["input"] + 0.1:
        yield (
            f"The map mixes labels that the input keeps apart: its nearest-neighbour error is {errors['map']:.0%},"
            f" against {errors['input']:.0%} in the input."
        )
    if (status.get("update") or {}).get("refit_due"):
        yield "Many rows have come, gone or changed since the last full fit. Run update --refit."


def findings(status: Record, figures: dict[str, Any], sigma: Array | None, curve: Array | None) -> list[str]:
    return [*_input(status, figures, sigma), *_map(status, figures, curve)]
