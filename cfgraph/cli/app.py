"""The typer application, and how a function and its flags become a command."""

import gc
import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import cfgraph
from cfgraph.base.options import pick
from cfgraph.cli.options import RUNNING
from cfgraph.cli.session import session

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"cfgraph {cfgraph.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="No notices or progress.")] = False,
) -> None:
    """Recommendations from one item graph, with error bounds you can act on.

    \b
    Example:
      cfgraph recommend sample_data/ratings.csv --user u001
    """
    context.obj = quiet


class _Sectioned(TyperCommand):
    """Plain help, with the options under the headings of their groups."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                heading = "Arguments" if parameter.param_type_name == "argument" else "Options"
                sections.setdefault(
                    getattr(parameter, "rich_help_panel", None) or heading, []
                ).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def command(*flags: Parameter) -> Callable[[Callable[..., None]], None]:
    """The function gets an `Invocation` with all these flags, and by name those that it lists."""
    context = Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context)
    parameters = [context, *flags, *RUNNING]

    def add(function: Callable[..., None]) -> None:
        def run(context: typer.Context, quiet: bool | None, **values: Any) -> None:
            from cfgraph.cli.invocation import Invocation

            if not gc.isenabled():  # as `main` leaves it
                gc.freeze()
                gc.enable()
            with session(bool(quiet or context.obj), values["threads"], values["plugin"] or []):
                call = Invocation(values)
                function(call, **pick(call.given, inspect.signature(function).parameters))

        vars(run).update(__signature__=inspect.Signature(parameters))
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        app.command(function.__name__, cls=_Sectioned, help=inspect.getdoc(function))(run)

    return add
