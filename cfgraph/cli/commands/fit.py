"""The command `fit`."""

from typing import Annotated

from cfgraph.cli import options as o


def fit(
    ratings: o.RatingsFiles,
    *,
    output: Annotated[str, o.option("The model file to write.", "--output", "-o", value="MODEL")],
    titles: o.Titles = None,
    levels: o.Levels,
    learner: o.LearnerName = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
    scheduler: o.Scheduler = None,
    running: o.Running,
) -> None:
    """Build the graph once, choose settings, calibrate, and save the model.

    The model holds its users' ratings.

    \b
    Example:
      cfgraph fit sample_data/ratings.csv --titles sample_data/products.csv -o shop.cfg
    """
    from cfgraph.base.errors import CfgraphError
    from cfgraph.base.files import copying, statuses_of
    from cfgraph.base.notices import notice
    from cfgraph.cli.output import check_target
    from cfgraph.cli.question import distributed_model
    from cfgraph.cli.source import ModelSource, save
    from cfgraph.model.frames.scorecard import scorecard, scorecard_line
    from cfgraph.model.storage.turns import turn_at

    sources = ModelSource(ratings, reading, meaning, fitting, learner, levels)
    if sources.is_saved:
        raise CfgraphError(
            f"{ratings[0]} is a saved model. Fit on ratings, or use `cfgraph update`."
        )
    check_target(output, [*sources.files, titles])
    named = sources.titles(titles)
    if scheduler is None:
        model = sources.model()
    else:
        with distributed_model(sources, scheduler, running) as distributed:
            model = distributed.gathered()
    with turn_at(output), copying(statuses_of(*ratings)):
        save(model.with_titles(named), output, sources.levels)
    if lines := scorecard(model.learned.pipeline):
        notice("How well the lists did on past rows (NDCG@10, from 0 to 1; higher is better):")
        for line in lines:
            notice(f"  {scorecard_line(line)}")
