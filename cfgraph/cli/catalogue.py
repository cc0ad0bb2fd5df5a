"""Every registered learner, graph and bound, described as `cfgraph learners` lists them."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from cfgraph.base.errors import printable
from cfgraph.base.settings import describe_settings
from cfgraph.cli.views import paragraph
from cfgraph.graph.item_graph import GraphSettings
from cfgraph.learners.registry import BUILT_IN, DEFAULT_GRAPH, registry
from cfgraph.plugin import BoundMethod, Features, GraphBuilder, Learner
from cfgraph.ranking.pipeline import PipelineSettings


def catalogue() -> list[dict[str, Any]]:
    entries = []
    kinds: dict[str, Any] = {
        "learner": Learner,
        "graph": GraphBuilder,
        "bound": BoundMethod,
        "features": Features,
    }
    for word, kind in kinds.items():
        for name, (found, origin) in registry.all(kind).items():
            is_default = kind is GraphBuilder and name == DEFAULT_GRAPH
            settings = describe_settings(GraphSettings if is_default else found.Settings)
            prefix = "graph." if kind is GraphBuilder else ""
            entries.append(
                {
                    "name": name,
                    "kind": word,
                    "origin": origin,
                    "feedback": sorted(getattr(found, "feedback", ()), reverse=True),
                    "summary": " ".join((found.__doc__ or "").strip().split("\n\n")[0].split()),
                    "settings": [each | {"name": prefix + each["name"]} for each in settings],
                }
            )
    pipeline = {
        "name": "pipeline",
        "kind": "settings",
        "origin": BUILT_IN,
        "feedback": [],
        "summary": "What every learner of interactions takes beside its own settings.",
        "settings": describe_settings(PipelineSettings),
    }
    return [*entries, pipeline]


def catalogue_rows(entries: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        entry
        | {
            "feedback": " ".join(entry["feedback"]),
            "settings": " ".join(f"{each['name']}={each['default']}" for each in entry["settings"]),
        }
        for entry in entries
    )


def catalogue_lines(entries: list[dict[str, Any]]) -> Iterator[str]:
    for entry in entries:
        serves = f"; {', '.join(entry['feedback'])}" if entry["feedback"] else ""
        yield printable(f"{entry['name']} ({entry['kind']}, {entry['origin']}{serves})")
        yield paragraph(f"  {entry['summary']}", "  ")
        for each in entry["settings"]:
            about = f". {each['help']}" if each["help"] else ""
            yield paragraph(
                f"    {each['name']}={str(each['default']).lower()}: {each['type']}{about}",
                "        ",
            )
        yield ""
