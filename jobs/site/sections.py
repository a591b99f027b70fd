"""The keys that every kind of asset has, and the types that kinds build theirs from."""

import codecs
from collections.abc import Mapping
from datetime import date, datetime, time
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


def _midnight(value: Any) -> Any:
    return datetime.combine(value, time()) if type(value) is date else value


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError as error:
        raise ValueError(str(error)) from None


def preset(presets: Mapping[str, Any]) -> BeforeValidator:
    """Lets the name of one of these stand for a table of keys."""

    def expand(value: Any) -> Any:
        if isinstance(value, str) and value not in presets:
            raise ValueError(
                f"{value!r} is not a preset; this kind has {', '.join(map(repr, presets))}"
            )
        return presets[value] if isinstance(value, str) else value

    return BeforeValidator(expand)


Moment = Annotated[datetime, BeforeValidator(_midnight)]
Positive = Annotated[float, Field(gt=0)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Event(Section):
    time: Moment
    note: str = "event"


class Common(Section):
    source: str | None = Field(None, repr=False)
    include: str = "*"
    rate: Positive | None = None
    columns: dict[str, str] = {}
    day_first: bool | None = None
    repeated_hour: Literal["first", "second"] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    start: Moment | None = None
    events: list[Event] = []
    stale_hours: Positive | None = None
    seed: int = Field(0, ge=0, lt=2**31)
