"""Nothing is lost: concurrent updates, overlapping exports, forgetting, and damaged files."""

import io
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

import cfgraph
from cfgraph import CfgraphError, Recommender
from cfgraph.model.storage.container import read_tree, write_tree
from tests.ranking import shops
from tests.support import QUICK, SAMPLE, frame_of, notices_in, stars

FAST = {"settings": {"preset": "fast"}, **QUICK}


def rating(user, value=4):
    return pd.DataFrame({"user": [user], "item": [1], "rating": [value]})


@pytest.fixture
def path(tmp_path):
    Recommender(**FAST).fit(frame_of(stars())).save(tmp_path / "model.cfg")
    return tmp_path / "model.cfg"


def test_updates_in_several_processes_all_apply(path):
    rating(100).to_csv(rows := path.with_name("new.csv"), index=False)
    command = [sys.executable, "-m", "cfgraph", "update", "-q", path]
    jobs = [
        subprocess.Popen([*command, *more])
        for more in ([rows], ["--forget", "3"], ["--forget", "4"])
    ]
    assert [job.wait() for job in jobs] == [0, 0, 0]
    assert set(cfgraph.load(path)._model.users.ids.labels) == {*range(40), 100} - {3, 4}
    names = {each.name for each in path.parent.iterdir()}
    assert names - {".model.cfg.lock"} == {"model.cfg", "new.csv"}


def test_updates_in_several_threads_all_apply(path):
    model = cfgraph.load(path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda user: model.update(rating(user)), range(100, 108)))
    assert model.summary()["users"] == 48


def test_saving_over_somebody_elses_update_is_refused(path):
    first, second = cfgraph.load(path).update(forget=3), cfgraph.load(path).update(rating(100))
    first.save(path)
    with pytest.raises(CfgraphError, match="has changed since"):
        second.save(path)
    first.update(rating(100)).save(path)


@pytest.mark.parametrize("command", ["recommend", "fit"])
@pytest.mark.parametrize("name", ["ratings.csv", "out.csv"])
def test_no_output_goes_into_a_source_folder(command, name, cli, tmp_path):
    frame_of(stars()).to_csv(tmp_path / "ratings.csv", index=False)
    assert "input folder" in cli.error(command, tmp_path, "-o", tmp_path / name)


@pytest.mark.parametrize("dropped", [[], ["order"], ["date"], ["order", "date"]], ids=str)
def test_overlapping_exports_count_once(dropped, caplog):
    rows = shops.orders(60, 40).sort_values("date", kind="stable").drop(columns=dropped)
    rows = pd.concat([rows[:500], rows[499:]])  # a line that really is there twice
    model = Recommender(**FAST).fit(rows[:300]).update(rows[300:500]).update(rows[300:600])
    assert "100 new rows; 200 were held already" in caplog.text
    model.update(rows)
    assert_frame_equal(model._model.ratings.to_frame(), cfgraph.read_ratings(rows).to_frame())


@pytest.mark.parametrize("date", [{}, {"date": "2024-01-01"}], ids=str)
def test_a_rating_can_change_back(date):
    model = Recommender(**FAST).fit(frame_of(stars()).assign(**date))
    for value in (5, 1, 5):
        model.update(rating(100, value).assign(**date))
    before = model._model
    model.update(pd.concat([rating(100, 1), rating(100, 5)]).assign(**date))
    assert model._model is before
    assert model._model.ratings.to_frame().query("user == 100")["rating"].tolist() == [5]


@pytest.mark.parametrize("feedback", ["ratings", "interactions"])
def test_a_file_is_the_same_whatever_a_forgotten_user_had(feedback):
    files = []
    for rows in (rating(100, 5), rating(100, 2).assign(item=7)):
        model = Recommender(feedback=feedback, **FAST).fit(frame_of(stars())).update(rows)
        model.update(forget=rows["user"][0]).save(file := io.BytesIO())
        files.append(file.getvalue())
    assert files[0] == files[1]


