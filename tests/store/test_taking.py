"""An update takes the log in, and ends with the rows of one fit."""

from itertools import permutations
from pathlib import Path

import pandas as pd
import pytest

import cfgraph
from tests.store.shop import (
    NOON,
    TODAY,
    bought,
    count_entries,
    execute,
    fit,
    listed,
    make_catalogue,
    make_orders,
    make_ratings,
    rows_of,
)


def as_file(*events):
    rows = pd.DataFrame(events)
    return rows.assign(time=pd.to_datetime(rows["time"], format="ISO8601"))


def test_events_mean_what_they_mean_in_a_file(path, store, cli):
    a, b, c, d, *_ = listed(cfgraph.load(path), "u1")
    events = [
        bought("u1", a, event="purchase", quantity=2),
        bought("u1", b, event="view"),
        bought("u1", c, event="dislike"),
        bought("u1", d, event="purchase"),
        bought("u1", d, event="refund", time=f"{TODAY} 13:00"),
        bought("newcomer", "novel", event="cart"),
    ]
    expected = cfgraph.load(path).update(as_file(*events))
    cfgraph.load(path, store=store).observe(events)
    cli("update", path, "--store", store)
    assert rows_of(cfgraph.load(path)) == rows_of(expected)
    assert listed(cfgraph.load(path, store=store), "u1") == listed(expected, "u1")


def test_ratings_are_taken_in(ratings_path, store):
    held = make_ratings().iloc[0]
    events = [bought(held["user"], held["item"], rating=2), bought("newcomer", "i1", rating=4)]
    model = cfgraph.load(ratings_path, store=store)
    model.observe([*events, bought("u2", "i1", event="view"), bought("u3", "i7", event="dislike")])
    model.update()
    assert rows_of(model) == rows_of(fit(pd.concat([make_ratings(), as_file(*events)])))
    assert "i7" not in listed(model, "u3", include_seen=True)


@pytest.mark.parametrize("steps", [*permutations(["events", "export"]), ["both"]], ids="-".join)
def test_an_exports_line_replaces_its_event_whichever_comes_first(path, store, steps):
    export = as_file(
        bought("u1", "i1", order="A", quantity=3, time="2025-03-01 23:00", status="paid"),
        bought("u2", "i2", order="B", quantity=2, time=f"{TODAY} 09:00", status="paid"),
        bought("u3", "i3", order="C", quantity=1, status="cancelled"),
        bought("u4", "i4", order="D", quantity=1, status="paid"),
    )
    copies = [
        bought("u1", "i1", order="A"),
        bought("u2", "i2", id=1),
        bought("u3", "i3", order="C"),
    ]
    others = [bought("u4", "i4", order="E", quantity=1), bought("u5", "i5", order="F", quantity=1)]
    for step in steps:
        model = cfgraph.load(path, store=store)
        if step != "export":
            model.observe(copies + others)
        model.update(None if step == "events" else export).save(path)
    assert rows_of(cfgraph.load(path)) == rows_of(fit([make_orders(), export, as_file(*others)]))


def test_the_log_is_pruned_one_update_later_and_a_late_retry_counts_once(path, store, cli):
    earlier = cfgraph.load(path, store=store)
    item = listed(earlier, "u1")[0]
    event = {"user": "u1", "item": item, "id": "once"}
    earlier.observe([event])
    cli("update", path, "--store", store)
    taken = rows_of(cfgraph.load(path))
    assert count_entries(store) == 1
    assert item not in listed(earlier, "u1")
    content = Path(path).read_bytes()
    cli("update", path, "--store", store)
    assert count_entries(store) == 0
    assert Path(path).read_bytes() == content
    earlier.observe([event])
    cli("update", path, "--store", store)
    assert rows_of(cfgraph.load(path)) == taken
    assert sum(taken.values()) == len(make_orders()) + 1


