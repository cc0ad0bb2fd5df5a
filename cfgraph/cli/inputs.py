"""From what was typed to what the library takes."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cfgraph.answers.request import Request, make_request
from cfgraph.base.errors import CfgraphError, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.cli.options import Fitting, Whom
from cfgraph.ratings.lists import read_ids
from cfgraph.ratings.options import ReadOptions
from cfgraph.training.model import Model
from cfgraph.training.plan import FitOptions

_FILE_NAME = re.compile(
    r"[/\\]|\.(csv|tsv|txt|dat|json|jsonl|parquet|xlsx?|ods|gz|bz2|xz|zip)$", re.I
)


def fit_options(fitting: Fitting, learner: str | None = None) -> FitOptions:
    settings = {}
    for text in fitting.set or []:
        key, equals, value = text.partition("=")
        if not equals:
            raise CfgraphError(f"--set takes KEY=VALUE, such as ridge=0.5, not {quoted(text)}.")
        settings[key.strip()] = value.strip()
    named: dict[str, Any] = {
        "learner": learner,
        "graph": fitting.graph,
        "select": fitting.select,
        "seed": fitting.seed,
    }
    return FitOptions(
        settings=settings,
        weight=fitting.weight,
        calibrate=not fitting.no_calibrate,
        refit=not fitting.no_refit,
        **{key: value for key, value in named.items() if value is not None},
    )


def items_or_file(values: list[str] | None, model: Model, flag: str) -> Path | list[str] | None:
    """A name that looks like a file's is never taken for an unknown item."""
    if values is None:
        return None
    items: list[str] = []
    for value in values:
        parts = (
            [value]
            if _known(model, [value])
            else [part for part in value.split(",") if part.strip()]
        )
        is_file = value == "-" or (os.path.exists(value) and not os.path.isdir(value))
        if is_file or (
            _FILE_NAME.search(value)
            and not _known(model, (p.rpartition("=")[0] or p for p in parts))
        ):
            if len(values) > 1:
                raise CfgraphError(f"{flag} takes one file, or else items. Join the files first.")
            return Path(value)
        items += parts
    return items


def _known(model: Model, items: Iterable[str]) -> bool:
    return bool((model.ratings.items.find(items) >= 0).any())


def history_of(values: list[str] | None, model: Model) -> Any:
    history = items_or_file(values, model, "--history")
    if not isinstance(history, list):
        return history
    rated = ["=" in entry and not _known(model, [entry]) for entry in history]
    if any(rated) and not all(rated):
        raise CfgraphError("In --history, give a rating for every item (a=5,b=2) or for none.")
    return dict(entry.rsplit("=", 1) for entry in history) if any(rated) else history


def request_of(
    model: Model, options: ReadOptions, levels: dict[str, Any], whom: Whom | None,
    allow: list[str] | None = None, deny: list[str] | None = None, **parts: Any,
) -> Request:  # fmt: skip
    """`whom` is None where the users come from elsewhere."""
    users = [] if whom is None else whom.user
    if whom is not None and whom.users is not None:
        users = [*(users or []), *read_ids(Path(whom.users), "user", options)]
    exclude = items_or_file(deny, model, "--deny")
    if isinstance(exclude, list) and exclude and not _known(model, exclude):
        notice(f"--deny {listed(exclude, 5)} is neither a file nor a known item, so it is ignored.")
    return make_request(
        model,
        users,
        history=history_of(whom.history if whom else None, model),
        candidates=items_or_file(allow, model, "--allow"),
        exclude=exclude,
        options=options,
        **levels,
        **parts,
    )
