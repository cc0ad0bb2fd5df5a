"""Fitting once for all the tests and workers that ask for the very same model."""

import dataclasses
import logging
import pickle
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from unittest.mock import patch

import joblib
from filelock import FileLock

from cfgraph.base.notices import notice
from cfgraph.data.ids import Vocabulary
from cfgraph.learners.registry import registry
from cfgraph.model.fit import fit as fitting
from cfgraph.plugin import Features


@contextmanager
def sharing_fits(folder):
    """Files are still read each time. Not for a test that patches a fit, or compares two."""
    sound = fitting.fit

    def fit(ratings, job, supplied=None):
        if fitting.fit is not fit:  # a module that was first imported meanwhile has kept it
            return sound(ratings, job, supplied)
        config = job.config
        is_plain = registry.is_built_in(config.untuned) and config.graph.builder is None
        if supplied is not None or not is_plain or registry.all(Features):
            return sound(ratings, job, supplied)
        path = folder / joblib.hash(content_of((ratings, job)))
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with notices() as said:
                    model = sound(ratings, job)
                path.write_bytes(pickle.dumps((model, said)))
                return pickle.loads(path.read_bytes())[0]  # no test may depend on being first
        model, said = pickle.loads(path.read_bytes())
        for message in said:
            notice(message)
        return model

    with patch.object(fitting, "fit", fit):
        yield


def content_of(value):
    """Without what has been cached on it."""
    if isinstance(value, Vocabulary):
        return value.kind, value.texts.tolist()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = (each for each in dataclasses.fields(value) if each.init)
        return {each.name: content_of(getattr(value, each.name)) for each in fields}
    if isinstance(value, tuple):
        return list(map(content_of, value))
    return value


@contextmanager
def notices():
    said = []
    handler = BufferingHandler(capacity=10**6)
    logging.getLogger("cfgraph").addHandler(handler)
    try:
        yield said
    finally:
        logging.getLogger("cfgraph").removeHandler(handler)
        said += [record.getMessage() for record in handler.buffer]
