"""Given the dates of failures: how early, and how cleanly, each indicator warned."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from twinwatch.hybrid.detection.alarms import CONFIRM, VIBRATION, episodes
from twinwatch.hybrid.detection.auc import auc


def three_sigma(values: np.ndarray, baseline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The usual rule, on values (block, channel): three deviations up, three blocks running.

    Returns each block's largest deviation, and whether any channel is in an episode. Episodes
    clear as the twin's do, so that false alarms are counted alike.
    """
    deviations = (values - np.nanmean(baseline, axis=0)) / np.maximum(
        np.nanstd(baseline, axis=0), 1e-30
    )
    above = np.pad(deviations > 3, ((CONFIRM - 1, 0), (0, 0)))
    confirmed = np.any(np.all(sliding_window_view(above, CONFIRM, axis=0), axis=2), axis=1)
    held = np.convolve(confirmed, np.ones(VIBRATION.clears_after, bool))[: len(values)]
    return np.fmax.reduce(deviations, axis=1), held


def judge(
    hours: np.ndarray, score: np.ndarray, alarm: np.ndarray, horizon: float
) -> tuple[float, int, float]:
    """Lead time in hours, false alarms and AUC, from blocks that are `hours` before a failure.

    An episode that reaches into the last `horizon` hours is a warning, and the earliest gives the
    lead time. One that ends sooner is false. The AUC tells those hours' blocks from earlier ones.
    """
    spans = episodes(alarm)
    warned = hours[spans[:, 1] - 1] <= horizon
    lead = hours[spans[warned, 0]].max() if warned.any() else np.nan
    return float(lead), int((~warned).sum()), auc(score[hours > horizon], score[hours <= horizon])
