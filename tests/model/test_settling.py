"""What depends on all of a shop's lines is judged on all of them, however they arrived."""

import numpy as np
import pandas as pd
import pytest

from cfgraph import CfgraphError, read_ratings
from tests.model.test_plan import file, fitted, items_of
from tests.model.test_rows import assert_same_rows, held, line, reopened, saved, shop


def log():
    rows = shop().drop(columns=["order", "quantity"])
    rows["date"] += pd.to_timedelta(rows.index, "s")
    event = np.array(["view", "view", "cart", "purchase"])[rows.index % 4]
    return rows.assign(event=event, anonymous_id="d" + rows["user"])


def visit(user, device, item, day):
    cells = {"user": user, "item": item, "event": "view", "anonymous_id": device}
    return pd.DataFrame([cells | {"date": pd.Timestamp(2024, 2, day)}])


def assert_as_one_fit(parts, whole):
    model = fitted(parts[0])
    for part in parts[1:]:
        model = reopened(model.update(part))
    assert_same_rows(held(model), read_ratings(whole))
    assert_same_rows(read_ratings(parts), read_ratings(whole))


def test_returns_that_become_the_usual_status_are_loans():
    rows = shop().assign(status="open")
    back = rows[:-40].assign(status="returned")
    assert_as_one_fit([rows, back[:30], back[30:]], rows.drop(columns="status"))


def test_returns_that_were_usual_only_at_first_are_no_loans():
    rows = shop().assign(status="paid")
    is_early = rows["order"] < 1030
    assert_as_one_fit([rows[is_early].assign(status="returned"), rows[~is_early]], rows[~is_early])


def test_the_goal_of_a_log_follows_its_strongest_event():
    rows = log()
    parts = [rows[rows["event"] == kind] for kind in ("view", "cart", "purchase")]
    assert_as_one_fit([parts[0], *parts], rows)


def test_a_log_of_ratings_does_not_swallow_a_log_of_clicks():
    rows = log().drop(columns="anonymous_id")
    stars = rows[:100].assign(event="rating", value=lambda own: own.index % 5 + 1)
    clicks = rows[100:].assign(event="click", value=np.nan)
    model = fitted(stars)
    for attempt in (lambda: model.update(clicks), lambda: read_ratings([stars, clicks])):
        with pytest.raises(CfgraphError, match="would lose them"):
            attempt()
    whole = read_ratings(pd.concat([stars, clicks]))
    assert_same_rows(read_ratings([stars, clicks], feedback="interactions"), whole)
    assert_same_rows(read_ratings([stars, clicks], rating_column="value"), read_ratings(stars))


@pytest.mark.parametrize("status", ["refunded", "failed", "returned"])
def test_a_later_row_undoes_its_line_in_the_same_file_too(status):
    rows = shop().assign(status="paid")
    is_undone = rows["order"] < 1005
    undone = rows[is_undone].assign(status=status, date=pd.Timestamp("2024-02-28"))
    assert_same_rows(read_ratings(pd.concat([rows, undone])), read_ratings(rows[~is_undone]))
    assert_as_one_fit([rows, undone], pd.concat([rows, undone]))


@pytest.mark.parametrize("status", ["paid", "cancelled", "returned"])
def test_a_file_may_start_inside_an_order(status):
    rows = shop().assign(status="paid").sort_values("order", ignore_index=True)
    is_further = rows["order"].duplicated()
    cut = rows.index[is_further][300]
    rows.loc[rows["order"] == rows["order"][cut], "status"] = status
    rows.loc[is_further, ["user", "date", "status"]] = None
    assert_as_one_fit([rows[:cut], rows[cut:]], rows)


def test_an_undated_file_follows_a_dated_one_in_a_fit_as_in_an_update():
    parts = [shop(), line("z").drop(columns="date")]
    assert_same_rows(read_ratings(parts), held(fitted(parts[0]).update(parts[1])))


def test_no_prices_or_titles_holds_for_the_held_lines():
    rows = shop().assign(price=3.5, title=lambda own: "Thing " + own["item"])
    found = held(fitted(rows).update(rows[:5], price_column="none", title_column="none"))
    assert found.prices == found.titles == {}


def test_the_words_of_a_status_are_not_kept():
    rows = pd.concat([shop().assign(status="paid"), line("z", status="void, says Quentin")])
    assert b"quentin" not in saved(fitted(rows)).lower()


@pytest.mark.parametrize("status", ["paid", "cancelled"])
def test_a_forgotten_order_does_not_return_as_a_guests(status):
    rows = shop().assign(title=lambda own: "Thing " + own["item"], status="paid")
    theirs = line("z", "pen", title="Pen for Quentin", status=status)
    other = line(None, "ink", 9001, title="Ink", status="paid")
    model = reopened(fitted(pd.concat([rows, theirs])).update(forget="z"))
    model.update(pd.concat([rows, theirs.assign(user=None), other]))
    assert b"Quentin" not in saved(model)
    assert held(model).summary()["guest_rows"] == 1


def test_a_device_that_turns_out_to_be_a_forgotten_users_is_forgotten():
    before = visit(None, "handset", "p1", 1)
    model = fitted(pd.concat([log(), before])).update(forget="c1")
    model = reopened(model.update(visit("c1", "handset", "p2", 2))).update(before)
    assert b"handset" not in saved(model)


def test_a_device_of_several_accounts_belongs_to_none():
    logins = [visit("ann", "till", "p1", 2), visit("bob", "till", "p2", 4)]
    first = pd.concat([log(), visit(None, "till", "p3", 1), logins[0]])
    assert items_of(fitted(first), "ann") == ["p1", "p3"]
    assert_as_one_fit([first, logins[1]], pd.concat([log(), *logins]))
    assert items_of(fitted(pd.concat([first, logins[1]])).update(forget="ann"), "bob") == ["p2"]


def test_a_night_without_the_accounts_column_goes_by_its_devices():
    model = fitted(log()).update(visit(None, "fresh", "p1", 3).drop(columns="user"))
    assert items_of(reopened(model).update(visit("ann", "fresh", "p2", 4)), "ann") == ["p1", "p2"]


def test_a_night_without_a_header_has_the_first_files():
    rows = shop()[["order", "quantity", "item", "date", "user"]]
    model = fitted(file(rows[:-20])).update(file(rows[-20:], header=False))
    assert_same_rows(held(model), read_ratings(rows))
