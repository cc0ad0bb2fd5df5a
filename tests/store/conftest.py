import shutil
from contextlib import contextmanager

import pytest

from tests.store.postgresql import running_cluster
from tests.store.shop import execute, fit, make_catalogue, make_orders, make_ratings


@pytest.fixture(scope="session")
def cluster():
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """An empty database."""
    if request.param == "sqlite":
        return str(tmp_path / "shop.db")
    return request.getfixturevalue("cluster").create_database()


@pytest.fixture
def outage(store, request):
    """While it lasts, the store cannot be used."""

    @contextmanager
    def without_tables():
        execute(store, "ALTER TABLE cfgraph_head RENAME TO away")
        yield
        execute(store, "ALTER TABLE away RENAME TO cfgraph_head")

    @contextmanager
    def crashed():
        cluster = request.getfixturevalue("cluster")
        cluster.stop()
        try:
            yield
        finally:
            cluster.start()

    return crashed if "://" in store else without_tables


@pytest.fixture(scope="session")
def small_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    fit(make_orders(), items=make_catalogue()).save(folder / "orders.cfg")
    fit(make_ratings(), items=make_catalogue()).save(folder / "ratings.cfg")
    return folder


@pytest.fixture
def path(small_models, tmp_path):
    return shutil.copy(small_models / "orders.cfg", tmp_path)


@pytest.fixture
def ratings_path(small_models, tmp_path):
    return shutil.copy(small_models / "ratings.cfg", tmp_path)