def test_nothing_is_pruned_that_only_an_unsaved_model_holds(path, store, caplog):
    first = Path(path).read_bytes()
    model = cfgraph.load(path, store=store)
    model.observe([bought("u1", "i1")])
    model.update().update()
    assert count_entries(store) == 1
    model.save(path)
    model.update()
    assert count_entries(store) == 0
    assert "pruned entries" not in caplog.text
    Path(path).write_bytes(first)
    cfgraph.load(path, store=store)
    assert "pruned entries that this model never took in" in caplog.text


def test_what_arrives_during_an_update_waits_for_the_next(path, store, cli, monkeypatch):
    from cfgraph.store import taking

    site = cfgraph.load(path, store=store)
    events = [bought("u1", "i1", order="A"), bought("u1", "i2", order="A")]
    site.observe(events[:1])
    update = taking.update_with_answers

    def update_slowly(*arguments):
        site.observe(events[1:])
        return update(*arguments)

    monkeypatch.setattr(taking, "update_with_answers", update_slowly)
    for count in (1, 2, 2):
        cli("update", path, "--store", store)
        assert rows_of(cfgraph.load(path)) == rows_of(
            fit([make_orders(), as_file(*events[:count])])
        )


def test_a_store_that_was_restored_from_a_backup_loses_no_later_event(path, store):
    model = cfgraph.load(path, store=store)
    model.observe([bought("ann", "i1"), bought("ann", "i2")])
    model.update()
    execute(store, "DELETE FROM cfgraph_log")
    execute(store, "UPDATE cfgraph_head SET position = 0")
    model.observe([bought("ann", "i3")])
    assert set(listed(model.update(), "ann", only_seen=True)) == {"i1", "i2", "i3"}


@pytest.mark.parametrize("with_store", [True, False])
def test_the_later_of_a_change_and_a_catalogue_wins(path, store, cli, tmp_path, with_store):
    make_catalogue().to_csv(tmp_path / "items.csv", index=False)
    site = cfgraph.load(path, store=store)
    site.change_items([{"item": "i1", "stock": 0}])
    cli("update", path, "--items", tmp_path / "items.csv", *["--store", store] * with_store)
    site.change_items([{"item": "i2", "stock": 0}])
    assert {"i1", "i2"} & set(listed(cfgraph.load(path, store=store), "nobody")) == {"i1"}
    cli("update", path, "--store", store)
    assert {"i1", "i2"} & set(listed(cfgraph.load(path), "nobody")) == {"i1"}
    fit(make_orders(), items=make_catalogue()).save(path)
    assert "i2" in listed(cfgraph.load(path, store=store), "nobody")


def test_an_update_forgets_and_an_export_does_not_bring_them_back(path, store):
    model = cfgraph.load(path, store=store)
    model.observe([bought("u1", "i1"), bought("u2", "i1"), bought("visitor", "i1")])
    model.forget(["u1", "u2", "visitor"])
    model.observe([{"user": "u2", "item": "i9"}])
    export = pd.concat([make_orders(), as_file(bought("visitor", "i1", order="V", quantity=1))])
    for _ in range(2):
        rows = rows_of(model.update(export))
        assert [row[:2] for row in rows if row[0] in ("u1", "u2", "visitor")] == [("u2", "i9")]


def test_forgetting_in_an_update_deletes_the_events_too(path, store, cli):
    cfgraph.load(path, store=store).observe([bought("u1", "i1")])
    cli("update", path, "--store", store, "--forget", "u1")
    assert count_entries(store) == 0
    assert "u1" not in {row[0] for row in rows_of(cfgraph.load(path))}


def test_a_model_without_dates_and_with_numbers_for_ids(tmp_path, store):
    orders = make_orders()[["user", "item"]].map(lambda id_: int(id_[1:]))
    fit(orders).save(tmp_path / "bare.cfg")
    model = cfgraph.load(tmp_path / "bare.cfg", store=store)
    item = listed(model, 1)[0]
    model.observe([{"user": 1, "item": item, "time": NOON}])
    assert item not in listed(model, 1)
    expected = fit(pd.concat([orders, pd.DataFrame({"user": [1], "item": [item]})]))
    assert rows_of(model.update()) == rows_of(expected)
    assert listed(model, 1) == listed(expected, 1)
    assert rows_of(model.update(orders)) == rows_of(expected)
