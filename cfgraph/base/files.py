"""Writing files so that a failure leaves the old one whole."""

import glob
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cfgraph.base.errors import CfgraphError, printable


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write beside the target and rename over it once everything is on disk."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device must not be replaced; a folder fails here.
            with open(path, "wb") as device:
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


def _is_free(file: BinaryIO) -> bool:
    """Claims the file for as long as it is open. Windows refuses to delete an open one anyway."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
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


def _replace(target: Path) -> Iterator[BinaryIO]:
    partial = target.with_name(f".{target.name[:80]}.{secrets.token_hex(4)}.part")
    try:
        _sweep(target)
        with open(partial, "xb") as file:
            _is_free(file)
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform != "win32":
                os.replace(partial, target)  # while it is still claimed
                return
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
