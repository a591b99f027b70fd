"""twinwatch's public functions. Each is imported when first used, so that importing this is quick."""

from importlib import import_module
from typing import Any

from jobs import __version__ as __version__

_MODULES = {
    "jobs.append": ["append"],
    "jobs.demo": ["demo"],
    "jobs.errors": ["UsageError"],
    "jobs.export": ["export"],
    "jobs.run": ["run"],
    "jobs.scaffold": ["init"],
    "jobs.schedule": ["schedule"],
    "jobs.status": ["status"],
    "jobs.submit": ["submit"],
    "jobs.sweep": ["replay", "sweep"],
    "jobs.report.actuators": ["plot_friction", "plot_reconstruction", "plot_roc", "plot_runs"],
    "jobs.report.spectra": ["plot_envelope", "plot_spectra", "plot_time_frequency"],
    "jobs.report.trends": ["plot_blame", "plot_forecast", "plot_indicators", "plot_score"],
    "jobs.report.twin": ["plot_couplings", "plot_twin"],
    "hybrid.causal.couplings": ["fit_couplings"],
    "hybrid.causal.discovery": ["discover_graph"],
    "hybrid.causal.prescription": ["prescribe"],
    "hybrid.detection.alarms": ["judge"],
    "hybrid.vibration.conditions": ["find_conditions"],
    "hybrid.vibration.measure": ["measure"],
    "hybrid.vibration.normal": ["learn", "score"],
    "hybrid.vibration.watch": ["watch"],
    "storage.signals": ["open_signals"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'twinwatch' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
