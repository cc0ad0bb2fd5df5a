"""A conformance suite for learners. The built-in ones pass it too."""

import io
from collections.abc import Iterator, Mapping
from copy import deepcopy
from itertools import combinations, product
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats
from cfgraph.base.notices import muted
from cfgraph.data.histories import Histories, History
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.read import read_ratings
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import GraphRecipe
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import UserPredictor
from cfgraph.learners.registry import registry
from cfgraph.model.storage.container import read_tree, write_tree
from cfgraph.plugin import Learner, Task
from cfgraph.recommender import Recommender

__all__ = ["LearnerTests", "check_learner"]

_RATED = frozenset(["ratings", "likes"])
_SCORED = frozenset(["interactions"])
_ITEMS = 14
_SMALL = 6  # items, where everything is enumerated


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def _same(first: Floats, second: Floats) -> bool:
    return bool(np.allclose(first, second, rtol=1e-4, atol=1e-5))


def _shop(feedback: str, items: int, seed: int = 0) -> Ratings:
    """Forty users of two tastes. Every item has a rater."""
    random = np.random.default_rng(seed)
    taste = np.outer(random.choice([-1, 1], 40), random.choice([-1, 1], items))
    stars = np.clip(np.round(3.3 + taste + random.normal(0, 0.8, taste.shape)), 1, 5)
    rated = random.random(taste.shape) < 0.45 + 0.2 * taste
    rated[0] = True
    scale = None if feedback == "interactions" else (1, 5)
    return read_ratings(csr_array(stars * rated), feedback=feedback, scale=scale)


