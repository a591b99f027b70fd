"""What an asset remembers of its last attempt, which may have published nothing."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from twinwatch.storage.folder import Folder

STATE = "state.json"


class State(BaseModel):
    """Losing it costs some rereading, and a repeat of what the webhook was sent."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    time: str | None = None
    error: str = ""
    misconfigured: bool = False
    changes: str = ""
    refused: dict[str, str] = {}
    memo: dict[str, tuple[str, str]] = {}  # see `Intake`
    announced: list[str] = Field(default=[], validation_alias="told", serialization_alias="told")

    @classmethod
    def load(cls, asset: Folder) -> Self:
        try:
            return cls.model_validate_json(asset.read(STATE) or b"{}")
        except ValidationError:
            return cls()

    def save(self, asset: Folder) -> None:
        asset.write(STATE, self.model_dump_json(indent=1).encode())
