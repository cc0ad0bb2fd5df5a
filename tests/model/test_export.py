"""An exported model keeps nothing that fewer than five users stand behind."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cfgraph
from cfgraph import CfgraphError, Recommender
from cfgraph.bounds.calibrated.calibration import tabulated
from cfgraph.bounds.formulas.losses import METRICS
from cfgraph.data.query.request import Levels
from cfgraph.data.times import DAY
from cfgraph.graph.cooccurrence.backing import pooled_by_item
from cfgraph.model.storage.container import read_tree
from cfgraph.model.storage.values import read_texts
from tests.ranking import shops
from tests.support import QUICK, frame_of, stars

FAST = {"settings": {"preset": "fast"}, **QUICK}


class Export:
    """The file, as a stranger can read it."""

    def __init__(self, model):
        model.export(file := io.BytesIO())
        self.data = file.getvalue()
        self.model = cfgraph.load(io.BytesIO(self.data))
        self.tree = read_tree(io.BytesIO(self.data))[1]
        self.items = read_texts(self.tree["catalogue"]["ids"][0])

    def links(self):
        """By the path of each items × items table: its pairs of different items."""
        found = {}
        for path, table in arrays_in(self.tree):
            if sparse.issparse(table) and table.shape == (len(self.items),) * 2:
                first, second = table.nonzero()
                pairs = zip(self.items[first], self.items[second], strict=True)
                found[path] = {pair for pair in pairs if pair[0] != pair[1]}
        return found


def arrays_in(node, path=""):
    if isinstance(node, np.ndarray) or sparse.issparse(node):
        yield path, node
    elif isinstance(node, dict):
        for key, value in node.items():
            yield from arrays_in(value, f"{path}/{key}")
    elif isinstance(node, list | tuple):
        name = node[0] if node and isinstance(node[0], str) else ""
        for value in node:
            yield from arrays_in(value, f"{path}/{name}")


def shared_by_five(rows, *keys, where=None):
    rows = rows.dropna(subset="user").astype({"item": str})
    both = rows.merge(rows, on=["user", *keys])
    users = (both.query(where) if where else both).groupby(["item_x", "item_y"])["user"].nunique()
    return set(users.index[users >= 5])


def bought(users, items, days=(200,)):
    rows = [(user, item, day) for user in users for day in days for item in items]
    frame = pd.DataFrame(rows, columns=["user", "item", "order"])
    return frame.assign(date=shops.START + pd.to_timedelta(frame["order"], "D"))


@pytest.fixture(scope="module")
def rows():
    crowd = [f"crowd{k}" for k in range(10)]
    often = range(150, 209, 7)
    planted = [
        bought(["alice"], ["secret", "3", "4"]).assign(title="For Alice"),
        bought([None], ["secret", "test"], often),
        bought("abcd", ["test", "pram"], often),  # many orders, and four users
        bought(crowd[:5], ["test"]),
        bought(crowd[5:], ["pram"]),
        bought([None], ["test", "pram"], often),
        bought("vwxyz", ["salt", "pepper"]),
        bought(["late"], ["salt"], [209.37]),
    ]
    usual = shops.orders(500, 80).astype({"user": str, "item": str})
    rows = pd.concat([usual, *planted], ignore_index=True)
    rows["title"] = rows["title"].where(rows["item"] == "secret", "Thing")
    rows["price"] = rows["item"].str.len()
    return rows.assign(order=rows.groupby(["user", "order"], dropna=False).ngroup())


@pytest.fixture(scope="module")
def whole(rows):
    return Recommender(select="none", settings={"signals": "diffusion"}).fit(rows)


@pytest.fixture(scope="module")
def public(whole):
    return Export(whole)


def test_a_rare_item_leaves_no_trace(whole, public):
    assert {"3", "4"} <= set(whole.similar("secret")["similar"])
    for trace in (b"secret", b"Alice", b"alice"):
        assert trace not in public.data


def test_every_link_has_five_users(rows, public):
    links = public.links()
    of_orders = [path for path in links if any(w in path for w in ("cart", "order"))]
    assert len(of_orders) == 2 < len(links)
    by_users = shared_by_five(rows)
    by_orders = shared_by_five(rows, "date")  # orders of one moment count as one
    assert ("test", "pram") not in by_users
    for path, pairs in links.items():
        assert ("salt", "pepper") in pairs, path
        assert pairs <= (by_orders if path in of_orders else by_users), path
    assert "pram" not in set(public.model.similar("test", n=99)["similar"])


def test_all_other_arrays_have_a_few_numbers_for_each_item(public):
    size = len(public.items)
    for path, array in arrays_in(public.tree["pipeline"]):
        is_links = sparse.issparse(array) and array.shape == (size, size)
        if path.endswith("by_item"):
            array = array[:, 0]
        if not (is_links or "rerankers" in path or path.endswith(("basis", "gains", "_sums"))):
            assert array.shape[-1] == size and array.size <= 3 * size, path


@pytest.mark.parametrize("feedback", ["ratings", "interactions"])
def test_factors_do_not_tell_what_a_few_users_had_together(feedback):
    """Two users swap an item. No item's or user's count changes, and only rare pairs do."""
    crowd = np.kron(np.eye(4), np.ones((6, 3)))
    crowd[:, 0] = 1
    scale = (1, 5) if feedback == "ratings" else None
    found = []
    for pairs in ([[3, 6], [9, 4]], [[3, 9], [6, 4]]):
        held = np.vstack([crowd, np.eye(12)[pairs].sum(axis=1)])
        rows = frame_of(4 * held)
        whole = Recommender(feedback=feedback, scale=scale, **QUICK).fit(rows)
        tree = Export(whole).tree
        state = tree["pipeline"]["learner"]["state"]
        assert not {"mixer", "raters", "histories"} & state.keys()
        basis = state["basis"][state["basis_rows"]]
        tables = [basis * state["gains"] @ basis.T]
        if feedback == "ratings":
            factors = tree["trained"]["lowrank"]["factors"]
            tables.append(factors @ factors.T)
        assert all(table[3, 4] > table[3, 10] + 0.01 for table in tables)
        found.append((np.array(tables), whole.similar(3, n=11)["similar"].tolist()))
    assert found[0][0] == pytest.approx(found[1][0], abs=1e-5)
    assert 6 in found[0][1] and 6 not in found[1][1]


def test_the_latest_sale_cannot_be_dated(public):
    tables = dict(public.tree["pipeline"]["groups"])["sales"]
    days_unsold = tables["by_item"][:, tables["names"].index("days_unsold")]
    assert days_unsold[public.items == "salt"] == pytest.approx(9.37 * 5 / 6)
    assert public.tree["pipeline"]["learner"]["now"] % DAY == 0


def test_values_are_pooled_in_fives():
    items = np.array([0] * 11 + [1] * 5)
    values = np.array([*range(11), 10, 20, 30, 40, 50], float)
    order = np.random.default_rng(0).permutation(16)
    expected = np.array([2.5] * 6 + [8] * 5 + [30] * 5)
    assert pooled_by_item(items[order], values[order]) == pytest.approx(expected[order])


def test_no_replayed_list_is_kept(public):
    tasks = public.tree["hits"]["tasks"]
    assert set(tasks) >= {"later", "cart"}
    assert all(each["lists"] is None and each["rates"] for each in tasks.values())


@pytest.mark.slow
@pytest.mark.parametrize("when", [{"time": "2024-07-20"}, {}], ids=["later", "cart"])
def test_an_export_has_the_floors_of_the_nearest_shorter_list(when):
    rows = shops.orders(500)
    history = [{"item": int(rows["item"].mode()[0]), **when}]
    whole = Recommender(select="none").fit(rows)
    public = whole.export()
    for rules in ({"n": 3}, {"n": 10, "include_seen": True}):
        ours, theirs = (each.certify(history=history, **rules).iloc[0] for each in (public, whole))
        assert ours["status"] == "approximate"
        assert 0.6 < ours["value"] / theirs["value"] < 1.2  # it has lost its rarer links
    ten, twelve = (public.certify(history=history, n=n)["value"][0] for n in (10, 12))
    assert ten == twelve
    assert public.certify(history=history, candidates=range(50))["status"][0] == "heuristic"


def test_what_follows_what_has_five_users():
    random = np.random.default_rng(0)
    steps = random.integers(0, 30, (400, 1)) + random.integers(1, 6, (400, 6)).cumsum(axis=1)
    visits = [list(row % 30) for row in steps]
    visits += [["a", "b"] * 4] * 4 + [["b", 1, "a"]] * 5
    rows = pd.DataFrame(
        [(user, str(item)) for user, own in enumerate(visits) for item in own],
        columns=["user", "item"],
    )
    links = Export(Recommender(**FAST).fit(rows, ordered=True)).links()
    links = {path.rpartition("/")[2]: pairs for path, pairs in links.items() if "sequence" in path}
    rows["place"] = rows.groupby("user").cumcount()
    follows = shared_by_five(rows, where="place_y > place_x and item_x != item_y")
    assert ("b", "a") in follows and ("a", "b") not in follows
    assert links["next"] == shared_by_five(rows, where="place_y == place_x + 1")
    assert links["forward"] == follows == {pair[::-1] for pair in links["backward"]}
    assert links["both_ways"] == links["forward"] | links["backward"]


def test_the_kernel_of_ratings_is_exact_where_every_pair_has_five_raters():
    matrix = stars(60, 20, density=0.7)
    model = Recommender(settings={"choice": 0.1}, **QUICK).fit(frame_of(matrix))
    public = Export(model)
    trained = public.tree["trained"]
    assert trained["choice"] is None and trained["pair_sums"] is None
    rated = (matrix[:, public.items.astype(int)] > 0) * 1.0
    scaled = rated / np.sqrt(rated.sum(axis=0) + 5)
    who = np.hsplit(trained["lowrank"]["factors"], 2)[0]
    assert who @ who.T == pytest.approx(scaled.T @ scaled, abs=1e-4)


@pytest.mark.parametrize("options", [{"learner": "laplacian"}, {"graph": "als"}, {"graph": "bm25"}])
def test_other_learners_and_graphs_keep_to_five_users(options):
    rows = frame_of(stars(60, 20, density=0.25))
    public = Export(Recommender(**options, **QUICK).fit(rows))
    links = public.links()
    assert len(links) >= 2 and all(links.values())
    assert set().union(*links.values()) <= shared_by_five(rows)
    assert not [path for path, array in arrays_in(public.tree) if 60 in array.shape]
    assert len(public.model.recommend(history={1: 5, 2: 1})) == 10


def test_a_catalogue_keeps_its_rare_items_as_unsold(rows):
    items = pd.DataFrame({"item": rows["item"].unique(), "category": "things"})
    public = Export(Recommender(**FAST).fit(rows, items=items))
    sums = public.tree["pipeline"]["learner"]["item_sums"]
    assert (sums[:, public.items == "secret"] == 0).all() and "secret" in public.items
    assert not ((sums[0] > 0) & (sums[0] < 5)).any()


def test_a_calibration_of_ratings_becomes_a_table(shop):
    calibration = shop._model.learned.calibration
    calibration = replace(calibration, corrections=calibration.corrections._replace(misses=0.8))
    table = tabulated(calibration, Levels(delta=0.13, coverage=0.83))
    assert not len(table.errors.rating) and not len(table.errors.length)
    for m in (0, 4, 20, 70):
        assert table.interval_factor(m, 0.83) == calibration.interval_factor(m, 0.83)
        assert table.interval_factor(m, 0.88) == calibration.interval_factor(m, 0.9)
        for metric in METRICS:
            expected = calibration.user_factor(metric, m, 0.13)[:4]
            assert table.user_factor(metric, m, 0.13)[:4] == pytest.approx(expected)
            assert table.user_factor(metric, m, 1e-6).value == np.inf
    expected = calibration.population_bound("mae", 0.05)
    assert table.population_bound("mae", 0.07) == pytest.approx(expected)
    assert table.population_bound("mae", 1e-6) == 4


def test_events_of_a_history_weigh_as_they_did():
    rows = shops.orders(100, 30).assign(event="buy")
    model = Recommender(**FAST).fit(rows, event_weight={"buy": 1, "wiggle": 0})
    history = pd.DataFrame({"item": [1, 2], "event": ["buy", "wiggle"]})
    for each in (model, Export(model).model):
        assert each.recommend(history=history).equals(each.recommend(history=history[:1]))


def test_an_export_says_how_many_items_it_lacks(caplog):
    rows = pd.concat([bought(range(6), "ab"), bought([7], "cd"), bought([None], "ae")])
    model = Recommender(**FAST).fit(rows.assign(order=rows["user"].fillna(-1)))
    model.export()
    assert "lacks 3 of the 5 items, which fewer than 5 users have. Guests do not" in caplog.text


def test_a_model_of_four_users_cannot_be_exported():
    with pytest.raises(CfgraphError, match="only items that 5 users have"):
        Recommender(**FAST).fit(frame_of(stars(4))).export()
