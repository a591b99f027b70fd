"""The top of the site file. Each kind of asset has its own keys, in its own package."""

from functools import reduce
from operator import or_
from typing import Annotated, Any

from pydantic import Field

from twinwatch.jobs.kinds import KINDS
from twinwatch.jobs.site.sections import Section

AnyKind: Any = reduce(or_, (kind.settings for kind in KINDS.values()))


class SiteFile(Section):
    archive: str = "archive"
    timezone: str = "UTC"
    keep_days: float = Field(30.0, ge=0, le=100_000)
    webhook: str | None = Field(None, pattern=r"^https?://", repr=False)
    assets: dict[str, Annotated[AnyKind, Field(discriminator="kind")]] = Field(min_length=1)
