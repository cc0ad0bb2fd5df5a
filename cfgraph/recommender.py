"""The library's facade. It only delegates."""

import os
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, fields
from html import escape
from typing import Any, Self, Unpack

import pandas as pd

from cfgraph.base.errors import CfgraphError, listed, require_count
from cfgraph.base.files import copying, statuses_of
from cfgraph.base.memo import Lock
from cfgraph.base.options import options_of, pick, taking
from cfgraph.base.threads import using_threads
from cfgraph.data.formats.options import FILE_OPTIONS, MEANING_OPTIONS, ReadOptions, read_options
from cfgraph.data.ids import id_text
from cfgraph.data.keywords import (
    AskKeywords,
    AudienceKeywords,
    CertifyKeywords,
    ListKeywords,
    MonitorKeywords,
    ReadKeywords,
    RecommendKeywords,
    SimilarKeywords,
)
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import RULES, Levels, Names, Request
from cfgraph.data.reading.inputs import (
    FilePath,
    HistorySource,
    Id,
    Ids,
    ItemLists,
    Pairs,
    RatingsSource,
    TableSource,
    Titles,
)
from cfgraph.data.reading.lists import read_ids, read_pairs
from cfgraph.model.engine import Engine
from cfgraph.model.fit.declared import FitFiles, FitOptions
from cfgraph.model.fit.fit import FitInputs, train
from cfgraph.model.fit.keywords import FitKeywords
from cfgraph.model.fit.options import recover_arguments
from cfgraph.model.frames import frames
from cfgraph.model.frames.bounds import certificates
from cfgraph.model.frames.columns import collect
from cfgraph.model.frames.control import Draw
from cfgraph.model.frames.monitoring import monitor_model
from cfgraph.model.frames.query import resolve
from cfgraph.model.frames.questions import certify_answers, questions
from cfgraph.model.frames.summary import summary
from cfgraph.model.frames.values import Completion, TopN
from cfgraph.model.model import Model
from cfgraph.model.recent import Bookmark
from cfgraph.model.storage.files import Stamp, Target, load_model, save_model, turn_at
from cfgraph.model.update.export import export_model
from cfgraph.model.update.update import Changes
from cfgraph.store.entries import Records
from cfgraph.store.live import Live, open_log
from cfgraph.store.taking import update_with_log


