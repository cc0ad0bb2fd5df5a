"""The store behind real servers."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pandas as pd
import pytest

import cfgraph
from tests.server.running import serving, until
from tests.store.postgresql import PASSWORD
from tests.store.shop import ITEMS, TODAY, bought, count_entries, fit, make_orders, rows_of


def listed(client, user, **options):
    reply = client.post("/v1/recommend", json={"user": user, "n": 30} | options)
    return [row["item"] for row in reply.raise_for_status().json()["rows"]]


def write_each(client, **options):
    replies = [
        client.post("/v1/events", json={"events": [bought("u9", "i1")]}, **options),
        client.patch("/v1/items", json={"items": [{"item": "i1", "stock": 4}]}, **options),
        client.delete("/v1/users/u9", **options),
    ]
    (status,) = {reply.status_code for reply in replies}
    return status, replies[0].text


def bearing(token):
    return {"headers": {"Authorization": f"Bearer {token}"}}


def test_the_routes(path, store, outage, cli):
    other_host = cfgraph.load(path, store=store)
    with serving(path, "--store", store) as (client, _):
        first, second, third, *_ = listed(client, "u1")
        reply = client.post("/v1/events", json={"events": [{"user": "u1", "item": first}]})
        assert reply.json() == {"received": 1}
        other_host.observe([bought("u1", second), bought("a/b", second)])
        client.patch("/v1/items", json={"items": [{"item": third, "stock": 0}]})
        before = listed(client, "u1")
        assert not {first, second, third} & set(before)
        assert before == other_host.recommend("u1", n=30)["item"].tolist()
        for route, body in (("recommend", {"history": [first]}), ("similar", {"item": first})):
            row = client.post(f"/v1/{route}", json=body | {"columns": ["url"]}).json()["rows"][0]
            assert row["url"] == f"https://shop.example/{row.get('similar', row['item'])}"
        assert client.delete("/v1/users/a%2Fb").status_code == 200
        assert listed(client, "a/b") == listed(client, "nobody")

        stored = count_entries(store)
        reply = client.post("/v1/events", json={"events": [bought("u2", "i1"), {"user": "u2"}]})
        assert (reply.status_code, reply.json()["error"][:9]) == (400, "events[1]")
        assert client.post("/v1/events", json={"events": {}}).status_code == 422
        assert client.post("/v1/events", content='{"events": []}').status_code == 422
        assert client.delete("/v1/users/").status_code == 400
        assert count_entries(store) == stored
        assert "PATCH /v1/items" in client.get("/docs").text

        with outage():
            assert listed(client, "u1") == before
            health = client.get("/health")
            assert (health.status_code, health.json()["store"]) == (200, "down")
            status, text = write_each(client)
            assert status == 503
            assert PASSWORD not in text + health.text
        assert write_each(client)[0] == 200

        loaded = client.get("/health").json()["loaded"]
        cli("update", path, "--store", store)
        other_host.observe([bought("u1", before[0])])
        until(lambda: client.get("/health").json()["loaded"] > loaded)
        assert set(listed(client, "u1")) == set(before[1:])
        assert client.get("/health").json().keys() == {"status", "loaded", "store"}


@pytest.mark.slow
def test_every_worker_sees_a_write(path, store):
    fresh_connection = {"Connection": "close"}
    with serving(path, "--store", store, "--workers", "2") as (client, _):
        client.headers.update(fresh_connection)
        workers = set()  # each has its own time of loading
        until(lambda: workers.add(client.get("/health").json()["loaded"]) or len(workers) == 2)
        for item in listed(client, "u1"):
            client.post("/v1/events", json={"events": [bought("u1", item)]}).raise_for_status()
            assert all(item not in listed(client, "u1") for _ in range(3))


@pytest.mark.slow
def test_batches_that_share_a_transaction_do_not_share_a_fault(path, store):
    def send(number):
        events = [bought("u1", "i1", id=number), bought("u1" * (number % 2), "i2", order=number)]
        return client.post("/v1/events", json={"events": events}).status_code

    with serving(path, "--store", store) as (client, _), ThreadPoolExecutor(16) as pool:
        assert list(pool.map(send, range(80))) == [400, 200] * 40
    assert count_entries(store) == 80


@pytest.mark.slow
def test_a_store_that_hangs_stops_no_list(path, cluster):
    import psycopg

    store = cluster.create_database()
    with serving(path, "--store", store) as (client, _):
        before = listed(client, "u1")
        with psycopg.connect(store) as blocker:
            blocker.execute("LOCK TABLE cfgraph_head")
            assert listed(client, "u1") == before
            assert client.get("/health").json()["store"] == "down"
            assert write_each(client)[0] == 503
        until(lambda: client.get("/health").json()["store"] == "ok")


@pytest.mark.slow
def test_without_a_store_the_server_is_read_only(path):
    with serving(path) as (client, _):
        status, text = write_each(client)
    assert status == 405
    assert "--store" in text


@pytest.mark.slow
def test_a_token_for_reading_does_not_write(path, store):
    with serving(path, "--store", store, token="read", write_token="write") as (client, _):
        assert write_each(client)[0] == 401
        assert write_each(client, **bearing("read"))[0] == 403
        assert count_entries(store) == 0
        assert write_each(client, **bearing("write"))[0] == 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "token"), [((), "read"), (("--allow-host", "shop.example"), "")]
)
def test_an_exposed_server_takes_no_write_without_its_token(path, tmp_path, options, token):
    with serving(path, "--store", tmp_path / "shop.db", *options, token=token) as (client, _):
        status, text = write_each(client, **bearing("read"))
    assert status == 403
    assert "CFGRAPH_WRITE_TOKEN" in text


def test_the_two_tokens_must_differ(path, tmp_path, monkeypatch):
    monkeypatch.setenv("CFGRAPH_TOKEN", "same")
    monkeypatch.setenv("CFGRAPH_WRITE_TOKEN", "same")
    with pytest.raises(cfgraph.CfgraphError, match="readers could write"):
        cfgraph.serve(path, store=tmp_path / "shop.db", port=0)


# An update that is killed just before its model replaces the old one, or just after.
KILLED_UPDATE = """
import os, signal, sys
from cfgraph.cli import main
replace, moment = os.replace, sys.argv.pop(1)
def replace_and_die(source, target):
    if not str(target).endswith(".cfg"):
        return replace(source, target)
    if moment == "after":
        replace(source, target)
    os.kill(os.getpid(), signal.SIGKILL)
