"""The library's facade. It only delegates."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from html import escape
from typing import Any, Self

import pandas as pd

from cfgraph.answers.bounds import certificates
from cfgraph.answers.frames import collected
from cfgraph.answers.lists import Listing, recommendations
from cfgraph.answers.predictions import completions, predictions
from cfgraph.answers.reasons import explanation
from cfgraph.answers.request import Request, make_request
from cfgraph.answers.similar import similar_items
from cfgraph.base.errors import CfgraphError, listed
from cfgraph.base.threads import once, using_threads
from cfgraph.ratings.lists import read_history, read_ids, read_pairs
from cfgraph.ratings.options import ReadOptions
from cfgraph.ratings.read import parts_of, read_more, read_options, read_ratings
from cfgraph.storage.files import load_model, save_model
from cfgraph.training.fit import fit
from cfgraph.training.model import Model
from cfgraph.training.plan import FitOptions, make_plan, options_of
from cfgraph.training.summary import summary
from cfgraph.training.supplied import read_supplied
from cfgraph.training.update import update


class Completion:
    """The result of `complete` and `rerank`: `predictions`, and their `bounds`.

    Both are DataFrames. The bounds are computed when first read.
    """

    def __init__(self, predictions: pd.DataFrame, bounds: Callable[[], pd.DataFrame]) -> None:
        self.predictions = predictions
        self._certify = bounds

    @once
    def bounds(self) -> pd.DataFrame:
        return self._certify()

    def __getstate__(self) -> dict[str, Any]:
        return {"predictions": self.predictions, "bounds": self.bounds}

    def __repr__(self) -> str:
        return f"Completion; its error bounds are in .bounds\n{self.predictions!r}"

    def _repr_html_(self) -> str:
        note = "<p>Predictions. Their error bounds are in <code>.bounds</code>.</p>"
        return note + self.predictions.to_html(max_rows=10, float_format="{:.3f}".format)


class Recommender:
    """Builds the item graph once, and answers for known users and for new histories.

    The options are those of the command line. `learner` and `graph` take a name or a class, and
    `settings` what `--set` takes. A fitted recommender is safe to call from several threads.

    In the methods, `users` is an id or a list of ids. `history` is a list of items, a mapping
    from items to ratings, or a frame or path with the columns of a ratings file. `candidates`
    and `exclude` are lists of items, or mappings or frames that give each user's.
    """

    def __init__(
        self,
        *,
        learner: Any = "auto",
        graph: Any = "ratings",
        settings: Mapping[str, Any] | None = None,
        feedback: str = "auto",
        scale: tuple[float, float] | None = None,
        like_threshold: float | None = None,
        weight: str | None = None,
        select: str = "auto",
        calibrate: bool = True,
        refit: bool = True,
        delta: float = 0.05,
        coverage: float = 0.9,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.learner, self.graph, self.settings = learner, graph, settings
        self.feedback, self.scale, self.like_threshold = feedback, scale, like_threshold
        self.weight, self.select, self.calibrate, self.refit = weight, select, calibrate, refit
        self.delta, self.coverage, self.seed, self.threads = delta, coverage, seed, threads
        self._fitted: Model | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, as scikit-learn expects."""
        return {name: getattr(self, name) for name in inspect.signature(Recommender).parameters}

    def set_params(self, **params: Any) -> Self:
        """Change arguments. `delta`, `coverage` and `threads` apply at once, others at `fit`."""
        if unknown := params.keys() - self.get_params():
            raise CfgraphError(
                f"There is no parameter {listed(unknown)}; use {listed(self.get_params(), 20)}."
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = Recommender().get_params()
        changed = (
            f"{k}={v!r}" for k, v in self.get_params().items() if repr(v) != repr(defaults[k])
        )
        fitted = "" if self._fitted is None else f", fitted on {self._fitted.ratings!r}"
        return f"Recommender({', '.join(changed)}){fitted}"

    def _repr_html_(self) -> str:
        facts = {} if self._fitted is None else self._fitted.ratings.summary()
        shown: dict[str, Any] = {
            key: facts[key]
            for key in ("users", "items", "ratings", "feedback", "scale")
            if key in facts
        }
        if self._fitted is not None:
            shown["learner"] = self._fitted.fitted.learner
        rows = "".join(f"<tr><th>{k}</th><td>{escape(str(v))}</td></tr>" for k, v in shown.items())
        return f"<p><b>Recommender</b>{'' if facts else ', not fitted'}</p><table>{rows}</table>"

    @property
    def _model(self) -> Model:
        if self._fitted is None:
            raise CfgraphError("This Recommender is not fitted. Call fit() first, or use load().")
        return self._fitted

    def _request(self, model: Model, users: Any, **parts: Any) -> Request:
        return make_request(model, users, delta=self.delta, coverage=self.coverage, **parts)

    def fit(
        self,
        ratings: Any,
        *,
        calibrate_on: Any = None,
        edges: Any = None,
        similarity: Any = None,
        features: Any = None,
    ) -> Self:
        """Fit on anything that `read_ratings` takes.

        `calibrate_on` is further ratings to calibrate on. `edges`, `similarity` or `features`
        gives a graph of your own, as a frame, an array or a path.
        """
        options = FitOptions(**{f.name: getattr(self, f.name) for f in fields(FitOptions)})
        with using_threads(self.threads):
            data = read_ratings(
                ratings,
                feedback=self.feedback,
                scale=self.scale,
                like_threshold=self.like_threshold,
            )
            plan = make_plan(options, data.feedback)
            self._fitted = fit(
                data,
                plan,
                supplied=read_supplied(plan.blueprint, edges, similarity, features),
                calibrate_on=None if calibrate_on is None else read_more(calibrate_on, data),
            )
        return self

    def update(
        self, ratings: Any = None, *, forget: Any = (), retune: bool = False,
        calibrate_on: Any = None, **options: Any,
    ) -> Self:  # fmt: skip
        """Add ratings and forget users. It equals a fresh fit with the same settings.

        `retune` chooses the settings again. `options` are those of `read_ratings`.
        """
        model, reading = self._model, read_options(options)
        with using_threads(self.threads):
            parts = [] if ratings is None else parts_of(ratings)
            more = [read_more(part, model.ratings, reading) for part in parts]
            further = (
                None if calibrate_on is None else read_more(calibrate_on, model.ratings, reading)
            )
            forgotten = read_ids(forget, "user", reading)
            self._fitted = update(model, more, forgotten, retune=retune, calibrate_on=further)
        return self

    def recommend(
        self,
        users: Any = None,
        *,
        history: Any = None,
        candidates: Any = None,
        n: int = 10,
        exclude: Any = None,
        include_seen: bool = False,
        rank_by: str = "relevance",
        max_risk: float | None = None,
        titles: Any = None,
        with_bound: bool = False,
        because: bool = False,
    ) -> pd.DataFrame:
        """Each user's top `n`: `user, rank, item, score, prediction, lower, upper`.

        `with_bound` adds the columns of each user's main bound, and `because` the entry of their
        history that did most for each item.
        """
        model = self._model
        listing = Listing(
            n=n, rank_by=rank_by, max_risk=max_risk, with_bound=with_bound, because=because
        )
        request = self._request(
            model, users, history=history, candidates=candidates, exclude=exclude,
            include_seen=include_seen, titles=titles,
        )  # fmt: skip
        with using_threads(self.threads):
            return collected(recommendations(model, request, listing))

    def predict(self, pairs: Any, *, history: Any = None) -> pd.DataFrame:
        """One row per (user, item) pair, in order: `user, item, prediction, lower, upper`."""
        model, options = self._model, ReadOptions()
        lines = None if history is None else read_history(history, model.ratings, options)
        with using_threads(self.threads):
            return predictions(model, self._request(model, []), read_pairs(pairs, options), lines)

    def complete(
        self, users: Any = None, *, history: Any = None, candidates: Any = None
    ) -> Completion:
        """Predictions for every unrated item, and the bounds on their error."""
        model = self._model
        request = self._request(model, users, history=history, candidates=candidates)
        with using_threads(self.threads):
            return Completion(
                collected(completions(model, request)), lambda: self._certify(model, request)
            )

    def rerank(
        self, users: Any = None, *, history: Any = None, candidates: Any, rank_by: str = "relevance"
    ) -> Completion:
        """Another recommender's unseen candidates in order, with bounds for exactly that set."""
        model = self._model
        request = self._request(model, users, history=history, candidates=candidates)
        listing = Listing(n=request.stock.longest(model.graph.size), rank_by=rank_by)
        with using_threads(self.threads):
            ranked = collected(recommendations(model, request, listing))
        return Completion(ranked, lambda: self._certify(model, request))

    def certify(
        self,
        users: Any = None,
        *,
        history: Any = None,
        candidates: Any = None,
        n: int = 10,
        bounds: Collection[str] | None = None,
        max_risk: float | None = None,
    ) -> pd.DataFrame:
        """Every bound for each user, or only the kinds named in `bounds`.

        `n` is the length of list that bounds on interactions are about. `max_risk` adds the bound
        behind the same option of `recommend`.
        """
        model = self._model
        request = self._request(model, users, history=history, candidates=candidates)
        return self._certify(model, request, n, bounds, max_risk)

    def _certify(self, model: Model, request: Request, *choices: Any) -> pd.DataFrame:
        with using_threads(self.threads):
            return collected(certificates(model, request, *choices))

    def explain(
        self, user: Any = None, item: Any = None, *, history: Any = None, titles: Any = None
    ) -> pd.DataFrame:
        """The parts of one prediction: `user, item, part, source, value, contribution`."""
        model = self._model
        request = self._request(
            model, None if user is None else [user], history=history, titles=titles
        )
        with using_threads(self.threads):
            return explanation(model, request, item)

    def similar(
        self,
        item: Any,
        *,
        n: int = 10,
        candidates: Any = None,
        exclude: Any = None,
        titles: Any = None,
    ) -> pd.DataFrame:
        """An item's neighbours in the graph: `item, rank, similar, similarity`."""
        model = self._model
        request = self._request(model, [], candidates=candidates, exclude=exclude, titles=titles)
        with using_threads(self.threads):
            return similar_items(model, request, item, n)

    def summary(self) -> dict[str, Any]:
        """What `cfgraph inspect` shows: the data, the chosen settings and the graph."""
        with using_threads(self.threads):
            return summary(self._model)

    def save(self, path: Any) -> None:
        """Write the model, with its users' ratings, to a path or a binary file."""
        with using_threads(self.threads):
            save_model(self._model, path, {"delta": self.delta, "coverage": self.coverage})


def load(path: Any) -> Recommender:
    """Open a saved model from a path or a binary file. It runs no code from the file."""
    model, levels = load_model(path)
    recommender = Recommender(**options_of(model.plan, model.ratings), **levels)
    recommender._fitted = model
    return recommender
