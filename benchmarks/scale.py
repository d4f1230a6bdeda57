"""Time, memory and disk for each stage as the rows grow, beside `bigtsne plan`'s forecast.

    python scale.py warped-100000 warped-1000000 [-- RUN OPTIONS]

Each run is deleted once measured; its map and picture stay in the scratch folder.
"""

import argparse
import json
import shutil
import subprocess

import numpy as np

import bigtsne
import inputs
from bigtsne.store.run import STAGES
from measure import COMMAND, measured, split_arguments, table


def measure(name: str, flags: list[str]) -> list[object]:
    data, out = inputs.as_zarr(name), inputs.SCRATCH / "scale-run"
    shutil.rmtree(out, ignore_errors=True)
    plan = json.loads(subprocess.check_output([*COMMAND, "plan", data, "--json", *flags]))
    real, y = measured(data, out, *inputs.label_flags(name), *flags), bigtsne.open(out).embedding
    shutil.copy(out / "picture.png", inputs.SCRATCH / f"{name}.png")
    np.save(inputs.SCRATCH / f"{name}-map.npy", y)
    shutil.rmtree(out)
    return [
        " ".join([name, *flags]),
        *(f"{stage['seconds']:.1f} s, {stage['peak_bytes'] / 2**30:.2f}" for stage in real["stages"]),
        f"{real['seconds']:.1f} ({plan['seconds']:.1f})",
        *(
            f"{real[key] / unit:.2f} ({plan[key] / real[key] - 1:+.0%})"
            for key, unit in (("peak_bytes", 2**30), ("disk_bytes", 1e9))
        ),
        f"{real['files']:,} ({plan['files']:,})",
        f"{real['quality']['graph_recall']:.3f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+")
    args, flags = split_arguments(parser)
    header = [
        "Input",
        *STAGES,
        "Seconds (plan)",
        "GiB (plan)",
        "Disk GB (plan)",
        "Files (plan)",
        "Graph recall",
    ]
    table(header, (measure(name, flags) for name in args.names))
