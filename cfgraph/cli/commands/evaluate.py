"""The command `evaluate`."""

from typing import Annotated

from cfgraph.cli import options as o


def evaluate(
    ratings: o.Source,
    *,
    test: o.Test = None,
    split: Annotated[
        str | None,
        o.option(
            "time (the default with dates), random, last (of each user), or users.", value="KIND"
        ),
    ] = None,
    split_at: o.SplitAt = None,
    test_share: Annotated[float, o.option("The share to hide. Default 0.2.", value="SHARE")] = 0.2,
    n: Annotated[int, o.option("Items per list. Default 20.", "-n", "--n", value="N")] = 20,
    least_items: Annotated[
        int, o.option("The fewest items of a new user who counts. Default 15.", value="N")
    ] = 15,
    include_seen: Annotated[
        bool, o.option("Score each user's next order, repurchases included.", "--include-seen")
    ] = False,
    compare: o.Compare = None,
    output: o.Output,
    learner: o.LearnerNames = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
) -> None:
    """Accuracy and ranking for each learner, beside simple baselines.

    \b
    Examples:
      cfgraph evaluate sample_data/ratings.csv --learner ltr
      cfgraph evaluate sample_data/orders.csv --split-at 2025-11-01
    """
    from cfgraph.base.notices import notice
    from cfgraph.cli import views
    from cfgraph.cli.inputs import assignments
    from cfgraph.cli.output import Sink
    from cfgraph.cli.source import ModelSource
    from cfgraph.evaluation import api

    sources = ModelSource(ratings, reading, meaning, fitting)
    others = assignments(compare, "--compare", "current=lists.csv")
    sink = Sink.of(output, sources.files, test, list(others.values()))
    frame = api.evaluate(
        ratings,
        learner=learner,
        test=test,
        split=split,
        split_at=split_at,
        test_share=test_share,
        n=n,
        least_items=least_items,
        include_seen=include_seen,
        compare=others,
        **sources.keywords,
    )
    notice(f"Measured with {frame.attrs['split']}; lists are the top {n}.")
    sink.rows([frame], views.evaluation)
