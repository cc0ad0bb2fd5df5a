"""The selection-stability bound and the correction from answers, where unrated items are known."""

from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.common import Tables, frames
from benchmarks.proved import LEARNERS, Jester
from cfgraph import Recommender

ANSWERS = 300
_RATED_SHARE = 0.2  # of the jokes, in the simulated selections
_FAVOURITES = 20
_DRAWS = 10  # of the answers
NO_SELECTION = "Jester, no selection"
FOUR_TIMES = "Jester, 4 times the odds"
SIXTEEN_TIMES = "Jester, 16 times the odds"
FAVOURITES = "Jester, only favourites"
_ODDS = {NO_SELECTION: 1, FOUR_TIMES: 4, SIXTEEN_TIMES: 16}


class Selected(NamedTuple):
    rated: pd.DataFrame
    unrated: pd.DataFrame  # all the others with their true ratings, or a uniform sample of them
    scale: tuple[int, int]

    @classmethod
    def coat(cls) -> "Selected":
        return cls(*frames("coat"), (1, 5))

    @classmethod
    def jester(cls, rows: pd.DataFrame, design: str, seed: int = 0) -> "Selected":
        """`rows` are of users who rated every joke. A liked joke is one above 5."""
        if design == FAVOURITES:
            is_rated = rows.groupby("user")["rating"].rank("first", ascending=False) <= _FAVOURITES
        else:
            odds = np.where(rows["rating"] > 5, _ODDS[design], 1.0)
            odds *= _RATED_SHARE / (1 - _RATED_SHARE) / odds.mean()
            is_rated = np.random.default_rng(seed).random(len(rows)) < odds / (1 + odds)
        return cls(rows[is_rated], rows[~is_rated], (-10, 10))

    def fit(self, **options: Any) -> Recommender:
        return Recommender(scale=self.scale, **options).fit(self.rated)


def errors_of(model: Recommender, rows: pd.DataFrame) -> pd.DataFrame:
    found = model.predict(rows[["user", "item"]]).assign(rating=rows["rating"].to_numpy())
    return found.eval("error = rating - prediction").eval("covered = lower <= rating <= upper")


def bounds_of(model: Recommender, user: Any, odds: float = 4) -> pd.DataFrame:
    found = model.certify([user], bounds=["selection-stability"], selection_odds=odds)
    return found.set_index("metric")


def after_answers(model: Recommender, data: Selected, seed: int) -> pd.Series:
    """On the pairs that were not asked, before and after an update with the answers."""
    answers = data.unrated.sample(ANSWERS, random_state=seed)
    others = data.unrated.drop(answers.index)
    others = others.sample(min(len(others), 20_000), random_state=seed)
    before = errors_of(model, others)
    after = errors_of(copy(model).update(answers=answers), others)
    return pd.Series(
        {
            "before": np.square(before["error"]).mean(),
            "after": np.square(after["error"]).mean(),
            "covered_before": before["covered"].mean(),
            "covered_after": after["covered"].mean(),
        }
    )


def _tightness(cases: dict[str, Selected]) -> Iterator[list[str]]:
    yield ["", "True MAE", "Bound", "Status"]
    for name, data in cases.items():
        for learner in LEARNERS if name == "Coat" else LEARNERS[:1]:
            model = data.fit(learner=learner, calibrate=False)
            errors = errors_of(model, data.unrated)["error"]
            user = data.rated["user"].iloc[0]
            usual = bounds_of(model, user)
            yield [
                f"{name}, `{learner}`",
                f"{errors.abs().mean():.2f}",
                f"{usual.loc['mae', 'value']:.2f}",
                f"`{usual.loc['mae', 'status']}`",
            ]


def _corrections(cases: dict[str, Selected]) -> Iterator[list[str]]:
    yield ["", "MSE before", "After", "90% intervals before", "After"]
    for name, data in cases.items():
        model = data.fit()
        found = pd.DataFrame([after_answers(model, data, seed) for seed in range(_DRAWS)]).mean()
        yield [
            name,
            f"{found['before']:.3f}",
            f"{found['after']:.3f}",
            f"{found['covered_before']:.1%}",
            f"{found['covered_after']:.1%}",
        ]


def run() -> Tables:
    rows = Jester.read().complete
    cases = {"Coat": Selected.coat()}
    cases |= {design: Selected.jester(rows, design) for design in (*_ODDS, FAVOURITES)}
    yield "selection", list(_tightness(cases))
    yield "answers", list(_corrections(cases))
