"""Saving and opening models."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from typing import IO, Any, TypeAlias, TypeVar

import pyarrow as pa

from cfgraph.base.errors import CfgraphError, PluginError, printable, quoted
from cfgraph.base.files import write_atomically
from cfgraph.data.formats.sources import MODEL_MAGIC
from cfgraph.data.query.request import Levels
from cfgraph.data.reading.inputs import FilePath
from cfgraph.model.model import Model
from cfgraph.model.storage import migrations, version4
from cfgraph.model.storage.container import Damaged, read_tree, write_tree
from cfgraph.model.storage.values import Tree, decode, encode

T = TypeVar("T")
Target: TypeAlias = FilePath | IO[bytes]
Reader: TypeAlias = Callable[[Tree], Model]
_READERS: dict[int, Reader] = {
    1: migrations.read_version1,
    2: migrations.read_version2,
    3: migrations.read_version3,
    4: version4.model_of,
}


def is_model(path: Any) -> bool:
    try:
        if not os.path.isfile(path):  # reading from a pipe would use up its start
            return False
        with open(path, "rb") as file:
            return file.read(len(MODEL_MAGIC)) == MODEL_MAGIC
    except OSError:
        return False


def save_model(model: Model, target: Target, levels: Levels) -> None:
    """`levels` are what its answers have unless they ask for others."""
    tree = version4.tree_of(model) | {"levels": encode(levels)}
    save_tree(tree, target, f"The learner '{model.learner.name}'")


def save_tree(tree: Any, target: Any, owner: str) -> None:
    """`target` is a path or a binary file."""
    _require_target(target, "write")
    with nullcontext(target) if hasattr(target, "write") else write_atomically(target) as file:
        try:
            write_tree(tree, file)
        except TypeError as error:
            raise PluginError(
                f"{owner} cannot be saved: {error}. Its state and settings may hold only NumPy "
                "arrays, sparse matrices and JSON values."
            ) from error


def load_model(source: Target, may_map: bool = True) -> tuple[Model, Levels]:
    def rebuild(tree: Tree, model_of: Reader) -> tuple[Model, Levels]:
        if "implicit" in tree:
            raise CfgraphError(
                "This file is the implicit adapter's. Open it with GraphRecommender.load."
            )
        return model_of(tree), decode(Levels, tree["levels"])

    return load_tree(source, rebuild, may_map)


def _require_target(path: object, method: str) -> None:
    if not (hasattr(path, method) or isinstance(path, str | bytes | os.PathLike)):
        raise CfgraphError(f"path takes a path or a binary file, not {quoted(path)}.")


def load_tree(source: Any, rebuild: Callable[[Tree, Reader], T], may_map: bool = True) -> T:
    """`rebuild` gets the file's tree, and the reader of models for its format version."""
    _require_target(source, "read")
    is_open = hasattr(source, "read")
    name = printable(getattr(source, "name", "The file") if is_open else source)
    remedy = "Restore it from a copy, or make a model with `cfgraph fit`."
    try:
        with nullcontext(source) if is_open else open(source, "rb") as file:
            version, tree = read_tree(file, may_map)
            return rebuild(tree, _READERS[version])
    except OSError as error:
        raise CfgraphError(
            f"Cannot read {name}: {error.strerror or error}. Check the path."
        ) from error
    except PluginError as error:
        raise PluginError(f"{name} needs a plugin that is missing. {error}") from error
    except Damaged as error:
        raise CfgraphError(f"{name} {error}. {remedy}") from None
    except CfgraphError:
        raise
    except (
        ArithmeticError,
        AssertionError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
        pa.ArrowException,
    ) as error:
        raise CfgraphError(
            f"{name} is not a sound cfgraph model ({printable(error)}). {remedy}"
        ) from error
