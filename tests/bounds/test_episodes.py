"""Calibrating many short histories at once finds what serving them one by one does."""

from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

from cfgraph import Recommender
from cfgraph.learners.predict.short_histories import ShortHistories
from tests.support import frame_of, stars

SETTINGS = {"graph.form": "sparse", "choice": 0.1, "hour": 0.1, "month": 0.05, "how": 0.4}


@pytest.mark.parametrize("case", ["dated", "undated", "held out", "file"])
def test_a_batch_equals_its_users_one_by_one(case, monkeypatch):
    rows = frame_of(stars(70, 150, density=0.08))  # the first user's history is too long for it
    random = np.random.default_rng(0)
    if case != "undated":
        hours = random.integers(0, 90, len(rows)) * 24 + random.random(len(rows))
        rows["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")
    rows.loc[rows.index % 40 == 0, "item"] += 1000  # items with a single rater
    further = None
    if case == "file":
        further = rows[(rows["user"] > 60) | (rows.index % 5 == 0)]
        rows = rows.drop(further.index)

    def calibration():
        model = Recommender(select="none", settings=SETTINGS, refit=case != "held out")
        return model.fit(rows, calibrate_on=further)._model.learned.calibration

    batches = []
    predict = ShortHistories.predict
    monkeypatch.setattr(
        ShortHistories, "predict", lambda *a, **k: batches.append(1) or predict(*a, **k)
    )
    together = calibration()
    assert len(batches) > 3
    monkeypatch.setattr(ShortHistories, "suit", lambda *_: False)
    alone = calibration()
    for each in fields(alone.errors):
        expected = getattr(alone.errors, each.name)
        assert getattr(together.errors, each.name) == pytest.approx(expected), each.name
    for name in ("user", "length", "items", "levels", "outcomes", "by_rating", "by_margin"):
        # Items that tie may swap places by rounding.
        assert np.mean(getattr(together.lists, name) == getattr(alone.lists, name)) > 0.999, name
