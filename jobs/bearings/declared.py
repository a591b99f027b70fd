"""What the site file says of a bearings asset, in the terms that the models take."""

import re

import numpy as np

from twinwatch.hybrid.causal.graph import Graph, index_of
from twinwatch.hybrid.detection.diagnosis import DEFECTS, RIG_BEARING, Geometry
from twinwatch.hybrid.vibration.baseline import Period
from twinwatch.hybrid.vibration.review import Options
from twinwatch.jobs.bearings.settings import Bearings
from twinwatch.jobs.bearings.simulation import SHAFT_RPM
from twinwatch.jobs.errors import usage
from twinwatch.jobs.site.assets import Asset
from twinwatch.storage.formats.registry import FORMATS

_AXIS = r"(?i)(?<=\d)[xyzhva]$|(^|[ _.-])([xyzhv]|horizontal|vertical|axial|radial)$"


def graph_of(settings: Bearings, channels: tuple[str, ...]) -> Graph:
    links = settings.graph if isinstance(settings.graph, list) else None
    with usage("graph"):
        return Graph.build(channels, links, order=settings.order, self_lags=settings.self_lags)


def components_of(settings: Bearings, channels: tuple[str, ...]) -> dict[str, list[int]]:
    """The channels of each bearing. Unless told, names that differ only by an axis are one bearing."""
    with usage("components"):
        owner = {
            index_of(channel, channels): name
            for name, members in settings.components.items()
            for channel in members
        }
    stems = [re.sub(_AXIS, "", name) or "bearing" for name in channels]
    groups: dict[str, list[int]] = {}
    for number, (name, stem) in enumerate(zip(channels, stems, strict=True)):
        component = owner.get(number, stem if stems.count(stem) > 1 else name)
        groups.setdefault(component, []).append(number)
    return groups


def named_period(asset: Asset[Bearings]) -> Period | None:
    period = asset.settings.baseline
    if period is None or isinstance(period, int):
        return None
    return np.datetime64(asset.utc(period.start), "ns"), np.datetime64(asset.utc(period.end), "ns")


def options_of(asset: Asset[Bearings], channels: tuple[str, ...]) -> Options:
    settings, limits = asset.settings, np.full(len(channels), np.nan)
    if isinstance(settings.limit, dict):
        with usage("limit"):
            limits[[index_of(name, channels) for name in settings.limit]] = [
                *settings.limit.values()
            ]
    elif settings.limit:
        limits[:] = settings.limit
    baseline = settings.baseline if isinstance(settings.baseline, int) else named_period(asset)
    return Options(baseline, settings.threshold, limits, settings.machine_class)


def speeds_and_loads(asset: Asset[Bearings], times: np.ndarray) -> np.ndarray:
    """Speed in rpm and load at these times: from the period, else from the asset; else NaN."""
    settings = asset.settings
    built_in = SHAFT_RPM if settings.simulation else FORMATS[settings.format].rpm or np.nan
    values = np.tile([[settings.shaft_rpm or built_in], [np.nan]], len(times))
    for period in sorted(settings.conditions, key=lambda period: asset.utc(period.start)):
        for row, value in zip(values, (period.speed, period.load), strict=True):
            if value is not None:
                row[times.astype(np.int64) >= asset.utc(period.start)] = value
    return values


def defect_orders(settings: Bearings) -> np.ndarray:
    """How often each of `DEFECTS` strikes in a turn; NaN with no geometry."""
    bearing = FORMATS[settings.format].bearing
    built_in = RIG_BEARING if settings.simulation else bearing and Geometry(*bearing)
    geometry = settings.geometry or built_in
    return np.array(list(geometry.orders().values())) if geometry else np.full(len(DEFECTS), np.nan)
