"""The command `report`."""

from typing import Annotated

from cfgraph.cli import options as o


def report(
    ratings: o.Source,
    *,
    output: Annotated[
        str, o.option("The page to write. Default report.html.", "--output", "-o", value="FILE")
    ] = "report.html",
    test: o.Test = None,
    split_at: o.SplitAt = None,
    compare: o.Compare = None,
    titles: o.Titles = None,
    levels: o.Levels,
    learner: o.LearnerNames = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
) -> None:
    """One self-contained page for deciding whether to ship. Needs the extra `report`.

    \b
    Example:
      cfgraph report sample_data/orders.csv --items sample_data/products.csv -o report.html
    """
    from cfgraph.base.errors import import_extra
    from cfgraph.base.files import write_atomically
    from cfgraph.base.notices import notice
    from cfgraph.cli.inputs import assignments
    from cfgraph.cli.output import check_target
    from cfgraph.cli.source import Sources
    from cfgraph.evaluation.api import prepare, prepare_saved
    from cfgraph.model.engine import Engine

    import_extra("matplotlib", "report", "The report")
    from cfgraph.evaluation.report.findings import investigate
    from cfgraph.evaluation.report.page import page

    sources = Sources(ratings, reading, meaning, fitting, asked=levels)
    others = assignments(compare, "--compare", "current=lists.csv")
    check_target(output, [*sources.files, titles, test, *others.values()])
    if sources.is_saved:
        saved = Engine(sources.model().with_titles(sources.titles(titles)))
        prepared = prepare_saved(saved.model, learner, sources.side_options, test, split_at)
    else:
        saved, prepared = (
            None,
            prepare(ratings, learner, sources.keywords | {"titles": titles}, test, split_at),
        )
    text = page(investigate(*prepared, others, sources.levels, saved), ratings)
    with write_atomically(output) as file:
        file.write(text.encode(errors="replace"))
    notice(f"Wrote {output}. It shows the ids and recommendations of a few users.")
