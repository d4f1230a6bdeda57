"""The options that commands share, made from the fields of the settings."""

import contextlib
import dataclasses
import functools
import tomllib
from collections.abc import Callable, Collection, Iterator
from typing import Any

import click

from bigtsne.cli.interrupts import stop_on_signals
from bigtsne.settings import Queue, Resources, Settings, flag_name

Command = Callable[..., Any]


def _read_config(context: click.Context, _: click.Parameter, file: Any) -> None:
    if file is None:
        return
    try:
        values = {name.replace("-", "_"): value for name, value in tomllib.loads(file.read()).items()}
    except ValueError as error:
        raise click.BadParameter(f"{file.name}: {error}") from None
    known = {option.name: option for option in context.command.params if isinstance(option, click.Option)}
    # One file serves every command, so each leaves alone what is another's.
    others = {field.name for kind in (Settings, Resources, Queue) for field in dataclasses.fields(kind)} - known.keys()
    values = {name: value for name, value in values.items() if name not in others}
    for name, value in values.items():
        if name not in known:
            raise click.BadParameter(
                f"{file.name} has the unknown key {name!r}; the keys are {', '.join(map(str, known))}"
            )
        values[name] = [value] if known[name].multiple and not isinstance(value, list) else value
    context.default_map = values


def _option(field: dataclasses.Field[Any]) -> Callable[[Command], Command]:
    about = field.metadata
    if about["metavar"] is None:
        return click.option(flag_name(field.name), is_flag=True, default=None, help=about["help"])
    default = "" if field.default is None else f" [default: {str(field.default).removesuffix('.0')}]"
    form = {"metavar": about["metavar"], "multiple": about["repeat"], "help": about["help"] + default}
    return click.option(flag_name(field.name), type=click.UNPROCESSED, **form)


def options_of(kind: Any) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda c, f: _option(f)(c), reversed(dataclasses.fields(kind)), command)


def run_options(command: Command, only: Collection[str] | None = None) -> Command:
    """The settings check their own values, so these pass text through."""
    fields = [field for kind in (Settings, Resources) for field in dataclasses.fields(kind)]
    options = [
        click.option(
            "--labels",
            multiple=True,
            metavar="NAME|FILE",
            help="A column or a file with a label for each row; the first colours the picture.",
        ),
        *(_option(field) for field in fields if only is None or field.name in only),
        click.option(
            "--config",
            type=click.File(encoding="utf-8-sig"),
            callback=_read_config,
            is_eager=True,
            expose_value=False,
            help="A TOML file of these options. The command line wins.",
        ),
        click.option("--quiet", "-q", is_flag=True, help="Print nothing but errors."),
        click.option("--verbose", "-v", is_flag=True, help="Print each step and its time."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def given(options: dict[str, Any]) -> dict[str, Any]:
    """For the library: without the options that were left out, and those about printing."""
    chosen = {name: value for name, value in options.items() if value is not None and value != ()}
    return {name: value for name, value in chosen.items() if name not in ("quiet", "verbose")}


@contextlib.contextmanager
def watched(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The same, for long work that shows its progress and pauses at a signal."""
    stop = stop_on_signals()
    from bigtsne.cli.progress import listen

    with listen(options["quiet"], options["verbose"]) as listener:
        yield {**given(options), "listener": listener, "stop": stop}
