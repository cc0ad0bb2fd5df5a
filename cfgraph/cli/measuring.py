"""The commands that hide ratings and measure."""

from dataclasses import replace
from typing import Annotated

import typer

from cfgraph.cli import options as o
from cfgraph.cli.app import command

Test = Annotated[
    str | None, o.option("Test on this file instead of hiding rows.", "--test", value="FILE")
]
SplitAt = Annotated[
    str | None, o.option("Hide everything from this date on.", "--split-at", value="DATE")
]


@command
def evaluate(
    ratings: o.RatingsFiles,
    *,
    test: Test = None,
    split: Annotated[
        str | None, o.option("random (default), time, or users for new users.", value="KIND")
    ] = None,
    split_at: SplitAt = None,
    test_share: Annotated[float, o.option("The share to hide. Default 0.2.", value="SHARE")] = 0.2,
    n: Annotated[int, o.option("Items per list. Default 20.", "-n", "--n", value="N")] = 20,
    least_items: Annotated[
        int, o.option("The fewest items of a new user who counts. Default 15.", value="N")
    ] = 15,
    output: o.Output,
    learner: o.LearnerNames = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
) -> None:
    """Accuracy and ranking for each learner, beside simple baselines.

    \b
    Examples:
      cfgraph evaluate sample_data/ratings.csv
      cfgraph evaluate sample_data/orders.csv --split-at 2025-11-01
    """
    from cfgraph.base.notices import notice
    from cfgraph.cli import views
    from cfgraph.cli.output import Sink
    from cfgraph.cli.source import Sources
    from cfgraph.cli.trials import Bench
    from cfgraph.evaluation.accuracy import evaluate as measured
    from cfgraph.evaluation.setup import make_split

    sources = Sources(ratings, reading, meaning, fitting)
    sink, bench = Sink.of(output, sources.files, test), Bench.of(sources, learner, test, split_at)
    made = make_split(bench.ratings, split, share=test_share, seed=bench.seed, **bench.given)
    notice(f"Measured with {made.description}; lists are the top {n}.")
    plans = [replace(plan, calibrate=not plan.refit) for plan in bench.plans]
    trial = replace(bench, plans=plans, calibrate_on=None).trial(made)
    sink.rows([measured(trial, n, least_items)], views.evaluation)


@command
def audit(
    ratings: o.RatingsFiles,
    *,
    test: Test = None,
    split: Annotated[
        list[str] | None, o.option("random, time or users. Repeatable.", value="KIND")
    ] = None,
    split_at: SplitAt = None,
    repeats: Annotated[int, o.option("Pool this many seeds. Default 1.", value="N")] = 1,
    n: o.Count = 10,
    max_risk: o.MaxRisk = 0.2,
    levels: o.Levels,
    output: o.Output,
    learner: o.LearnerNames = None,
    fitting: o.Fitting,
    meaning: o.Meaning,
    reading: o.Reading,
) -> None:
    """Hide ratings, and check that each bound held and how tight it was.

    Exits with 1 when a guarantee is significantly violated, so it can gate a deployment.

    \b
    Example:
      cfgraph audit sample_data/ratings.csv --learner ltr --split random --split time
    """
    from cfgraph.base.errors import require_count
    from cfgraph.cli import views
    from cfgraph.cli.output import Sink
    from cfgraph.cli.source import Sources
    from cfgraph.cli.trials import Bench
    from cfgraph.evaluation.audit import audit as audited
    from cfgraph.evaluation.audit import audit_split, failed

    require_count("--repeats", repeats)
    sources = Sources(ratings, reading, meaning, fitting, asked=levels)
    sink, bench = Sink.of(output, sources.files, test), Bench.of(sources, learner, test, split_at)
    trials = (
        bench.trial(audit_split(bench.ratings, kind, seed, **bench.given), seed)
        for kind in (dict.fromkeys(split) if split else (None,))
        for seed in range(bench.seed, bench.seed + repeats)
    )
    frame = audited(trials, n=n, max_risk=max_risk or 0.0, **sources.levels)
    sink.rows([frame], views.audit)
    if len(failed(frame)):
        raise typer.Exit(1)


@command
def report(
    ratings: o.RatingsFiles,
    *,
    output: Annotated[
        str, o.option("The page to write. Default report.html.", "--output", "-o", value="FILE")
    ] = "report.html",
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
      cfgraph report sample_data/ratings.csv --titles sample_data/products.csv -o report.html
    """
    from cfgraph.base.errors import import_extra
    from cfgraph.base.files import write_atomically
    from cfgraph.base.notices import notice
    from cfgraph.cli.output import check_target
    from cfgraph.cli.source import Sources
    from cfgraph.cli.trials import Bench
    from cfgraph.ratings.lists import read_titles

    import_extra("matplotlib", "report", "The report")
    from cfgraph.report.findings import investigate
    from cfgraph.report.page import page

    sources = Sources(ratings, reading, meaning, fitting, asked=levels)
    check_target(output, [*sources.files, titles])
    bench = Bench.of(sources, learner, None, None)
    if titles is not None:
        bench.ratings.titles.update(read_titles(titles, sources.options))
    findings = investigate(
        bench.ratings, bench.plans, bench.supplied, bench.calibrate_on, **sources.levels
    )
    text = page(findings, ratings)
    with write_atomically(output) as file:
        file.write(text.encode(errors="replace"))
    notice(f"Wrote {output}. It shows the ids and recommendations of a few users.")
