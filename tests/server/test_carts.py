"""Carts and sessions get the same answers from a model, its file, its export and the server."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cfgraph
from cfgraph.data.query.request import Levels
from cfgraph.server.answers import Served, recommend, recommend_each
from cfgraph.server.batching import AT_ONCE, Batching
from cfgraph.server.bodies import Recommend
from tests.server.running import records, serving, until
from tests.support import SAMPLE

VIEW = {"item": "wok", "event": "view"}
VISITS = [
    {"history": ["whisk", "loaf-tin"]},
    {"history": ["loaf-tin", "whisk", "wok"], "with_bound": True, "because": True},
    {"history": [VIEW, "whisk"], "n": 200},
    {"history": [{"item": "whisk", "time": "2025-06-01"}, {"item": "wok", "time": None}]},
]
SESSIONS = [{"history": [3, 4, 5]}, {"history": [50, 30, 10], "with_bound": True}]


@pytest.fixture(scope="module")
def server(stocked_file):
    with serving(stocked_file) as started:
        yield started


def lists(server, **body):
    reply = server.client.post("/v1/recommend", json=body)
    assert reply.status_code == 200, reply.text
    return pd.DataFrame(reply.json()["rows"])


def test_baskets_under_load_get_the_librarys_answers(stocked, server):
    asked = [{"history": own, "n": 3 + at % 2} for at, own in enumerate(baskets(stocked))]
    asked += [{"history": ["whisk"], "where": "colour == 'red'"}] * 2
    with ThreadPoolExecutor(16) as pool:
        replies = list(
            pool.map(lambda body: server.client.post("/v1/recommend", json=body), asked * 8)
        )
    expected = [{"rows": records(stocked.recommend(**body))} for body in asked[:-2]]
    assert [reply.status_code for reply in replies] == ([200] * AT_ONCE + [400] * 2) * 8
    assert [reply.json() for reply in replies if reply.status_code == 200] == expected * 8


def test_entries_say_what_is_finished_and_what_was_only_viewed(server):
    offered = set(lists(server, history=[VIEW, "whisk"], n=200)["item"])
    assert "wok" in offered and "whisk" not in offered
    cart = lists(server, history=[{"item": "whisk"}], with_bound=True)
    assert cart.equals(lists(server, history=["whisk"], with_bound=True))
    assert "carts that go on" in cart["assumes"][0]
    for time in ("2025-06-01", 1748736000, 1748736000.5):
        finished = lists(server, history=[{"item": "whisk", "time": time}], with_bound=True)
        assert "in the next 30 days" in finished["assumes"][0]
    known = [lists(server, user="10116", history=cart)["item"] for cart in (None, ["wok"])]
    assert not known[0].equals(known[1])


def test_an_answer_says_when_it_is_only_the_popular_items(server):
    for whom in ({"user": "nobody"}, {"history": []}, {"history": ["no such item"]}):
        assert set(lists(server, **whom)["fallback"]) == {"popular items"}
    assert "fallback" not in lists(server, history=["whisk"])


def test_unavailable_and_unsold_items_come_only_when_asked_for(server):
    products = pd.read_csv(SAMPLE / "products.csv")
    gone = {"postage", *products.query("stock == 0")["item"]}
    every = {"history": ["whisk"], "n": 200}
    assert not gone & set(lists(server, **every)["item"])
    assert gone < set(lists(server, **every, include_unavailable=True)["item"])
    for is_included in (False, True):
        body = {"item": "whisk", "n": 200, "by": "users", "include_unavailable": is_included}
        rows = server.client.post("/v1/similar", json=body).json()["rows"]
        assert bool(gone & {row["similar"] for row in rows}) == is_included
    sold = set(pd.read_csv(SAMPLE / "orders.csv")["SKU"])
    for places in (0, 2):
        listed = lists(server, history=["whisk"], new_items=places)["item"]
        assert listed.isin(sold).tolist() == [True] * (10 - places) + [False] * places


def test_each_list_has_its_own_chance(server):
    found = lists(server, users=["10116", "10708"], with_bound=True)
    chances = found.groupby("user")["list_chance"].unique().map(np.ndarray.item)
    assert chances.between(0, 1).all() and chances.nunique() == 2


@pytest.mark.slow
def test_a_model_its_file_and_its_export_are_served_as_they_answer(stocked, walker, tmp_path):
    path = tmp_path / "model.cfg"
    cases = [(stocked, VISITS), (walker, SESSIONS)]
    cases += [(model.export(), questions) for model, questions in cases]
    cases[0][0].save(path)
    with serving(path) as server:
        for reloads, (model, questions) in enumerate(cases):
            if reloads:
                model.save(path)
            until(lambda done=reloads: server.count('reloads_total{outcome="loaded"}') == done)
            saved = cfgraph.load(path)
            for body in questions:
                assert_frame_equal(saved.recommend(**body), model.recommend(**body))
                served = server.client.post("/v1/recommend", json=body).json()["rows"]
                assert served == records(model.recommend(**body))
    # An export is fitted again without what few users share, so only its main items are the same.
    # Of a walk's next steps, only the likeliest has five users behind it.
    for at, (n, shared) in enumerate([(10, 8), (1, 1)]):
        model, questions = cases[at]
        exported = cases[2 + at][0]
        for body in questions:
            ours, theirs = (each.recommend(**body)["item"][:n] for each in (model, exported))
            assert ours.isin(theirs).sum() >= shared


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


def test_busy_clients_are_gathered_and_one_alone_never_waits(monkeypatch):
    monkeypatch.setattr("cfgraph.server.batching._GATHERING", 3600)
    sizes = []

    def answer(group):
        sizes.append(len(group))
        return [b""] * len(group)

    async def ask():
        batching = Batching(answer)
        body = Recommend(history=[1])
        await batching.ask(body)
        await batching.ask(body)
        await asyncio.gather(batching.ask(body), batching.ask(body))
        replies = []
        for _ in range(AT_ONCE):
            replies.append(batching.ask(body))
            await asyncio.sleep(0)
        await asyncio.gather(*replies)

    asyncio.run(asyncio.wait_for(ask(), 60))
    assert sizes == [1, 1, 2, AT_ONCE]
