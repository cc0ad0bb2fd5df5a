"""What a request may hold. No value can be taken for a path: ids come in lists, never as text."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr, model_validator

MAX_BODY = 2**20  # bytes
MAX_LIST = 10_000  # candidates, exclusions or pairs
MAX_HISTORY = 2000
MAX_N = 1000
MAX_USERS = 100  # or items, for similar
MAX_CERTIFIED = 10  # users
MAX_RULES = 20

Text = Annotated[StrictStr, Field(max_length=1000)]
Id = Text | StrictInt
Ids = Annotated[list[Id], Field(max_length=MAX_LIST)]
Some = Id | Annotated[list[Id], Field(min_length=1, max_length=MAX_USERS)]
Count = Annotated[StrictInt, Field(ge=1, le=MAX_N, description="Items per list.")]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Rules = Text | Annotated[list[Text], Field(max_length=MAX_RULES)]
History = (
    Annotated[list[Id], Field(max_length=MAX_HISTORY)]
    | Annotated[dict[Text, Number], Field(max_length=MAX_HISTORY)]
)


def as_list(some: Id | list[Id] | None) -> list[Id] | None:
    return some if some is None or isinstance(some, list) else [some]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Offer(Body):
    candidates: Ids | None = Field(None, description="The only items to offer.")
    exclude: Ids | None = Field(None, description="Items never to offer.")
    where: Rules | None = Field(None, description="Rules on the catalogue, such as 'stock > 0'.")
    n: Count = 10


class Lists(Offer):
    users: Some | None = Field(None, description="A user's id, or a list of them.")
    user: Id | None = Field(None, description="The same as `users`, for one.")
    history: History | None = Field(None, description="Items, or a mapping from items to ratings.")
    include_seen: bool = False
    only_seen: bool = False
    rank_by: Literal["relevance", "rating", "lower"] = "relevance"
    max_risk: Number | None = None
    min_chance: Number | None = None
    max_per: Annotated[dict[Text, StrictInt], Field(max_length=MAX_RULES)] | Rules | None = None
    diversity: Number | None = None

    @property
    def named(self) -> list[Id] | None:
        return as_list(self.user if self.users is None else self.users)

    @model_validator(mode="after")
    def _is_about_somebody(self) -> Self:
        if self.named is None and self.history is None:
            raise ValueError("give `users` or a `history`; an empty history gets the popular items")
        if self.user is not None and self.users is not None:
            raise ValueError("give `user` or `users`, not both")
        return self


class Recommend(Lists):
    """The arguments of `Recommender.recommend`."""

    with_bound: bool = False
    because: bool = False


class Certify(Lists):
    """The arguments of `Recommender.certify`."""

    bounds: Annotated[list[Text], Field(max_length=MAX_RULES)] | None = None

    @model_validator(mode="after")
    def _is_about_few(self) -> Self:
        if len(self.named or ()) > MAX_CERTIFIED:
            raise ValueError(f"certify takes at most {MAX_CERTIFIED} users")
        return self


class Pair(Body):
    user: Id
    item: Id


class Predict(Body):
    """The arguments of `Recommender.predict`."""

    pairs: list[tuple[Id, Id] | Pair] = Field(max_length=MAX_LIST, description="Users and items.")
    history: History | None = None

    @property
    def tuples(self) -> list[tuple[Id, Id]]:
        return [(pair.user, pair.item) if isinstance(pair, Pair) else pair for pair in self.pairs]

    @model_validator(mode="after")
    def _is_about_few(self) -> Self:
        if len({user for user, _ in self.tuples}) > MAX_USERS:
            raise ValueError(f"the pairs may name at most {MAX_USERS} users")
        return self


class Similar(Offer):
    """The arguments of `Recommender.similar`."""

    item: Some = Field(description="An item's id, or a list of them.")
    by: Literal["users", "orders", "content"] = "users"


class Rows(BaseModel):
    rows: list[dict[str, str | float | bool | None]]


class Error(BaseModel):
    error: str
