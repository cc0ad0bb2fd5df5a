"""Holding the model of a file, warm, and following the file when it is replaced."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from cfgraph.base.errors import printable
from cfgraph.base.notices import muted
from cfgraph.engine import Engine
from cfgraph.server.answers import Served, warm
from cfgraph.storage.files import load_model

_EVERY = 0.25  # seconds
logger = logging.getLogger("cfgraph.server")


class Watched:
    def __init__(self, path: str, on_reload: Callable[[str], None] = lambda outcome: None) -> None:
        self._path, self._on_reload, self._seen = path, on_reload, _state(path)
        self.served, self.problem = self._opened(), ""
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def _opened(self) -> Served:
        """Not mapped: somebody may write over the file."""
        model, levels = load_model(self._path, may_map=False)
        served = Served(Engine(model), levels, time.time())
        with muted():
            warm(served)
        return served

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *error: object) -> None:
        self._stopped.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._stopped.wait(_EVERY):
            if (state := _state(self._path)) == self._seen:
                continue
            self._seen = state
            try:
                self.served, self.problem = self._opened(), ""
                logger.warning("Now serving the new %s.", printable(self._path))
            except Exception as error:  # whatever is wrong with the new file, the old model stays
                self.problem = "The model file was replaced by one that cannot be opened."
                logger.warning("Still serving the old model. %s", printable(error))
            self._on_reload("failed" if self.problem else "loaded")


def _state(path: str) -> tuple[int, ...] | None:
    with suppress(OSError):
        found = os.stat(path)
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None
