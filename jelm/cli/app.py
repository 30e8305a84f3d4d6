"""The commands. Each checks its arguments, and only then imports its work."""

import pkgutil
from dataclasses import MISSING, fields
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from jelm import __version__
from jelm.cli import options
from jelm.cli.terminal import reporting

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a second column or threshold where one is taken, since the first would be lost."""
        given: list[Any] = self.make_parser(ctx).parse_args(list(args))[-1]
        for each in given:
            if each.metavar in ("COL", "LABEL=P") and not each.multiple and given.count(each) > 1:
                raise typer.BadParameter("give it only once", ctx, each)
        return super().parse_args(ctx, args)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"jelm {__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Print the version.")


@app.callback()
def jelm(version: Annotated[bool, _VERSION] = False) -> None:
    """Extreme Learning Machines that choose their own size."""


def _add_command(arguments: Any, module: str, function: str) -> None:
    """Typer reads a function's signature, so one is made from the dataclass `arguments`."""

    def command(**given: Any) -> None:
        checked = arguments(**given)
        pkgutil.resolve_name("jelm.cli.saved:keep_compiled_programs")()
        pkgutil.resolve_name(f"jelm.cli.{module}:{function}")(checked)

    parameters = []
    for each in fields(arguments):
        kind = Annotated[each.type, each.metadata["option"]] if each.metadata else each.type
        value = Parameter.empty if each.default is MISSING else each.default
        parameters += [Parameter(each.name, Parameter.KEYWORD_ONLY, default=value, annotation=kind)]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    name = function.replace("_", "-")
    app.command(name, cls=_Command, help=arguments.__doc__)(reporting(command))


_add_command(options.Demo, "checks", "demo")
_add_command(options.Fit, "fit", "fit")
_add_command(options.Predict, "predict", "predict")
_add_command(options.Score, "predict", "score")
_add_command(options.Explain, "explain", "explain")
_add_command(options.Export, "saved", "export")
_add_command(options.Compare, "fit", "compare")
_add_command(options.CheckDevice, "checks", "check_device")
