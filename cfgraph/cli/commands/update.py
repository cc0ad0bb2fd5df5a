"""The command `update`."""

from typing import Annotated

import typer

from cfgraph.cli import options as o


def update(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved model.")],
    ratings: Annotated[
        list[str] | None, typer.Argument(metavar="[NEW_RATINGS]...", help="Files of new rows.")
    ] = None,
    *,
    forget: Annotated[
        list[str] | None, o.option("Remove this user. Repeatable.", value="USER")
    ] = None,
    retune: Annotated[bool, o.option("Choose the settings again.", "--retune")] = False,
    output: Annotated[
        str | None, o.option("Write here. Default: over MODEL.", "--output", "-o", value="MODEL")
    ] = None,
    calibrate_on: o.CalibrateOn = None,
    reading: o.Reading,
) -> None:
    """Add ratings to a model, or forget users. It equals a fresh fit with the same settings.

    \b
    Examples:
      cfgraph update shop.cfg sample_data/new_ratings.csv
      cfgraph update shop.cfg --forget u002
    """
    from cfgraph.cli.output import check_target
    from cfgraph.cli.source import save
    from cfgraph.io.options import read_options
    from cfgraph.storage.files import load_model
    from cfgraph.training.update import Changes
    from cfgraph.training.update import update as updated

    check_target(output or model, [*(ratings or []), calibrate_on])
    old, levels = load_model(model)
    changes = Changes(ratings or None, forget or (), retune, calibrate_on)
    save(updated(old, changes, read_options(o.given(reading))), output or model, levels)