os.replace = replace_and_die
main()
"""


class Shoppers:
    """Each sends numbered orders, and tries the other server until one gives a 200."""

    MOST_ORDERS = 400
    MOST_TRIES = 600

    def __init__(self, addresses):
        self.addresses = addresses
        self.confirmed = []
        self.failures = 0
        self.stop = threading.Event()

    def shop(self, shopper):
        with httpx.Client(trust_env=False, timeout=60) as client:
            for number in range(self.MOST_ORDERS):
                moment = pd.Timestamp(TODAY) + pd.Timedelta(seconds=number)
                more = {"order": f"web-{shopper}-{number}", "time": str(moment), "quantity": 1}
                user = f"u{(7 * number + shopper) % 50}"
                self._send(client, [bought(user, ITEMS[(number + k) % 20], **more) for k in (0, 7)])
                if self.stop.wait(0.15):
                    return

    def _send(self, client, events):
        for attempt in range(self.MOST_TRIES):
            address = self.addresses[(len(self.confirmed) + attempt) % 2]
            try:
                if client.post(f"{address}/v1/events", json={"events": events}).status_code == 200:
                    self.confirmed += events
                    return
            except httpx.TransportError:
                pass
            self.failures += 1
            time.sleep(0.1)
        pytest.fail("no server took the order")

    def wait_for_more(self):
        count = len(self.confirmed)
        until(lambda: len(self.confirmed) >= count + 12)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it sends SIGKILL")
def test_all_that_got_a_200_survives_kills_and_counts_once(path, store, outage, cli, tmp_path):
    with ExitStack() as stack:
        servers = [stack.enter_context(serving(path, "--store", store)) for _ in range(2)]
        shoppers = Shoppers([str(each.client.base_url).rstrip("/") for each in servers])
        pool = stack.enter_context(ThreadPoolExecutor(3))
        stack.callback(shoppers.stop.set)
        jobs = [pool.submit(shoppers.shop, shopper) for shopper in range(3)]
        shoppers.wait_for_more()
        for moment in ("before", "after"):
            command = [
                sys.executable,
                "-c",
                KILLED_UPDATE,
                moment,
                "update",
                path,
                "--store",
                store,
            ]
            assert subprocess.run(command, capture_output=True).returncode == -9
        servers[0].process.kill()
        servers[0].process.wait()
        shoppers.wait_for_more()
        with outage():
            until(lambda: servers[1].client.get("/health").json()["store"] == "down")
        shoppers.wait_for_more()
        export = pd.concat([make_orders().tail(30), pd.DataFrame(shoppers.confirmed[::3])])
        export.to_csv(tmp_path / "export.csv", index=False)
        cli("update", path, tmp_path / "export.csv", "--store", store)
        shoppers.wait_for_more()
        shoppers.stop.set()
        for job in jobs:
            job.result()
        events = pd.DataFrame(shoppers.confirmed)
        for user, own in list(events.groupby("user"))[:10]:
            assert not set(own["item"]) & set(listed(servers[1].client, user))
    cli("update", path, tmp_path / "export.csv", "--store", store)
    assert shoppers.failures
    everything = pd.concat([make_orders(), events.assign(time=pd.to_datetime(events["time"]))])
    assert rows_of(cfgraph.load(path)) == rows_of(fit(everything))
