"""The command `export`."""

from typing import Annotated

from cfgraph.cli import options as o


def export(
    model: o.Model,
    *,
    output: Annotated[str, o.option("The file to write.", "--output", "-o", value="FILE")],
) -> None:
    """Write a model that holds no user's id or rows, and answers histories.

    \b
    Example:
      cfgraph export shop.cfg -o public.cfg
    """
    from cfgraph.base.files import copying, statuses_of
    from cfgraph.base.notices import notice
    from cfgraph.cli.output import check_target
    from cfgraph.model.storage.files import load_model, save_model
    from cfgraph.model.update.export import export_model

    check_target(output, [model])
    opened, levels = load_model(model)
    with copying(statuses_of(model)):
        save_model(export_model(opened, levels), output, levels)
    notice(
        f"Saved {output} without users. It shows how popular items are and which go together, "
        "where at least five users stand behind that."
    )
