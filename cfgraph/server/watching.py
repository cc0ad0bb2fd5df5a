"""Holding the model of a file, and following the file when it is replaced."""

import gc
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cfgraph.base.checkpoints import Stopped, supervised_by
from cfgraph.base.errors import CfgraphError, printable
from cfgraph.base.files import copying, statuses_of
from cfgraph.base.notices import muted
from cfgraph.base.threads import using_threads
from cfgraph.model.engine import Engine
from cfgraph.model.model import Model
from cfgraph.model.storage.files import load_model
from cfgraph.server import answers, bodies
from cfgraph.server.answers import Served
from cfgraph.server.store_link import StoreLink
from cfgraph.store.live import Live, open_log

_EVERY = 0.25  # seconds
_COLLECT_EVERY = 8  # looks at the file, while a request still uses an old model
logger = logging.getLogger("cfgraph.server")
QUICK_ENTRIES = 100  # of a history that the event loop answers itself, with those the model holds
_QUICK_SECONDS = 0.02  # of CPU, for the sample request that decides `Served.is_fast`
_LIST_OPTIONS: tuple[dict[str, Any], ...] = (
    {},
    {"with_bound": True, "because": True},
    {"include_seen": True, "because": True},
    {"diversity": 0.5},
)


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
            self._served = _open_warm(path)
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
            new = _open_warm(self._path)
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


def _open_warm(path: str) -> Served:
    """So that no request waits for a loop to compile or an index to be built.

    It is not mapped: somebody may write over the file.
    """
    model, levels = load_model(path, may_map=False)
    served = Served(Engine(model), levels, time.time())
    with muted():
        _ask_one_of_each(served)
        return served._replace(is_fast=_seconds_for_a_list(served) <= _QUICK_SECONDS)


def _popular_history(served: Served, length: int) -> Any:
    model = served.engine.model
    items = model.catalogue.ids.texts[model.graph.moments.support.argsort()[-length:]].tolist()
    if served.engine.takes_baskets:
        return items
    return dict.fromkeys(items, (model.feedback.stars or model.graph.scale).high)


def _ask_one_of_each(served: Served) -> None:
    """The bodies go unchecked, because a model's own ids may be longer than a request's."""
    history = _popular_history(served, 3)
    items = list(history)
    askers: list[dict[str, Any]] = [{"history": history}]
    askers += [{"user": user} for user in served.engine.model.users.ids.texts[:1]]
    for whom in askers:
        for options in _LIST_OPTIONS:
            answers.recommend(served, bodies.Recommend.model_construct(**whom, **options))
        answers.certify(served, bodies.Certify.model_construct(**whom))
    basket = bodies.Recommend.model_construct(history=history)
    answers.recommend_each(served, [basket, bodies.Recommend(history=[]), basket])
    answers.predict(
        served, bodies.Predict.model_construct(pairs=[("new", items[0])], history=history)
    )
    for by in ("auto", "users", "orders", "content"):
        with suppress(CfgraphError):  # a model need not offer them all
            answers.similar(served, bodies.Similar.model_construct(item=items[0], by=by))
            answers.similar(served, bodies.Similar.model_construct(item=items, by=by))


def _seconds_for_a_list(served: Served) -> float:
    """Of CPU, the second time, for the longest history that would count as quick."""
    length = min(QUICK_ENTRIES, max(served.engine.model.graph.size // 2, 1))
    body = bodies.Recommend.model_construct(history=_popular_history(served, length))
    answers.recommend(served, body)
    start = time.thread_time()
    answers.recommend(served, body)
    return time.thread_time() - start
