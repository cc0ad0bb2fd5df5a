"""Saving and opening models."""

import os
from contextlib import nullcontext
from typing import Any

import pyarrow as pa

from cfgraph.base.errors import CfgraphError, PluginError, printable
from cfgraph.base.files import write_atomically
from cfgraph.ratings.sources import MODEL_MAGIC
from cfgraph.storage.container import Damaged, read_tree, write_tree
from cfgraph.storage.schema import model_of, tree_of
from cfgraph.training.model import Model


def is_model(path: Any) -> bool:
    try:
        if not os.path.isfile(path):  # reading from a pipe would use up its start
            return False
        with open(path, "rb") as file:
            return file.read(len(MODEL_MAGIC)) == MODEL_MAGIC
    except OSError:
        return False


def save_model(model: Model, target: Any, levels: dict[str, float]) -> None:
    """`levels` holds the `delta` and `coverage` that answers have unless they ask for others."""
    save_tree(
        tree_of(model) | {"levels": levels}, target, f"The learner '{model.fitted.learner.name}'"
    )


def save_tree(tree: Any, target: Any, owner: str) -> None:
    """`target` is a path or a binary file."""
    with nullcontext(target) if hasattr(target, "write") else write_atomically(target) as file:
        try:
            write_tree(tree, file)
        except TypeError as error:
            raise PluginError(
                f"{owner} cannot be saved: {error}. Its state and settings may hold only NumPy "
                "arrays, sparse matrices and JSON values."
            ) from error


def load_model(source: Any) -> tuple[Model, dict[str, Any]]:
    return load_tree(source, lambda tree: (model_of(tree), tree["levels"]))


def load_tree(source: Any, rebuild: Any) -> Any:
    is_open = hasattr(source, "read")
    name = printable(getattr(source, "name", "The file") if is_open else source)
    remedy = "Restore it from a copy, or make a model with `cfgraph fit`."
    try:
        with nullcontext(source) if is_open else open(source, "rb") as file:
            return rebuild(read_tree(file))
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
