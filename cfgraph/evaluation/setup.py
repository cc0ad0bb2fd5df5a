"""What evaluations and audits start from: a split, and models fitted on its training side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from cfgraph.answers.request import Request
from cfgraph.base.errors import CfgraphError, require_choice, require_share
from cfgraph.base.notices import muted
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.ratings.data import Ratings
from cfgraph.ratings.splits import Split, given_split, random_split, time_split, user_split
from cfgraph.registry import compared_learners
from cfgraph.serving.audience import Audience
from cfgraph.serving.cases import Cases
from cfgraph.serving.stock import Stock
from cfgraph.training.fit import fit_graph
from cfgraph.training.model import Model
from cfgraph.training.plan import FitOptions, Plan, make_plan
from cfgraph.training.supplied import Supplied, joined

SPLITS = ("random", "time", "users")


def make_split(
    ratings: Ratings, kind: str | None, *, share: float, seed: int,
    test: Ratings | None = None, cutoff: int | None = None,
) -> Split:  # fmt: skip
    require_share("--test-share", share)
    if (test is not None and (kind or cutoff is not None)) or (
        cutoff is not None and kind not in (None, "time")
    ):
        raise CfgraphError("Give only one of --test, --split and --split-at.")
    kind = kind or ("random" if cutoff is None else "time")
    require_choice("--split", kind, SPLITS)
    if test is not None:
        split = given_split(ratings, test)
    elif kind == "time":
        split = time_split(ratings, share, cutoff)
    else:
        split = (random_split if kind == "random" else user_split)(ratings, share, seed)
    if not len(split.train) or not len(split.test):
        period = ratings.summary().get("period") if kind == "time" else None
        remedy = (
            f"The data runs from {period[0]} to {period[1]}." if period else "It needs more rows."
        )
        side = "test" if len(split.train) else "training"
        raise CfgraphError(f"With {split.description}, no {side} rows are left. {remedy}")
    return split


def make_plans(names: Sequence[str], options: FitOptions, feedback: str) -> list[Plan]:
    """A setting goes to the learners that have it. One that none has is refused."""
    kinds = compared_learners(names, feedback)
    owned = [{field.name for field in fields(kind.Settings)} for kind in kinds]
    given = {key.replace("-", "_"): value for key, value in (options.settings or {}).items()}
    plans = []
    for kind, own in zip(kinds, owned, strict=True):
        others = set().union(*owned) - own
        settings = {key: value for key, value in given.items() if key not in others}
        plans.append(make_plan(replace(options, learner=kind, settings=settings), feedback))
    return plans


@dataclass(frozen=True, eq=False)
class Trial:
    """Learners to try on one split. They share a graph, and for ratings a ranker."""

    split: Split
    plans: Sequence[Plan]
    calibrate_on: Ratings | None = None

    @classmethod
    def of(
        cls, split: Split, plans: Sequence[Plan], supplied: Supplied | None = None,
        calibrate_on: Ratings | None = None,
    ) -> "Trial":  # fmt: skip
        train, blueprint = joined(split.train, plans[0].blueprint, supplied)
        with muted():
            split = replace(split, train=train, test=joined(split.test, blueprint, supplied)[0])
        return cls(split, [replace(plan, blueprint=blueprint) for plan in plans], calibrate_on)

    def models(self) -> Iterator[Model]:
        graph, first = ItemGraph(self.split.train, self.plans[0].blueprint), None
        for plan in self.plans:
            model = fit_graph(graph, plan, self.calibrate_on)
            if first is not None and model.ratings.is_rated:
                model.restore(ranker=first.ranker)
            first = first or model
            yield model

    @property
    def relevant_from(self) -> float:
        train = self.split.train
        return train.scale.like_threshold if train.is_rated else 0.0

    @property
    def stock(self) -> Stock:
        """Items that only the test rows have cannot be offered, so they count as misses."""
        known = (
            np.bincount(self.split.train.matrix.indices, minlength=len(self.split.train.items)) > 0
        )
        declared = self.plans[0].blueprint.declared
        return Stock(deny=np.flatnonzero(~known if declared is None else ~known & ~declared))

    def request(self, cases: Cases, new: bool, **levels: float) -> Request:
        train = self.split.train
        audience = (
            Audience.of_strangers(train, cases.given) if new else Audience.of(train, cases.users)
        )
        return Request(audience=audience, stock=self.stock, **levels)  # type: ignore[arg-type]
