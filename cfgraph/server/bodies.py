"""What a request may hold. No value can be taken for a path: ids come in lists, never as text."""

import json
from typing import Annotated, Any, Literal, Required, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictInt,
    StrictStr,
    ValidationError,
    create_model,
    model_validator,
)
from starlette import requests
from typing_extensions import TypedDict

from cfgraph.base.options import options_of
from cfgraph.data.query.request import EXTRAS, ITEM_RULES, ORDERS, RULES, Request
from cfgraph.server.settings import (
    MAX_CERTIFIED,
    MAX_HISTORY,
    MAX_LIST,
    MAX_N,
    MAX_RULES,
    MAX_USERS,
    Refusal,
)

_NOT_JSON = "The body must be a JSON object, sent with Content-Type: application/json."
_ABOUT_A_KEY = ("extra_forbidden", "missing")


def _length(most: int, least: int | None = None) -> Any:
    """Of a list. Its check stops at the first bad entry, so that a bad list costs little."""
    return Field(min_length=least, max_length=most, fail_fast=True)


Text = Annotated[StrictStr, Field(max_length=1000)]
Id = Text | StrictInt
Ids = Annotated[list[Id], _length(MAX_LIST)]
Some = Id | Annotated[list[Id], _length(MAX_USERS, least=1)]
Count = Annotated[StrictInt, Field(ge=1, le=MAX_N)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Texts = Annotated[list[Text], _length(MAX_RULES)]
Rules = Text | Texts


class HistoryEntry(TypedDict, total=False):
    """An entry of a history. One without a time or an order belongs to the visit in progress."""

    __pydantic_config__ = ConfigDict(extra="forbid")  # type: ignore[misc]

    item: Required[Id]
    event: Annotated[Text | None, Field(description="Such as view, cart or purchase.")]
    time: Annotated[Id | Number | None, Field(description="A date, or a Unix time.")]
    order: Id | None
    quantity: Number | None
    rating: Number | None


History = (
    Annotated[list[Id | HistoryEntry], _length(MAX_HISTORY)]
    | Annotated[dict[Text, Number], Field(max_length=MAX_HISTORY)]
)


def as_list(some: Id | list[Id] | None) -> list[Id] | None:
    if some is None or isinstance(some, list):
        return some
    return [some]


# Where JSON must be stricter than the library, or has a limit.
_TYPES: dict[str, Any] = {
    "history": History | None,
    "n": Count,
    "candidates": Ids | None,
    "exclude": Ids | None,
    "where": Rules | None,
    "columns": Rules | None,
    "max_per": Annotated[dict[Text, StrictInt], Field(max_length=MAX_RULES)] | Rules | None,
    "rank_by": Literal[ORDERS],
    "value_column": Text | None,
}
_STRICT: dict[Any, Any] = {
    int: StrictInt,
    str: Text,
    str | None: Text | None,
    float | None: Number | None,
}
# Where the command line's help speaks of files.
_HELP = {
    "history": "What the model has not seen: items, entries, or an object of items and ratings. "
    "Items without a time are the visit in progress, latest last.",
    "candidates": "The only items to offer.",
    "exclude": "Items never to offer.",
}
_DECLARED = options_of(Request)


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @property
    def options(self) -> dict[str, Any]:
        """Those of a `Request` that were given."""
        return {name: getattr(self, name) for name in self.model_fields_set & _DECLARED.keys()}


def _taking(*names: str) -> Any:
    """A body with these options of a `Request`."""
    fields: dict[str, Any] = {}
    for name in names:
        field, option = _DECLARED[name]
        kind = _TYPES.get(name) or _STRICT.get(field.type, field.type)
        fields[name] = kind, Field(field.default, description=_HELP.get(name, option.help))
    return create_model("Options", __base__=Body, **fields)


_ListOptions: Any = _taking("history", *RULES)
_AskOptions: Any = _taking("n", "candidates", "exclude", "where")
_Premise: Any = _taking("selection_odds")
_PairOptions: Any = _taking("history")
_ItemOptions: Any = _taking("n", *ITEM_RULES, "columns")
_Extras: Any = _taking(*(name for name in EXTRAS if name != "titles"))  # titles come from a file


class _Whom(_PairOptions):
    users: Some | None = Field(None, description="A user's id, or a list of them.")
    user: Id | None = Field(None, description="The same as `users`, for one.")

    @property
    def named(self) -> list[Id] | None:
        return as_list(self.user if self.users is None else self.users)

    @property
    def is_about_nobody(self) -> bool:
        return self.named is None and self.history is None

    @model_validator(mode="after")
    def _is_about_somebody(self) -> Self:
        if self.is_about_nobody:
            raise ValueError("give `users` or a `history`; an empty history gets the popular items")
        if self.user is not None and self.users is not None:
            raise ValueError("give `user` or `users`, not both")
        return self


class Lists(_Whom, _ListOptions):
    pass


class Recommend(Lists, _Extras):
    """The arguments of `Recommender.recommend`."""


class Answer(BaseModel):
    """A row of `ask` with its rating, which is null or absent for a skip."""

    user: Id
    rank: StrictInt
    item: Id
    prediction: Number
    terms: Text
    seal: Text
    rating: Number | None = None


class Certify(Lists, _Premise):
    """The arguments of `Recommender.certify`."""

    bounds: Texts | None = Field(None, description="The only kinds of bound to compute.")
    scope: Literal["user", "population", "list"] | None = None
    answers: Annotated[list[Answer], _length(MAX_LIST, least=1)] | None = Field(
        None, description="The rows of `/v1/ask` in their order, each with its `rating`."
    )

    @property
    def is_about_nobody(self) -> bool:
        return self.answers is None and super().is_about_nobody

    @model_validator(mode="after")
    def _is_about_few(self) -> Self:
        if len(self.named or ()) > MAX_CERTIFIED:
            raise ValueError(f"certify takes at most {MAX_CERTIFIED} users")
        if len({answer.user for answer in self.answers or ()}) > MAX_USERS:
            raise ValueError(f"the answers may name at most {MAX_USERS} users")
        return self


class Ask(_Whom, _AskOptions):
    """The arguments of `Recommender.ask`."""

    top: Count | None = Field(None, description="Draw from each user's best so many items.")


class Pair(Body):
    user: Id
    item: Id


class Predict(_PairOptions):
    """The arguments of `Recommender.predict`."""

    pairs: Annotated[list[tuple[Id, Id] | Pair], _length(MAX_LIST)]

    @property
    def tuples(self) -> list[tuple[Id, Id]]:
        return [(pair.user, pair.item) if isinstance(pair, Pair) else pair for pair in self.pairs]

    @model_validator(mode="after")
    def _is_about_few(self) -> Self:
        if len({user for user, _ in self.tuples}) > MAX_USERS:
            raise ValueError(f"the pairs may name at most {MAX_USERS} users")
        return self


class Similar(_ItemOptions):
    """The arguments of `Recommender.similar`."""

    item: Some = Field(description="An item's id, or a list of them.")
    by: Literal["auto", "users", "orders", "content"] = "auto"


class EventBatch(Body):
    """Log what users did. A batch is stored whole or not at all, and the next request sees it."""

    # The store checks the entries, as it does for the library, and names the one at fault.
    events: list[Any] = Field(
        description="Objects with `user` and `item`, and any of `event` (by default a purchase), "
        "`rating`, `time` (by default now), `order`, `quantity` and `id`."
    )


class ItemChanges(Body):
    """Change some fields of some items. The next request sees it."""

    items: list[Any] = Field(description="Objects with `item`, and fields such as `stock`.")


class Received(BaseModel):
    received: int


class Reply(BaseModel):
    rows: list[dict[str, str | float | bool | None]]


class Error(BaseModel):
    error: str


def _with_few_keys(found: dict[str, Any]) -> dict[str, Any]:
    """pydantic would report each bad key, and hold the GIL meanwhile."""
    if len(found) > MAX_HISTORY:
        raise Refusal(422, f"An object may have at most {MAX_HISTORY:,} keys. See /docs.")
    return found


_DECODER = json.JSONDecoder(object_hook=_with_few_keys)


async def read_json(request: requests.Request) -> bytes:
    """A page of another site can send no such request without asking first."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not (media_type.startswith("application/") and media_type.endswith(("/json", "+json"))):
        raise Refusal(422, _NOT_JSON)
    return await request.body()


def parsed(kind: type[Body], content: bytes) -> Any:
    """The checked body, at a cost that no content can make large."""
    try:
        value = _DECODER.decode(content.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        value = None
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
