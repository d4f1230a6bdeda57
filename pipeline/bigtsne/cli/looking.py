"""The commands that show a finished run."""

import contextlib
import os
import socket
import sys
import tempfile
import threading
import webbrowser
from typing import Any

import click

import bigtsne

the_run = click.argument("path", metavar="RUN")
color = click.option(
    "--color",
    metavar="NAME|FILE",
    help="A label, a column of the input such as a marker or a gene, a file, or none. [default: the first labels]",
)
labels = click.option("--labels", multiple=True, metavar="NAME|FILE", help="More labels, for this command only.")


@click.command()
@the_run
@click.argument("output", metavar="PICTURE")
@color
@labels
@click.option("--numeric", is_flag=True, help="Take whole numbers as a quantity, not as categories.")
@click.option("--limits", nargs=2, type=float, metavar="LOW HIGH", help="Of the colour bar. [default: the middle 98%]")
@click.option("--names", is_flag=True, help="Write the categories on their clusters, in place of a legend.")
@click.option("--panels", is_flag=True, help="Draw one panel for each category.")
@click.option("--depth", is_flag=True, help="Colour a 3-D map by its third axis, in place of three views.")
@click.option("--title", default="")
@click.option("--size", type=click.FloatRange(0.5, 100), metavar="INCHES", help="The side of one panel. [default: 7]")
@click.option("--dpi", type=click.FloatRange(30, 2400), default=200, show_default=True)
def plot(path: str, output: str, **options: Any) -> None:
    """Draw every row of a map, as .png, .pdf or .svg."""
    bigtsne.open(path).plot(output, **options)


@click.command()
@the_run
@click.argument("output", metavar="REPORT.html")
@color
@labels
def report(path: str, output: str, **options: Any) -> None:
    """Write one page on whether a map can be trusted, and print its findings."""
    for finding in bigtsne.open(path).report(output, **options)["findings"]:
        click.echo(finding)


@click.command()
@the_run
@click.argument("labels", metavar="NAME|FILE...", nargs=-1, required=True)
def label(path: str, labels: tuple[str, ...]) -> None:
    """Add labels to a run, from files or from columns of its input."""
    click.echo(f"added {', '.join(bigtsne.open(path).add_labels(labels))}")


@click.command()
@the_run
@labels
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On loopback. [default: any free one]")
@click.option("--open/--no-open", "browser", default=None, help="Start a browser. [default: on a desktop's terminal]")
def view(path: str, labels: tuple[str, ...], port: int, browser: bool | None) -> None:
    """Explore a map in a browser, until Ctrl-C."""
    with bigtsne.open(path).viewer(labels, port) as viewer, tempfile.NamedTemporaryFile("w", suffix=".html") as door:
        port = viewer.server_port
        click.echo(viewer.address)
        click.echo(f"from another machine, first: ssh -N -L {port}:127.0.0.1:{port} {socket.gethostname()}", err=True)
        if browser or (browser is None and sys.stdout.isatty() and {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()):
            # Other users can read a browser's command line, so the token goes by way of a private file.
            print(f'<meta http-equiv="refresh" content="0;url={viewer.address}">', file=door, flush=True)
            threading.Thread(target=webbrowser.open, args=[f"file://{door.name}"], daemon=True).start()
        with contextlib.suppress(KeyboardInterrupt):
            viewer.serve_forever()
