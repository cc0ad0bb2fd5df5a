"""What is logged shows in the next answer of any process."""

import os
import stat
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest

import cfgraph
from cfgraph import CfgraphError
from tests.store.postgresql import PASSWORD
from tests.store.shop import ITEMS, NOON, bought, count_entries, execute, listed, make_orders


@pytest.fixture
def writer(path, store):
    return cfgraph.load(path, store=store)


@pytest.fixture
def reader(path, store):
    return cfgraph.load(path, store=store)


def test_events_are_answered_as_the_same_history_would_be(writer, reader, path):
    first, second, third, fourth, *_ = listed(reader, "u1")
    history = [
        {"item": first, "time": NOON},
        {"item": second, "time": NOON, "event": "view"},
        {"item": third, "time": NOON, "event": "dislike"},
    ]
    writer.observe([entry | {"user": user} for entry in history for user in ("u1", "newcomer")])
    for user in ("u1", "newcomer"):
        expected = cfgraph.load(path).recommend(user, history=history, n=30)
        pd.testing.assert_frame_equal(reader.recommend(user, n=30), expected)
    assert {first, second, third} & set(listed(reader, "u1")) == {second}
    # A request's own history comes on top, and a logged view is still no purchase.
    more = [{"item": fourth, "event": "cart"}]
    assert {first, second, third} & set(listed(reader, "u1", history=more)) == {second}
    assert reader.recommend()["user"].nunique() == 41


def test_only_a_user_and_an_item_are_needed(writer, reader):
    item = listed(reader, "u1")[0]
    writer.observe(pd.DataFrame({"user": ["u1"], "item": [item], "order": [None]}))
    assert item not in listed(reader, "u1")
    again = reader.recommend("u1", only_seen=True)["item"].tolist()
    assert item in again


def test_a_return_and_a_low_rating_keep_an_item_off_the_list(writer, reader):
    first, second, third, *_ = listed(reader, "u1")
    writer.observe([bought("u1", first), bought("u1", second)])
    writer.observe([bought("u1", first, event="refund"), bought("u1", second, quantity=-1)])
    writer.observe([bought("u1", third, event="rating", rating=1)])
    assert not {first, second} & set(listed(reader, "u1", only_seen=True))
    assert not {first, second, third} & set(listed(reader, "u1"))


def test_the_latest_rating_counts(ratings_path, store):
    model = cfgraph.load(ratings_path, store=store)
    first, second, third, *_ = listed(model, "u1")
    for rating in (1, 5, 1):
        model.observe([bought("u1", first, rating=rating), bought("u1", third, event="view")])
        history = [{"item": first, "rating": rating, "time": NOON}]
        expected = cfgraph.load(ratings_path).predict([("u1", second)], history=history)
        pd.testing.assert_frame_equal(model.predict([("u1", second)]), expected)
    model.observe([bought("u1", second, event="dislike")])
    assert {first, second, third} & set(listed(model, "u1")) == {third}
    with pytest.raises(CfgraphError, match=r"events\[0\].*not on the model's scale"):
        model.observe([bought("u1", first, rating=9)])


def test_item_changes_follow_at_once(writer, reader):
    first, second, *_ = listed(reader, "u1")
    changes = [{"item": first, "stock": 0}, {"item": second, "price": 999, "title": "Gold"}]
    writer.change_items([*changes, {"item": "novel", "stock": 3, "title": "Novel"}])
    assert first not in listed(reader, "u1")
    assert first not in reader.similar(second, n=30)["similar"].tolist()
    found = reader.recommend("u1", where="price > 900", columns="price,stock")
    assert found[["item", "title", "price", "stock"]].values.tolist() == [[second, "Gold", 999, 5]]
    writer.change_items([{"item": first, "stock": 2}])
    assert first in listed(reader, "u1")
    assert "novel" not in listed(reader, "u1")
    assert "novel" in listed(reader.update(), "u1")


def test_a_forgotten_user_is_a_stranger_at_once(writer, reader, store):
    writer.observe([bought("u1", "private-item"), bought("u1", "i3", event="dislike")])
    reader.recommend("u1")
    writer.forget("u1")
    assert listed(reader, "u1") == listed(reader, "nobody")
    assert "u1" not in set(reader.recommend()["user"]) | set(reader.audience("i3", n=99)["user"])
    assert execute(store, "SELECT kind FROM cfgraph_log") == [("forget",)]
    if "://" not in store:
        files = Path(store).parent.glob("shop.db*")
        assert not any(b"private-item" in file.read_bytes() for file in files)
    writer.observe([bought("u1", "i3"), {"user": "u1", "item": "i4"}])  # a late retry, and news
    assert set(ITEMS) - set(listed(reader, "u1")) == {"i4"}


