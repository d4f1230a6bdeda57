"""`submit slurm`."""

import dataclasses
from typing import Any

import click

from bigtsne.cli.options import given, options_of, run_options, watched
from bigtsne.settings import Queue


@click.group()
def submit() -> None:
    """Submit a run to a cluster's queue."""


def _queue(options: dict[str, Any]) -> Queue:
    return Queue(**given({field.name: options.pop(field.name) for field in dataclasses.fields(Queue)}))


@submit.command()
@click.argument("data", metavar="INPUT...", nargs=-1, required=True)
@click.option("--out", required=True, metavar="RUN", help="The run's folder or s3:// address.")
@click.option("--dry-run", is_flag=True, help="Print the scripts, and neither write nor submit anything.")
@options_of(Queue)
@run_options
def slurm(data: Any, out: str, dry_run: bool, **options: Any) -> None:
    """Write and submit the jobs of a run. They requeue themselves until the map is done.

    --threads, --memory and --time-limit size the job that makes the map, and come from `plan` unless given. With
    --workers N, that many small jobs first build P.
    """
    from bigtsne import submit as library

    queue = _queue(options)
    done = library.submit(data, out, queue, dry_run, **given(options))
    if dry_run:
        click.echo("\n".join(done.scripts.values()), nl=False)
    elif not options["quiet"]:
        jobs = " and ".join(f"{job} ({name})" for name, job in done.jobs.items())
        click.echo(f"submitted job {jobs}\nlogs: {done.folder}")


@submit.command(hidden=True)
@click.argument("data", nargs=-1, required=True)
@click.option("--out", required=True)
@options_of(Queue)
@run_options
def graph(data: Any, out: str, **options: Any) -> None:
    """What graph.sh runs."""
    queue = _queue(options)
    with watched(options) as chosen:
        from bigtsne.submit import build_graph

        build_graph(data, out, queue, **chosen)
