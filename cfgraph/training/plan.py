"""What the user asked of a fit, checked before any work starts."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from cfgraph.base.errors import CfgraphError, listed, require_choice, require_count
from cfgraph.base.settings import make_settings
from cfgraph.graph.item_graph import Blueprint, GraphSettings
from cfgraph.plugin import GraphBuilder, Learner
from cfgraph.ratings.data import Ratings
from cfgraph.registry import DEFAULT_GRAPH, default_learner, registry

SELECTIONS = ("auto", "error", "bound", "none")


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    learner: Any = "auto"  # a name, a class or an instance
    graph: Any = DEFAULT_GRAPH
    settings: Mapping[str, Any] | None = None
    weight: str | None = None
    select: str = "auto"
    calibrate: bool = True
    refit: bool = True
    seed: int = 0


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    kind: type[Learner]
    fixed: dict[str, Any]  # the learner's settings that are not to be tuned
    relevance: dict[str, Any] = field(default_factory=dict)  # the same for the ranker of ratings
    blueprint: Blueprint
    select: str
    calibrate: bool
    refit: bool

    @property
    def untuned(self) -> Learner:
        return self.kind(**self.fixed)


def make_plan(options: FitOptions, feedback: str) -> Plan:
    require_choice("--select", options.select, SELECTIONS)
    require_count("--seed", options.seed, least=0)
    own, graph, relevance = _by_owner(options.settings or {})
    learner = options.learner
    if isinstance(learner, Learner):
        own = asdict(learner.settings) | own
        learner = type(learner)
    kind = default_learner(feedback) if learner == "auto" else registry.find(Learner, learner)
    if feedback not in kind.feedback:
        remedy = "Choose another with --learner"
        if "interactions" in kind.feedback:
            remedy += ", or pass --feedback interactions"
        raise CfgraphError(
            f"The learner '{kind.name}' serves {listed(sorted(kind.feedback))}, and this data "
            f"holds {feedback}. {remedy}."
        )
    if feedback != "interactions" and options.weight is not None:
        raise CfgraphError(
            f"--weight is for interactions, and this data holds {feedback}. "
            "Drop it, or pass --feedback interactions."
        )
    if feedback == "interactions" and (options.select == "bound" or relevance):
        raise CfgraphError(
            "--select bound and the relevance.* settings need ratings or likes, and this data "
            "holds interactions. Drop them."
        )
    own |= {} if options.weight is None else {"weight": options.weight}
    return Plan(
        kind=kind,
        fixed=_typed(kind, own),
        relevance=_typed(default_learner("interactions"), relevance),
        blueprint=_blueprint(options.graph, graph, int(options.seed)),
        select=kind.select_by if options.select == "auto" else options.select,
        calibrate=bool(options.calibrate),
        refit=bool(options.refit),
    )


def options_of(plan: Plan, ratings: Ratings) -> dict[str, Any]:
    """The arguments of a `Recommender` that would make this plan and read these ratings."""
    blueprint, builder, stars = (
        plan.blueprint,
        plan.blueprint.builder,
        ratings.stars or ratings.scale,
    )
    defaults = asdict(GraphSettings())
    graph = {k: v for k, v in asdict(blueprint.settings).items() if v != defaults[k]}
    graph |= {} if builder is None else asdict(builder.settings)
    settings = plan.fixed | {f"graph.{key}": value for key, value in graph.items()}
    settings |= {f"relevance.{key}": value for key, value in plan.relevance.items()}
    declared = ratings.is_rated and stars.declared and not stars.binary
    return {
        "learner": plan.kind.name,
        "graph": DEFAULT_GRAPH if builder is None else builder.name,
        "settings": settings or None,
        "feedback": ratings.feedback,
        "scale": (stars.low, stars.high) if declared else None,
        "like_threshold": stars.threshold,
        "select": plan.select,
        "calibrate": plan.calibrate,
        "refit": plan.refit,
        "seed": blueprint.seed,
    }


def _by_owner(settings: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
    owned: dict[str, dict[str, Any]] = {"": {}, "graph": {}, "relevance": {}}
    for key, value in settings.items():
        owner, _, name = str(key).rpartition(".")
        owner, name = (owner, name) if owner in owned else ("", key)
        owned[owner][name.replace("-", "_")] = value
    return tuple(owned.values())


def _typed(kind: type[Learner], given: Mapping[str, Any]) -> dict[str, Any]:
    settings = kind(**given).settings
    return {key: getattr(settings, key) for key in given}


def _blueprint(graph: Any, settings: Mapping[str, Any], seed: int) -> Blueprint:
    kind = registry.find(GraphBuilder, graph)
    builders = {field.name for field in fields(kind.Settings)}
    common = {key: value for key, value in settings.items() if key not in builders}
    builder = kind(**{key: value for key, value in settings.items() if key in builders})
    return Blueprint(
        settings=make_settings(GraphSettings, common, "the graph"),
        builder=None if kind.name == DEFAULT_GRAPH else builder,
        seed=seed,
    )
