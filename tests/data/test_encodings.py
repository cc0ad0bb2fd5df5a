"""Parquet's encodings of text, and JSON whose keys are ids."""

import io
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from cfgraph import CfgraphError, read_ratings
from cfgraph.data.formats import parquet
from tests.support import SAMPLE

ROWS = pd.read_csv(SAMPLE / "ratings.csv")[["user", "item", "rating"]]
DELTAS = ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"]


def as_parquet(columns, encodings, **options):
    file = io.BytesIO()
    table = pa.table(columns)
    pq.write_table(table, file, use_dictionary=False, column_encoding=encodings, **options)
    return io.BytesIO(file.getvalue())


def as_lines(records):
    return io.BytesIO("".join(json.dumps(record) + "\n" for record in records).encode())


def assert_reads_as(file, rows, **options):
    assert_frame_equal(read_ratings(file, **options).to_frame(), read_ratings(rows).to_frame())


@pytest.mark.parametrize("limit", [1e9, 1e6], ids=["at once", "in batches"])
@pytest.mark.parametrize("encoding", DELTAS)
def test_delta_encoded_text_is_read(encoding, limit, monkeypatch):
    monkeypatch.setattr(parquet, "size_limit", lambda: limit)
    file = as_parquet(
        ROWS.to_dict("list"), {"user": encoding, "item": encoding}, row_group_size=900
    )
    assert_reads_as(file, ROWS)


@pytest.mark.parametrize("encoding", DELTAS)
def test_delta_encoded_text_in_lists_is_read(encoding):
    baskets = ROWS.groupby("user")["item"].agg(list)
    columns = {"user": baskets.index.tolist(), "items": baskets.tolist()}
    file = as_parquet(columns, {"items.list.element": encoding})
    assert_reads_as(file, ROWS[["user", "item"]])


def test_deltas_that_decode_beyond_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(parquet, "size_limit", lambda: 1e6)
    columns = {"user": list(range(2000)), "item": ["x" * 10_000] * 2000}
    file = as_parquet(columns, {"item": "DELTA_BYTE_ARRAY"})
    with pytest.raises(CfgraphError, match="when decompressed"):
        read_ratings(file)


def baskets(user, shared):
    """Orders are keyed by their ids, or by numbers that all users share; items by theirs."""
    names = [str(k) if shared else f"{user}-{k}" for k in range(40)]
    return {name: {"basket": {f"p{user}-{k}": [1, 1] for k in range(2)}} for name in names}


@pytest.mark.parametrize(
    "records",
    [
        [{"customer_id": user, "orders": baskets(user, False)} for user in range(30)],
        [{"customer_id": user, "orders": baskets(user, True)} for user in range(30)],
        [{f"u{user}": ["wok", "whisk"]} for user in range(1100)],
        [{f"u{user}": {f"o{user}": {f"p{user}": 1}} for user in range(1100)}],
    ],
    ids=["orders", "numbered orders", "a user a line", "one document"],
)
def test_json_keyed_by_ids_is_refused_with_the_layout_to_use(records):
    with pytest.raises(CfgraphError, match=r"ids as keys.*a record for each user and item"):
        read_ratings(as_lines(records))


def test_keys_that_are_ids_do_not_hide_the_fields_beside_them(caplog):
    records = [
        {"user": user, "about": {"item": item, "given": rating, f"trace-{at}": 1}}
        for at, (user, item, rating) in enumerate(ROWS.itertuples(index=False))
    ]
    assert_reads_as(as_lines(records), ROWS, rating_column="about.given")
    assert "skipped the keys of 'about'" in caplog.text


def test_an_object_of_ratings_by_item_is_read_whatever_its_width():
    records = [{"user": f"u{k}", "ratings": {f"p{k}": 4, f"p{k + 1}": 2}} for k in range(1100)]
    assert len(read_ratings(as_lines(records))) == 2200


def test_an_envelope_of_records_keyed_by_their_ids_is_read():
    document = {"reviews": {f"r{at}": row for at, row in enumerate(ROWS.to_dict("records"))}}
    assert_reads_as(as_lines([document]), ROWS)
