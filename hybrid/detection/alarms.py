"""The one rule that turns scores into alarms, for every kind of asset. Nothing here looks ahead."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, fields
from typing import Self

import numpy as np
import xarray as xr

LEVELS = ("alarm", "danger")
_DAY = 86_400 * 10**9  # ns
_REMEMBERED = 2**62 - 1  # one bit for each of the latest recordings


@dataclass(frozen=True)
class Rule:
    """When odd recordings open an episode, and when it ends.

    Attributes
    ----------
    opens
        Pairs (k, n): an odd recording opens an episode if k of the last n are odd.
    clears_after
        Recordings in a row, none of which renewed the episode, that end it.
    clears_slowly
        (recordings, days): fewer do, if they are at least this many and span this long.
    any_renews
        Whether one odd recording renews an open episode. If not, it takes what opens one.
    """

    opens: tuple[tuple[int, int], ...]
    clears_after: int
    clears_slowly: tuple[int, float] | None = None
    any_renews: bool = False


CONFIRM = 3
VIBRATION = Rule(
    opens=((CONFIRM, CONFIRM), (12, 24), (15, 60)), clears_after=144, clears_slowly=(6, 14.0)
)


@dataclass
class Latch:
    """Where one level stands on one channel, after the blocks that it has been shown."""

    raised: int = 0
    history: int = 0  # a bit for each finished recording, the latest lowest: 1 if it was odd
    recording: int = -1  # the one in progress
    votes: int = 0  # its odd blocks less its other blocks
    quiet: int = 0  # recordings since the episode was last renewed
    renewed: int = 0  # when that was, in ns

    @classmethod
    @contextmanager
    def kept_in(cls, numbers: np.ndarray) -> Iterator[Self]:
        """The latch whose fields these are. They are brought up to date afterwards."""
        latch = cls(*numbers.tolist())
        yield latch
        numbers[:] = list(vars(latch).values())

    def advance(
        self, odd: np.ndarray, recording: np.ndarray, time: np.ndarray, rule: Rule
    ) -> np.ndarray:
        """Go on through these judged blocks, and say after each whether the episode is open.

        A recording counts once, and is odd if most of its blocks so far are.
        """
        raised = []
        fewest, days = rule.clears_slowly or (rule.clears_after, 0)
        times = time.astype("M8[ns]").astype(np.int64).tolist()
        for is_odd, number, now in zip(odd.tolist(), recording.tolist(), times, strict=True):
            if number != self.recording:
                self.history = (self.history << 1 | (self.votes > 0)) & _REMEMBERED
                self.recording, self.votes, self.quiet = number, 0, self.quiet + 1
            self.votes += 1 if is_odd else -1
            if self.votes > 0 and ((self.raised and rule.any_renews) or self._confirmed(rule)):
                self.raised, self.quiet, self.renewed = 1, 0, now
            elif self.quiet >= rule.clears_after or (
                self.quiet >= fewest and now - self.renewed >= days * _DAY
            ):
                self.raised = 0
            raised.append(self.raised)
        return np.array(raised, bool)

    def _confirmed(self, rule: Rule) -> bool:
        return any(
            (self.history % 2 ** (among - 1)).bit_count() + 1 >= needed
            for needed, among in rule.opens
        )


def new_latches(*shape: int) -> np.ndarray:
    """The fields (..., field) of latches that have been shown nothing."""
    return np.tile(astuple(Latch()), (*shape, 1))


def judge(
    scores: xr.Dataset,
    state: xr.DataArray | None = None,
    *,
    rule: Rule = VIBRATION,
    danger_rule: Rule = VIBRATION,
) -> tuple[xr.Dataset, xr.DataArray]:
    """Raise and clear alarms. A block that has no score neither raises nor clears one.

    Parameters
    ----------
    scores
        ``score`` along (time, channel), ``threshold``, and ``recording`` along time, which
        numbers the separate recordings. Optionally ``judged``, false for scores that are not to
        count, and ``severe``, true where a block calls for action now.
    state
        What an earlier call returned, to go on from its last block.
    rule, danger_rule
        For the two levels.

    Returns
    -------
    verdicts : xarray.Dataset
        ``judged``, ``alarm`` and ``danger`` along (time, channel). ``alarm`` stays true in danger.
    state : xarray.DataArray
        Whole numbers along (level, channel, field).
    """
    score = scores["score"].transpose("time", "channel")
    judged, odd = ~np.isnan(score.values), (score.variable > scores.variables["threshold"]).values

    def mask(name: str, otherwise: bool) -> np.ndarray:
        given = scores.variables.get(name, xr.Variable((), otherwise))
        return given.set_dims(score.sizes).values

    judged &= mask("judged", True)
    evidence = odd, odd & mask("severe", False)
    recording, time = scores["recording"].values, scores["time"].values
    memory = new_latches(len(LEVELS), score.shape[1]) if state is None else state.values.copy()
    raised = np.zeros((len(LEVELS), *score.shape), bool)
    for level, level_rule in enumerate((rule, danger_rule)):
        for channel, counts in enumerate(judged.T):
            with Latch.kept_in(memory[level, channel]) as latch:
                before = bool(latch.raised)
                after = latch.advance(
                    evidence[level][counts, channel], recording[counts], time[counts], level_rule
                )
            raised[level, :, channel] = np.append(before, after)[np.cumsum(counts)]
    flags = {"judged": judged, "alarm": raised[0] | raised[1], "danger": raised[1]}
    verdicts = xr.Dataset({name: (score.dims, flag) for name, flag in flags.items()}, score.coords)
    names = {"level": list(LEVELS), "field": [field.name for field in fields(Latch)]}
    return verdicts, xr.DataArray(memory, names, ("level", "channel", "field"))


def episodes(alarm: np.ndarray) -> np.ndarray:
    """The (start, stop) of each run of true values."""
    return np.flatnonzero(np.diff(alarm, prepend=False, append=False)).reshape(-1, 2)


def last_start(flags: np.ndarray) -> int:
    """Where the last run of true values starts."""
    return int(episodes(flags)[-1, 0])
