"""From the options of a fit to its configuration, checked against the data, and back."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from cfgraph.base.errors import CfgraphError, listed
from cfgraph.base.settings import make_settings
from cfgraph.base.spelling import option
from cfgraph.graph.item_graph import GraphRecipe, GraphSettings
from cfgraph.learners.registry import DEFAULT_GRAPH, default_learner, registry
from cfgraph.model.fit.declared import FitOptions, GraphChoice
from cfgraph.model.model import FitConfig, Model
from cfgraph.plugin import GraphBuilder, Learner
from cfgraph.ranking.pipeline import PipelineSettings


def make_config(options: FitOptions, feedback: str) -> FitConfig:
    own, graph, relevance = _sort_by_owner(options.settings or {})
    learner = options.learner
    if isinstance(learner, Learner):
        own = asdict(learner.settings) | own
        learner = type(learner)
    kind = default_learner(feedback) if learner == "auto" else registry.find(Learner, learner)
    _require_served(kind, feedback)
    default = default_learner("interactions")
    if feedback == "interactions":
        if options.select == "bound" or relevance:
            raise CfgraphError(
                f"{option('select', 'bound')} and the relevance.* settings need ratings or likes, "
                "and this data holds interactions. Drop them."
            )
        if options.weight is not None:
            own["weight"] = options.weight
        pipeline = _take_pipeline_settings(own, kind, default)
    else:
        _refuse_for_ratings(options, feedback)
        if "preset" in own and "preset" not in _list_settings(kind.Settings):
            relevance = {"preset": own.pop("preset")} | relevance
        pipeline = _take_pipeline_settings(relevance, default, default)
    return FitConfig(
        pipeline=pipeline,
        kind=kind,
        fixed=_convert_settings(kind, own),
        relevance=_convert_settings(default, relevance),
        graph=_make_graph_config(options.graph, graph, int(options.seed)),
        select=kind.select_by if options.select == "auto" else options.select,
        calibrate=bool(options.calibrate),
        refit=bool(options.refit),
        horizon=None if options.horizon is None else int(options.horizon),
    )


def _require_served(kind: type[Learner], feedback: str) -> None:
    if feedback in kind.feedback:
        return
    remedy = f"Choose another with {option('learner')}"
    if "interactions" in kind.feedback:
        remedy += f", or pass {option('feedback', 'interactions')}"
    raise CfgraphError(
        f"The learner '{kind.name}' serves {listed(sorted(kind.feedback))}, and this data "
        f"holds {feedback}. {remedy}."
    )


def _refuse_for_ratings(options: FitOptions, feedback: str) -> None:
    if options.weight is not None:
        raise CfgraphError(
            f"{option('weight')} is for interactions, and this data holds {feedback}. "
            f"Drop it, or pass {option('feedback', 'interactions')}."
        )
    if options.horizon is not None:
        raise CfgraphError(
            f"{option('horizon')} is for interactions, and this data holds {feedback}. Drop it."
        )


def _list_settings(settings: Any) -> set[str]:
    return {field.name for field in fields(settings)}


def _find_changes(settings: Any) -> dict[str, Any]:
    """The settings that are not at their defaults."""
    usual = asdict(type(settings)())
    return {key: value for key, value in asdict(settings).items() if value != usual[key]}


def _take_pipeline_settings(
    given: dict[str, Any], kind: type[Learner], default: type[Learner]
) -> PipelineSettings:
    """Takes them out of a learner's settings. A plugin keeps its own by such a name."""
    found = {}
    for name in given.keys() & _list_settings(PipelineSettings):
        if name not in _list_settings(kind.Settings):
            found[name] = given.pop(name)
        elif issubclass(kind, default):
            found[name] = given[name]
    return make_settings(PipelineSettings, found, "the pipeline")


def recover_arguments(model: Model) -> dict[str, Any]:
    """The arguments of a `Recommender` that would fit this model."""
    config = model.config
    feedback = model.feedback
    builder = config.graph.builder
    stars = feedback.stars or feedback.scale
    graph = _find_changes(config.graph.settings)
    if builder is not None:
        graph |= asdict(builder.settings)
    settings = config.fixed | {f"graph.{key}": value for key, value in graph.items()}
    settings |= {f"relevance.{key}": value for key, value in config.relevance.items()}
    prefix = "relevance." if feedback.is_explicit else ""
    settings |= {prefix + key: value for key, value in _find_changes(config.pipeline).items()}
    declared = feedback.is_explicit and stars.declared and not stars.binary
    return {
        "learner": config.kind.name,
        "graph": DEFAULT_GRAPH if builder is None else builder.name,
        "settings": settings or None,
        "feedback": feedback.kind,
        "scale": (stars.low, stars.high) if declared else None,
        "like_threshold": stars.threshold,
        "select": config.select,
        "calibrate": config.calibrate,
        "refit": config.refit,
        "seed": config.graph.seed,
        "horizon": config.horizon,
    }


def _sort_by_owner(settings: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
    owned: dict[str, dict[str, Any]] = {"": {}, "graph": {}, "relevance": {}}
    for key, value in settings.items():
        owner, _, name = str(key).rpartition(".")
        if owner not in owned:
            owner = ""
            name = key
        owned[owner][name.replace("-", "_")] = value
    return tuple(owned.values())


def _convert_settings(kind: type[Learner], given: Mapping[str, Any]) -> dict[str, Any]:
    settings = kind(**given).settings
    return {key: getattr(settings, key) for key in given}


def _make_graph_config(graph: GraphChoice, settings: Mapping[str, Any], seed: int) -> GraphRecipe:
    kind = registry.find(GraphBuilder, graph)
    builders = _list_settings(kind.Settings)
    common = {key: value for key, value in settings.items() if key not in builders}
    builder = kind(**{key: value for key, value in settings.items() if key in builders})
    return GraphRecipe(
        settings=make_settings(GraphSettings, common, "the graph"),
        builder=None if kind.name == DEFAULT_GRAPH else builder,
        seed=seed,
    )
