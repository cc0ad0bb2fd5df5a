"""Writing files so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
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
            yield from _replace(Path(os.path.realpath(path)))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CfgraphError(
            f"Cannot write {printable(path)}: {error.strerror or error}. "
            "Nothing was changed; check the folder and the free space."
        ) from error


def _replace(target: Path) -> Iterator[BinaryIO]:
    partial = target.with_name(f".{target.name[:80]}.{secrets.token_hex(4)}.part")
    try:
        with open(partial, "xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
