"""Items of a catalogue that nobody has taken: their links, and what many of them cost."""

import io

import numpy as np
import pandas as pd
import pytest

import cfgraph
from cfgraph import Recommender
from cfgraph.model.fit.implicit import Range
from cfgraph.ranking.new_items import content_matches, unsold_items
from tests.ranking import shops
from tests.ranking.test_merchandising import catalogue
from tests.support import QUICK

SOLD = 240
LISTED = 3000


@pytest.fixture(scope="module")
def rows():
    """The sold items' ids come after the unsold ones', so that no index is the same without."""
    rows = shops.orders()
    return rows.assign(item=rows["item"] + LISTED - SOLD)


@pytest.fixture(scope="module")
def model(rows):
    Recommender().fit(rows, items=catalogue(LISTED)).save(file := io.BytesIO())
    return cfgraph.load(io.BytesIO(file.getvalue()))


def test_only_the_links_of_unsold_items_are_divided_by_their_degrees(model):
    graph = model._model.graph
    links = graph.config.content.links.toarray()
    unsold = unsold_items(graph)
    degrees = 1 + links.sum(axis=1)
    divided = links / np.sqrt(np.outer(degrees, degrees))
    expected = np.where(unsold[:, None] | unsold, divided, links)
    np.testing.assert_allclose(content_matches(graph).toarray(), expected, rtol=1e-4)
    assert links[unsold].any(axis=1).all()
    assert not links[unsold][:, unsold].any()


def test_an_unsold_item_with_common_words_does_not_match_everybody():
    titles = [f"gift box {2 * letter}" for letter in "abcdefghijkl"]
    titles += ["gift box", "aa with long name"]
    rows = pd.DataFrame({"user": np.arange(24) // 2, "item": np.arange(24) % 12})
    items = pd.DataFrame({"item": range(14), "title": titles})
    graph = Recommender(**QUICK).fit(rows, items=items)._model.graph
    common, specific = graph.config.content.links.toarray()[0, 12:]
    assert common > specific
    common, specific = content_matches(graph).toarray()[0, 12:]
    assert common < specific


def test_an_item_that_the_backtest_left_out_still_answers(model):
    graph = model._model.graph
    tried = Range.of(graph)
    assert len(tried.items) == 2 * np.count_nonzero(graph.moments.support)
    left_out = np.setdiff1d(np.arange(LISTED - SOLD), tried.items)
    one_of_each = [int(left_out[left_out % 8 == taste][0]) for taste in range(8)]
    best = model.recommend(candidates=one_of_each, n=1, include_unavailable=True)
    assert np.mean(best["item"] % 8 == best["user"] % 8) > 0.85
    launched = model.recommend(new_items=1).query("rank == 10")
    assert (launched["item"] < LISTED - SOLD).all()
    assert np.mean(launched["item"] % 8 == launched["user"] % 8) > 0.85
    assert set(model.similar(one_of_each[1], n=5)["similar"] % 8) == {1}


def test_the_backtest_records_the_items_of_the_whole_catalogue(model):
    record = model._model.learned.calibration
    assert record.source == "refit"
    for task in record.tasks.values():
        assert (task.lists.truth.items >= LISTED - SOLD).all()
        assert np.mean(task.lists.candidates.items >= LISTED - SOLD) > 0.8


@pytest.mark.parametrize("name", ["ridge", "polynomial", "step"])
def test_unsold_rows_change_neither_a_filter_nor_the_size_of_its_basis(rows, name):
    options = {"settings": {"preset": "fast", "filter": name, "rank": 16}, **QUICK}
    plain, listed = (
        Recommender(**options).fit(rows, items=items) for items in (None, catalogue(LISTED))
    )
    lists = [each.recommend(include_unavailable=True) for each in (plain, listed)]
    pd.testing.assert_frame_equal(*(each[["user", "item", "score"]] for each in lists), atol=1e-5)
    assert len(listed._model.learned.pipeline.learner.state.get("basis", ())) <= SOLD + 1