def test_the_copy_that_a_killed_save_left_is_removed(path, cli):
    script = (
        "import os, sys, cfgraph; os.fsync = lambda _: os._exit(9); "
        "cfgraph.load(sys.argv[1]).save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    assert list(path.parent.glob(".*.part"))
    cli("update", path, "--forget", "3")
    assert set(path.parent.iterdir()) - {path.with_name(".model.cfg.lock")} == {path}


def arrays_in(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, np.ndarray) or sparse.issparse(value):
            yield node, key
        elif isinstance(value, dict | list):
            yield from arrays_in(value)


def spoiled(value):
    yield value[: value.shape[0] // 2]
    if value.ndim > 1:
        yield value[..., : value.shape[-1] // 2] if isinstance(value, np.ndarray) else value[:, :1]
    if isinstance(value, np.ndarray):
        yield value[None]
        if value.dtype.kind == "i":
            yield np.full_like(value, np.iinfo(value.dtype).max // 2)
            yield value.astype(float)


@pytest.fixture(scope="module")
def low_rank():
    rows, settings = (
        frame_of(stars(200, 30)),
        {"graph.form": "lowrank", "graph.rank": 4, "choice": 0.1},
    )
    items = pd.DataFrame({"item": range(30), "category": list("abc") * 10})
    return Recommender(select="none", settings=settings).fit(rows, items=items)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["orders", "low_rank"])
def test_any_array_of_a_wrong_shape_or_range_is_refused_or_harmless(kind, request):
    """Every such file has valid checksums."""
    model, refused = request.getfixturevalue(kind), 0
    model.save(file := io.BytesIO())
    tree, user = read_tree(io.BytesIO(file.getvalue()))[1], model._model.users.ids.texts[1]
    for node, key in list(arrays_in(tree)):
        sound = node[key]
        for node[key] in spoiled(sound):
            write_tree(tree, file := io.BytesIO())
            try:
                opened = cfgraph.load(io.BytesIO(file.getvalue()))
            except CfgraphError:
                refused += 1
            else:
                with np.errstate(all="ignore"):
                    assert len(opened.recommend(user, with_bound=True, because=True)), key
        node[key] = sound
    assert refused > 100


def mutations(data, count):
    random = np.random.default_rng(0)
    for _ in range(count):
        changed = bytearray(data)
        for at in random.integers(len(data), size=random.integers(1, 5)):
            changed[at : at + random.integers(3)] = bytes(
                [random.choice([*b'\n",:[]{}0-\xff\x00 '])]
            ) * random.integers(3)
        yield io.BytesIO(changed)


def test_a_mutated_model_is_refused(path):
    for file in mutations(data := path.read_bytes(), 200):
        if file.getvalue() != data:
            with pytest.raises(CfgraphError):
                cfgraph.load(file)


TEXTS = {
    "orders": "".join((SAMPLE / "orders.csv").read_text().splitlines(True)[:14]),
    "events": "\n".join(
        json.dumps({"user": k % 3, "event": "view", "cart": [{"sku": k % 4}]}) for k in range(8)
    ),
    "columns": frame_of(stars(3, 4)).to_json(),
    "baskets": "a,b,c\nb\nc,a\nd,b,a,c\nb,c\n" * 2,
    "blocks": "1:\n7,4,2024-01-02\n8,3,2024-01-03\n2:\n7,5,2024-01-04\n",
    "marks": "a,b,c,d\n" + "True,False,True,False\nFalse,True,True,True\n" * 2,
}


@pytest.mark.parametrize("kind", TEXTS)
def test_mutated_text_is_read_or_refused(kind):
    read = 0
    for file in mutations(TEXTS[kind].encode(), 120):
        with suppress(CfgraphError):
            read += len(cfgraph.read_ratings(file)) > 0
    assert read


def test_a_parquet_file_is_judged_by_its_decoded_size(monkeypatch, tmp_path):
    monkeypatch.setenv("CFGRAPH_MEMORY_GIB", "1")
    rows = np.arange(200_000)
    huge = pa.DictionaryArray.from_arrays(pa.array(rows * 0, pa.int32()), ["x" * 100_000])
    table = pa.table({"user": rows // 9, "item": rows % 50, "blob": huge})
    pq.write_table(table, path := tmp_path / "rows.parquet", store_schema=False)
    assert len(cfgraph.read_ratings(path)) == len(rows)
    with pytest.raises(CfgraphError, match="when decompressed"):
        cfgraph.read_ratings(path, title_column="blob")


def test_too_many_columns_are_refused_before_any_guess(monkeypatch):
    monkeypatch.delattr("cfgraph.data.formats.delimited._separator")
    with pytest.raises(CfgraphError, match="200,001 columns"):
        cfgraph.read_ratings(io.BytesIO(b"a," * 200_000 + b"a\n"))


ODD = [None, 5, "a", 1.5, [None], {"a": object()}, object(), b"\xff"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "method",
    [
        "fit",
        "update",
        "recommend",
        "top_n",
        "predict",
        "certify",
        "explain",
        "similar",
        "audience",
        "monitor",
        "rerank",
        "save",
    ],
)
def test_a_wrong_argument_gets_a_clear_error(method, path, monkeypatch):
    import inspect

    monkeypatch.chdir(path.parent)
    good = {
        "ratings": rating(100),
        "pairs": [(1, 2)],
        "item": 1,
        "users": 1,
        "user": 1,
        "candidates": [1, 2],
    }
    names = list(inspect.signature(getattr(Recommender, method)).parameters)[1:]
    options = [
        "scale",
        "sep",
        "skip_rows",
        "user_column",
        "ignore_items",
        "event_weight",
        "missing",
    ]
    for name in [*names[:-1], *options] if names[-1] == "options" else names:
        for value in ODD:
            with suppress(CfgraphError):
                arguments = {key: good[key] for key in names if key in good} | {name: value}
                getattr(cfgraph.load(path), method)(**arguments)
    with pytest.raises(CfgraphError):
        getattr(cfgraph.load(path), method)(**{key: object() for key in names if key != "options"})


def test_a_stray_byte_and_a_closed_output(path):
    command = f"{sys.executable} -m cfgraph recommend {path} --format csv --user ".encode()
    assert (
        b"udcff"
        in subprocess.run(command + b"\xff", shell=True, check=True, capture_output=True).stdout
    )
    closed = subprocess.run(command + b"1 >&-", shell=True, capture_output=True)
    assert (closed.returncode, len(notices_in(closed.stderr))) == (2, 1)


@pytest.mark.parametrize("columns", [["OrderNo"], ["OrderDate"], []], ids=str)
def test_overlapping_exports_with_returns(columns):
    rows = pd.read_csv(SAMPLE / "orders.csv")[[*columns, "CustomerID", "SKU", "Quantity"]]
    model = Recommender(**FAST).fit(rows[:9000])
    before = model._model
    assert model.update(rows[:9000])._model is before
    found, fresh = (
        model.update(rows)._model.ratings.to_frame(),
        cfgraph.read_ratings(rows).to_frame(),
    )
    assert_frame_equal(found, fresh)


def test_an_order_that_a_later_export_cancels_is_taken_back():
    rows = shops.orders(60, 40).assign(status="paid")
    model, theirs = Recommender(**FAST).fit(rows), rows["user"] == rows["user"][0]
    model.update(rows.assign(status=np.where(theirs, "cancelled", "paid")))
    assert_frame_equal(
        model._model.ratings.to_frame(), cfgraph.read_ratings(rows[~theirs]).to_frame()
    )


def test_a_stray_date_and_an_ignored_item_in_a_supplied_graph(caplog):
    rows = shops.orders(200, 40)
    stray = rows[:1].assign(date=pd.Timestamp("2026-01-01"))
    model = Recommender(**FAST).fit(
        pd.concat([rows, stray]), edges=[(1, 2), (1, 3)], ignore_items=[2]
    )
    assert "1 row with a date far from" in caplog.text
    assert 2 not in set(model.recommend(history=[1], n=99)["item"])


posix = pytest.mark.skipif(os.name != "posix", reason="files have no modes here")


@posix
@pytest.mark.parametrize("command", [["export"], ["update", "--forget", "3"]], ids=str)
@pytest.mark.parametrize("exists", [False, True])
def test_a_copy_is_no_more_readable_than_its_source(path, cli, command, exists):
    copy = path.with_name("copy.cfg")
    if exists:
        copy.write_bytes(b"")
        copy.chmod(0o666)
    path.chmod(0o600)
    cli(*command, path, "-o", copy)
    assert copy.stat().st_mode & 0o077 == 0


@posix
def test_a_replaced_file_keeps_its_owner_and_group(path, cli):
    owner = 4321 if os.geteuid() == 0 else os.geteuid()
    groups = [4321] if os.geteuid() == 0 else sorted({*os.getgroups()} - {os.getegid()})
    if not groups:
        pytest.skip("this user is in no other group")
    os.chown(path, owner, groups[0])
    path.chmod(0o640)
    cli("update", path, "--forget", "3")
    status = path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (owner, groups[0], 0o640)


@posix
def test_a_model_saved_elsewhere_is_no_more_readable_than_its_source(path, cli):
    frame_of(stars()).to_csv(rows := path.with_name("rows.csv"), index=False)
    path.chmod(0o640)
    rows.chmod(0o640)
    copies = [path.with_name(name) for name in "abcd"]
    cfgraph.load(path).save(copies[0])
    cfgraph.load(path).export(copies[1])
    Recommender(**FAST).fit(rows).save(copies[2])
    cli("fit", rows, "--no-calibrate", "--select", "none", "-o", copies[3])
    assert [copy.stat().st_mode & 0o027 for copy in copies] == [0] * 4