class LearnerTests:
    """Subclass it for pytest, and set `learner` to your class and `settings` if you like."""

    learner: ClassVar[type[Learner]]
    settings: ClassVar[Mapping[str, Any]] = {}

    def _fits(self, kinds: frozenset[str], items: int, seeds: int = 1) -> Iterator[TrainedLearner]:
        """On those of these kinds of feedback that the learner takes."""
        kind = registry.find(Learner, self.learner)
        for feedback, seed in product(sorted(kinds & set(kind.feedback)), range(seeds)):
            graph = build_graph(_shop(feedback, items, seed), GraphRecipe())
            yield TrainedLearner.of(graph, kind(**self.settings))

    def _tasks(
        self, kinds: frozenset[str] = _RATED | _SCORED
    ) -> Iterator[tuple[TrainedLearner, Task]]:
        """No rating, one, several, and all."""
        for trained in self._fits(kinds, _ITEMS):
            for m in (0, 1, 5, _ITEMS):
                rated = np.sort(np.random.default_rng(m).permutation(_ITEMS)[:m]).astype(np.int32)
                yield trained, _task(trained, History(rated, trained.graph.rows.matrix.data[rated]))

    def test_completes_any_history(self) -> None:
        for trained, task in self._tasks():
            result = _complete(trained, task)
            is_sound = np.shape(result) == task.targets.shape and np.isfinite(result).all()
            _require(is_sound, "complete() must give one finite value per target")

    def test_is_pure(self) -> None:
        for trained, task in self._tasks():
            arrays = task.rated, task.ratings, task.residuals, task.targets
            kept = set(vars(trained.learner))
            before = deepcopy(arrays)
            first = _complete(trained, task)
            _require(all(map(np.array_equal, before, arrays)), "complete() changed its task")
            _require(set(vars(trained.learner)) == kept, "complete() kept something on self")
            _compare(first, trained, task, "complete() gave two results for one task")

    def test_a_result_does_not_depend_on_the_other_targets(self) -> None:
        some = np.array([7, 2, 2, 11])
        for trained, task in self._tasks():
            together = _complete(trained, task)[some]
            _compare(together, trained, task.about(some), "complete() depends on the other targets")

    def test_the_state_can_be_saved(self) -> None:
        for trained, task in self._tasks():
            file = io.BytesIO()
            write_tree(trained.state, file)
            file.seek(0)
            fresh = trained.learner.with_settings()
            result = _complete(TrainedLearner(trained.graph, fresh, read_tree(file)[1]), task)
            _compare(result, trained, task, "the saved state gives other results")

    def test_the_fast_paths_agree_with_complete(self) -> None:
        for trained, task in self._tasks(_SCORED):
            indptr = np.array([0, len(task.rated)], np.int32)
            batch = trained.batch(Histories(indptr, task.rated, task.ratings, None))
            scores = trained.ask("complete_batch", batch, (1, _ITEMS))
            if scores is not None:
                _compare(scores[0], trained, task, "complete_batch() differs from complete()")
        for trained, task in self._tasks(_RATED):
            m = len(task.rated)
            stages = trained.ask("prefixes", task, (m + 1, _ITEMS), np.arange(m + 1))
            for length, stage in enumerate(() if stages is None else stages):
                fault = "prefixes() differs from refitting, or looks ahead"
                _compare(stage, trained, task.keeping(slice(length)), fault)
            for kept in (~np.eye(m, dtype=bool), np.tri(m, m, -1, bool)[:, ::-1]) if m else ():
                refits = trained.ask("refits", task, (m, _ITEMS), kept.copy())
                for row, refit in enumerate(() if refits is None else refits):
                    fault = "refits() differs from refitting, or sees a held-out rating"
                    _compare(refit, trained, task.keeping(kept[row]), fault)
            parts = trained.ask("contributions", task, (_ITEMS, m)) if m else None
            if parts is not None:
                _compare(parts.sum(1), trained, task, "contributions() do not sum to complete()")
            variance = trained.ask("variance", task, (_ITEMS,))
            _require(variance is None or (variance >= 0).all(), "variance() is negative")

    def test_the_declared_kernel_is_one_for_every_history(self) -> None:
        blocks: dict[TrainedLearner, Floats] = {}
        for trained, task in self._tasks(_RATED):
            declared = trained.learner.kernel_and_ridge(task, trained.state)
            if declared is None:
                continue
            kernel = declared[0]
            items = task.targets
            block = kernel.block(items, items)
            is_fixed = _same(block, blocks.setdefault(trained, block))
            _require(is_fixed, "the kernel of kernel_and_ridge() depends on the user's ratings")
            is_kernel = _same(block, block.T) and np.linalg.eigvalsh(block).min() > -1e-5
            _require(is_kernel, "the kernel of kernel_and_ridge() is not positive semi-definite")
            fault = "the kernel's diagonal() or apply() disagrees with its block()"
            _require((kernel.diagonal(items) >= block.diagonal() - 1e-5).all(), fault)
            applied = kernel.apply(task.rated, task.residuals, items)
            _require(_same(applied, block[:, task.rated] @ task.residuals), fault)

    def _enumerated(self, method: str) -> Iterator[tuple[TrainedLearner, dict[Any, Task]]]:
        """For each size of S, the task of every S with every rating at either end of the scale."""
        for trained in self._fits(_RATED, _SMALL, seeds=2):
            ends = trained.graph.scale.low, trained.graph.scale.high
            for m in (1, 2, 3) if trained.offers(method) else ():
                tasks = {}
                cases = product(combinations(range(_SMALL), m), product(ends, repeat=m))
                for items, values in cases:
                    history = History(np.array(items), np.array(values))
                    tasks[frozenset(zip(items, values, strict=True))] = _task(trained, history)
                yield trained, tasks

    def test_the_declared_stability_holds_for_every_swap(self) -> None:
        for trained, tasks in self._enumerated("stability"):
            predicted = {case: _predictions(trained, task) for case, task in tasks.items()}
            for case, task in tasks.items():
                declared = trained.ask("stability", task, ())
                if declared is not None:
                    swaps = [to for to in tasks if len(dict(case ^ to)) == len(case ^ to) == 2]
                    moved = max(np.abs(predicted[case] - predicted[other]).max() for other in swaps)
                    fault = f"stability() declares {declared:.4g}, but one swap moves a prediction"
                    _require(moved <= declared + 1e-9, f"{fault} by {moved:.4g}")

    def test_the_declared_ball_holds_every_result(self) -> None:
        for trained, tasks in self._enumerated("norm_ball"):
            for task in tasks.values():
                ball = trained.ask("norm_ball", task, (2,))
                if ball is not None:
                    length = np.square(_complete(trained, task)).sum()
                    is_inside = length <= ball[0] ** 2 * ball[1] + 1e-9
                    _require(is_inside, "a result lies outside norm_ball()")

    def test_the_declared_class_holds_every_labelling(self) -> None:
        signs = np.array(list(product([-1.0, 0.0, 1.0], repeat=_SMALL)))[::7]
        for trained, tasks in self._enumerated("maximise"):
            labellings = np.array([_labelling(trained, task) for task in tasks.values()])
            declared = trained.ask("maximise", next(iter(tasks.values())), (len(signs),), signs)
            reached = (signs @ labellings.T).max(axis=1)
            is_maximum = declared is None or (reached <= declared + 1e-9).all()
            _require(is_maximum, "a labelling beats maximise()")

    def test_the_declared_prior_sums_to_at_most_one(self) -> None:
        for trained, tasks in self._enumerated("log_prior"):
            chances: dict[Any, float] = {}
            for task in tasks.values():
                if (declared := trained.ask("log_prior", task, ())) is not None:
                    key = tuple(_labelling(trained, task))
                    chances[key] = max(chances.get(key, 0.0), float(np.exp(declared)))
            _require(sum(chances.values()) <= 1 + 1e-9, "log_prior() sums to more than 1")

    def test_works_end_to_end(self) -> None:
        for feedback in sorted(self.learner.feedback):
            model = Recommender(learner=self.learner, settings=self.settings)
            with muted():
                model.fit(_shop(feedback, _ITEMS))
                lists = model.recommend([1, 2], n=2)
                bounds = model.certify([1, 2])
            _require(len(lists) == 4 and np.isfinite(lists["score"]).all(), "recommend() failed")
            _require(len(bounds) and np.isfinite(bounds["value"]).all(), "certify() failed")


def _task(trained: TrainedLearner, history: History) -> Task:
    return trained.task(trained.view(), history).about(np.arange(trained.graph.size))


def _compare(result: Floats, trained: TrainedLearner, task: Task, fault: str) -> None:
    _require(_same(result, _complete(trained, task)), fault)


def _complete(trained: TrainedLearner, task: Task) -> Floats:
    """On a copy with an empty scratch space."""
    return trained.ask("complete", task.keeping(slice(None)), task.targets.shape)


def _predictions(trained: TrainedLearner, task: Task) -> Floats:
    return UserPredictor(trained, task, History(task.rated, task.ratings)).predict(task.targets)


def _labelling(trained: TrainedLearner, task: Task) -> Floats:
    return 2.0 * trained.graph.scale.likes(_predictions(trained, task)) - 1


def check_learner(learner: type[Learner], **settings: Any) -> None:
    """Run all of `LearnerTests` without pytest. Raises at the first fault, naming it.

    Args:
        learner: The class to check.
        **settings: The settings to check it with.
    """
    suite = type("Suite", (LearnerTests,), {"learner": learner, "settings": settings})()
    for name in vars(LearnerTests):
        if name.startswith("test_"):
            getattr(suite, name)()
