"""Carts and sessions get the same answers from a model, its file, its export and the server."""

import asyncio

import numpy as np
import pytest

import cfgraph
from cfgraph.request import Levels
from cfgraph.server.answers import Served, recommend, recommend_each
from cfgraph.server.batching import AT_ONCE, Batching
from cfgraph.server.bodies import Recommend
from tests.support import SAMPLE


@pytest.mark.parametrize("filter", ["step", "ridge", "polynomial", "exact ridge"])
def test_baskets_answered_together_get_the_bytes_that_each_gets_alone(filter):
    settings = {"filter": filter.split()[-1], "preset": "fast"}
    settings |= {"rank": 21} if filter == "ridge" else {}
    model = cfgraph.Recommender(settings=settings).fit(
        SAMPLE / "orders.csv", items=SAMPLE / "products.csv"
    )
    served = Served(model._engine, Levels(), 0.0)
    for options in ({}, {"where": "stock > 0", "because": True}, {"only_seen": True}):
        group = [Recommend(history=basket, **options) for basket in baskets(model)]
        assert recommend_each(served, group) == [recommend(served, body) for body in group]


def baskets(model):
    items = model.similar(n=1)["item"].tolist()
    random = np.random.default_rng(0)
    some = [random.choice(items, random.integers(1, 9)).tolist() for _ in range(AT_ONCE - 2)]
    return [[], *some, ["unknown"]]


def test_a_batched_request_that_fails_spares_the_others():
    sizes = []

    def answer(group):
        sizes.append(len(group))
        return [str(1 / body.history[0]).encode() for body in group]

    async def ask():
        batching = Batching(answer)
        replies = [batching.ask(Recommend(history=[item])) for item in (1, 0, 2)]
        return await asyncio.gather(*replies, return_exceptions=True)

    first, failed, last = asyncio.run(ask())
    assert (first, type(failed), last, sizes[0]) == (b"1.0", ZeroDivisionError, b"0.5", 3)
