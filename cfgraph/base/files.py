"""Writing files so that a failure leaves the old one whole."""

import errno
import glob
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from cfgraph.base.errors import CfgraphError, printable
from cfgraph.base.notices import holding

_sources: ContextVar[tuple[os.stat_result, ...]] = ContextVar("sources", default=())


def copying(sources: Iterable[os.stat_result]) -> AbstractContextManager[None]:
    """What is written meanwhile is no more readable than any of these files."""
    return holding(_sources, tuple(sources))


def statuses_of(*paths: object) -> list[os.stat_result]:
    """For `copying`. Pipes, frames and missing files have none."""
    named = (os.path.expanduser(path) for path in paths if isinstance(path, str | os.PathLike))
    return [os.stat(path) for path in named if os.path.isfile(path) or os.path.isdir(path)]


@contextmanager
def closed_pipes_named() -> Iterator[None]:
    """Windows reports a write to a closed pipe as EINVAL. A bad path is too, but has a filename."""
    try:
        yield
    except OSError as error:
        if sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
        raise


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write beside the target and rename over it once everything is on disk."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device must not be replaced; a folder fails here.
            with closed_pipes_named(), open(path, "wb") as device:
                yield device
        else:
            yield from _replace(Path(os.fsdecode(os.path.realpath(path))))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CfgraphError(
            f"Cannot write {printable(path)}: {error.strerror or error}. "
            "Nothing was changed; check the folder and the free space."
        ) from error


def create_if_missing(path: str) -> None:
    """An empty file, with the rights that `copying` allows."""
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _limit_to_sources(0o666)))
        _give_access(Path(path), None)
    except FileExistsError:
        pass
    except OSError as error:
        raise CfgraphError(
            f"Cannot create {printable(path)}: {error.strerror}. Check its folder."
        ) from error


def _limit_to_sources(mode: int) -> int:
    for source in _sources.get():
        mode &= source.st_mode | stat.S_IRWXU
    return mode


def _is_free(file: BinaryIO) -> bool:
    """Locks the file for as long as it is open. Windows refuses to delete an open one anyway.

    NFS grants an exclusive lock only on a handle for writing, and a shared one on one for reading
    (flock(2)). So a writer's lock is exclusive, and a reader's, which finds that one, is shared.
    """
    if sys.platform == "win32":
        return True
    import fcntl

    kind = fcntl.LOCK_EX if file.writable() else fcntl.LOCK_SH
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _sweep(target: Path) -> None:
    """Remove the copies that killed writers left. They may hold users who are forgotten since."""
    for old in target.parent.glob(f".{glob.escape(target.name[:80])}.????????.part"):
        with suppress(OSError):
            with open(old, "rb") as file:
                is_dead = old.stat().st_size > 0 and _is_free(file)
            if is_dead:
                old.unlink()


def _give_access(partial: Path, target: Path | None) -> None:
    """The owner, group and rights of the file that it replaces, but no more than its sources'."""
    limits = list(_sources.get())
    if target is not None and target.exists():
        old = target.stat()
        _hand_over(partial, old.st_uid, old.st_gid)
        shutil.copystat(target, partial)  # with any access control list
        os.utime(partial)
        limits.append(old)
    elif limits:
        _hand_over(partial, -1, limits[0].st_gid)
    own = partial.stat()
    mode = stat.S_IMODE(own.st_mode)
    for limit in limits:
        allowed = limit.st_mode
        if limit.st_gid != own.st_gid:  # this group was among the others there
            allowed = (allowed & stat.S_IRWXO) | (allowed & stat.S_IRWXO) << 3
        mode &= allowed | stat.S_IRWXU
    if mode != stat.S_IMODE(own.st_mode):
        partial.chmod(mode)


def _hand_over(path: Path, owner: int, group: int) -> None:
    """As far as the system allows: only root may give a file away."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(path, -1, group)
        with suppress(OSError):
            os.chown(path, owner, -1)


def _replace(target: Path) -> Iterator[BinaryIO]:
    partial = target.with_name(f".{target.name[:80]}.{secrets.token_hex(4)}.part")
    # Whoever opens it while it is empty could read it later, so it starts with the least rights.
    mode = _limit_to_sources(0o600 if target.exists() else 0o666)
    try:
        _sweep(target)
        with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            _is_free(file)
            _give_access(partial, target)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform != "win32":
                os.replace(partial, target)  # while it is still claimed
                return
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
