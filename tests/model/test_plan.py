"""What a fit settles about its file holds for later files, unless the caller says otherwise."""

import io

import numpy as np
import pandas as pd
import pytest

from cfgraph import CfgraphError, Recommender, read_ratings
from tests.model.test_rows import FAST, assert_same_rows, held, line, reopened, saved, shop


def file(rows, encoding="utf-8", **writing):
    text = rows if isinstance(rows, str) else rows.to_csv(index=False, **writing)
    return io.BytesIO(text.encode(encoding))


def fitted(source, **options):
    return reopened(Recommender(**FAST).fit(source, **options))


def items_of(model, user):
    return held(model).to_frame().query("user == @user")["item"].tolist()


def loans(out="out"):
    rows = shop().drop(columns=["order", "quantity"])
    return rows.assign(status=np.where(rows["date"] < "2024-02-24", "returned", out))


def test_a_column_without_a_name_keeps_its_role():
    rows = shop()
    unnamed = rows.rename(columns={"user": ""})
    number = list(unnamed).index("") + 1
    model = fitted(file(unnamed[:-9]), user_column=number).update(file(unnamed))
    assert_same_rows(held(model), read_ratings(file(rows)))


def test_returned_loans_stay_loans():
    rows = loans()
    model = fitted(rows[:-9]).update(rows).update(rows[-3:].assign(status="returned"))
    assert_same_rows(held(model), read_ratings(rows.drop(columns="status")))


@pytest.mark.parametrize(("out", "resent"), [("out", slice(None)), ("on loan", slice(3))])
def test_a_library_whose_first_file_had_no_returned_loan(out, resent):
    rows = loans(out)
    model = fitted(rows.assign(status=out)).update(rows[resent])
    assert_same_rows(held(model), read_ratings(rows.drop(columns="status")))


def test_a_night_of_returns_is_no_library():
    rows = shop().assign(status="paid")
    model = fitted(rows).update(rows[:40].assign(status="returned"))
    assert_same_rows(held(model), read_ratings(rows[40:]))


def test_an_exports_word_keeps_its_meaning_in_a_night_that_has_no_other():
    rows = pd.concat([shop().assign(status="complete"), line("z", status="complete")])
    assert not items_of(fitted(rows).update(line("z", status="closed")), "z")


def test_no_statuses_brings_back_the_orders_that_a_guess_skipped():
    rows = shop()
    rows["user"] = rows["user"].mask(rows["order"] % 7 == 0)
    rows["status"] = np.where(rows["order"] % 2, "returned", "out")
    model = fitted(rows).update(rows[:0], status_column="none")
    assert_same_rows(held(model), read_ratings(rows, status_column="none"))
    assert items_of(reopened(model).update(line("z", status="returned")), "z") == ["p1"]


def test_a_passed_over_column_stays_unused_and_an_option_wins():
    rows = shop().assign(net=5.0, price=lambda own: 500 + own["order"] % 2)
    night = line("z", "new", net=7.0, price=700)
    model = fitted(rows, price_column="net")
    assert held(reopened(model).update(night)).prices["new"] == 7
    assert "new" not in held(reopened(model).update(night.drop(columns="net"))).prices
    model = reopened(model.update(night, price_column="price"))
    assert held(model.update(line("z", "newer", 9001, net=8.0, price=800))).prices["newer"] == 800


def test_a_night_may_have_another_layout():
    model = fitted(
        file(shop().rename(columns={"user": "who"}), sep="~"), sep="~", user_column="who"
    )
    model.update(file("Kunde;Artikel;Datum\nz;p2;02.03.2024\n"))
    model = reopened(model).update(file("who~item~order~date\nz~p3~9000~2024-03-02\n"))
    assert items_of(model, "z") == ["p2", "p3"]


def test_other_ids_for_the_same_customers_are_refused():
    rows = shop().assign(email=lambda own: own["user"] + "@example.com")
    with pytest.raises(CfgraphError, match="know the user by 'user'"):
        fitted(rows).update(rows, user_column="email")


def test_one_row_without_a_header_is_read_as_the_first_file_was():
    rows = shop()[["item", "quantity", "user"]]
    options = {"item_column": 1, "quantity_column": 2, "user_column": 3}
    model = fitted(file(rows, header=False), **options).update(file("p9,2,z\n"))
    assert held(model).to_frame().query("user == 'z'").to_numpy().tolist() == [["z", "p9", 2]]


def test_one_basket_is_read_as_the_first_baskets_were():
    baskets = shop().groupby("order")["item"].agg(",".join)
    model = fitted(file("\n".join(baskets)), layout="baskets").update(file("p1,p2,p3\n"))
    assert items_of(model, str(len(baskets) + 1)) == ["p1", "p2", "p3"]


def test_one_list_in_a_cell_is_split_as_the_first_ones_were():
    rows = shop().groupby(["user", "date"])["item"].agg("|".join).reset_index(name="items")
    night = pd.DataFrame({"user": ["z"], "date": "2024-03-01", "items": "p1|p2"})
    assert items_of(fitted(rows).update(night), "z") == ["p1", "p2"]


