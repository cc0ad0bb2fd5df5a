import io
import os
import pickle
import struct

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy.sparse import csc_matrix, csr_array

import cfgraph
from cfgraph import CfgraphError, Recommender
from cfgraph.model.storage import container
from tests.support import QUICK, frame_of, stars


def saved(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"refit": False, "coverage": 0.5},
        {"learner": "mst", "feedback": "likes"},
        {"graph": "als", "settings": {"graph.factors": 3}},
        {"settings": {"graph.form": "lowrank", "graph.rank": 4}},
        {"feedback": "interactions", "refit": False},
        {"feedback": "interactions", "settings": {"filter": "polynomial"}},
    ],
    ids=str,
)
def test_a_model_answers_the_same_after_saving(options):
    model = Recommender(**options).fit(frame_of(stars(80)))
    again = cfgraph.load(io.BytesIO(saved(model)))
    assert_frame_equal(
        again.recommend(with_bound=True, because=True),
        model.recommend(with_bound=True, because=True),
    )
    assert_frame_equal(again.certify([1, 2]), model.certify([1, 2]))
    assert again.summary() == model.summary()
    assert saved(again) == saved(model)
    assert_frame_equal(
        Recommender(**again.get_params()).fit(frame_of(stars(80))).recommend(), model.recommend()
    )


def test_a_large_file_is_mapped(shop, shop_file, monkeypatch):
    monkeypatch.setattr(container, "_MAPPED_FROM", 0)
    model = cfgraph.load(shop_file)
    assert type(model._model.ratings.matrix.data.base.base.obj).__name__ == "mmap"
    assert_frame_equal(model.recommend("u001"), shop.recommend("u001"))


def test_any_damage_is_refused():
    whole, random = saved(Recommender(**QUICK).fit(frame_of(stars()))), np.random.default_rng(0)
    for at in [*range(60), *random.integers(len(whole), size=400)]:
        altered = bytearray(whole)
        altered[at] ^= 1 << random.integers(8)
        for content in (altered, whole[:at]):
            with pytest.raises(CfgraphError, match=r"damaged|truncated|not a cfgraph model"):
                cfgraph.load(io.BytesIO(content))


def test_foreign_newer_and_inconsistent_files_are_named(shop, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    def of(tree):
        container.write_tree(tree, file := io.BytesIO())
        return file.getvalue()

    whole, broken = saved(shop), csr_array(np.eye(2))
    broken.indices[1] = 10**6
    for content, words in [
        (pickle.dumps(Trap()), "not a cfgraph model"),
        (whole[:8] + struct.pack("<I", 99) + whole[12:], "version 99.*newer"),
        (whole + b"\0", "too long"),
        (of({"ratings": broken}), "inconsistent"),
        (of({"something": "else"}), "not a sound"),
    ]:
        with pytest.raises(CfgraphError, match=words):
            cfgraph.load(io.BytesIO(content))
    assert not (tmp_path / "ran").exists()


def test_a_plugins_state_comes_back_as_it_was():
    state = {
        "map": {1: ("a", None)},
        "array": np.float32(2),
        "empty": np.zeros((0, 3)),
        "old": csc_matrix(np.eye(2)),
        "f": np.asfortranarray(np.arange(6).reshape(2, 3)),
    }
    container.write_tree(state, file := io.BytesIO())
    found = container.read_tree(io.BytesIO(file.getvalue()))[1]
    assert (found["map"], found["array"], found["empty"].shape) == ({1: ("a", None)}, 2, (0, 3))
    assert isinstance(found["old"], csc_matrix) and found["f"].tolist() == state["f"].tolist()


@pytest.mark.parametrize(
    ("failure", "seen"),
    [
        (OSError(28, "No space left on device"), CfgraphError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failed_write_leaves_the_old_file_whole(shop, tmp_path, monkeypatch, failure, seen):
    (path := tmp_path / "shop.cfg").write_bytes(b"the old model")

    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(seen):
        shop.save(path)
    found = {(each.name, each.read_bytes()) for each in tmp_path.iterdir()}
    assert found - {(".shop.cfg.lock", b"")} == {("shop.cfg", b"the old model")}
