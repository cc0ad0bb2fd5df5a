"""Taking turns at a model file, so that no update is lost."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cfgraph.base.errors import CfgraphError, printable
from cfgraph.base.notices import notice

_FRONT = 64  # bytes, which hold a checksum of the checksums of everything else


@contextmanager
def turn_at(path: Any) -> Iterator[None]:
    """Waits until no other process or thread has its turn."""
    from filelock import FileLock, Timeout

    target = Path(os.path.realpath(os.fsdecode(path)))
    lock = FileLock(target.with_name(f".{target.name[:80]}.lock"))
    with ExitStack() as stack:
        try:
            if target.is_file():
                stack.enter_context(lock.acquire(blocking=False))
        except Timeout:
            notice(f"Waiting for another update of {printable(path)} to finish.")
            stack.enter_context(lock.acquire())
        except OSError as error:
            raise CfgraphError(
                f"Cannot write beside {printable(path)}: {error.strerror}. Check the folder."
            ) from error
        try:
            yield
        finally:
            if lock.is_locked and os.name == "posix":  # a waiter notices, and locks a new file
                Path(lock.lock_file).unlink(missing_ok=True)


class Stamp(NamedTuple):
    """Which model a file held at some moment."""

    path: str
    front: bytes

    @classmethod
    def of(cls, path: Any) -> "Stamp | None":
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
