"""Which requests the event loop answers itself, because a thread would cost more than they do."""

from cfgraph.data.ids import id_text
from cfgraph.server.answers import Served
from cfgraph.server.bodies import Recommend

QUICK_BODY = 4096  # bytes
QUICK_SECONDS = 0.02  # of CPU, for the sample request that decides `Served.is_fast`
QUICK_ENTRIES = 100  # of a history, with those that the model holds
_QUICK_N = 100
_QUICK_RULES = 3
# Any other option, a future one too, sends a request to a thread.
_CHEAP_OPTIONS = {
    *("user", "users", "history", "n", "candidates", "exclude", "where", "columns"),
    *("include_seen", "only_seen", "include_unavailable", "min_chance", "because"),
}


def is_quick(served: Served, body: Recommend) -> bool:
    if not served.is_fast:
        return False
    if not body.model_fields_set <= _CHEAP_OPTIONS or body.n > _QUICK_N:
        return False
    if isinstance(body.where, list) and len(body.where) > _QUICK_RULES:
        return False
    if body.because and served.engine.model.feedback.is_explicit:
        return False  # each reason is a solve of its own
    entries = len(body.history or ())
    if body.named is not None:
        if len(body.named) > 1:
            return False
        users = served.engine.model.users
        (row,) = users.ids.find(body.named)
        entries += len(served.engine.recent.events.get(id_text(body.named[0]), ()))
        if row >= 0:
            entries += len(users.histories.history(row).items)
    return entries <= QUICK_ENTRIES


def is_basket(body: Recommend) -> bool:
    """Bare items, and no user."""
    if body.named is not None or not isinstance(body.history, list):
        return False
    return not any(isinstance(entry, dict) for entry in body.history)
