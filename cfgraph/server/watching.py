"""Holding the model of a file, and following the file when it is replaced."""

import gc
import logging
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress

from cfgraph.base.checkpoints import Stopped, supervised_by
from cfgraph.base.errors import printable
from cfgraph.base.files import copying, statuses_of
from cfgraph.base.threads import using_threads
from cfgraph.model.model import Model
from cfgraph.server.answers import Served
from cfgraph.server.store_link import StoreLink
from cfgraph.server.warming import opened
from cfgraph.store.live import Live, open_log

_EVERY = 0.25  # seconds
_COLLECT_EVERY = 8  # looks at the file, while a request still uses an old model
logger = logging.getLogger("cfgraph.server")


class Watched:
    def __init__(
        self, path: str, threads: int, on_reload: Callable[[str], None], store: str | None = None
    ) -> None:
        self._path = path
        self._threads = threads
        self._on_reload = on_reload
        self._seen = _state(path)
        self._retired: weakref.WeakSet[Model] = weakref.WeakSet()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        with using_threads(threads):
            self._served = opened(path)
        self.problem = ""
        self.link: StoreLink | None = None
        if store is not None:
            engine = self._served.engine
            with copying(statuses_of(path)):
                self.link = StoreLink(Live(open_log(store, engine.model), engine))

    @property
    def served(self) -> Served:
        if self.link is None:
            return self._served
        return self._served._replace(engine=self.link.live.engine)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *error: object) -> None:
        self._stopped.set()
        self._thread.join()

    def _watch(self) -> None:
        with suppress(Stopped), supervised_by(self._stop_if_told), using_threads(self._threads):
            looks = 0
            while not self._stopped.wait(_EVERY):
                looks += 1
                if (state := _state(self._path)) != self._seen:
                    self._seen = state
                    self._reload()
                elif self._retired and looks % _COLLECT_EVERY == 0:
                    gc.collect()

    def _stop_if_told(self) -> None:
        if self._stopped.is_set():
            raise Stopped

    def _reload(self) -> None:
        try:
            new = opened(self._path)
        except Exception as error:  # whatever is wrong with the new file, the old model stays
            self.problem = "The model file was replaced by one that cannot be opened."
            logger.warning("Still serving the old model. %s", printable(error))
        else:
            self._retired.add(self._served.engine.model)
            if self.link is not None:
                self.link.live.follow(new.engine)
            self._served = new
            self.problem = ""
            logger.warning("Now serving the new %s.", printable(self._path))
        # A model's caches may refer to their owners. Python collects cycles by the number of new
        # objects, and a model is few objects however large it is.
        gc.collect()
        self._on_reload("failed" if self.problem else "loaded")


def _state(path: str) -> tuple[int, ...] | None:
    with suppress(OSError):
        found = os.stat(path)
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None
