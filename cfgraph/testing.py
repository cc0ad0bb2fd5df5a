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
from cfgraph.graph.item_graph import GraphConfig
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import UserPredictor
from cfgraph.learners.registry import registry
from cfgraph.model.storage.container import read_tree, write_tree
from cfgraph.plugin import Learner, Task
from cfgraph.recommender import Recommender

__all__ = ["LearnerTests", "check_learner"]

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

    def _fits(
        self, items: int = 14, rated_only: bool = False, seeds: int = 1
    ) -> Iterator[TrainedLearner]:
        kind = registry.find(Learner, self.learner)
        for feedback, seed in product(sorted(kind.feedback), range(seeds)):
            if feedback != "interactions" or not rated_only:
                yield TrainedLearner.of(
                    build_graph(_shop(feedback, items, seed), GraphConfig()), kind(**self.settings)
                )

    def _tasks(self) -> Iterator[tuple[TrainedLearner, Task]]:
        """No rating, one, several, and all."""
        for trained in self._fits():
            size, values = trained.graph.size, trained.graph.rows.matrix.data
            for m in (0, 1, 5, size):
                rated = np.sort(np.random.default_rng(m).permutation(size)[:m]).astype(np.int32)
                task = trained.task(trained.view(), History(rated, values[rated]))
                yield trained, task.about(np.arange(size))

    def test_completes_any_history(self) -> None:
        for trained, task in self._tasks():
            result = _complete(trained, task)
            _require(
                np.shape(result) == task.targets.shape and np.isfinite(result).all(),
                "complete() must give one finite value per target",
            )

    def test_is_pure(self) -> None:
        for trained, task in self._tasks():
            arrays, kept = (
                (task.rated, task.ratings, task.residuals, task.targets),
                set(vars(trained.learner)),
            )
            before, first = deepcopy(arrays), _complete(trained, task)
            _require(all(map(np.array_equal, before, arrays)), "complete() changed its task")
            _require(set(vars(trained.learner)) == kept, "complete() kept something on self")
            _require(
                _same(first, _complete(trained, task)), "complete() gave two results for one task"
            )

    def test_a_result_does_not_depend_on_the_other_targets(self) -> None:
        some = np.array([7, 2, 2, 11])
        for trained, task in self._tasks():
            alone = _complete(trained, task.about(some))
            _require(
                _same(alone, _complete(trained, task)[some]),
                "complete() depends on the other targets",
            )

    def test_the_state_can_be_saved(self) -> None:
        for trained, task in self._tasks():
            write_tree(trained.state, file := io.BytesIO())
            file.seek(0)
            reopened = TrainedLearner(
                trained.graph, trained.learner.with_settings(), read_tree(file)[1]
            )
            _require(
                _same(_complete(reopened, task), _complete(trained, task)),
                "the saved state gives other results",
            )

    def test_the_fast_paths_agree_with_complete(self) -> None:
        for trained, task in self._tasks():
            m, size, result = len(task.rated), len(task.targets), _complete(trained, task)
            if not trained.graph.feedback.is_explicit:
                history = Histories(np.array([0, m], np.int32), task.rated, task.ratings, None)
                scores = trained.ask("complete_batch", trained.batch(history), (1, size))
                _require(
                    scores is None or _same(scores[0], result),
                    "complete_batch() differs from complete()",
                )
                continue
            stages = trained.ask("prefixes", task, (m + 1, size), np.arange(m + 1))
            for length in range(0 if stages is None else m + 1):
                retrained = _complete(trained, task.keeping(slice(length)))
                _require(
                    _same(stages[length], retrained),
                    "prefixes() differs from refitting, or looks ahead",
                )
            for kept in (~np.eye(m, dtype=bool), np.tri(m, m, -1, bool)[:, ::-1]) if m else ():
                refits = trained.ask("refits", task, (m, size), kept.copy())
                for row in range(0 if refits is None else m):
                    _require(
                        _same(refits[row], _complete(trained, task.keeping(kept[row]))),
                        "refits() differs from refitting, or sees a held-out rating",
                    )
            parts = trained.ask("contributions", task, (size, m)) if m else None
            _require(
                parts is None or _same(parts.sum(axis=1), result),
                "contributions() do not sum to complete()",
            )
            variance = trained.ask("variance", task, (size,))
            _require(variance is None or (variance >= 0).all(), "variance() is negative")

    def test_the_declared_kernel_is_one_for_every_history(self) -> None:
        blocks: dict[TrainedLearner, Floats] = {}
        for trained, task in self._tasks():
            if not trained.graph.feedback.is_explicit:
                continue
            if (declared := trained.learner.kernel_and_ridge(task, trained.state)) is None:
                continue
            kernel = declared[0]
            items = task.targets
            block = kernel.block(items, items)
            _require(
                _same(block, blocks.setdefault(trained, block)),
                "the kernel of kernel_and_ridge() depends on the user's ratings",
            )
            _require(
                _same(block, block.T) and np.linalg.eigvalsh(block).min() > -1e-5,
                "the kernel of kernel_and_ridge() is not positive semi-definite",
            )
            _require(
                (kernel.diagonal(items) >= block.diagonal() - 1e-5).all()
                and _same(
                    kernel.apply(task.rated, task.residuals, items),
                    block[:, task.rated] @ task.residuals,
                ),
                "the kernel's diagonal() or apply() disagrees with its block()",
            )

    def _enumerated(self, method: str) -> Iterator[tuple[TrainedLearner, dict[Any, Task]]]:
        """For each size of S, the task of every S with every rating at either end of the scale."""
        for trained in self._fits(_SMALL, rated_only=True, seeds=2):
            ends = trained.graph.scale.low, trained.graph.scale.high
            for m in (1, 2, 3) if trained.offers(method) else ():
                cases = product(combinations(range(_SMALL), m), product(ends, repeat=m))
                yield (
                    trained,
                    {
                        frozenset(zip(*case, strict=True)): trained.task(
                            trained.view(), History(*map(np.array, case))
                        ).about(np.arange(_SMALL))
                        for case in cases
                    },
                )

    def test_the_declared_stability_holds_for_every_swap(self) -> None:
        for trained, tasks in self._enumerated("stability"):
            predicted = {case: _predictions(trained, task) for case, task in tasks.items()}
            for case, task in tasks.items():
                if (declared := trained.ask("stability", task, ())) is not None:
                    swaps = [
                        other
                        for other in tasks
                        if len({item for item, _ in case ^ other}) == len(case ^ other) == 2
                    ]
                    moved = max(np.abs(predicted[case] - predicted[other]).max() for other in swaps)
                    _require(
                        moved <= declared + 1e-9,
                        f"stability() declares {declared:.4g}, but one swap moves a "
                        f"prediction by {moved:.4g}",
                    )

    def test_the_declared_ball_holds_every_result(self) -> None:
        for trained, tasks in self._enumerated("norm_ball"):
            for task in tasks.values():
                if (ball := trained.ask("norm_ball", task, (2,))) is not None:
                    length = np.square(_complete(trained, task)).sum()
                    _require(
                        length <= ball[0] ** 2 * ball[1] + 1e-9, "a result lies outside norm_ball()"
                    )

    def test_the_declared_class_holds_every_labelling(self) -> None:
        signs = np.array(list(product([-1.0, 0.0, 1.0], repeat=_SMALL)))[::7]
        for trained, tasks in self._enumerated("maximise"):
            labellings = np.array([_labelling(trained, task) for task in tasks.values()])
            declared = trained.ask("maximise", next(iter(tasks.values())), (len(signs),), signs)
            reached = (signs @ labellings.T).max(axis=1)
            _require(
                declared is None or (reached <= declared + 1e-9).all(),
                "a labelling beats maximise()",
            )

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
            with muted():
                model = Recommender(learner=self.learner, settings=self.settings).fit(
                    _shop(feedback, 14)
                )
                lists, bounds = model.recommend([1, 2], n=2), model.certify([1, 2])
            _require(len(lists) == 4 and np.isfinite(lists["score"]).all(), "recommend() failed")
            _require(len(bounds) and np.isfinite(bounds["value"]).all(), "certify() failed")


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
