"""What each channel has lately been like while it was calm. Drift and danger are measured from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from twinwatch.hybrid.detection.alarms import VIBRATION, Latch, new_latches

_LONGEST_STRETCH = 24  # recordings between two updates of a reference


@dataclass
class Lately:
    """The latest recordings that no episode covered, by (recording, channel, feature).

    Attributes
    ----------
    settled, count
        Those that a reference rests on, the latest last; and by channel, how many there have been.
    fresh, fresh_count
        Those of the stretch in progress, which settle when it ends.
    latches
        By channel, the episode that keeps a recording from counting as calm.
    recordings
        The numbers of the first recording that was shown, and of the latest; -1 before any.
    """

    settled: np.ndarray
    count: np.ndarray
    fresh: np.ndarray
    fresh_count: np.ndarray
    latches: np.ndarray
    recordings: np.ndarray

    @classmethod
    def starting_with(cls, values: np.ndarray, *, keep: int) -> Self:
        rows, channels, features = values.shape
        return cls(
            settled=np.pad(values, ((keep - rows, 0), (0, 0), (0, 0))),
            count=np.full(channels, rows),
            fresh=np.zeros((_LONGEST_STRETCH, channels, features), values.dtype),
            fresh_count=np.zeros(channels, int),
            latches=new_latches(channels),
            recordings=np.array([-1, -1]),
        )

    def of(self, channel: int) -> np.ndarray:
        """One channel's settled recordings (recording, feature)."""
        return self.settled[-self.count[channel] :, channel]

    def stretches(self, recording: np.ndarray, learnt: int) -> Iterator[tuple[slice, np.ndarray]]:
        """These blocks in stretches between two updates, each with a mask of its recordings' first.

        A reference that was `learnt` from fewer recordings is updated more often.
        """
        if not recording.size:
            return
        first, latest = self.recordings
        first = recording[0] if first < 0 else first
        size = np.clip(learnt // 6, 1, _LONGEST_STRETCH)
        previous = np.append(latest, recording[:-1])
        begins = (recording - first) // size != (previous - first) // size
        for start, stop in pairwise(np.unique([0, *np.flatnonzero(begins), recording.size])):
            if begins[start]:
                self._settle()
            yield slice(start, stop), recording[start:stop] != previous[start:stop]
        self.recordings[:] = first, recording[-1]

    def calm(
        self, channel: int, odd: np.ndarray, recording: np.ndarray, time: np.ndarray
    ) -> np.ndarray:
        """Which of a channel's next blocks lie in no episode."""
        with Latch.kept_in(self.latches[channel]) as latch:
            return ~latch.advance(odd, recording, time, VIBRATION)

    def add(self, channel: int, values: np.ndarray) -> None:
        held = self.fresh_count[channel]
        self.fresh[held : held + len(values), channel] = values
        self.fresh_count[channel] += len(values)

    def _settle(self) -> None:
        for channel in np.flatnonzero(self.fresh_count):
            new = self.fresh[: self.fresh_count[channel], channel]
            joined = np.concatenate([self.settled[:, channel], new])
            self.settled[:, channel] = joined[len(new) :]
        self.count += self.fresh_count
        self.fresh_count[:] = 0