def test_a_nights_numbers_and_letters_mean_what_they_did():
    rows = shop().assign(price="2,50", title="Čaj")
    model = fitted(file(rows, "cp1250", sep=";"), encoding="cp1250")
    night = line("z", "new", quantity=1, price="1.299", title="Čaj")
    found = held(model.update(file(night, "cp1250", sep=";")))
    assert (found.prices["new"], found.titles["new"]) == (1299, "Čaj")


def test_a_short_first_file_is_read_by_what_the_next_one_shows():
    files = ["user,item,date\na,x,01/02/2024\n", "user,item,date\nb,x,13/02/2024\n"]
    frames = [pd.read_csv(file(text)) for text in files]
    assert read_ratings(frames).summary()["period"] == ["2024-02-01", "2024-02-13"]


@pytest.mark.parametrize("order", ["order", "basket_id"])
@pytest.mark.parametrize("form", ["empty", "absent", "addresses"])
@pytest.mark.parametrize("is_first", [True, False])
def test_a_file_of_guests_changes_nobodys_id(is_first, form, order):
    rows = shop().rename(columns={"order": order})
    if form == "addresses":
        rows["email"] = rows["user"] + "@example.com"
    is_guest = rows["date"] < "2024-01-15"
    rows["user"] = rows["user"].mask(is_guest, "")
    guests = rows[is_guest].drop(columns=["user"] * (form == "absent"))
    parts = [guests, rows[~is_guest]][:: 1 if is_first else -1]
    assert_same_rows(read_ratings(parts), read_ratings(rows))
    assert_same_rows(held(fitted(parts[0]).update(parts[1])), read_ratings(rows))


def test_a_guests_account_that_is_named_later_holds_for_all_rows():
    model = fitted(shop()).update(line("z"), guest_id="c1")
    assert_same_rows(held(model), read_ratings(pd.concat([shop(), line("z")]), guest_id="c1"))


def test_a_new_weight_holds_for_all_rows_or_is_refused():
    rows = shop().assign(event=lambda own: np.where(own["order"] % 2, "view", "purchase"))
    night = line("z", event="view")
    model = fitted(rows).update(night, event_weight={"view": 0.3})
    expected = read_ratings(pd.concat([rows, night]), event_weight={"view": 0.3})
    assert_same_rows(held(model), expected)
    with pytest.raises(CfgraphError, match="conflicts with the model"):
        fitted(pd.concat([rows, line(event="compare")])).update(
            night, event_weight={"compare": 0.3}
        )


def test_another_kind_of_feedback_is_refused_and_a_wider_scale_is_taken():
    rows = shop()[["user", "item"]].assign(rating=lambda own: own.index % 5 + 1)
    with pytest.raises(CfgraphError, match="holds ratings"):
        fitted(rows).update(rows, feedback="interactions")
    night = pd.DataFrame({"user": ["z"], "item": "p1", "rating": 10})
    assert fitted(rows).update(night, scale=(1, 10)).summary()["scale"] == [1, 10]


def priced():
    return shop().assign(price=9.5, title=lambda own: "Thing " + own["item"])


def sales(count, **cells):
    return pd.concat(line(order=9000 + at, **{"user": f"n{at}", **cells}) for at in range(count))


def test_one_slip_or_remark_changes_nothing_and_a_real_change_comes_through():
    model = fitted(priced()).update(sales(1, price=950.0, title="damaged"))
    assert (held(model).prices["p1"], held(model).titles["p1"]) == (9.5, "Thing p1")
    model = reopened(model).update(sales(9, price=12.0, title="Mug"))
    assert (held(model).prices["p1"], held(model).titles["p1"]) == (12, "Mug")


def test_one_customers_own_terms_are_neither_exported_nor_kept():
    theirs = sales(20, user="firm", price=7.77, title="Engraved for Firm Ltd")
    engraved = priced()
    is_mug = engraved["item"] == "p2"
    engraved.loc[is_mug, "title"] = "Private " + engraved["user"]
    engraved.loc[is_mug, "price"] = 20 + engraved["user"].str[1:].astype(int) ** 2 / 1000
    model = fitted(pd.concat([engraved, theirs]))
    assert (held(model).prices["p1"], held(model).titles["p1"]) == (9.5, "Thing p1")
    public = model.export()
    assert (held(public).prices["p1"], held(public).titles["p1"]) == (9.5, "Thing p1")
    assert held(public).prices["p2"] not in engraved["price"].tolist()
    assert b"Private" not in saved(public)
    for content in (saved(public), saved(model.update(forget="firm"))):
        assert b"Firm Ltd" not in content
        assert np.float64(7.77).tobytes() not in content


def test_the_callers_titles_outlast_updates():
    model = fitted(priced(), titles={"p1": "Mine"}).update(sales(20, price=1.0, title="Theirs"))
    assert held(reopened(model)).titles["p1"] == "Mine"