@dataclass(kw_only=True, eq=False, repr=False)
class Recommender(FitOptions):
    """Builds the item graph once, and answers for known users and for new histories.

    A fitted recommender is safe to call from several threads. Bad input raises `CfgraphError`.

    Args:
        learner: A name from `cfgraph learners`, or a class. "auto" is `ltr` for ratings and likes,
            and `diffusion` for purchases and clicks.
        graph: Where item similarity comes from: "ratings", "bm25", "tfidf", "als" or a plugin's
            builder.
        settings: Settings to fix instead of tuning them, such as `{"preset": "fast"}`.
        feedback: "ratings", "likes" or "interactions". "auto" goes by the columns and values.
        scale: The lowest and highest possible rating. By default, those in the data.
        like_threshold: The lowest rating that is a like. By default, three quarters up the scale.
        weight: What repeat purchases mean: "binary" (the default), "log" or "count".
        select: How settings are chosen: "auto", "error", "bound" or "none".
        calibrate: Whether to measure errors on hidden rows. Without that, intervals span the scale.
        refit: Whether the hidden rows go back into the model. False makes calibrated bounds exact,
            at some cost in accuracy.
        delta: The probability that a bound fails.
        coverage: The share of ratings that the intervals should hold.
        seed: Seeds every random choice.
        threads: The most threads to use. By default, all cores.
        horizon: For dated orders, the days that chances and floors are about. By default 30.
    """

    feedback: str = ReadOptions.feedback
    scale: tuple[float, float] | None = None
    like_threshold: float | None = None
    delta: float = Levels.delta
    coverage: float = Levels.coverage
    threads: int | None = None

    def __post_init__(self) -> None:
        self._fitted: Engine | None = None
        self._changing = Lock()
        self._origin: Stamp | None = None  # the file that this model came from, or last went to
        self._sources: list[os.stat_result] = []  # of the files whose rights limit a saved copy's
        self._is_updated = False
        self._live: Live | None = None
        self._saved = Bookmark()  # how far the model in its file has read the store
        _check(self.get_params())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, as scikit-learn expects.

        Args:
            deep: Ignored.

        Returns:
            Each argument by its name.
        """
        return {field.name: getattr(self, field.name) for field in fields(Recommender)}

    def set_params(self, **params: object) -> Self:
        """Change arguments. `delta`, `coverage` and `threads` apply at once, others at `fit`.

        Args:
            **params: Arguments of the constructor.

        Returns:
            This recommender.
        """
        if unknown := params.keys() - self.get_params():
            raise CfgraphError(
                f"There is no parameter {listed(unknown)}; use {listed(self.get_params(), 20)}."
            )
        _check(self.get_params() | params)
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = Recommender().get_params()
        changed = (
            f"{k}={v!r}" for k, v in self.get_params().items() if repr(v) != repr(defaults[k])
        )
        fitted = "" if self._fitted is None else f", fitted on {self._model.ratings!r}"
        return f"Recommender({', '.join(changed)}){fitted}"

    def _repr_html_(self) -> str:
        facts = {} if self._fitted is None else self._model.ratings.summary()
        shown: dict[str, Any] = {
            key: facts[key]
            for key in ("users", "items", "ratings", "feedback", "scale")
            if key in facts
        }
        if self._fitted is not None:
            shown["learner"] = self._model.learner
        rows = "".join(f"<tr><th>{k}</th><td>{escape(str(v))}</td></tr>" for k, v in shown.items())
        return f"<p><b>Recommender</b>{'' if facts else ', not fitted'}</p><table>{rows}</table>"

    @property
    def _frozen(self) -> Engine:
        if self._fitted is None:
            raise CfgraphError("This Recommender is not fitted. Call fit() first, or use load().")
        return self._fitted

    @property
    def _engine(self) -> Engine:
        """With all that the store has logged by now."""
        return self._frozen if self._live is None else self._store.engine

    @property
    def _store(self) -> Live:
        if self._live is None:
            raise CfgraphError(
                "This needs a store. Open the model with cfgraph.load(path, store='shop.db')."
            )
        self._live.follow(self._frozen)
        self._live.catch_up()
        return self._live

    @property
    def _model(self) -> Model:
        return self._frozen.model

    @property
    def _levels(self) -> Levels:
        return Levels(self.delta, self.coverage)

    def _ask(self, **options: Any) -> tuple[Engine, Query]:
        engine = self._engine  # read once: another thread may update this recommender
        return engine, resolve(engine, Request(levels=self._levels, **options))

    @taking(FitFiles, ReadOptions)
    def fit(self, ratings: RatingsSource, **options: Unpack[FitKeywords]) -> Self:
        """Build the graph, choose settings and calibrate.

        Args:
            ratings: Ratings, likes or orders, in any form that `read_ratings` takes.
            **options: How to read the file, as in `read_ratings`, and the further inputs below.

        Keyword Args:
            items (TableSource): The catalogue: a row per item. Its text, categories and prices are
                used beside the learned similarity, and rules can name its columns.
            titles (Titles): A title for each item, which the model keeps.
            calibrate_on (RatingsSource): Further ratings to calibrate on, instead of hiding some.
            edges (GraphSource): A graph of your own, as rows of item, item and an optional weight.
            similarity (GraphSource): A graph of your own, as a square table.
            features (GraphSource): A graph of your own, from a row of features per item.

        Returns:
            This recommender.
        """
        params = self.get_params()
        reading = read_options(pick(params, MEANING_OPTIONS) | pick(options, FILE_OPTIONS))
        inputs = FitInputs(ratings, reading, **pick(options, options_of(FitFiles)))
        with self._changing, using_threads(self.threads):
            self._fitted, self._origin = Engine(train(inputs, _fit_options(params))), None
            self._sources = statuses_of(*(ratings if isinstance(ratings, list) else [ratings]))
        return self

    @taking(ReadOptions)
    def update(
        self,
        ratings: RatingsSource | None = None,
        *,
        forget: Ids = (),
        retrain: bool = False,
        retune: bool = False,
        calibrate_on: RatingsSource | None = None,
        items: TableSource | None = None,
        change_items: TableSource | None = None,
        confirm_drop: bool = False,
        answers: TableSource | None = None,
        **options: Unpack[ReadKeywords],
    ) -> Self:
        """Add rows, replace or change the catalogue, or forget users.

        It checks the promises on the new rows, and builds the graph and the histories again. The
        ranker and the calibration stay until a training is due. With a store, it takes the log in.

        Args:
            ratings: New rows. Those that the model holds already are skipped and counted.
            forget: Users to remove, with all their rows.
            retrain: Whether to learn the ranker and the calibration again now, as `forget` does.
            retune: Whether to choose the settings again too.
            calibrate_on: Further ratings to calibrate on.
            items: A catalogue that replaces the model's. Items that it drops leave the lists.
            change_items: Some rows or columns to merge into the catalogue, such as new stock. An
                empty cell changes nothing.
            confirm_drop: Whether `items` may drop over nine tenths of the available items.
            answers: The result of `ask` with a column `rating`, or other ratings of items shown at
                random. They become ratings, and correct predictions and intervals for selection.
            **options: How to read the file, as in `read_ratings`.

        Returns:
            This recommender. After an error it is unchanged.
        """
        changes = Changes(
            ratings, forget, retune, calibrate_on, items, change_items, confirm_drop, retrain
        )
        with self._changing, using_threads(self.threads):
            reading = read_options(options)
            log = None if self._live is None else self._live.log
            gone = [] if forget is None else read_ids(forget, "user", reading)
            changes = changes._replace(forget=gone)
            updated = update_with_log(self._model, log, changes, answers, reading, self._levels)
            if log is not None:
                log.prune(self._saved, list(map(id_text, gone)))
            self._fitted = Engine(updated)
            self._is_updated = True
        return self

    def observe(self, rows: Records) -> None:
        """Log events in the store, all or none. The next answer has them, in any process.

        Args:
            rows: Dicts or a frame, with `user` and `item`, and any of `event` (by default a
                purchase), `rating`, `time` (by default now), `order`, `quantity` and `id`.
        """
        self._store.observe(rows)

    def change_items(self, rows: Records) -> None:
        """Log changes to the catalogue in the store, all or none. The next answer has them.

        Args:
            rows: Dicts or a frame, with `item` and the fields that change, such as `stock`.
        """
        self._store.change_items(rows)

    def forget(self, users: Ids) -> None:
        """Delete users' events from the store, and treat them as strangers from now on.

        Args:
            users: An id or a list of ids. The next update removes them from the model.
        """
        self._store.forget(read_ids(users, "user", ReadOptions()))

    @taking(Request)
    def recommend(
        self,
        users: Ids | None = None,
        *,
        control: float | None = None,
        sent: object = None,
        **options: Unpack[RecommendKeywords],
    ) -> pd.DataFrame:
        """Each user's best items.

        Args:
            users: An id or a list of ids. By default, the history's users, or else everyone.
            control: The share of the users to hold back at random. The result is then the record
                for `lift`: mail only the rows whose `group` is "send".
            sent: The date of that mailing. By default, just after the model's last row.
            **options: The options of a list, such as `n`, `history`, `where` and `because`.

        Returns:
            A row per listed item, with `user, rank, item, score, prediction, lower, upper`. Orders
            have no predictions, and add `chance`, the probability that the user takes the item.
        """
        draw = Draw.from_options(control, sent)
        engine, query = self._ask(users=users, **options)
        with using_threads(self.threads):
            lists = collect(frames.recommendations(engine, query))
        return lists if draw is None else draw.record(engine, query, lists)

    @taking(Request)
    def top_n(self, user: Id | None = None, **options: Unpack[ListKeywords]) -> TopN:
        """One user's `recommend` without a DataFrame, which suits a web request.

        Args:
            user: One id. Leave it out for a new user with a `history`.
            **options: As in `recommend`, but for those that add columns.

        Returns:
            The list, as arrays.
        """
        engine, query = self._ask(users=_one(user, options.get("history")), **options)
        if query.users.size != 1:
            raise CfgraphError("top_n is for one user. Name a user, or give one user's history.")
        with using_threads(self.threads):
            found = frames.one_list(engine, query)
        items = engine.model.catalogue.ids.array(found.items)
        return TopN(items, found.scores, found.predictions, found.lower, found.upper, found.chances)

    def predict(self, pairs: Pairs, *, history: HistorySource | None = None) -> pd.DataFrame:
        """Predict given pairs of a user and an item.

        Args:
            pairs: A list of (user, item), or a frame or path with those columns.
            history: As in `recommend`.

        Returns:
            A row per pair, in order, with `user, item, prediction, lower, upper`. Orders add
            `score` and `chance`.
        """
        request = Request(history=history, levels=self._levels)
        with using_threads(self.threads):
            return frames.predictions(self._engine, request, read_pairs(pairs, ReadOptions()))

    def complete(
        self,
        users: Ids | None = None,
        *,
        history: HistorySource | None = None,
        candidates: ItemLists | None = None,
        selection_odds: float = Request.selection_odds,
    ) -> Completion:
        """Predict every item that the users have not rated.

        Args:
            users: As in `recommend`.
            history: As in `recommend`.
            candidates: As in `recommend`.
            selection_odds: The premise of the bound `selection-stability`: a rating that would be
                predicted badly is at most so many times less likely to be given than any that
                would be predicted better, in odds.

        Returns:
            The predictions, and the bounds on their error.
        """
        engine, query = self._ask(
            users=users,
            history=history,
            candidates=candidates,
            include_unavailable=True,
            selection_odds=selection_odds,
        )
        with using_threads(self.threads):
            predictions = collect(frames.completions(engine, query))
        return Completion(predictions, lambda: self._certify(engine, query))

    def rerank(
        self,
        users: Ids | None = None,
        *,
        history: HistorySource | None = None,
        candidates: ItemLists,
        rank_by: str = "relevance",
        include_unavailable: bool = False,
        columns: Names = None,
    ) -> Completion:
        """Put another recommender's candidates in order.

        They were picked for the user, unlike the ratings that calibration saw, so that user's
        bounds are rough guides (`heuristic`).

        Args:
            users: As in `recommend`.
            history: As in `recommend`.
            candidates: The items to order: a list, or a mapping or frame with each user's.
            rank_by: As in `recommend`.
            include_unavailable: As in `recommend`.
            columns: As in `recommend`.

        Returns:
            The candidates that are new to the user, best first, and the bounds for them.
        """
        engine, query = self._ask(
            users=users,
            history=history,
            candidates=candidates,
            is_picked=True,
            rank_by=rank_by,
            include_unavailable=include_unavailable,
            columns=columns,
        )
        longest = query.filter.longest(engine.model.graph.size)
        with using_threads(self.threads):
            every = query.asking(n=longest)
            ranked = collect(frames.recommendations(engine, every))
        return Completion(ranked, lambda: self._certify(engine, query))

    @taking(Request)
    def certify(
        self,
        users: Ids | None = None,
        *,
        bounds: Collection[str] | None = None,
        scope: str | None = None,
        answers: TableSource | None = None,
        **options: Unpack[CertifyKeywords],
    ) -> pd.DataFrame:
        """Every bound for each user, with what it assumes.

        Args:
            users: As in `recommend`.
            bounds: The only kinds to compute, such as `["calibrated"]`.
            scope: The only scope to compute: "user", "population" or "list".
            answers: The result of `ask`, as a frame or a path, with a column `rating` that is empty
                for a skip. It gives the bound `asked` alone, and takes no users or options.
            **options: As in `recommend`. The limit on dislikes, and the floors for orders, are
                about the list that it gives for the same options. And `selection_odds`, as in
                `complete`.

        Returns:
            A row per user and bound. `value` bounds `metric`, and fails with a probability of at
            most `delta`. `status` says how far to trust it, and `assumes` what it is about. Each
            user repeats the rows of scope `population`.
        """
        if answers is None:
            return self._certify(*self._ask(users=users, **options), bounds, scope)
        request = Request(users=users, levels=self._levels, **options)
        return certify_answers(self._engine, answers, request, bounds, scope)

    def _certify(
        self,
        engine: Engine,
        query: Query,
        kinds: Collection[str] | None = None,
        scope: str | None = None,
    ) -> pd.DataFrame:
        with using_threads(self.threads):
            return collect(certificates(engine, query, kinds, scope))

    @taking(Request)
    def ask(
        self, users: Ids | None = None, *, top: int | None = None, **options: Unpack[AskKeywords]
    ) -> pd.DataFrame:
        """Draw `n` random items for each user to rate. Their answers give a proved bound.

        Asking again gives the same questions for the same user and pool. Add a column `rating`,
        keep every row in its place, and pass the result to `certify` as `answers`.

        Args:
            users: As in `recommend`.
            top: Draw from each user's best so many items. By default, from all that they have not
                rated and that the options allow.
            **options: As in `recommend`.

        Returns:
            A row per question, with `user, rank, item, prediction`. The columns `terms` and `seal`
            hold what the bound needs, so the model may be updated before the answers come.
        """
        with using_threads(self.threads):
            return questions(*self._ask(users=users, **options), top)

    def explain(
        self,
        user: Id | None = None,
        item: Id | None = None,
        *,
        history: HistorySource | None = None,
        titles: Titles | None = None,
    ) -> pd.DataFrame:
        """Split one prediction or score into its causes.

        Args:
            user: One id. Leave it out for a new user with a `history`.
            item: The item to explain.
            history: As in `recommend`.
            titles: As in `recommend`.

        Returns:
            A row per cause, with `user, item, part, source, value, contribution`. The contributions
            sum to the prediction.
        """
        users = None if user is None else [user]
        engine, query = self._ask(users=users, history=history, titles=titles)
        with using_threads(self.threads):
            return frames.explanation(engine, query, item)

    @taking(Request)
    def similar(
        self, item: Ids | None = None, *, by: str = "auto", **options: Unpack[SimilarKeywords]
    ) -> pd.DataFrame:
        """The items that are most like an item.

        Args:
            item: An id or a list of ids. By default, every item.
            by: "users" (taken by the same users), "orders" (bought together) or "content" (alike in
                the catalogue). "auto" goes by orders where they have several lines.
            **options: `n`, `candidates`, `exclude`, `where`, `include_unavailable`, `titles` and
                `columns`, as in `recommend`.

        Returns:
            A row per neighbour, with `item, rank, similar, similarity`.
        """
        with using_threads(self.threads):
            return frames.similar_items(*self._ask(users=[], **options), item, by)

    @taking(Request)
    def audience(
        self, item: Ids, *, users: Ids | None = None, **options: Unpack[AudienceKeywords]
    ) -> pd.DataFrame:
        """Whom to tell about an item.

        Args:
            item: An id or a list of ids.
            users: The only users to consider. By default, everyone.
            **options: `n` users per item; `include_seen` adds those who already have it, and
                `only_seen` keeps only those; `min_chance` drops those with a lower `chance`.

        Returns:
            A row per item and user, the most likely user first.
        """
        engine, query = self._ask(users=users, **options)
        with using_threads(self.threads):
            return frames.audiences(engine, query, [] if item is None else item)

    @taking(Request, ReadOptions)
    def monitor(self, ratings: RatingsSource, **options: Unpack[MonitorKeywords]) -> pd.DataFrame:
        """Check the model's promises on rows that it has not seen. The model is not changed.

        Args:
            ratings: The new rows.
            **options: The rules of the lists to check, as in `recommend`; and how to read the
                file, as in `read_ratings`.

        Returns:
            A row per promise and `group` of users, with what was `promised`, what was `observed`
            and a `verdict`, which is "violated" where chance cannot explain the gap.
        """
        request = Request(levels=self._levels, **pick(options, RULES))
        reading = read_options(pick(options, FILE_OPTIONS))
        with using_threads(self.threads):
            return monitor_model(self._frozen, ratings, reading, request)

    def summary(self) -> dict[str, Any]:
        """What `cfgraph inspect` shows.

        Returns:
            Facts about the data, the chosen settings, the graph and the calibration.
        """
        with using_threads(self.threads):
            return summary(self._model)

    def save(self, path: Target) -> None:
        """Write the model. It holds its users' ids and rows.

        If this model was loaded and updated, and someone else has replaced its file since, saving
        over that file is refused, so that neither update is lost.

        Args:
            path: A path or a binary file.
        """
        is_path = isinstance(path, str | os.PathLike)
        with (
            self._changing,
            using_threads(self.threads),
            turn_at(path) if is_path else nullcontext(),
            copying(self._sources),
        ):
            if self._origin is not None and self._is_updated:
                self._origin.require_unchanged(path)
            save_model(self._model, path, self._levels)
            if (stamp := Stamp.of(path)) and (
                self._origin is None or stamp.path == self._origin.path
            ):
                self._origin, self._is_updated = stamp, False
                self._saved = self._model.bookmark

    def export(self, path: Target | None = None) -> "Recommender":
        """Make a model that keeps nothing that fewer than five users stand behind.

        Args:
            path: Where to save it, if anywhere.

        Returns:
            A recommender that answers histories only, and cannot be updated.
        """
        with using_threads(self.threads):
            anonymous = holding(export_model(self._model, self._levels), self._levels)
        anonymous._sources = self._sources
        if path is not None:
            anonymous.save(path)
        return anonymous


def load(path: Target, *, store: FilePath | None = None) -> Recommender:
    """Open a saved model. It runs no code from the file.

    Args:
        path: A path or a binary file.
        store: A SQLite file, which is created if need be, or a PostgreSQL URL. Answers then include
            what `observe`, `change_items` and `forget` have logged there. It needs the extra `sql`.

    Returns:
        The fitted recommender.
    """
    origin, recommender = Stamp.of(path), holding(*load_model(path))
    recommender._origin = origin
    recommender._sources = statuses_of(path)
    if store is not None:
        with copying(recommender._sources):
            recommender._live = Live(open_log(store, recommender._model), recommender._frozen)
        recommender._saved = recommender._model.bookmark
    return recommender


def holding(model: Model, levels: Levels) -> Recommender:
    recommender = Recommender(
        **recover_arguments(model), delta=levels.delta, coverage=levels.coverage
    )
    recommender._fitted = Engine(model)
    return recommender


def _fit_options(params: Mapping[str, Any]) -> FitOptions:
    return FitOptions(**pick(params, options_of(FitOptions)))


def _check(params: Mapping[str, Any]) -> None:
    """Each of these refuses a wrong value."""
    _fit_options(params)
    read_options(pick(params, MEANING_OPTIONS))
    Levels(params["delta"], params["coverage"])
    if params["threads"] is not None:
        require_count("threads", params["threads"])


def _one(user: Id | None, history: HistorySource | None) -> list[Id] | None:
    if isinstance(user, list | set | pd.Series | pd.Index):
        raise CfgraphError("user takes one id. For several users, call recommend.")
    if user is not None:
        return [user]
    return [] if history is None else None
