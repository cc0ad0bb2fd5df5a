"""Which rows a model holds: dislikes, slips of date, overlap, returns and forgotten users."""

import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cfgraph
from cfgraph import Recommender, read_ratings
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.reading.lists import read_history
from cfgraph.data.times import DAY
from cfgraph.model.frames.monitoring import read_unseen_rows
from tests.ranking import shops
from tests.support import QUICK

FAST = {**QUICK, "settings": {"preset": "fast"}}
END = pd.Timestamp("2024-03-01")


def shop(users=80):
    """Sixty days of orders, numbered through the shop."""
    rows = shops.orders(users, 30, days=60).sort_values("date", kind="stable", ignore_index=True)
    number = rows.groupby(["date", "user", "order"]).ngroup() + 1000
    rows = rows.assign(order=number, date=rows["date"] + pd.Timedelta(hours=10), quantity=1)
    return rows.assign(user="c" + rows["user"].astype(str), item="p" + rows["item"].astype(str))


def line(user="c1", item="p1", order=9000, date=END, quantity=1, **more):
    cells = {"user": user, "item": item, "order": order, "date": pd.Timestamp(date)}
    return pd.DataFrame([{**cells, "quantity": quantity, **more}])


def saved(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


def reopened(model):
    return cfgraph.load(io.BytesIO(saved(model)))


def fitted(rows):
    return reopened(Recommender(**FAST).fit(rows))


def held(model):
    return model._model.ratings


def assert_same_rows(found, expected):
    assert_frame_equal(found.to_frame(), expected.to_frame())
    assert len(found.rows().user) == len(expected.rows().user)
    assert found.summary().get("guest_rows") == expected.summary().get("guest_rows")


@pytest.fixture(params=["read together", "update"])
def combined(request):
    if request.param == "read together":
        return lambda *parts: read_ratings(list(parts))

    def updated(first, *others):
        model = fitted(first)
        for part in others:
            model = reopened(model.update(part))
        return held(model)

    return updated


def declined_in(ratings):
    found = ratings.declined.by_user(ratings.items) if ratings.declined else {}
    return {user: ratings.items.texts[items].tolist() for user, items in found.items()}


@pytest.mark.parametrize(
    "word",
    [
        *("dislike", "Thumbs Down", "hide", "hidden", "not_interested", "Not interesting"),
        *("downvote", "dont_recommend", "don't like", "show_less", "dismissed", "swipe_left"),
    ],
)
def test_a_refusal_is_no_interest(word):
    ratings = read_ratings(pd.concat([shop(20).assign(event="like"), line("z", event=word)]))
    assert declined_in(ratings) == {"z": ["p1"]}
    assert "z" not in ratings.users.texts


@pytest.mark.parametrize("word", ["unhide", "remove_dislike", "remove_from_cart", "view", "unlike"])
def test_other_events_are_no_refusal(word):
    rows = pd.concat([shop(20).assign(event="like"), line("z", event=word)])
    assert read_ratings(rows).declined is None


def test_refusals_survive_updates_and_go_with_their_user():
    rows = shop(20).assign(event="purchase")
    first = pd.concat([rows, line("leaver", event="hide")])
    model = reopened(fitted(first).update(line("z", "p2", event="dislike")))
    assert declined_in(held(model.update(first))) == {"leaver": ["p1"], "z": ["p2"]}
    assert b"leaver" not in saved(model.export())
    assert declined_in(held(model.update(forget="leaver").update(first))) == {"z": ["p2"]}
    assert b"leaver" not in saved(model)

    history = pd.DataFrame({"item": ["p1", "p2"], "event": ["purchase", "dislike"]})
    lines = read_history(history, model._model.catalogue, model._model.feedback, ReadOptions())
    assert lines.declined.items.texts.tolist() == ["p2"]
    assert lines.items.texts[lines.item].tolist() == ["p1"]


def period_of(ratings):
    return [pd.Timestamp(moment).round("min") for moment in ratings.summary()["period"]]


@pytest.mark.parametrize("user", ["c1", "newcomer", None])
@pytest.mark.parametrize("date", ["2024-03-25", "2052-02-03", "2014-02-03", "1970-01-02"])
def test_a_row_with_a_far_date_is_kept_and_does_not_move_the_present(date, user):
    rows = shop()
    found = read_ratings(pd.concat([rows, line(user, "x", date=date), line(user, "y", date=date)]))
    assert period_of(found) == period_of(read_ratings(rows))
    assert found.summary()["read_as"]["far_dated_rows"] == 2
    assert not found.summary()["skipped"]
    kept = found.guests if user is None else found.rows()
    assert {"x", "y"} <= set(found.items.texts[kept.item])


def test_a_row_without_a_date_does_not_follow_a_mistyped_one():
    rows = pd.concat([shop(), line("undated", date=None), line(order=9001, date="2014-01-01")])
    assert period_of(read_ratings(rows)) == period_of(read_ratings(shop()))


def test_a_rating_or_a_return_with_a_far_date_counts():
    rows = shop()
    user, item = rows.loc[0, ["user", "item"]]
    late = line(user, item, date="2052-01-01", quantity=-99)
    assert (
        read_ratings(pd.concat([rows, late]))
        .to_frame()
        .query("user == @user and item == @item")
        .empty
    )
    rated = pd.concat([rows, late]).drop(columns="quantity")
    rated["rating"] = [*np.arange(len(rows)) % 4 + 1, 5]
    found = read_ratings(rated)
    assert found.to_frame().query("user == @user and item == @item")["rating"].tolist() == [5]
    assert period_of(found) == period_of(read_ratings(rated[:-1]))


@pytest.mark.parametrize("date", ["2024-03-26", "2052-02-03"])
def test_a_nightly_file_is_judged_beside_the_model(date):
    night = pd.concat([line(), line("c2", order=9001), line("c3", order=9002, date=date)])
    model = fitted(shop())
    assert read_unseen_rows(model._model, night, ReadOptions()).times.tolist() == [END.value] * 3
    assert_same_rows(held(model.update(night)), read_ratings(pd.concat([shop(), night])))
    assert period_of(held(model))[1] == END


def test_a_real_gap_loses_no_rows():
    rows = shop()
    after = rows[-20:].assign(date=END + pd.Timedelta(days=40), order=rows["order"][-20:] + 5000)
    assert not read_ratings(pd.concat([rows, after])).summary()["skipped"]
    # The first order after the break looks like a slip, until others follow it.
    first = line("first", date=END + pd.Timedelta(days=39))
    model = fitted(pd.concat([rows, first])).update(after)
    assert_same_rows(held(model), read_ratings(pd.concat([rows, first, after])))
    alone = reopened(fitted(rows).update(first)).update(forget="c1")
    assert "first" in held(alone).users.texts
    # Its own date was kept, and counts once others bear it out.
    found = held(reopened(alone).update(after)).to_frame()
    assert found.query("user == 'first'")["time"].tolist() == first["date"].tolist()


@pytest.mark.parametrize("days_apart", [1, 4, 30])
def test_a_quiet_shop_loses_no_rows(days_apart):
    random = np.random.default_rng(0)
    for _ in range(40):
        times = END.value - (random.exponential(days_apart, 60).cumsum() * DAY).astype(np.int64)
        rows = pd.DataFrame({"user": range(60), "item": 1, "date": pd.to_datetime(times)})
        assert "far_dated_rows" not in read_ratings(rows).summary()["read_as"]


DRESSES = {
    "the same": lambda rows: rows,
    "time zone": lambda rows: rows.assign(date=rows["date"] - pd.Timedelta(hours=11)),
    "precision": lambda rows: rows.assign(date=rows["date"].dt.floor("D")),
    "quantity": lambda rows: rows.assign(quantity=3),
}


@pytest.mark.parametrize("dress", DRESSES)
def test_the_later_export_of_a_line_wins(combined, dress):
    rows = shop()
    rows["user"] = rows["user"].mask(rows["order"] % 7 == 0)
    is_late = rows["order"] >= 1150
    later = DRESSES[dress](rows[is_late])
    expected = read_ratings(pd.concat([rows[~is_late], later]))
    found = combined(rows[rows["order"] < 1250], later)
    assert_same_rows(found, expected)
    assert len(set(found.events.order)) == len(set(expected.events.order))


def test_a_line_can_change_its_customer_or_its_date(combined):
    rows = shop()
    first = pd.concat([rows, line(None), line("c2", order=9001)])
    later = pd.concat([line("c9"), line("c2", order=9001, date="2024-02-01")])
    assert_same_rows(combined(first, later), read_ratings(pd.concat([rows, later])))


@pytest.mark.parametrize("by", [["date"], ["user", "is_late"]], ids=["each day", "each file"])
def test_numbers_that_start_anew_are_other_orders(combined, by):
    rows = shop().eval("is_late = date > '2024-02-01'")
    rows["order"] = rows.groupby(by)["order"].rank(method="dense").astype(int)
    is_late = rows.pop("is_late")
    assert_same_rows(combined(rows[~is_late], rows[is_late]), read_ratings(rows))


def test_a_visit_that_goes_on_in_the_next_file_keeps_its_events(combined):
    rows = shop(20).assign(event="purchase").rename(columns={"order": "session_id"})
    later = rows[-3:].assign(event="view", date=rows["date"][-3:] + pd.Timedelta(minutes=1))
    assert_same_rows(combined(rows, later), read_ratings(pd.concat([rows, later])))


@pytest.mark.parametrize(
    ("statuses", "stands"),
    [
        (["paid", "cancelled", "paid"], False),
        (["refunded", "paid"], False),
        (["failed", "paid"], True),
    ],
)
def test_a_cancelled_order_stays_cancelled(combined, statuses, stands):
    rows = shop().assign(status="paid")
    orders = [
        pd.concat([line("z", status=status), line(None, order=9001, status=status)])
        for status in statuses
    ]
    expected = pd.concat([rows, orders[-1]]) if stands else rows
    found = combined(pd.concat([rows, orders[0]]), *orders[1:])
    assert_same_rows(found, read_ratings(expected))


@pytest.mark.parametrize("dropped", [[], ["order"], ["date"], ["order", "date"]], ids=str)
def test_a_return_sent_twice_counts_once(combined, dropped):
    bought = pd.concat([shop(), line("z", quantity=2)]).drop(columns=dropped)
    back = line("z", order=9001, date="2024-03-02", quantity=-1).drop(columns=dropped)
    assert "z" in combined(bought, back, back).users.texts


def test_a_return_sent_again_spares_a_later_purchase(combined):
    back = line("z", order=9001, date="2024-03-02", quantity=-1)
    first = pd.concat([shop(), line("z"), back])
    again = line("z", order=9002, date="2024-03-02")
    assert_same_rows(combined(first, again, back), read_ratings(pd.concat([first, again])))


@pytest.mark.parametrize("content", ["", "header", "old rows"])
def test_a_night_without_new_rows_succeeds(cli, tmp_path, content):
    rows = shop(20)
    fitted(rows).save(path := tmp_path / "shop.cfg")
    before = path.stat().st_ino
    text = content and rows[: 9 if content == "old rows" else 0].to_csv(index=False)
    (tmp_path / "night.csv").write_text(text)
    cli("update", path, tmp_path / "night.csv")
    assert path.stat().st_ino == before


def test_a_night_without_new_rows_raises_no_alarm(cli, tmp_path):
    Recommender(settings={"preset": "fast"}).fit(shop(200)).save(path := tmp_path / "shop.cfg")
    shop(200)[:0].to_csv(night := tmp_path / "night.csv", index=False)
    assert "nothing to check" in cli("monitor", path, night).output


def with_returns():
    rows = shop()
    back = rows.sample(120, random_state=0)
    delay = pd.to_timedelta(np.arange(120) % 20 + 1, "D")
    back = back.assign(quantity=-1, order=back["order"] + 5000, date=back["date"] + delay)
    only = [line("z", "rare", date="2024-01-05"), line("z", "rare", 9001, "2024-02-20", -1)]
    return pd.concat([rows, back, *only])


@pytest.mark.parametrize("date", ["2024-01-20", "2024-02-10", "2024-04-01"])
def test_returns_are_netted_after_a_split(date):
    rows = with_returns()
    moment = pd.Timestamp(date).value
    ratings = held(fitted(rows))
    expected = read_ratings(rows[rows["date"] < date])
    assert_same_rows(ratings.with_returned().before(moment), expected)
    assert_same_rows(
        ratings.before(END.value).before(moment), ratings.before(min(moment, END.value))
    )
    # Without their ids, all but the user and the item that have no other row.
    assert_frame_equal(
        ratings.before(moment).to_frame(),
        expected.to_frame().query("user in @ratings.users.texts").reset_index(drop=True),
    )
    start = pd.Timestamp("2024-01-10")
    inside = read_ratings(rows[rows["date"].between(start, date, "left")])
    assert_same_rows(ratings.with_returned().between(start.value, moment), inside)


def test_a_later_refusal_is_unknown_before_it():
    ratings = read_ratings(pd.concat([shop(20).assign(event="buy"), line(event="hide")]))
    assert ratings.before(END.value).declined is None
    assert declined_in(ratings.before(END.value + 1)) == {"c1": ["p1"]}


@pytest.mark.parametrize("dropped", [[], ["order"], ["date"], ["order", "date"]], ids=str)
def test_a_forgotten_user_stays_forgotten(dropped):
    theirs = [
        line("leaver", date="2024-02-20", title="Mug"),
        line("leaver", "secret", date="2024-02-20", title="Private thing"),
        line("leaver", "secret", 9001, "2024-02-21", -1, title="Private thing"),
        line("leaver", "p2", 9002, "2052-02-21", title="Pot"),
    ]
    guest = line(None, order=9004, date="2024-02-20")
    others = pd.concat([shop(), guest]).assign(title="Thing").drop(columns=dropped)
    rows = pd.concat([others, pd.concat(theirs).drop(columns=dropped)])
    rows["price"] = 9.5
    news = line("z", order=9003, title="Mug", price=9.5).drop(columns=dropped)
    model = reopened(fitted(rows).update(forget="leaver"))
    for step in ({"forget": "leaver"}, {"ratings": pd.concat([rows, news])}):
        model.update(**step)
        for trace in (b"leaver", b"secret", b"Private"):
            assert trace not in saved(model)
    assert_same_rows(held(model), read_ratings(pd.concat([others, news])))


def test_a_forgotten_users_rows_stay_out_until_the_moment_of_forgetting(monkeypatch):
    rows = shop()
    user = rows["user"].iloc[-1]
    monkeypatch.setattr("time.time_ns", lambda: pd.Timestamp("2024-03-06").value)
    model = reopened(fitted(rows).update(forget=user))
    before = line(user, "p2", date="2024-03-05 23:00")  # which the model never held
    after = line(user, order=9001, date="2024-03-06 01:00")
    resent = DRESSES["time zone"](rows.assign(date=rows["date"] + pd.Timedelta(hours=20)))
    model.update(pd.concat([resent, before, after]))
    assert held(model).to_frame().query("user == @user")["item"].tolist() == ["p1"]
