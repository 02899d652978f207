"""Fifty schemas, most as pydantic writes them. The strings and arrays of BOUNDED have a limit."""

import datetime as dt
from enum import Enum
from ipaddress import IPv4Address, IPv6Address
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import UUID4, AnyUrl, BaseModel, EmailStr, Field, HttpUrl, create_model

Short = Annotated[str, Field(max_length=24)]
Line = Annotated[str, Field(min_length=1, max_length=120)]
Percent = Annotated[int, Field(ge=0, le=100)]
Share = Annotated[float, Field(gt=0, lt=1)]


class Colour(Enum):
    RED = "red"
    GREEN = "green"
    ULTRAMARINE = "bleu outremer é"


class Address(BaseModel):
    street: Short
    city: Short
    postcode: Annotated[str, Field(pattern=r"^\d{5}(-\d{4})?$")]


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: Annotated[int, Field(ge=1, le=9)]


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: Annotated[list[Short], Field(max_length=3)]


class Tree(BaseModel):
    label: Short
    children: Annotated[list["Tree"], Field(max_length=2)]


class Chain(BaseModel):
    value: int
    next: "Chain | None"


class Sum(BaseModel):
    left: "Sum | Percent"
    right: "Sum | Percent"


class Thread(BaseModel):
    text: str
    replies: list["Thread"] = []


def few(item: object, most: int = 4, fewest: int = 0) -> object:
    return Annotated[list[item], Field(min_length=fewest, max_length=most)]  # type: ignore[valid-type]


def matching(pattern: str) -> object:
    return Annotated[str, Field(pattern=pattern)]


def model(name: str, /, **fields: object) -> type[BaseModel]:
    definitions: dict[str, Any] = {
        key: kind if isinstance(kind, tuple) else (kind, ...) for key, kind in fields.items()
    }
    return create_model(name, **definitions)


BOUNDED_MODELS: list[type[BaseModel]] = [
    model("Person", name=Short, age=Percent, is_member=bool),
    model("Light", room=Literal["hall", "kitchen"], brightness=Percent, colour=Colour),
    model("Review", stars=Annotated[int, Field(ge=1, le=5)], summary=Line, tags=few(Short)),
    model("Contact", name=Short, email=EmailStr, phone=(matching(r"^\+\d{7,12}$"), None)),
    model("Meeting", title=Short, start=dt.datetime, length=dt.timedelta),
    model("Birthday", day=dt.date, hour=dt.time),
    model("Host", v4=IPv4Address, v6=IPv6Address, port=Annotated[int, Field(gt=0, lt=65536)]),
    model("Record", id=UUID, parent=UUID4 | None),
    model("Place", point=tuple[Annotated[float, Field(ge=-90, le=90)], float], name=Short),
    model("Customer", name=Short, home=Address, work=(Address | None, None)),
    model("Owner", pet=Annotated[Cat | Dog, Field(discriminator="kind")]),
    model("Shelter", pets=few(Cat | Dog, 3, 1)),
    model("Verdict", label=Literal["spam", "ham"], confidence=Share),
    model("Invoice", number=matching(r"^INV-\d{4}$"), lines=few(model("Item", what=Short, n=int))),
    model("Price", amount=Annotated[float, Field(ge=0.01, le=999.99)], unit=matching("^[A-Z]{3}$")),
    model("Matrix", rows=few(few(Annotated[int, Field(ge=-9, le=9)], 3, 3), 3, 3)),
    model("Options", verbose=(bool, False), level=(int, 1), name=(Short, ""), ratio=(Share, 0.5)),
    model("Palette", colours=few(matching("^#[0-9a-f]{6}$"), 5, 2)),
    model("Greek", word=matching("^[α-ω]{3,8}$"), mood=Literal["😀", "😢"]),
    model(
        "Recipe", title=Short, steps=few(Line, 4, 2), minutes=Annotated[int, Field(multiple_of=5)]
    ),
    model("Weather", low=Annotated[float, Field(ge=-40.5, lt=0)], rain=Percent, note=Short | None),
    model("Mixed", value=int | bool | Short | None, exact=Literal[1, 2, 3]),
    model("Quote", text=Annotated[str, Field(min_length=40, max_length=60)]),
    model("Pairs", pairs=few(tuple[Short, Percent])),
    model("Account", user=Annotated[str, Field(pattern=r"^[a-z]\w*$", max_length=12)]),
    Tree,
    Chain,
    Sum,
]
OPEN_MODELS: list[type[BaseModel]] = [
    model("Note", title=str, body=str),
    model("Tags", tags=list[str]),
    model("Scores", scores=dict[str, int]),
    model("Link", home=HttpUrl, mirror=AnyUrl),
    model("Payment", amount=float, memo=str | None),
    model("Event", kind=Short, data=dict[str, Any]),
    Thread,
]


def closed(**properties: object) -> dict[str, Any]:
    """As zod writes an object."""
    required = list(properties)
    return {"type": "object", "properties": properties, "required": required} | {
        "additionalProperties": False
    }


ZOD_EMAIL = (
    r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+"
    r"[A-Za-z]{2,}$"
)
SAFE_INTEGER = {"type": "integer", "minimum": 1 - 2**53, "maximum": 2**53 - 1}
WORD = {"type": "string", "maxLength": 16}
BOUNDED = {each.__name__: each.model_json_schema() for each in BOUNDED_MODELS} | {
    "Subscriber": closed(email={"type": "string", "format": "email", "pattern": ZOD_EMAIL}),
    "Counter": closed(count=SAFE_INTEGER, unit={"type": ["string", "null"], "maxLength": 8}),
    "Version": closed(kind={"const": "release"}, number={"pattern": r"^\d\.\d{1,2}$"} | WORD),
    "Answer": {"enum": ["yes", "no", None, 42, {"unsure": [True]}]},
    "Temperature": {"type": "number", "exclusiveMinimum": -273.15, "maximum": 1e4},
    "Triple": {"type": "array", "prefixItems": [WORD, SAFE_INTEGER, {"type": "boolean"}]}
    | {"items": False, "minItems": 3},
    "Names": {"type": "array", "items": WORD, "minItems": 2, "maxItems": 6},
    "Escapes": closed(**{'say "hi"\n': {"const": "a\\b\t"}, "größe": WORD}),
    "Shape": {"anyOf": [closed(radius={"type": "number", "minimum": 0}), closed(side=WORD)]},
    "Child": {"allOf": [{"$ref": "#/$defs/Named"}, {"required": ["name"]}]}
    | {"$defs": {"Named": {"type": "object", "properties": {"name": WORD}}}},
}
OPEN = {each.__name__: each.model_json_schema() for each in OPEN_MODELS} | {
    "Object": {"type": "object"},
    "Anything": {},
    "Headers": {"type": "object", "patternProperties": {"^x-[a-z]+$": WORD}}
    | {"additionalProperties": False},
    "Ledger": {"type": "object", "propertyNames": {"format": "date"}}
    | {"additionalProperties": {"type": "number"}},
    "Search": closed(query={"type": "string", "pattern": "cat|dog"}),
}
MODELS = {each.__name__: each for each in BOUNDED_MODELS + OPEN_MODELS}
