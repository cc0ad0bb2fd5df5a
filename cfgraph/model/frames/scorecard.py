"""What the backtest found: cfgraph beside the best simple rule, and which features matter."""

from typing import Any

from cfgraph.ranking.pipeline import Pipeline

_SHOWN_FEATURES = 8


def scorecard(pipeline: Pipeline) -> list[dict[str, Any]]:
    """A line for each task. The figures are NDCG@10."""
    return [
        {
            "question": line.about,
            "lists": line.lists,
            "cfgraph": line.ours,
            "best_rule": line.rule,
            "rule": line.of_rule,
        }
        for line in pipeline.scorecard
    ]


def scorecard_line(line: dict[str, Any]) -> str:
    return (
        f"{line['question']}: cfgraph {line['cfgraph']:.3f}, best simple rule {line['rule']:.3f} "
        f"({line['best_rule']})"
    )


def main_features(pipeline: Pipeline) -> dict[str, dict[str, float]]:
    """By task: the features that move its scores most, with their shares."""
    found = {}
    for task, reranker in pipeline.rerankers.items():
        if reranker.importance:
            shares = sorted(zip(reranker.importance, reranker.layout.names, strict=True))[::-1]
            found[task] = {name: round(share, 3) for share, name in shares[:_SHOWN_FEATURES]}
    return found
