"""What a run says about an asset. It is kept as JSON in the run's attributes, for `status` to read."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Episode:
    """An alarm on a channel, or on an actuator's runs. Its `end` is None while it is open."""

    channel: str
    start: str | None
    end: str | None


@dataclass(frozen=True)
class Summary:
    """Times are ISO text in UTC."""

    health: str  # healthy, learning, unknown or alarm
    sentence: str
    since: str | None = None
    level: str | None = None  # of an alarm: alarm or danger
    provisional: bool = False  # the baseline is still growing
    indicator: str | None = None  # that leads an alarm
    last_data: str | None = None
    last_file: str = ""
    usual_gap_hours: float = 0.0  # between recordings
    count: int = 0  # blocks or runs
    running: bool | None = None
    source: list[str] = field(default_factory=list)
    defect: str = "cannot tell"
    sensors: dict[str, str] = field(default_factory=dict)  # those at fault, each with a sentence
    notes: list[str] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
