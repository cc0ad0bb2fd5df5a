"""A real server on loopback."""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import pytest

import cfgraph
from cfgraph.request import Levels
from cfgraph.server.answers import Served, recommend, recommend_each
from cfgraph.server.bodies import Recommend
from cfgraph.server.gathering import AT_ONCE, Gathering
from tests.support import SAMPLE

BASKET = {"history": ["whisk", "wok"], "n": 5}


@contextmanager
def serving(path, *options, token=""):
    command = [sys.executable, "-m", "cfgraph", "serve", path, "--port", "0", *options]
    environment = os.environ | {"CFGRAPH_TOKEN": token}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = re.search(r"http://\S+", process.stderr.readline())[0]
            with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
                until(lambda: client.get("/health").status_code == 200)
                yield client
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
            assert "Traceback" not in process.stderr.read()
        finally:
            process.terminate()


def until(condition):
    for _ in range(1200):
        try:
            if condition():
                return
        except httpx.ConnectError:
            pass
        time.sleep(0.05)
    pytest.fail("the server never got there")


def records(frame):
    return [
        pytest.approx(row)
        for row in json.loads(frame.to_json(orient="records", double_precision=15))
    ]


def test_it_answers_as_the_library_does_and_refuses_bad_requests(shop, shop_file, tmp_path):
    (secret := tmp_path / "items.csv").write_text("item\nwok\n")
    refused = [
        ({}, 422),
        ({"users": []}, 422),
        ({"history": str(secret)}, 422),
        ({"users": "u001", "candidates": str(secret)}, 422),
        ({"users": "u001", "titles": str(secret)}, 422),
        ({"users": "u001", "n": 10**6}, 422),
        ({"users": ["u001"] * 101}, 422),
        ({"history": ["wok"] * 2001}, 422),
        ({"history": {"wok": 99}}, 400),
        ({"users": "u001", "where": "stock > 0"}, 400),
        ({"history": ["x" * 900] * 2000}, 413),
    ]
    questions = {
        "recommend": {"users": ["u001", "nobody"], "with_bound": True, "because": True},
        "predict": {"pairs": [["u001", "wok"], ["u002", "unknown"]]},
        "similar": {"item": ["wok", "whisk"], "n": 3, "exclude": ["kettle"]},
        "certify": {"history": {"wok": 5, "whisk": 2}},
        "ask": {"users": ["u001", "u002"], "n": 3, "top": 20},
    }
    with serving(shop_file) as client:
        for body, status in refused:
            reply = client.post("/v1/recommend", json=body)
            assert (reply.status_code, list(reply.json())) == (status, ["error"]), body
        for content in (
            b"{",
            b"\xff",
            b"[" * 10**5,
            b'{"history": {"wok": NaN}}',
            iter([b" " * 2**21]),
        ):
            reply = client.post(
                "/v1/recommend", content=content, headers={"content-type": "application/json"}
            )
            assert 400 <= reply.status_code < 500 and reply.json()["error"]
        assert client.get("/health", headers={"host": "shop.example"}).status_code == 403
        assert client.post("/v1/similar", json={"item": str(secret)}).status_code == 400

        def ask(name):
            return name, client.post(f"/v1/{name}", json=questions[name]).json()["rows"]

        sheet = [row | {"rating": 4 if row["rank"] > 1 else None} for row in ask("ask")[1]]
        answered = shop.ask(**questions["ask"]).assign(rating=[None, 4, 4] * 2)
        reply = client.post("/v1/certify", json={"answers": sheet})
        assert reply.json()["rows"] == records(shop.certify(answers=answered))
        assert client.post("/v1/certify", json={"answers": sheet[1:]}).status_code == 400
        assert client.post("/v1/certify", json={"answers": str(secret)}).status_code == 422
        expected = {name: records(getattr(shop, name)(**body)) for name, body in questions.items()}
        with ThreadPoolExecutor(8) as pool:
            assert all(rows == expected[name] for name, rows in pool.map(ask, [*questions] * 12))
        assert (
            'cfgraph_requests_total{path="/v1/certify",status="200"} 13'
            in client.get("/metrics").text
        )
        assert {f"/v1/{name}" for name in questions} < client.get("/openapi.json").json()[
            "paths"
        ].keys()


def test_workers_follow_the_file_and_survive_a_damaged_one(
    shop, shop_file, orders, orders_file, tmp_path
):
    shutil.copy(shop_file, path := tmp_path / "model.cfg")
    old, new = (records(model.recommend(**BASKET)) for model in (shop, orders))
    with serving(path, "--workers", "2", token="s3cret") as client, ThreadPoolExecutor(4) as pool:
        for headers in ({}, {"authorization": "Bearer guess"}):
            assert client.post("/v1/recommend", json=BASKET, headers=headers).status_code == 401
        client.headers.update({"authorization": "Bearer s3cret", "connection": "close"})

        def answers():
            found = list(
                pool.map(
                    lambda _: client.post("/v1/recommend", json=BASKET).json()["rows"], range(12)
                )
            )
            assert all(rows in (old, new) for rows in found)
            return found

        def reloads(outcome):
            answers()
            found = re.search(
                rf'reloads_total{{outcome="{outcome}"}} (\d+)', client.get("/metrics").text
            )
            return int(found[1]) if found else 0

        assert answers() == [old] * 12
        orders.save(path)
        until(lambda: reloads("loaded") == 2 or (answers() == [new] * 12 and reloads("loaded")))
        until(lambda: all(answers() == [new] * 12 for _ in range(3)))
        path.write_bytes(orders_file.read_bytes()[:5000])
        until(lambda: reloads("failed") >= 1)
        assert "warning" in str([client.get("/health").json() for _ in range(20)])
        until(lambda: answers() == [new] * 12)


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
    items, random = model.similar(n=1)["item"].tolist(), np.random.default_rng(0)
    some = [random.choice(items, random.integers(1, 9)).tolist() for _ in range(AT_ONCE - 2)]
    return [[], *some, ["unknown"]]


def test_baskets_under_load_get_the_librarys_answers(orders, orders_file):
    asked = [{"history": own, "n": 3 + at % 2} for at, own in enumerate(baskets(orders))]
    asked += [{"history": ["whisk"], "where": "colour == 'red'"}] * 2
    with serving(orders_file) as client, ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda body: client.post("/v1/recommend", json=body), asked * 8))
    expected = [{"rows": records(orders.recommend(**body))} for body in asked[:-2]]
    assert [reply.status_code for reply in replies] == ([200] * AT_ONCE + [400] * 2) * 8
    assert [reply.json() for reply in replies if reply.status_code == 200] == expected * 8


def test_a_gathered_request_that_fails_spares_the_others():
    sizes = []

    def answer(group):
        sizes.append(len(group))
        return [str(1 / body.history[0]).encode() for body in group]

    async def ask():
        gathering = Gathering(answer)
        replies = [gathering.ask(Recommend(history=[item])) for item in (1, 0, 2)]
        return await asyncio.gather(*replies, return_exceptions=True)

    first, failed, last = asyncio.run(ask())
    assert (first, type(failed), last, sizes[0]) == (b"1.0", ZeroDivisionError, b"0.5", 3)


def test_another_address_needs_a_token(cli, shop_file, monkeypatch):
    monkeypatch.delenv("CFGRAPH_TOKEN", raising=False)
    monkeypatch.delattr("cfgraph.server.running._free_address")  # nothing may be bound here
    assert "CFGRAPH_TOKEN" in cli.error("serve", shop_file, "--host", "0.0.0.0")
