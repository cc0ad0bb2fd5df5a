"""From a request's bytes to its checked body, at a cost that no body can make large."""

import json
from typing import Any

from pydantic import ValidationError

from cfgraph.server.bodies import Body
from cfgraph.server.limits import MAX_HISTORY, Refusal

_NOT_JSON = "The body must be a JSON object, sent with Content-Type: application/json."
_ABOUT_A_KEY = ("extra_forbidden", "missing")


def _with_few_keys(found: dict[str, Any]) -> dict[str, Any]:
    """pydantic would report each bad key, and hold the GIL meanwhile."""
    if len(found) > MAX_HISTORY:
        raise Refusal(422, f"An object may have at most {MAX_HISTORY:,} keys. See /docs.")
    return found


_DECODER = json.JSONDecoder(object_hook=_with_few_keys)


def require_json(content_type: str) -> None:
    """A page of another site can send no such request without asking first."""
    media_type = content_type.partition(";")[0].strip().lower()
    if not (media_type.startswith("application/") and media_type.endswith(("/json", "+json"))):
        raise Refusal(422, _NOT_JSON)


def parsed(kind: type[Body], content: bytes) -> Body:
    try:
        value = _DECODER.decode(content.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        raise Refusal(422, _NOT_JSON) from None
    if not isinstance(value, dict):
        raise Refusal(422, _NOT_JSON)
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        raise Refusal(422, _in_words(error)) from None


def _in_words(error: ValidationError) -> str:
    """Of the ways that a value fails to be one of several types, a wrong type says least."""
    errors = error.errors(include_url=False, include_context=False, include_input=False)
    first = min(errors, key=lambda each: each["type"].endswith("_type"))
    names = list(first["loc"][:1])
    if first["type"] in _ABOUT_A_KEY and len(first["loc"]) > 1:
        names.append(first["loc"][-1])
    where = "".join(f"{str(name)[:60]}: " for name in names)
    return f"{where}{first['msg'].removeprefix('Value error, ')}. See /docs."
