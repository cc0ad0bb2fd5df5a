"""What the backtest found: cfgraph beside the best simple rule, and which features matter."""

from typing import Any

from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.reranker.reranker import FIRST_STAGE, TREES
from cfgraph.ranking.tasks import CART, NEXT

_SHOWN_FEATURES = 8


def _in_words(question: str, with_own: bool) -> str:
    names = {CART: "the rest of a cart", NEXT: "the next item"}
    name = names.get(question, "what users take later")
    return f"{name}, with repeats" if with_own else name


def scorecard(pipeline: Pipeline) -> list[dict[str, Any]]:
    """A line for each question. The figures are NDCG@10."""
    return [
        {
            "question": _in_words(question, line.with_own),
            "lists": line.lists,
            "cfgraph": line.ours,
            "best_rule": line.rule,
            "rule": line.of_rule,
            "served": "cfgraph" if line.served in (TREES, FIRST_STAGE) else line.served,
        }
        for question, reranker in pipeline.rerankers.items()
        for line in reranker.scorecard
    ]


def scorecard_line(line: dict[str, Any]) -> str:
    return (
        f"{line['question']}: cfgraph {line['cfgraph']:.3f}, best simple rule {line['rule']:.3f} "
        f"({line['best_rule']}); serving {line['served']}"
    )


def main_features(pipeline: Pipeline) -> dict[str, dict[str, float]]:
    """By question: the features with the largest shares of the trees' gain."""
    found = {}
    for question, reranker in pipeline.rerankers.items():
        shares = sorted(zip(reranker.importance, reranker.names, strict=True), reverse=True)
        if shares:
            found[question] = {name: round(share, 3) for share, name in shares[:_SHOWN_FEATURES]}
    return found
