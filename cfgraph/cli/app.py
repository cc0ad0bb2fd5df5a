"""The typer application, and how a function with groups of options becomes a command."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import cfgraph
from cfgraph.cli.options import Running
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


def add_command(function: Callable[..., None]) -> None:
    """A parameter whose type is a dataclass stands for all of that class's options."""
    groups: dict[str, Any] = {}
    flat = [inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    own = inspect.signature(function).parameters
    running = inspect.Parameter("running", inspect.Parameter.KEYWORD_ONLY, annotation=Running)
    for parameter in {**own, "running": running}.values():
        expanded = [parameter]
        if dataclasses.is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            expanded = list(inspect.signature(groups[parameter.name]).parameters.values())
        flat += [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in expanded]

    def run(context: typer.Context, **values: Any) -> None:
        for name, kind in groups.items():
            values[name] = kind(**{f.name: values.pop(f.name) for f in dataclasses.fields(kind)})
        chosen = values["running"]
        with session(chosen.quiet or bool(context.obj), chosen.threads, chosen.plugin or []):
            function(**{name: values[name] for name in own})

    vars(run).update(__signature__=inspect.Signature(flat))
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    app.command(function.__name__, cls=_Sectioned, help=inspect.getdoc(function))(run)
