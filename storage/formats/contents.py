"""What an asset's files hold, as far as reading them goes."""

from collections.abc import Mapping
from dataclasses import dataclass

_TIMING = {
    "time": r"t|time(stamp)?(utc)?|datetime|sec(onds)?|elapsed(time)?|zeit",
    "date": r"date|datum",
}


@dataclass(frozen=True)
class Content:
    """How columns become channels, and files become blocks.

    Attributes
    ----------
    roles
        For each role that a column may have, the pattern of its folded name.
    required, optional
        The roles that are channels. With none, every numeric column that has no role is one.
    is_run
        Whether a file is one run, known by its name, and needs neither a time nor a full length.
    """

    name: str
    roles: Mapping[str, str]
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    is_run: bool = False


VIBRATION = Content("bearings", _TIMING | {"speed": r"(shaft)?(speed|rpm)(rpm)?", "load": r"load"})
MOTION = Content(
    "actuator",
    _TIMING
    | {
        "i_a": r"(i|current|phase)(phase)?[a1u]",
        "i_b": r"(i|current|phase)(phase)?[b2v]",
        "i_c": r"(i|current|phase)(phase)?[c3w]",
        "position": r"(motor)?(pos(ition)?|angle)|theta",
        "command": r"command|cmd|setpoint|reference",
        "output": r"output(pos(ition)?)?",
    },
    required=("i_a", "i_b", "i_c", "position"),
    optional=("command", "output"),
    is_run=True,
)
