"""Promises are checked on new rows, and corrected when they drift."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cfgraph
from cfgraph import CfgraphError, Recommender
from cfgraph.bounds.calibrated.track import TrackRecord
from cfgraph.model.promises.observations import Check, Observation
from cfgraph.model.promises.verdicts import judge, record_findings
from tests.ranking import shops
from tests.support import SAMPLE

FAST = {"select": "none", "settings": {"preset": "fast"}}
MISSES = Check("", "", "", "user", "", "upper", "", "calibrated", 0.1, True, "x", is_main=True)


def weeks(count, noisy_from, seed=0):
    """400 users rate three more items each week. From some week on, a quarter is noise."""
    random = np.random.default_rng(seed)
    taste = 5 + random.normal(size=(400, 2)) @ random.normal(0, 0.8, (2, 150))
    items = random.permuted(np.tile(np.arange(150), (400, 1)), axis=1)
    for week in range(count):
        user, item = np.arange(400).repeat(3), items[:, 3 * week : 3 * week + 3].ravel()
        rating = taste[user, item] + random.normal(0, 0.6, 1200)
        is_noise = (random.random(1200) < 0.25) & (week >= noisy_from)
        rating = np.where(is_noise, random.uniform(0, 10, 1200), rating).clip(0, 10)
        date = shops.START + pd.to_timedelta(7 * week + random.random(1200) * 7, "D")
        yield pd.DataFrame({"user": user, "item": item, "rating": rating, "date": date})


@pytest.mark.slow
def test_noise_is_caught_at_once_and_corrected_within_four_updates(cli, tmp_path):
    every, path, coverage = list(weeks(16, 11)), tmp_path / "model.cfg", []
    Recommender(scale=(0, 10), **FAST).fit(pd.concat(every[:10])).save(path)
    for week, rows in enumerate(every[10:], 10):
        rows.to_csv(file := tmp_path / "week.csv", index=False)
        if week <= 11:
            cli("monitor", path, file, code=int(week == 11))
        model = cfgraph.load(path)
        found = model.predict(rows[["user", "item"]]).assign(rating=rows["rating"])
        coverage.append(found.eval("lower <= rating <= upper").mean())
        reported = model.monitor(rows).set_index("promise")["observed"]["intervals"]
        assert reported == pytest.approx(coverage[-1])
        model.update(rows).save(path)
    assert coverage[0] > 0.88 > 0.82 > coverage[1] and coverage[-1] >= 0.88
    record = [e for e in model.summary()["track_record"] if e["promise"] == "intervals"]
    assert [entry["observed"] for entry in record] == pytest.approx(coverage)


def test_a_promise_that_just_holds_seldom_raises_an_alarm_however_often_it_is_read():
    random, alarms = np.random.default_rng(0), 0
    for _ in range(150):
        record = TrackRecord()
        for _ in range(40):
            missed = random.random(100) < 0.1
            seen = Observation(MISSES, np.arange(100), missed, 0.1, 1.0, 1.0, False)
            record = record_findings(record, judge([seen], record), "")
        assert len(record.entries) == 40
        alarms += any(entry.verdict == "violated" for entry in record.entries)
    assert alarms <= 3


@pytest.mark.slow
def test_a_slump_moves_the_estimate_and_breaks_no_floor():
    rows = shops.orders()
    week = (rows["date"] - shops.START).dt.days // 7
    model = Recommender(select="none").fit(rows[week < 26])
    calm = model.monitor(rows[week == 26]).query("group == 'all'")
    assert set(calm["verdict"]) == {"holds"}
    slump = rows[(week == 26) & (rows["user"] % 10 == 0)]
    verdicts = model.monitor(slump).query("group == 'all'").set_index("promise")["verdict"]
    assert verdicts["floor"] != "violated" and verdicts["chances"] == "strained"
    assert model.update(slump).summary()["corrections"]["odds"] < 0.7


@pytest.mark.slow
def test_a_week_that_lost_half_its_hits_raises_the_alarm_and_a_sound_one_does_not():
    random = np.random.default_rng(0)
    sound = []
    halved = []
    for seed in range(4):
        rows = shops.orders(users=2500, days=238, seed=seed)
        week = (rows["date"] - shops.START).dt.days // 7
        model = Recommender(select="none", settings={"preset": "fast"}).fit(rows[week < 30])
        lists = model.recommend()[["user", "item"]].assign(is_listed=True)
        for number in range(30, 34):
            new = rows[week == number].merge(lists, "left")
            is_listed = new.pop("is_listed").notna()
            # Half of the customers buy something else in place of every listed item.
            is_lost = is_listed & (random.random(2500) < 0.5)[new["user"]]
            damaged = new.assign(item=new["item"].mask(is_lost, 10_000))
            sound.append("violated" in set(model.monitor(new)["verdict"]))
            halved.append("violated" in set(model.monitor(damaged)["verdict"]))
    assert np.mean(sound) <= 0.01
    assert np.mean(halved) >= 1 / 3


def test_monitor_and_audit_see_the_same_on_the_same_rows():
    rows = shops.orders(600)
    is_late = rows["date"] >= "2024-07-15"
    found = cfgraph.audit(rows[~is_late], test=rows[is_late], learner="auto", **FAST)
    audited = found.set_index("group").loc["known users"]
    found = Recommender(**FAST).fit(rows[~is_late]).monitor(rows[is_late])
    monitored = found.set_index(["promise", "group"]).loc["floor", "all"]
    assert monitored[["promised", "observed", "users"]].tolist() == pytest.approx(
        audited[["value", "realised", "users"]].tolist()
    )
    assert monitored["verdict"] == audited["verdict"]


def test_monitor_checks_a_limit_on_dislikes_only_if_it_is_given():
    rows = pd.read_csv(SAMPLE / "ratings.csv").sort_values("date")
    model = Recommender(**FAST).fit(rows[:-1500])
    usual = ["intervals", "user_bound", "population_bound"]
    assert model.monitor(rows[-1500:])["promise"].tolist() == usual
    assert model.monitor(rows[-1500:], max_risk=0.4)["promise"].tolist() == [*usual, "max_risk"]


def test_one_users_rows_leave_no_track_record(shop_file):
    model = cfgraph.load(shop_file)
    assert model.monitor(SAMPLE / "ratings.csv").empty
    rows = pd.read_csv(SAMPLE / "new_ratings.csv").assign(user="one")
    model._fitted.model = replace(
        model._model, config=replace(model._model.config, calibrate=False)
    )
    assert model.update(rows).summary()["track_record"] == []


def test_a_saved_model_is_scored_as_its_fit_would_be_and_beside_another_system(
    cli, shop, shop_file, tmp_path
):
    test = pd.read_csv(SAMPLE / "new_ratings.csv")
    found = shop.predict(test[["user", "item"]])
    found.assign(prediction=found["prediction"] + 0.5).to_csv(tmp_path / "high.csv", index=False)
    shop.recommend(n=20).sample(frac=1, random_state=0).to_csv(tmp_path / "same.csv", index=False)
    compare = [
        part for name in ("high", "same") for part in ("--compare", f"{name}={tmp_path / name}.csv")
    ]
    table = cli.frame("evaluate", shop_file, "--test", SAMPLE / "new_ratings.csv", *compare)
    table, errors = table.set_index(["learner", "metric"]), found["prediction"] - test["rating"]
    assert table["value"]["ltr", "rmse"] == pytest.approx(np.mean(errors**2) ** 0.5)
    gaps = (errors + 0.5).abs() - errors.abs()
    by_user = (gaps - gaps.mean()).groupby(test["user"]).sum()
    paired = (by_user @ by_user * len(by_user) / (len(by_user) - 1)) ** 0.5 / len(gaps)
    assert table.loc[("high", "mae"), ["difference", "difference_se"]].tolist() == pytest.approx(
        [gaps.mean(), paired]
    )
    assert table["difference"]["same", "ndcg"] == pytest.approx(0, abs=0.01)
    assert "--test" in cli.error("evaluate", shop_file)
    assert "only applies when fitting" in cli.error(
        "evaluate", shop_file, "--test", SAMPLE / "new_ratings.csv", "--seed", 1
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["shop", "orders"])
def test_an_exported_model_has_no_users_and_answers_histories_alike(kind, request):
    model = request.getfixturevalue(kind)
    model.export(file := io.BytesIO())
    public, users = cfgraph.load(io.BytesIO(file.getvalue())), model._model.users
    assert not any(
        user.encode() in file.getvalue() for user in users.ids.texts[10:40] if user[0] == "u"
    )
    assert b"1001010011" not in file.getvalue() and public.summary()["users"] == 0
    from cfgraph.model.storage.container import read_tree

    def shapes(node):
        if hasattr(node, "shape"):
            yield node.shape
        elif isinstance(node, dict | list | tuple):
            for each in node.values() if isinstance(node, dict) else node:
                yield from shapes(each)

    sizes = {size for shape in shapes(read_tree(io.BytesIO(file.getvalue()))[1]) for size in shape}
    assert not sizes & {
        len(users),
        len(users) + 1,
        len(users.histories.items),
        model._model.graph.active_users,
    }
    history = model._model.ratings.to_frame()[:600].assign(user=lambda rows: "new" + rows["user"])
    ours, theirs = (each.recommend(history=history, with_bound=True) for each in (public, model))
    if kind == "shop":
        assert len(ours.merge(theirs, on=["user", "item"])) > 0.75 * len(ours)
    else:  # another seed's trees also change a quarter of the items, for others nearly as good
        chances = model.predict(ours[["user", "item"]], history=history)["chance"]
        assert chances.sum() > 0.9 * theirs["chance"].sum()
    assert set(ours["status"]) == {"approximate"}
    # No item shares an order with the wok for five users.
    alike = model.similar("wok", by="users", n=5)["similar"].tolist()
    assert public.similar("wok", n=5)["similar"].tolist() == alike
    for refused in (public.recommend, lambda: public.update(history)):
        with pytest.raises(CfgraphError, match="exported"):
            refused()


def test_an_exported_model_returns_numbered_users_as_numbers():
    model = Recommender(select="none").fit(shops.orders(users=100)).export()
    history = pd.DataFrame({"user": [1000, 1001], "item": [1, 2]})
    assert model.recommend(history=history, n=1)["user"].tolist() == [1000, 1001]
