"""Floors are true of the customers who were asked about, and say something."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp

import cfgraph
from benchmarks import floors, orders, shops
from cfgraph import Recommender
from cfgraph.ranking.reranker.level import forecast_level
from cfgraph.shop.floors import regression
from cfgraph.shop.floors.regression import ListFeatures, Observed, fit_hit_rate

CUTOFF = "2023-11-01"
STEADY = shops.shop(items=200)


def fitted(rows, cutoff=CUTOFF, **options):
    return Recommender(select="none", **options).fit(orders.sides(rows, cutoff)[0])


@pytest.fixture(scope="module")
def steady():
    return fitted(STEADY)


def assert_true_and_useful(model, rows, cutoff, least=0.6, **rules):
    found = floors.segments(model, rows, cutoff, **rules)
    assert not [name for name, each in found.items() if not each.holds]
    for name in ("everyone", "recent", "carts of 1"):
        assert found[name].floor >= least * found[name].real
        assert found[name].status == "approximate"
    return found


@pytest.mark.parametrize(
    "rules", [{}, {"include_seen": True}, {"candidates": range(0, 200, 4)}], ids=str
)
def test_every_segment_of_a_steady_shop(steady, rules):
    assert_true_and_useful(steady, STEADY, CUTOFF, **rules)
    mailing = floors.mailing(steady, STEADY, CUTOFF, **rules)
    assert 0.7 <= mailing.expected_over_real <= 1.4
    assert mailing.lower < mailing.buyers < mailing.upper


def test_a_lists_own_chance_comes_true(steady):
    lists = steady.recommend(with_bound=True)
    hits = floors.outcomes(lists, orders.sides(STEADY, CUTOFF)[1])["hits"] > 0
    firsts = lists.astype({"user": str}).groupby("user").first()
    chances = firsts["list_chance"]
    for half in (chances > chances.median(), chances <= chances.median()):
        doubt = (chances - firsts["list_chance_lower"])[half].mean() / 1.645
        standard_error = np.hypot((chances[half].mean() / half.sum()) ** 0.5, doubt)
        assert hits[half].mean() == pytest.approx(chances[half].mean(), abs=3 * standard_error)
    assert (firsts["list_chance_lower"] < chances).all() and (chances >= firsts["chance"]).all()


@pytest.mark.parametrize(
    ("options", "reason"),
    [(["--no-calibrate"], "fitted with --no-calibrate"), ([], "too little data to backtest")],
)
def test_a_model_without_a_backtest_says_why_it_has_no_floor(cli, tmp_path, options, reason):
    rows = pd.DataFrame({"user": range(40), "item": np.arange(40) % 7})
    rows["date"] = pd.date_range("2024-01-01", periods=40, freq="3D")
    rows.to_csv(path := tmp_path / "orders.csv", index=False)
    asked = "recommend", path, "--user", 0, *options
    floor = cli.frame(*asked, "--with-bound").iloc[0]
    assert (floor["value"], floor["status"]) == (0, "heuristic") and reason in floor["assumes"]
    printed = " ".join(cli(*asked).stdout.split())
    assert reason in printed and "never saw" not in printed


def test_a_shop_of_one_time_buyers():
    rows = shops.shop(6000, 200, one_time=0.85)
    assert "first orders" in assert_true_and_useful(fitted(rows), rows, CUTOFF, least=0.5)


@pytest.mark.parametrize("cutoff", ["2024-01-01", "2024-12-01", "2025-01-01"])
def test_floors_hold_in_any_season_and_last_year_foretells_demand(cutoff):
    rows = shops.shop(5000, 200, 761, christmas=True)
    model = fitted(rows, cutoff)
    assert_true_and_useful(model, rows, cutoff)
    if cutoff != "2024-01-01":
        assert 0.7 <= floors.mailing(model, rows, cutoff).expected_over_real <= 1.4


@pytest.mark.parametrize("start", ["2023-10-24", "2023-10-08"])
def test_floors_hold_after_a_sale(start):
    rows = shops.with_a_sale(STEADY, start)
    assert_true_and_useful(fitted(rows), rows, CUTOFF)


def test_a_view_is_no_hit_for_a_cart():
    """Each order comes with views of the best-sellers, which a list would hit easily."""
    rows = shops.shop(1500, 400)
    famous = rows["item"].value_counts().index[:3]
    views = pd.concat(rows.drop_duplicates("order").assign(item=item) for item in famous)
    log = pd.concat([views.assign(event="view"), rows.assign(event="purchase")])
    found = cart_segment(fitted(log), rows[rows["date"] >= CUTOFF], 1)
    assert 0.6 * found.real < found.floor < found.real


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


@pytest.mark.parametrize("shorter", ["guests", "members"])
def test_a_carts_floor_is_true_whoever_buys_one_item_at_a_time(shorter):
    both = {
        "members": shops.shop(2000, 100),
        "guests": shops.shop(3000, 100, seed=1).eval("order = order + 100000").assign(user=np.nan),
    }
    rows = both[shorter]
    both[shorter] = rows[~rows.duplicated("order") | (rows["order"] % 5 == 0)]
    model = fitted(pd.concat(both.values()))
    for rows in both.values():
        found = cart_segment(model, rows[rows["date"] >= CUTOFF], 1)
        assert found.holds and found.floor > 0.6 * found.real


def test_a_cart_at_a_size_where_most_orders_end():
    rows = shops.shop(6000, 100)
    is_box = rows["order"] % 12 > 0
    rows = rows[~is_box | (rows.groupby("order").cumcount() < 4)]
    model, later = fitted(rows), rows[rows["date"] >= CUTOFF]
    for size in (3, 4):
        found = cart_segment(model, later, size)
        assert found.holds and found.floor > 0.5 * found.real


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
    found = floors.segment(floors.outcomes(lists, floors.next_orders(after)))
    assert found.floor > 0 and found.holds


def test_the_forecast_follows_a_fall_sooner_than_a_rise():
    fall, rise = (
        forecast_level(np.arange(4), np.array([latest, 1000, 1000, 1000.0]), np.full(4, 1000.0))
        for latest in (500, 2000)
    )
    assert 0.5 < fall < 0.9 / rise < 0.9


def drifting_lists(random, drift, size=300, repeats=1):
    """Four periods of lists that are all alike, and the coming period's true rate."""
    age = np.arange(4).repeat(size)
    hits = random.random(len(age)) < expit(-1 + random.normal(0, drift, 4).cumsum()[age])
    owner = np.arange(len(age)).repeat(repeats)
    ones = np.ones(len(owner))
    lists = ListFeatures(ones * np.nan, ones, np.zeros(len(owner), int))
    return lists, Observed(hits[owner], ones, owner, age[owner]), expit(-1)


