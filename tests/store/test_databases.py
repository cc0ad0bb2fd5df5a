"""Databases as sources and outputs, and the catalogue's columns beside a list."""

from contextlib import closing

import pandas as pd
import pytest

import cfgraph
from cfgraph.data.formats.database import Database, replace_table
from tests.store.postgresql import PASSWORD
from tests.store.shop import execute, fit, listed, make_catalogue, make_orders, rows_of

FAST = ("--set", "preset=fast", "--no-calibrate")


@pytest.fixture
def database(store):
    with closing(Database(store)) as own:
        make_orders().to_sql("orders", own.engine, index=False)
        make_catalogue().to_sql("products", own.engine, index=False)
    return store


def test_a_query_is_read_as_its_frame_would_be(database, tmp_path, cli, monkeypatch):
    monkeypatch.setattr("cfgraph.data.formats.database._ROWS_AT_ONCE", 50)
    path = tmp_path / "shop.cfg"
    query = "SELECT * FROM orders WHERE item LIKE 'i%' AND item <> ':x'"
    items = "--items", database, "--items-query", "SELECT * FROM products"
    result = cli("fit", database, "--query", query, *items, *FAST, "-o", path)
    model = cfgraph.load(path)
    expected = fit(make_orders(), items=make_catalogue())
    assert rows_of(model) == rows_of(expected)
    options = {"columns": ["price", "url"]}
    pd.testing.assert_frame_equal(model.recommend(**options), expected.recommend(**options))
    assert PASSWORD not in result.stderr + cli("inspect", path).stdout
    content = path.read_bytes()
    assert PASSWORD.encode() not in content
    cli("update", path, database, "--query", "SELECT * FROM orders")
    cli("update", path, database, "--query", "SELECT * FROM orders WHERE 1 = 0")
    assert path.read_bytes() == content
    history = "--history", database, "--query", "SELECT item FROM orders WHERE item = 'i1'"
    assert "i1" not in cli.frame("recommend", path, *history, "-n", 30)["item"].tolist()


def test_types_survive_nulls_and_chunks(store, monkeypatch):
    monkeypatch.setattr("cfgraph.data.formats.database._ROWS_AT_ONCE", 2)
    big = 2**53 + 1
    execute(store, "CREATE TABLE t (customer BIGINT, sku TEXT, price NUMERIC(8,2), date DATE)")
    users = ["NULL", "NULL", big, "NULL", big + 2]
    values = ", ".join(f"({user}, '007', 1.25, '2025-01-02')" for user in users)
    execute(store, f"INSERT INTO t VALUES {values}")
    ratings = cfgraph.read_ratings(store, query="SELECT * FROM t")
    assert ratings.users.texts.tolist() == [str(big), str(big + 2)]
    assert ratings.prices == {"007": 1.25}
    assert set(ratings.times) == {pd.Timestamp("2025-01-02").value}


def test_a_failed_query_is_one_error_and_changes_nothing(database, cli):
    assert "'orders', 'products'" in cli.error("inspect", database)
    for query in ("SELECT * FROM nowhere", "SELEC", "DELETE FROM orders", "DROP TABLE orders"):
        message = cli.error("inspect", database, "--query", query)
        assert "--query" in message
        assert PASSWORD not in message
    assert execute(database, "SELECT count(*) FROM orders") == [(len(make_orders()),)]


def test_no_error_shows_a_password(cluster, cli, path):
    good = cluster.url("postgres")
    urls = [
        cluster.url("absent"),
        good.replace(PASSWORD, f"wrong-{PASSWORD}"),
        good.replace(PASSWORD, f"a@{PASSWORD}"),
        good.replace(str(cluster.port), "port"),
        good.replace("postgresql", "nosuchsql"),
        good.replace("://", ":/"),
        f"postgresql://shop@127.0.0.1:{cluster.port}/absent?password={PASSWORD}",
    ]
    for url in urls:
        for arguments in (
            ("inspect", url, "--query", "SELECT 1"),
            ("update", path, "--store", url),
            ("recommend", path, "-o", url, "--table", "lists"),
            ("recommend", path, "--allow", url),
            ("update", url),
        ):
            assert PASSWORD not in cli.error(*arguments)
    lost = "SELECT pg_terminate_backend(pg_backend_pid())"
    assert "that it is running" in cli.error("inspect", good, "--query", lost)


def test_a_query_needs_a_database_but_a_file_beside_it_does_not(database, path, cli, tmp_path):
    file = tmp_path / "later.csv"
    make_orders().assign(time="2025-04-01", user=lambda rows: rows["user"][::-1].values).to_csv(
        file
    )
    query = "--query", "SELECT * FROM orders"
    assert "needs a database" in cli.error("inspect", file, *query)
    assert "needs a database" in cli.error("update", path, "--store", database, *query)
    assert len(cli.frame("evaluate", database, *query, "--test", file, "--set", "preset=fast"))


