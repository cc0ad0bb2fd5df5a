"""Floors are true of the customers who were asked about, and say something."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cfgraph
from benchmarks import floors, orders, shops
from cfgraph import Recommender
from cfgraph.shop.floors import guarantees as implicit
from cfgraph.shop.floors import level
from cfgraph.shop.floors.floors import _rate_is_above
from cfgraph.shop.floors.recording import measured_levels

CUTOFF = "2023-11-01"
STEADY = shops.shop(items=200)


def fitted(rows, cutoff=CUTOFF, **options):
    return Recommender(select="none", **options).fit(orders.sides(rows, cutoff)[0])


@pytest.fixture(scope="module")
def steady():
    return fitted(STEADY)


def assert_true_and_useful(model, rows, cutoff, least=0.4, **rules):
    found, _ = floors.segments(model, rows, cutoff, **rules)
    assert not [name for name, each in found.items() if not each.holds]
    for name in ("all", "recent"):
        assert found[name].floor >= least * found[name].real
        assert found[name].status == "approximate"
    assert 0.7 <= found["all"].expected_over_real <= 1.4
    return found


@pytest.mark.parametrize(
    "rules", [{}, {"include_seen": True}, {"candidates": range(0, 200, 4)}], ids=str
)
def test_every_segment_of_a_steady_shop(steady, rules):
    found = assert_true_and_useful(steady, STEADY, CUTOFF, **rules)
    assert found["idle"].floor < 0.2 * found["recent"].floor
    assert found["carts of 1"].floor > 0.4 * found["carts of 1"].real


def test_a_lists_own_chance_comes_true(steady):
    lists = steady.recommend(with_bound=True)
    hits = floors.outcomes(lists, orders.sides(STEADY, CUTOFF)[1])["hits"] > 0
    chances = lists.astype({"user": str}).groupby("user")["list_chance"].first()
    for half in (chances > chances.median(), chances <= chances.median()):
        standard_error = (chances[half].mean() / half.sum()) ** 0.5
        assert hits[half].mean() == pytest.approx(chances[half].mean(), abs=3 * standard_error)


def test_a_first_order_is_not_taken_for_an_open_cart():
    rows = shops.shop(6000, 200, one_time=0.85)
    found = assert_true_and_useful(fitted(rows), rows, CUTOFF)
    assert 0 < found["first orders"].floor < 0.2 * found["carts of 3"].floor


@pytest.mark.parametrize("cutoff", ["2024-12-01", "2025-01-01"])
def test_last_year_foretells_the_season(cutoff):
    rows = shops.shop(5000, 200, 761, christmas=True)
    assert_true_and_useful(fitted(rows, cutoff), rows, cutoff, least=0.3)


@pytest.mark.parametrize("change", ["range", "sales", "best-sellers"])
def test_the_status_falls_when_the_last_days_look_nothing_like_the_backtest(change):
    rows = orders.sides(STEADY, CUTOFF)[0].copy()
    if change == "range":
        rows.loc[rows["date"] >= "2023-10-31", "item"] += 1000
    elif change == "best-sellers":
        is_promoted = rows["date"].between("2023-10-05", "2023-10-27") & (rows.index % 2 == 0)
        rows.loc[is_promoted, "item"] %= 4
    else:
        rows = rows[(rows["date"] < "2023-10-24") | (rows["order"] % 8 == 0)]
    bound = fitted(rows, settings={"preset": "fast"}).certify(0).iloc[0]
    assert bound["status"] == "heuristic" and f"{change} ha" in bound["assumes"]


def with_a_sale(rows, *starts):
    """In the week from each start, three times the usual orders come from one-time customers."""
    sales = []
    for start in map(pd.Timestamp, starts):
        week = rows[rows["date"].between(start, start + pd.Timedelta(days=7))]
        for _ in range(3):
            order = week["order"] + 100_000 * (len(sales) + 1)
            sales.append(week.assign(user=order, order=order))
    return pd.concat([rows, *sales])


@pytest.mark.parametrize("start", ["2023-10-24", "2023-10-08"])
def test_the_status_falls_after_a_sale(start):
    bound = fitted(with_a_sale(STEADY, start), settings={"preset": "fast"}).certify(0).iloc[0]
    assert bound["status"] == "heuristic" and "surged" in bound["assumes"]


@pytest.mark.parametrize("buyers", ["old", "new"])
def test_floors_do_not_count_on_the_extra_customers_of_a_long_mild_sale(buyers):
    rows = shops.shop(16_000, 100, one_time=0.7)
    extra = shops.shop(5500, 100, seed=1).eval("order = order + 100000")
    extra = extra[extra["date"].between("2023-10-11", CUTOFF)]
    known = rows.loc[rows["date"] < "2023-10-11", "user"].unique()
    user = extra["order"] if buyers == "new" else known[extra["order"] * 7919 % len(known)]
    rows = pd.concat([rows, extra.assign(user=user)])
    train, later = orders.sides(rows, CUTOFF)
    lists = floors.outcomes(fitted(rows).recommend(with_bound=True), later)
    own = train.astype({"user": str}).groupby("user").agg({"order": "nunique", "date": "max"})
    is_recent = own["date"] >= "2023-10-11"
    for among in (is_recent, is_recent & (own["order"] == 1)):
        found = floors.segment(lists.loc[own.index[among]])
        assert found.status == "approximate" and 0.3 * found.real < found.floor < found.real


@pytest.mark.parametrize(
    "starts",
    [["2023-10-25", "2024-10-23"], pd.date_range(end="2024-10-23", periods=8, freq="30D")],
    ids=["yearly", "monthly"],
)
def test_a_sale_that_the_backtest_has_seen_before_keeps_its_floors(starts):
    rows = with_a_sale(shops.shop(4000, 100, 720), *starts)
    found, _ = floors.segments(fitted(rows, "2024-11-01"), rows, "2024-11-01")
    assert found["all"].status == "approximate" and found["all"].floor > 0
    assert not [name for name, each in found.items() if not each.holds]


def test_the_floor_of_an_anonymous_cart_counts_the_guests_who_buy_one_item():
    members = shops.shop(1000, 100)
    guests = shops.shop(5000, 100, seed=1).eval("order = order + 100000")
    guests = guests[~guests.duplicated("order") | (guests["order"] % 4 == 0)]
    rows = pd.concat([members, guests.assign(user=np.nan)])
    later = rows[rows["date"] >= CUTOFF].astype({"order": str})
    later = later.assign(user="cart " + later["order"])
    is_added = later.duplicated("order")
    shown = later.loc[~is_added, ["user", "item"]]
    lists = fitted(rows).recommend(history=shown, with_bound=True)
    found = floors.segment(floors.outcomes(lists, later[is_added]))
    assert found.floor < found.real
    of_guests = lists[lists["user"].isin(later.loc[later["order"].str.len() == 6, "user"])]
    found = floors.segment(floors.outcomes(of_guests, later[is_added]))
    assert 0.15 * found.real < found.floor < found.real


def carts_of(later, size):
    """Random lines of each order and its others. The benchmark's carts lack guests' own items."""
    later = later.assign(user="cart " + later["order"].astype(str))
    later = later.sample(frac=1, random_state=0)
    later = later[later.groupby("order")["item"].transform("size") >= size]
    is_shown = later.groupby("order").cumcount() < size
    return later.loc[is_shown, ["user", "item"]], later[~is_shown]


def cart_segment(model, later, size):
    shown, rest = carts_of(later, size)
    return floors.segment(floors.outcomes(model.recommend(history=shown, with_bound=True), rest))


def test_the_floor_of_an_anonymous_cart_counts_account_holders_who_buy_one_item():
    members = shops.shop(3000, 100)
    members = members[~members.duplicated("order") | (members["order"] % 6 == 0)]
    guests = shops.shop(5000, 100, seed=1).eval("order = order + 100000").assign(user=np.nan)
    model = fitted(pd.concat([members, guests]))
    found = cart_segment(model, members[members["date"] >= CUTOFF], 1)
    assert 0.15 * found.real < found.floor < found.real

    def monitored(of_guests):
        later = pd.concat([members, of_guests])
        found = model.monitor(later[later["date"] >= CUTOFF])
        return found.set_index("group")["observed"]["carts"]

    assert monitored(guests.drop_duplicates("order")) < 0.7 * monitored(guests)


def test_full_carts_of_guests_who_buy_what_no_account_holder_has():
    rows = shops.shop(12_000, 400, 120)
    rows = rows[(rows.groupby("order").cumcount() < 5) | (rows["order"] % 4 == 0)]
    rows = rows.assign(user=rows["user"].where(rows["user"] % 150 == 0))
    model, later = fitted(rows, "2023-04-01"), rows[rows["date"] >= "2023-04-01"]
    found = [cart_segment(model, later, size) for size in (1, 3, 4, 5)]
    assert all(0 < each.floor < each.real for each in found)
    assert found[1].expected_over_real == pytest.approx(1, abs=0.25)
    assert model.certify(history=list(range(15)))["vacuous"].all()


def test_a_cart_at_a_size_where_most_orders_end():
    rows = shops.shop(6000, 100)
    is_box = rows["order"] % 12 > 0
    rows = rows[~is_box | (rows.groupby("order").cumcount() < 4)]
    model, later = fitted(rows), rows[rows["date"] >= CUTOFF]
    of_three, of_four = (cart_segment(model, later, size) for size in (3, 4))
    assert 0 < of_four.floor < of_four.real
    assert 0.4 * of_three.real < of_three.floor < of_three.real


def test_a_handful_of_account_holders_who_buy_one_item_lower_the_floor_of_carts():
    members = shops.shop(3000, 100)
    members = members[~members.duplicated("order") | (members["order"] % 6 == 0)]
    guests = shops.shop(5000, 100, seed=1).eval("order = order + 100000").assign(user=np.nan)
    model = fitted(pd.concat([members[members["user"] % 60 == 0], guests]))
    found = cart_segment(model, members[members["date"] >= CUTOFF], 1)
    assert found.floor < found.real


def test_guests_count_at_cart_sizes_that_none_of_them_reached_in_the_backtest():
    members = shops.shop(3000, 100)
    guests = shops.shop(3000, 100, seed=1).eval("order = order + 100000").assign(user=np.nan)
    guests["item"] = np.random.default_rng(0).integers(100, size=len(guests))
    short = guests[(guests["order"] % 10 == 0) & (guests.groupby("order").cumcount() < 3)]
    model = fitted(pd.concat([members, short]))
    found = cart_segment(model, guests[guests["date"] >= CUTOFF], 4)
    assert found.floor < found.real


@pytest.mark.parametrize("growth", [1, 30])
def test_regulars_who_look_new_early_in_an_export_do_not_speak_for_newcomers(growth):
    regulars = shops.shop(2500, 100, 600, one_time=0, seed=1).eval("order = order + 100000")
    days = np.random.default_rng(0).uniform(0, 130, regulars["order"].max() + 1)
    regulars["date"] = shops.START + pd.to_timedelta(days[regulars["order"]], "D").floor("s")
    newcomers = shops.shop(2500 if growth == 1 else 14_000, 100, 130, one_time=0.97, growth=growth)
    newcomers = newcomers.eval("user = user + 100000")
    rows = pd.concat([regulars, newcomers]).sort_values("date", kind="stable")
    model = fitted(rows, "2023-03-02", horizon=14)
    first, after = floors.first_orders(rows, "2023-03-02")
    start = after["user"].map(first.groupby("user")["date"].min())
    after = after[after["date"] - start <= pd.Timedelta(days=14)]
    lists = model.recommend(history=first, with_bound=True, include_seen=True)
    found = floors.segment(floors.outcomes(lists, after))
    assert 0 < found.floor < found.real


def test_a_fall_in_the_backtest_widens_the_allowance():
    age, expected = np.arange(4), np.full(4, 1000.0)
    calm, fallen = (
        level.levels_of(age, np.array(hits), expected, np.ones(4))
        for hits in ([1000.0, 1020, 980, 1000], [1000.0, 500, 1000, 1000])
    )
    assert calm.allowance == 0.75 and fallen.allowance == pytest.approx(0.5, abs=0.02)
    foretold = level.levels_of(
        age, np.array([1000.0, 500, 1000, 1000]), expected, np.array([1, 0.5, 1, 1])
    )
    assert foretold.allowance == 0.75
    short = [level.levels_of(age[:n], expected[:n], expected[:n], np.ones(4)) for n in (3, 2, 1)]
    assert [each.allowance for each in short] == pytest.approx([0.675, 0.6, 0.525])


def test_new_items_and_repurchases_each_follow_their_own_level(orders):
    lists = orders._model.learned.calibration.lists["later"]
    chances = np.full(lists.chances.shape, 0.4)

    def levels(of_new, of_own):
        drawn = np.random.default_rng(0).random(chances.shape)
        hits = drawn < chances * np.where(lists.is_own, of_own, of_new)
        return measured_levels(replace(lists, hits=hits, chances=chances))

    assert levels(1, 0.5) == (1, pytest.approx(0.5, abs=0.05))
    assert levels(0.5, 1) == (pytest.approx(0.5, abs=0.05), 1)


def test_the_forecast_follows_a_fall_sooner_than_a_rise():
    age, expected = np.arange(4), np.full(4, 1000.0)
    fall, rise = (
        level.levels_of(age, np.array([latest, 1000, 1000, 1000.0]), expected, np.ones(4)).forecast
        for latest in (500, 2000)
    )
    assert 0.5 < fall < 0.9 / rise < 0.9


def test_the_lower_limit_holds_where_users_have_several_lists():
    random, users = np.random.default_rng(0), np.arange(150).repeat(4)
    limits = [
        _rate_is_above(random.random(600) < random.beta(0.5, 2, 150)[users], users, 0.05)
        for _ in range(600)
    ]
    assert 0.01 < np.mean(np.array(limits) > 0.2) < 0.065


def test_the_horizon_grows_where_few_return_and_dated_rows_get_no_undated_figure():
    rows = shops.shop(300, 100, 1000, one_time=0.6)
    assert fitted(rows, "2026-01-01", settings={"preset": "fast"}).certify(0)["horizon"][0] > 30
    once = rows[rows["date"] == rows.groupby("user")["date"].transform("min")]
    assert fitted(once, "2026-01-01").certify(0)["vacuous"].all()


def test_the_audit_checks_segments_and_catches_carts_taken_for_first_orders(monkeypatch):
    rows = shops.shop(8000, 100, one_time=0.9)
    options = {"learner": "auto", "select": "none", "settings": {"preset": "fast"}}
    found = cfgraph.audit(rows, **options)
    assert {"idle for 120 to 239 days", "first orders", "carts"} <= set(found["group"])
    assert "violated" not in set(found["verdict"])
    sound = implicit.ImplicitGuarantees.promised

    def as_carts(self, users, *more):
        is_new = (users.rows < 0).all()
        return sound(self, users._replace(visits=users.histories) if is_new else users, *more)

    monkeypatch.setattr(implicit.ImplicitGuarantees, "promised", as_carts)
    found = cfgraph.audit(rows, **options).query("verdict == 'violated'")
    assert "first orders" in set(found["group"])


def test_monitor_checks_each_segment_under_the_shops_rules(steady):
    later = orders.sides(STEADY, CUTOFF)[1]
    rules = {"only_seen": True, "min_chance": 0.02, "n": 3}
    found = steady.monitor(later, **rules).query("promise == 'floor'").set_index("group")
    lists = floors.outcomes(steady.recommend(with_bound=True, **rules), later)
    expected = [lists["value"].mean(), (lists["hits"] > 0).mean()]
    assert found.loc["all", ["promised", "observed"]].tolist() == pytest.approx(expected)
    recent = STEADY[STEADY["date"].between("2023-10-02", CUTOFF)]["user"]
    verdicts = steady.monitor(later[later["user"].isin(recent)]).set_index("group")["verdict"]
    assert verdicts["idle for 30 to 59 days"] == "violated" != verdicts["idle for 0 to 29 days"]
    assert verdicts["carts"] == "holds"
    scrambled = later.assign(item=np.random.default_rng(0).permutation(later["item"]))
    assert steady.monitor(scrambled, n=3).set_index("group")["verdict"]["carts"] == "violated"