def test_an_event_is_known_by_its_id_its_order_or_its_day(writer, store):
    def count_new(*events):
        before = count_entries(store)
        writer.observe(events)
        return count_entries(store) - before

    assert count_new(bought("u1", "i1", id=7), bought("u1", "i1", id=8)) == 2
    assert count_new({"user": "u1", "item": "i1", "id": "7"}) == 0
    assert count_new(*[bought("u1", "i2", order="A")] * 2, bought("u1", "i2", order="B")) == 2
    assert count_new(bought("u1", "i2", order="A", time="2025-03-09")) == 0
    assert count_new(bought("u1", "i2", order="A", event="refund")) == 1
    assert count_new(bought("u1", "i3"), bought("u1", "i3", event="view")) == 2
    assert count_new(bought("u1", "i3", event="buy", time="2025-03-02 18:00")) == 0
    assert count_new(bought("u1", "i3", time="2025-03-03")) == 1


def test_an_event_that_the_model_holds_is_not_laid_over_it(writer):
    before = writer.recommend("u1", only_seen=True, because=True)
    writer.observe(make_orders().query("user == 'u1'"))
    pd.testing.assert_frame_equal(writer.recommend("u1", only_seen=True, because=True), before)


def test_a_bad_entry_is_named_and_nothing_is_stored(writer, store):
    events = [
        {"item": "i1"},
        {"user": " ", "item": "i1"},
        {"user": True, "item": "i1"},
        {"user": "a\0b", "item": "i1"},
        {"user": "u" * 501, "item": "i1"},
        bought("u1", ["i1"]),
        bought("u1", "i1", time="soon"),
        bought("u1", "i1", time=1e300),
        bought("u1", "i1", quantity="two"),
        bought("u1", "i1", quantity=0),
        bought("u1", "i1", quantity=10**400),
        bought("u1", "i1", rating=float("inf")),
        bought("u1", "i1", colour="red"),
        "i1",
    ]
    for bad in events:
        with pytest.raises(CfgraphError, match=r"^events\[1\]: .* Nothing was stored"):
            writer.observe([bought("u1", "i2"), bad])
    good = [{"item": item, "price": 1} for item in ITEMS[:3]]
    for bad in (
        {"stock": 1},
        {"item": "i9"},
        {"item": "i9", "stock": "a"},
        good[0] | {"price": "x"},
    ):
        with pytest.raises(CfgraphError, match=r"^items\[2\]: "):
            writer.change_items([*good[1:], bad, {"item": "i8", "price": 2}])
    assert count_entries(store) == 0


def test_a_batch_and_the_unread_log_have_limits(writer, store, monkeypatch):
    with pytest.raises(CfgraphError, match="at most 10,000"):
        writer.observe([bought("u1", "i1")] * 10_001)
    monkeypatch.setattr("cfgraph.store.live.MAX_UNREAD", 2)
    writer.observe([bought("u1", "i1"), bought("u1", "i2")])
    with pytest.raises(CfgraphError, match="limit is 2"):
        writer.observe([bought("u1", "i3")])
    writer.forget("u2")
    writer.update().observe([bought("u1", "i3")])


def test_a_slow_writer_is_not_overtaken(writer, reader, store):
    """With ids from a sequence, the second would commit first, and the reader skip the first."""
    from sqlalchemy import event

    first, second, *_ = listed(reader, "u1")
    has_inserted = threading.Event()
    may_commit = threading.Event()

    @event.listens_for(writer._live.log._database.engine, "commit")
    def hesitate(connection):
        has_inserted.set()
        may_commit.wait(30)

    slow = threading.Thread(target=writer.observe, args=([bought("u1", first)],))
    quick = threading.Thread(target=reader.observe, args=([bought("u1", second)],))
    slow.start()
    assert has_inserted.wait(30)
    quick.start()
    quick.join(0.5)
    assert first in listed(reader, "u1")
    may_commit.set()
    slow.join()
    quick.join()
    assert not {first, second} & set(listed(reader, "u1"))


def test_answers_go_on_while_the_store_is_down(writer, outage, caplog):
    first, second, *_ = listed(writer, "u1")
    writer.observe([bought("u1", first)])
    before = listed(writer, "u1")
    with outage():
        assert listed(writer, "u1") == before
        with pytest.raises(CfgraphError, match="Cannot use the database") as error:
            writer.observe([bought("u1", second)])
    assert "last read" in caplog.text
    assert PASSWORD not in caplog.text + str(error.value)
    writer.observe([bought("u1", second)])
    assert second not in listed(writer, "u1")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_the_file_is_as_private_as_the_models(path, tmp_path, mode):
    os.chmod(path, mode)
    model = cfgraph.load(path, store=tmp_path / "shop.db")
    model.observe([bought("u1", "i1")])
    assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.glob("shop.db*")} == {mode}


def test_a_wrong_store_is_refused(path, tmp_path):
    with pytest.raises(CfgraphError, match="store="):
        cfgraph.load(path).observe([bought("u1", "i1")])
    before = Path(path).read_bytes()
    for store in (path, tmp_path, tmp_path / "no" / "shop.db"):
        with pytest.raises(CfgraphError, match="Cannot"):
            cfgraph.load(path, store=store)
    assert Path(path).read_bytes() == before
