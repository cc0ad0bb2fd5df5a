"""Taking turns at a model file, so that no update is lost."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cfgraph.base.errors import CfgraphError, printable
from cfgraph.base.notices import notice

_FRONT = 64  # bytes, which hold a checksum of the checksums of everything else
_ANY_ACCOUNT = 0o666  # to wait for a lock, one must open its file for writing; it is empty


@contextmanager
def turn_at(path: Any) -> Iterator[None]:
    """Waits until no other process or thread has its turn."""
    from filelock import FileLock

    target = Path(os.path.realpath(os.fsdecode(path)))
    # Removing the lock's file is left to filelock: if it goes at the wrong moment, a waiter and a
    # newcomer each lock a file of their own.
    lock = FileLock(target.with_name(f".{target.name[:80]}.lock"), mode=_ANY_ACCOUNT)
    with ExitStack() as stack:
        try:
            if target.is_file():
                stack.enter_context(_acquire(lock, path))
        except OSError as error:
            raise CfgraphError(
                f"Cannot write {printable(lock.lock_file)}: {error.strerror}. Check the rights to "
                "the folder, and remove that file if no update is running."
            ) from error
        yield


def _acquire(lock: Any, path: Any) -> Any:
    from filelock import Timeout

    try:
        return lock.acquire(blocking=False)
    except Timeout:
        notice(f"Waiting for another update of {printable(path)} to finish.")
        return lock.acquire()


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
