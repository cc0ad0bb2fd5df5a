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
    from cfgraph.cli.inputs import assignments
    from cfgraph.cli.output import check_target
    from cfgraph.cli.source import ModelSource
    from cfgraph.evaluation.report import api

    sources = ModelSource(ratings, reading, meaning, fitting, asked=levels)
    others = assignments(compare, "--compare", "current=lists.csv")
    check_target(output, [*sources.files, titles, test, *others.values()])
    api.report(
        ratings,
        output=output,
        learner=learner,
        test=test,
        split_at=split_at,
        compare=others,
        titles=titles,
        **o.given(levels),
        **sources.keywords,
    )
