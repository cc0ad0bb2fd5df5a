"""Saving and opening models, and taking turns at their files so that no update is lost."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias, TypeVar

import pyarrow as pa

from cfgraph.base.errors import CfgraphError, PluginError, printable, quoted
from cfgraph.base.files import write_atomically
from cfgraph.base.notices import notice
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
_FRONT = 64  # bytes, which hold a checksum of the checksums of everything else
_ANY_ACCOUNT = 0o666  # to wait for a lock, one must open its file for writing; it is empty


def is_model(path: Any) -> bool:
    stamp = Stamp.of(path)
    return stamp is not None and stamp.front.startswith(MODEL_MAGIC)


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


@contextmanager
def turn_at(path: Any) -> Iterator[None]:
    """Waits until no other process or thread has its turn at a model file."""
    from filelock import FileLock, Timeout

    target = Path(os.path.realpath(os.fsdecode(path)))
    # Removing the lock's file is left to filelock: if it goes at the wrong moment, a waiter and a
    # newcomer each lock a file of their own.
    lock = FileLock(target.with_name(f".{target.name[:80]}.lock"), mode=_ANY_ACCOUNT)
    with ExitStack() as stack:
        try:
            try:
                if target.is_file():
                    stack.enter_context(lock.acquire(blocking=False))
            except Timeout:
                notice(f"Waiting for another update of {printable(path)} to finish.")
                stack.enter_context(lock.acquire())
        except OSError as error:
            raise CfgraphError(
                f"Cannot write {printable(lock.lock_file)}: {error.strerror}. Check the rights to "
                "the folder, and remove that file if no update is running."
            ) from error
        yield


class Stamp(NamedTuple):
    """Which model a file held at some moment."""

    path: str
    front: bytes

    @classmethod
    def of(cls, path: Any) -> "Stamp | None":
        # Reading from a pipe would use up its start.
        if not isinstance(path, str | os.PathLike) or not os.path.isfile(path):
            return None
        try:
            with open(path, "rb") as file:
                return cls(os.path.realpath(path), file.read(_FRONT))
        except OSError:
            return None

    def require_unchanged(self, path: Any) -> None:
        now = Stamp.of(path)
        if now is not None and now.path == self.path and now.front != self.front:
            raise CfgraphError(
                f"{printable(path)} has changed since this model was loaded from it, and saving "
                "would undo that. Load it again and repeat the update, or save under another name."
            )