def test_the_floor_fails_as_often_as_it_says_where_the_shop_drifts_as_the_prior_does():
    random, failed = np.random.default_rng(0), []
    for _ in range(400):
        lists, observed, rate = drifting_lists(random, 0.3 * np.exp(0.6 * random.normal()), 150)
        failed.append(fit_hit_rate(lists, observed).quantile(lists, 0.05)[0] > rate)
    assert 0.02 < np.mean(failed) < 0.075


def test_the_posterior_is_that_of_sampling_from_the_prior():
    random = np.random.default_rng(0)
    lists, observed, _ = drifting_lists(random, 0.3, 40)
    draws = 1_000_000
    coming = random.normal(0, np.hypot(3, 0.3), draws)
    drift = 0.3 * np.exp(0.6 * random.normal(size=(draws, 1)))
    odds = coming[:, None] + (drift * random.normal(size=(draws, 4))).cumsum(axis=1)
    likelihood = odds @ np.bincount(observed.age, observed.hits) - 40 * np.logaddexp(0, odds).sum(1)
    weights = np.exp(likelihood - logsumexp(likelihood))
    mean = weights @ coming
    deviation = (weights @ (coming - mean) ** 2) ** 0.5
    rate = fit_hit_rate(lists, observed)
    found = [rate.quantile(lists, level)[0] for level in (0.05, 0.5)]
    assert found == pytest.approx(expit([mean - 1.645 * deviation, mean]), rel=0.05)


def test_a_users_repeated_lists_say_no_more_than_one():
    once, often = (drifting_lists(np.random.default_rng(0), 0.1, 30, k)[:2] for k in (1, 8))
    floor, repeated = (fit_hit_rate(*each).quantile(once[0], 0.05)[0] for each in (once, often))
    assert repeated == pytest.approx(floor, rel=0.03)


def test_too_few_hits_get_no_floor():
    lists, observed, _ = drifting_lists(np.random.default_rng(0), 0.1)
    few = observed.hits & (observed.hits.cumsum() < regression.FEWEST_HITS)
    assert fit_hit_rate(lists, observed._replace(hits=few)) is None


def test_the_horizon_grows_where_few_return_and_dated_rows_get_no_undated_figure(caplog):
    rows = shops.shop(300, 100, 1000, one_time=0.6)
    assert fitted(rows, "2026-01-01", settings={"preset": "fast"}).certify(0)["horizon"][0] > 30
    once = rows[rows["date"] == rows.groupby("user")["date"].transform("min")]
    model = fitted(once, "2026-01-01")
    assert model.certify(0)["vacuous"].all() and model.recommend(0)["chance"].isna().all()
    assert "Too few customers come back" in caplog.text
    assert not [line for line in model.summary()["scorecard"] if "later" in line["question"]]


def test_the_audit_checks_segments_and_catches_floors_that_are_too_high(monkeypatch):
    rows = shops.shop(5000, 100)
    options = {"learner": "auto", "select": "none", "settings": {"preset": "fast"}}
    found = cfgraph.audit(rows, **options)
    assert {"idle for 120 to 239 days", "first orders", "carts"} <= set(found["group"])
    assert "violated" not in set(found["verdict"])
    sound = regression.HitRate.quantile
    monkeypatch.setattr(regression.HitRate, "quantile", lambda rate, of, _: sound(rate, of, 0.999))
    found = cfgraph.audit(rows, **options).query("verdict == 'violated'")
    assert {"known users", "carts"} <= set(found["group"])


def test_monitor_counts_each_customers_first_order_under_the_shops_rules(steady):
    later = orders.sides(STEADY, CUTOFF)[1]
    rules = {"only_seen": True, "min_chance": 0.02, "n": 3}
    found = steady.monitor(later, **rules).query("promise == 'floor'").set_index("group")
    lists = steady.recommend(with_bound=True, **rules)
    expected = floors.segment(floors.outcomes(lists, floors.next_orders(later)))
    assert found.loc["all", ["users", "promised", "observed"]].tolist() == pytest.approx(
        expected[:3]
    )
    assert steady.monitor(later).set_index("group")["verdict"]["carts"] == "holds"
    scrambled = later.assign(item=np.random.default_rng(0).permutation(later["item"]))
    assert steady.monitor(scrambled, n=3).set_index("group")["verdict"]["carts"] == "violated"
