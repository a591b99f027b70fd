"""The kinds of asset. A new kind is a package like `bearings`, and an entry here."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from twinwatch.jobs.actuators.settings import Actuator
from twinwatch.jobs.bearings.settings import Bearings
from twinwatch.jobs.site.sections import Common
from twinwatch.storage.formats.contents import MOTION, VIBRATION, Content


@dataclass(frozen=True)
class Kind:
    """What the shared code needs to know of a kind.

    Attributes
    ----------
    package
        Within `jobs`. Its modules are imported only when needed: ``pipeline`` has `analyse`;
        ``inputs`` has `seconds_of_work` and `side_inputs`; ``simulation`` has `recordings`; and
        ``scaffold`` has `recognises` and `first_settings`.
    plots
        The module within `jobs.report` that has `plots` and `table`.
    noun
        What its results are counted in.
    """

    settings: type[Common]
    content: Content
    package: str
    plots: str
    noun: str

    def module(self, name: str) -> Any:
        return import_module(f"twinwatch.jobs.{self.package}.{name}")


KINDS = {
    "bearings": Kind(Bearings, VIBRATION, "bearings", "bearings", "block"),
    "actuator": Kind(Actuator, MOTION, "actuators", "actuators", "run"),
}
