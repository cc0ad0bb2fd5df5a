"""Taking turns at a model file."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import filelock
import pytest

from cfgraph.model.storage.files import turn_at

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows has neither flock nor modes")

# It takes a turn first, since the other account may be unable to read Python's own files.
WAITER = """
import os, sys
from cfgraph.model.storage.files import turn_at
with turn_at(sys.argv[2]):
    pass
if os.geteuid() == 0:
    os.setgid(65534)
    os.setuid(65534)
with turn_at(sys.argv[1]):
    print("my turn")
"""


def test_nobody_gets_in_while_a_turn_is_ending(tmp_path, monkeypatch):
    """Whoever locked a new file at that moment would not exclude the next one."""
    (path := tmp_path / "m.cfg").touch()
    release = filelock.FileLock._release
    was_free = []

    def try_then_release(lock):
        monkeypatch.undo()
        try:
            with filelock.FileLock(lock.lock_file).acquire(blocking=False):
                was_free.append(True)
        except filelock.Timeout:
            was_free.append(False)
        release(lock)

    with turn_at(path):
        monkeypatch.setattr(filelock.FileLock, "_release", try_then_release)
    assert was_free == [False]


def test_another_account_waits_for_its_turn():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        paths = [Path(folder, name) for name in ("m.cfg", "other.cfg")]
        for path in paths:
            path.touch()
        with turn_at(paths[0]):
            assert Path(folder, ".m.cfg.lock").stat().st_mode & 0o666 == 0o666
            waiter = subprocess.Popen(
                [sys.executable, "-c", WAITER, *paths],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            assert "Waiting for another update" in waiter.stderr.readline()
        assert waiter.communicate() == ("my turn\n", "")
