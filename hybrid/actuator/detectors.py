"""The methods that can judge an actuator. A new one is a `fit`, an `apply` and a line here."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Detector:
    """Where a method's code is, which imports torch, and what else there is to know of it.

    Attributes
    ----------
    module, arguments
        The module with `fit` and `apply`, and what both take first.
    unit
        Of its scores.
    searchable
        Whether ``lstm_search`` chooses its network's shape.
    restarts
        Whether its reconstruction starts again from the measured state in each window.
    """

    module: str
    arguments: tuple[str, ...] = ()
    unit: str = "rad²"
    searchable: bool = False
    restarts: bool = False

    def call(self, function: str, *arguments: Any) -> Any:
        code = import_module(f"twinwatch.hybrid.actuator.{self.module}")
        return getattr(code, function)(*self.arguments, *arguments)


DEFAULT = "anchored"  # it decides the asset's health whenever it is among those chosen
STANDARD = "standard deviations"
DETECTORS = {
    DEFAULT: Detector("anchored", unit=STANDARD, restarts=True),
    "pilstm": Detector("published", ("pilstm",)),
    "physics": Detector("published", ("physics",)),
    "lstm": Detector("published", ("lstm",), searchable=True),
    "deep_sad": Detector("deep_sad", unit="squared distance"),
}
