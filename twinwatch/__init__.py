"""twinwatch's public functions. Each is imported when first used, so that importing this is quick."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_MODULES = {
    "jobs.ingest.append": ["append"],
    "jobs.site.demo": ["demo"],
    "jobs.errors": ["UsageError"],
    "jobs.night.export": ["export"],
    "jobs.night.run": ["run"],
    "jobs.site.scaffold": ["init"],
    "jobs.deploy.schedule": ["schedule"],
    "jobs.night.status": ["status"],
    "jobs.deploy.submit": ["submit"],
    "jobs.bearings.replay": ["replay"],
    "jobs.bearings.sweep": ["sweep"],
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
    "storage.archive.signals": ["open_signals"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'twinwatch' has no attribute {name!r}")
    return getattr(import_module(f"twinwatch.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
