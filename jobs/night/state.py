"""What an asset remembers of its last attempt, which may have published nothing."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from twinwatch.storage.folder import Folder

STATE = "state.json"


@dataclass
class State:
    """The last attempt. Losing it costs some rereading, and a repeat of the webhook's news."""

    time: str | None = None
    error: str = ""
    misconfigured: bool = False
    changes: str = ""
    refused: dict[str, str] = field(default_factory=dict)
    memo: dict[str, Any] = field(default_factory=dict)
    told: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, asset: Folder) -> "State":
        with suppress(ValueError, TypeError):
            return cls(**json.loads(asset.read(STATE) or b"{}"))
        return cls()

    def save(self, asset: Folder) -> None:
        asset.write(STATE, json.dumps(asdict(self), indent=1).encode())
