"""A cluster holds the same rows as one machine."""

import numpy as np
import pandas as pd
import pytest

from cfgraph import read_ratings
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.ratings import ASIDE
from tests.model.test_rows import DRESSES, assert_same_rows, line, with_returns

distributed = pytest.importorskip("distributed")


def test_overlap_slips_returns_and_refusals_on_a_cluster(tmp_path):
    from cfgraph.integrations.dask.cluster import Cluster
    from cfgraph.integrations.dask.reading import read_distributed

    rows = with_returns().sort_values("date").assign(status="paid")
    rows["price"] = 1 + np.arange(len(rows)) % 17
    rows["title"] = "Thing " + rows["item"] + np.where(np.arange(len(rows)) % 9, "", ", damaged")
    rows["user"] = rows["user"].mask(rows["order"] % 7 == 0)
    later = DRESSES["time zone"](rows[rows["date"] > "2024-02-01"])
    later.loc[later["order"] % 11 == 0, "status"] = "cancelled"
    slips = [line(date="2052-01-01"), line(None, order=9009, date="2014-01-01")]
    parts = [
        rows[rows["date"] < "2024-02-15"],
        pd.concat([later, *slips]),
        pd.concat([line("z", event="hide"), line("c2", order=9010, event="buy")]),
        line("z", event="view", order=9011, date="2024-02-20"),
    ]
    paths = [str(tmp_path / f"{at}.csv") for at in range(len(parts))]
    for part, path in zip(parts, paths, strict=True):
        part.to_csv(path, index=False)
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        spread = read_distributed(Cluster(client), paths, ReadOptions())
        found = spread.outline.with_rows(spread.collect(np.ones(len(spread.outline.users), bool)))
        ledger = spread.ledger()
    expected = read_ratings(paths)
    assert_same_rows(found, expected)
    assert found.reading["skipped"] == expected.reading["skipped"]
    assert found.prices == expected.prices != {}
    assert found.titles == expected.titles != {}
    assert found.plan == expected.plan
    assert ledger.time.tolist() == expected.ledger.time.tolist()
    for name in ASIDE:
        assert len(getattr(found, name).rows.user) == len(getattr(expected, name).rows.user), name
