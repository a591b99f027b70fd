"""Which channel may explain which, at what lag."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple, Self

import numpy as np

MAX_ORDER = 128
MAX_TERMS = 4096  # channels x (order + 1); a fit's memory grows with its square


def index_of(name: str, channels: Sequence[str]) -> int:
    """A channel's position, or an error that offers the nearest name."""
    if name not in channels:
        nearest = get_close_matches(name, channels, 1, 0)[0]
        raise ValueError(f"there is no channel {name!r}; the nearest is {nearest!r}")
    return channels.index(name)


def reach(links: np.ndarray) -> np.ndarray:
    """Whether a path of one or more links (effect, cause) leads from each cause to each effect."""
    for _ in range(len(links).bit_length()):
        further = links | (np.linalg.matrix_power(links.astype(np.float32), 2) > 0)
        if np.array_equal(further, links):
            break
        links = further
    return links


class Link(NamedTuple):
    """``B3->B1`` is a link at every lag, and ``B3->B1@0`` at one."""

    cause: str
    effect: str
    lag: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        cause, arrow, rest = text.partition("->")
        effect, at, lag = rest.partition("@")
        if not (arrow and cause.strip() and effect.strip()) or (at and not lag.strip().isdigit()):
            raise ValueError(f"{text!r} is not a link; write 'B3->B1', or 'B3->B1@1' for one lag")
        return cls(cause.strip(), effect.strip(), int(lag) if at else None)

    def locate(self, channels: Sequence[str], order: int) -> tuple[int, int, slice]:
        """This link's index into an (effect, cause, lag) array."""
        effect, cause = index_of(self.effect, channels), index_of(self.cause, channels)
        first = int(effect == cause)
        if self.lag is None:
            return effect, cause, slice(first, None)
        if not first <= self.lag <= order:
            raise ValueError(f"the lag of {self.cause}->{self.effect} must be {first} to {order}")
        return effect, cause, slice(self.lag, self.lag + 1)


@dataclass(frozen=True)
class Graph:
    """The links of a structural VAR.

    Attributes
    ----------
    mask
        True for each (effect, cause, lag) that is fitted.
    causal
        Whether the links are one DAG for the whole system. If not, they measure association.
    """

    channels: tuple[str, ...]
    mask: np.ndarray
    causal: bool

    @classmethod
    def build(
        cls,
        channels: Sequence[str],
        links: Sequence[str] | None = None,
        *,
        order: int = 1,
        self_lags: bool = False,
    ) -> Self:
        """The listed links, or the paper's graph: each channel explained by all the others."""
        count = len(channels)
        if not 0 <= order <= MAX_ORDER or count * (order + 1) > MAX_TERMS:
            raise ValueError(
                f"order {order} with {count} channels is past the limit: the order may be at most "
                f"{MAX_ORDER}, and channels x (order + 1) at most {MAX_TERMS}"
            )
        mask = np.full((count, count, order + 1), links is None)
        mask[range(count), range(count)] = self_lags & (np.arange(order + 1) > 0)
        for link in links or ():
            mask[Link.parse(link).locate(channels, order)] = True
        causal = links is not None and not reach(mask[..., 0]).diagonal().any()
        return cls(tuple(channels), mask, causal)

    @property
    def order(self) -> int:
        return self.mask.shape[2] - 1

    def among(self, kept: np.ndarray) -> "Graph":
        """The graph of the kept channels alone."""
        names = tuple(name for name, keep in zip(self.channels, kept, strict=True) if keep)
        return Graph(names, self.mask[np.ix_(kept, kept)], self.causal)
