"""The commands."""

import functools
import gc
import json
import os
import sys
from typing import Any

import click

import bigtsne
from bigtsne.cli import looking, text
from bigtsne.cli.options import given, run_options, watched
from bigtsne.cli.slurm import submit
from bigtsne.errors import PAUSED, BigTSNEError, InputError, Paused
from bigtsne.settings import PROJECT_OPTIONS


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(bigtsne.__version__)
def commands() -> None:
    """t-SNE for tens of millions of rows. Start with `bigtsne demo`."""


for _command in (submit, looking.plot, looking.report, looking.label, looking.view):
    commands.add_command(_command)


def _map(data: Any, out: str, parent: str | None = None, **options: Any) -> None:
    with watched(options) as chosen:
        done = bigtsne.update(parent, data, out, **chosen) if parent else bigtsne.run(data, out, **chosen)
    if not options["quiet"]:
        status = done.status
        lines = [*text.update_lines(status).values(), text.quality_line(status["quality"])]
        click.echo("\n".join([*lines, f"map: {done.path}/embedding", f"picture: {done.picture}"]))


@commands.command()
@click.argument("data", metavar="INPUT...", nargs=-1, required=True)
@click.option("--out", required=True, metavar="RUN", help="The run's folder or s3:// address.")
@run_options
def run(**options: Any) -> None:
    """Map INPUT. The same command again resumes the run, or reuses it."""
    _map(**options)


@commands.command()
@click.argument("parent", metavar="RUN")
@click.argument("data", metavar="INPUT...", nargs=-1, required=True)
@click.option("--out", required=True, metavar="NEW_RUN", help="The new run's folder or s3:// address.")
@click.option("--refit", is_flag=True, help="Move every row, starting from the old map.")
@run_options
def update(**options: Any) -> None:
    """Put today's INPUT on the map of RUN, as a new run. Options default to those of RUN.

    Rows are matched by --id, or else by content. Unchanged rows keep their positions. An input that has lost over
    half of the rows needs --force.
    """
    _map(**options)


@commands.command()
@click.argument("path", metavar="RUN")
@click.argument("data", metavar="INPUT...", nargs=-1, required=True)
@click.option("--out", required=True, metavar="OUTPUT", help="A file or folder, as for export. --force replaces it.")
@functools.partial(run_options, only=PROJECT_OPTIONS)
def project(path: str, data: Any, out: str, **options: Any) -> None:
    """Place the rows of INPUT on the finished map of RUN, each by itself. Options default to those of RUN."""
    with watched(options) as chosen:
        bigtsne.open(path).project(data, out, **chosen)


@commands.command()
@click.argument("data", metavar="INPUT...", nargs=-1, required=True)
@click.option("--out", required=True, metavar="FOLDER", help="For the runs and their contact sheet.")
@run_options
def sweep(data: Any, out: str, **options: Any) -> None:
    """Map INPUT under several settings, from one neighbour search.

    Give lists, such as 10,30,100, to --perplexity, --exaggeration, --dof or --seed. Each combination is a run.
    """
    with watched(options) as chosen:
        runs = bigtsne.sweep(data, out, **chosen)
    if not options["quiet"]:
        lines = [f"{name}: {text.quality_line(run.quality)}" for name, run in runs.items()]
        click.echo("\n".join([*lines, f"sheet: {out.rstrip('/')}/sheet.png"]))


@commands.command()
@click.option("--rows", type=click.IntRange(100), help="Generate this many rows in place of the digits.")
@click.option("--out", metavar="RUN", help="The run's folder. [default: bigtsne-demo, or bigtsne-demo-ROWS]")
@run_options
def demo(rows: int | None, out: str | None, labels: tuple[str, ...], **options: Any) -> None:
    """Map 1,797 handwritten digits, and draw the picture."""
    from bigtsne.demo import demo_data

    data, own = demo_data(rows)
    _map(data, out or "bigtsne-demo" + (f"-{rows}" if rows else ""), labels=labels or own, **options)


@commands.command()
@click.argument("data", metavar="INPUT...", nargs=-1, required=True)
@click.option("--out", hidden=True, expose_value=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@run_options
def plan(data: Any, as_json: bool, **options: Any) -> None:
    """Forecast the memory, disk and time of a run."""
    forecast = bigtsne.plan(data, **given(options))
    click.echo(json.dumps(forecast, indent=2) if as_json else text.plan_text(forecast))


@commands.command()
@click.argument("path", metavar="RUN")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(path: str, as_json: bool) -> None:
    """Show a run's state, settings, timings and quality."""
    found = bigtsne.open(path).status
    click.echo(json.dumps(found, indent=2) if as_json else text.status_text(found))


@commands.command()
@click.argument("path", metavar="RUN")
@click.argument("output", required=False)
@click.option("--into", metavar="FILE", help="Add obsm/X_tsne to this AnnData file, .h5ad or .zarr.")
@click.option("--force", is_flag=True, help="Replace OUTPUT if it exists.")
def export(path: str, output: str | None, into: str | None, force: bool) -> None:
    """Write a run's map, ids and labels to OUTPUT: .npy, .csv, .tsv, .parquet, .zarr or .dat.

    For FCS input, OUTPUT may be a folder, which gets copies of the files with the map as added channels.
    """
    if not output and not into:
        raise click.UsageError("give OUTPUT, or --into FILE")
    if output:
        bigtsne.open(path).export(output, force)
    if into and (kept := bigtsne.open(path).export_into(into)):
        click.echo(f"the earlier X_tsne is kept as obsm/{kept}", err=True)


def _status() -> int:
    try:
        commands(prog_name="bigtsne")
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except Paused:
        click.echo("the run is paused; the same command resumes it", err=True)
        return PAUSED
    except (BigTSNEError, OSError, MemoryError) as error:
        click.echo(f"Error: {str(error) or 'out of memory'}", err=True)
        return 2 if isinstance(error, InputError) else 1
    return 0


def main() -> None:
    # Kernels and tasks have threads of their own; idle BLAS threads would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting during the imports, and taking the modules apart at exit, would be a fifth of a small run.
    gc.set_threshold(200_000)
    code = _status()
    gc.freeze()
    sys.exit(code)