def test_a_missing_sqlite_file_is_not_created(tmp_path, cli):
    assert "no such file" in cli.error("inspect", f"sqlite:///{tmp_path}/no.db", "--query", "x")
    assert not list(tmp_path.iterdir())


def test_lists_replace_a_table(path, database, cli):
    name = 'my "lists"; --'
    quoted = '"my ""lists""; --"'
    for n, more in ((3, ()), (2, ()), (1, ("--columns", "price"))):
        cli("recommend", path, "-n", n, *more, "-o", database, "--table", name)
        expected = cli.frame("recommend", path, "-n", n, *more)
        found = pd.DataFrame(execute(database, f"SELECT * FROM {quoted}"))
        assert list(found) == list(expected)
        assert found["item"].tolist() == expected["item"].tolist()
        assert found["score"].tolist() == pytest.approx(expected["score"].tolist())
    assert "--table" in cli.error("recommend", path, "-o", database)
    over_input = "--query", "SELECT * FROM orders", "-o", database, "--table", "orders"
    assert "would replace" in cli.error("recommend", database, *over_input)


def test_a_table_of_the_users_own_is_never_replaced(path, database, cli):
    assert "did not make it" in cli.error("recommend", path, "-o", database, "--table", "orders")
    assert execute(database, "SELECT count(item) FROM orders") == [(len(make_orders()),)]


def test_a_failed_write_leaves_the_old_table(database):
    frames = [pd.DataFrame({"a": [1]}), pd.DataFrame({"a": [object()]})]
    with closing(Database(database)) as own:
        replace_table(own, "lists", [pd.DataFrame({"b": [7]})])
        with pytest.raises(cfgraph.CfgraphError, match="Check --table, and your rights"):
            replace_table(own, "lists", frames)
    assert execute(database, "SELECT b FROM lists") == [(7,)]


@pytest.mark.parametrize("fixture", ["path", "ratings_path"])
def test_columns_come_last_on_every_list(fixture, request, cli):
    path = request.getfixturevalue(fixture)
    model = cfgraph.load(path)
    catalogue = make_catalogue().set_index("item")
    frames = [
        ("item", model.recommend(["u1", "nobody"], because=True, columns="url, price")),
        (
            "item",
            model.rerank("u1", candidates=listed(model, "u1"), columns="url,price").predictions,
        ),
        ("similar", model.similar("i1", columns=["url", "price"])),
        ("item", cli.frame("audience", path, "--item", "i1", "--columns", "url,price")),
        ("similar", cli.frame("similar", path, "--columns", "url", "--columns", "Price")),
    ]
    for name, frame in frames:
        expected = catalogue.loc[frame[name], ["url", "price"]]
        assert len(frame)
        assert frame.iloc[:, -2:].to_dict("list") == expected.to_dict("list")
    assert "https://" in cli("recommend", path, "--user", "u1", "--columns", "url").stdout
    assert "'price', 'stock'" in cli.error("recommend", path, "--columns", "colour")


def test_a_catalogues_column_does_not_replace_one_of_the_list(path):
    model = cfgraph.load(path).update(change_items=pd.DataFrame({"item": ["i1"], "rank": [77]}))
    found = model.recommend("nobody", candidates=["i1"], columns="rank")
    assert found[["rank", "catalogue_rank"]].values.tolist() == [[1, 77]]


def test_wide_keeps_what_is_said_of_each_list(path, cli):
    lists = cli.frame("recommend", path, "-n", 2, "--with-bound").drop_duplicates("user")
    wide = cli.frame("recommend", path, "-n", 2, "--with-bound", "--wide")
    of_lists = ["user", "value", "status", "list_chance", "list_chance_lower"]
    pd.testing.assert_frame_equal(wide[of_lists], lists[of_lists].reset_index(drop=True))


def test_wide_has_a_row_for_each_user(path, cli, tmp_path):
    options = "recommend", path, "-n", 3, "--columns", "price", "--allow", "i1,i2,i3"
    lists = cli.frame(*options)
    cli(*options, "--wide", "-o", tmp_path / "wide.parquet")
    wide = pd.read_parquet(tmp_path / "wide.parquet").set_index("user")
    assert list(wide) == [f"{name}_{k}" for k in (1, 2, 3) for name in ("item", "title", "price")]
    assert wide.index.tolist() == lists["user"].unique().tolist()
    for row in lists.itertuples():
        cells = wide.loc[row.user, [f"{name}_{row.rank}" for name in ("item", "title", "price")]]
        assert cells.tolist() == [row.item, row.title, row.price]
    assert wide["price_3"].isna().sum() == (lists.groupby("user").size() < 3).sum() > 0
