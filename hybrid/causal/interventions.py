"""Interventions as users write them, in the site file, on the command line and in Python."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np

from twinwatch.hybrid.causal.graph import Link, index_of

MAX_SCENARIOS = 1_000_000
FORMS = (
    "'set B3->B1@0 0.2', 'scale B3->B1 0.5', 'cut B3->B1', 'remove B3', "
    "'couplings 2004-02-18' or 'baseline B1'"
)


@dataclass(frozen=True)
class Intervention:
    """One change to the twin.

    Attributes
    ----------
    kind
        ``set``, ``scale`` or ``cut`` a link; ``remove`` a channel; take the ``couplings`` of a
        day; or return a channel to its ``baseline``.
    target
        The link, channel or day.
    values
        For ``set`` and ``scale``. Several make a dimension of a sweep.
    """

    kind: str
    target: str
    values: tuple[float, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read one of `FORMS`. A value may be a list, ``0,0.5,1``, or a range, ``0:1:11``."""
        kind, _, target = text.strip().partition(" ")
        kind, target, values = kind.lower(), target.strip(), ()
        try:
            if kind in ("set", "scale"):
                target, _, numbers = target.replace(", ", ",").rpartition(" ")
                return cls(kind, _link(target), _values(numbers))
            if kind == "cut":
                target = _link(target)
            elif kind == "couplings":
                target = date.fromisoformat(target).isoformat()
            elif kind not in ("remove", "baseline") or not target:
                raise ValueError("it is none of the known forms")
        except ValueError as error:
            raise ValueError(f"cannot read {text!r}: {error}. Write {FORMS}") from None
        return cls(kind, target, values)

    def check(self, channels: Sequence[str], order: int) -> None:
        """Raise ValueError if a channel or lag that this names does not exist."""
        if self.kind in ("remove", "baseline"):
            index_of(self.target, channels)
        elif self.kind != "couplings":
            Link.parse(self.target).locate(channels, order)

    @property
    def label(self) -> str:
        return f"{self.kind} {self.target}"


def _link(text: str) -> str:
    link = Link.parse(text)
    return f"{link.cause}->{link.effect}" + ("" if link.lag is None else f"@{link.lag}")


def _values(text: str) -> tuple[float, ...]:
    if text.count(":") == 2:
        start, stop, count = text.split(":")
        if not 0 < int(count) <= MAX_SCENARIOS:
            raise ValueError(f"a range holds 1 to {MAX_SCENARIOS:,} values")
        values = np.linspace(float(start), float(stop), int(count)).round(12).tolist()
    else:
        values = [float(number) for number in text.split(",")]
    if not np.isfinite(values).all():
        raise ValueError("values must be finite")
    return tuple(values)


def grid(plan: Sequence[Intervention]) -> dict[str, tuple[float, ...]]:
    """The dimensions of a sweep: one for each intervention that has several values."""
    swept = [step for step in plan if len(step.values) > 1]
    axes = {step.label: step.values for step in swept}
    if len(axes) < len(swept):
        raise ValueError("the same link is swept twice in the same way")
    count = math.prod(map(len, axes.values()))
    if count > MAX_SCENARIOS:
        raise ValueError(f"{count:,} scenarios are past the limit of {MAX_SCENARIOS:,}")
    return axes


def default_scenarios(channels: Sequence[str]) -> dict[str, list[Intervention]]:
    """The scenarios of every run."""
    scenarios: dict[str, list[Intervention]] = {"as_measured": []}
    for prefix, kind in (("without", "remove"), ("baseline", "baseline")):
        scenarios |= {f"{prefix}_{name}": [Intervention(kind, name)] for name in channels}
    return scenarios
