"""`report`, as the library and the command of that name offer it."""

import os
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import Any, Unpack, cast

from cfgraph.base.errors import CfgraphError, import_extra
from cfgraph.base.files import write_atomically
from cfgraph.base.notices import notice
from cfgraph.base.options import pick, taking
from cfgraph.base.spelling import option
from cfgraph.base.threads import using_threads
from cfgraph.data.formats.options import FILE_OPTIONS, ReadOptions, SideOptions
from cfgraph.data.query.request import Levels
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.inputs import FilePath, RatingsSource, TableSource
from cfgraph.data.reading.lists import read_titles
from cfgraph.evaluation.api import open_saved, refuse_fitting
from cfgraph.evaluation.report.findings import Findings
from cfgraph.evaluation.setup import Experiment, Learners, parse_cutoff, prepare_experiment
from cfgraph.evaluation.splits import Hiding
from cfgraph.model.engine import Engine
from cfgraph.model.fit.declared import FitFiles, FitOptions
from cfgraph.model.fit.keywords import ExperimentKeywords
from cfgraph.model.fit.supplied import supplied_of
from cfgraph.model.frames.monitoring import read_unseen_rows
from cfgraph.model.model import Model
from cfgraph.recommender import Recommender


@taking(FitOptions, FitFiles, ReadOptions)
def report(
    ratings: RatingsSource | Recommender,
    *,
    output: FilePath = "report.html",
    learner: Learners = None,
    test: RatingsSource | None = None,
    split_at: str | date | None = None,
    compare: Mapping[str, TableSource] | None = None,
    delta: float | None = None,
    coverage: float | None = None,
    threads: int | None = None,
    **options: Unpack[ExperimentKeywords],
) -> None:
    """Write one self-contained page for deciding whether to ship. It needs the extra `report`.

    Args:
        ratings: The rows to split. Or a fitted recommender or model file, whose rows are split and
            fitted again as it was.
        output: The page to write. It shows the ids and recommendations of a few users.
        learner: As in `audit`. The page is about the first, and sets the others beside it.
        test: As in `evaluate`.
        split_at: As in `evaluate`.
        compare: As in `evaluate`. It needs `test` or `split_at`.
        delta: The probability that a bound may fail. By default a saved model's, or 0.05.
        coverage: The share that intervals should hold. By default a saved model's, or 0.9.
        threads: As in `evaluate`.
        **options: As in `evaluate`.
    """
    import_extra("matplotlib", "report", "The report")
    from cfgraph.evaluation.report.page import render_page

    asked = {"delta": delta, "coverage": coverage}
    given = {name: level for name, level in asked.items() if level is not None}
    levels = Levels(**given)
    engine = None
    with using_threads(threads):
        saved = open_saved(ratings)
        if saved is None:
            rows = cast(RatingsSource, ratings)
            experiment = prepare_experiment(rows, learner, options, test, split_at)
        else:
            levels = replace(saved._levels, **given)
            model, rows_to_test = _prepare_saved(saved._model, learner, options, test)
            hiding = Hiding(test=rows_to_test, cutoff=parse_cutoff(split_at))
            supplied = supplied_of(model.config.graph, model.catalogue.ids)
            experiment = Experiment(model.ratings, [model.config], hiding, supplied)
            engine = Engine(model)
        findings = Findings(experiment, compare, levels, engine)
        text = render_page(findings, _name_files(ratings))
    with write_atomically(output) as file:
        file.write(text.encode(errors="replace"))
    notice(f"Wrote {output}. It shows the ids and recommendations of a few users.")


def _prepare_saved(
    model: Model, learner: Learners, options: Mapping[str, Any], test: RatingsSource | None
) -> tuple[Model, Ratings | None]:
    if learner or model.is_exported:
        raise CfgraphError(
            f"This needs a model with its users, and takes no {option('learner')} for it."
        )
    refuse_fitting(options.keys() - {"titles"})
    reading = SideOptions(**pick(options, FILE_OPTIONS))
    if options.get("titles") is not None:
        model = model.with_titles(read_titles(options["titles"], reading))
    return model, None if test is None else read_unseen_rows(model, test, reading)


def _name_files(source: object) -> list[str]:
    sources = source if isinstance(source, list) else [source]
    paths = [each for each in sources if isinstance(each, str | os.PathLike)]
    return [os.path.basename(os.path.normpath(path)) for path in paths]
