"""What the measuring commands read before they split."""

from dataclasses import dataclass, replace
from typing import Any

from cfgraph.cli.inputs import fit_options
from cfgraph.cli.source import Sources
from cfgraph.evaluation.setup import Trial, make_plans
from cfgraph.ratings.data import Ratings
from cfgraph.ratings.dates import parse_moment
from cfgraph.ratings.splits import Split
from cfgraph.training.plan import Plan
from cfgraph.training.supplied import Supplied


@dataclass(frozen=True, eq=False)
class Bench:
    ratings: Ratings
    plans: list[Plan]
    supplied: Supplied | None
    calibrate_on: Ratings | None
    given: dict[str, Any]  # the test rows or the cutoff

    @classmethod
    def of(
        cls, sources: Sources, learners: list[str] | None, test: str | None, split_at: str | None
    ) -> "Bench":
        cutoff = None if split_at is None else parse_moment(split_at, "--split-at")
        ratings = sources.ratings()
        plans = make_plans(learners or [], fit_options(sources.fitting), ratings.feedback)
        further = sources.further(sources.fitting.calibrate_on, ratings)
        given = {"test": sources.further(test, ratings), "cutoff": cutoff}
        return cls(ratings, plans, sources.supplied(plans[0]), further, given)

    @property
    def seed(self) -> int:
        return self.plans[0].blueprint.seed

    def trial(self, split: Split, seed: int | None = None) -> Trial:
        blueprint = replace(self.plans[0].blueprint, seed=self.seed if seed is None else seed)
        plans = [replace(plan, blueprint=blueprint) for plan in self.plans]
        return Trial.of(split, plans, self.supplied, self.calibrate_on)
