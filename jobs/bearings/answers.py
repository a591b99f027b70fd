"""A sweep's results in a few lines."""

import math
from collections.abc import Iterator

import numpy as np
import xarray as xr

from twinwatch.hybrid.causal.prescription import prescribe
from twinwatch.jobs.errors import UsageError
from twinwatch.jobs.words import counted

_RECENT = 144  # blocks


def parse_target(text: str) -> tuple[str, float]:
    channel, _, level = text.rpartition("=")
    try:
        return channel.strip(), float(level)
    except ValueError:
        raise UsageError(f"{text!r} is not a target such as B1=0.2") from None


def describe(results: xr.Dataset, target: tuple[str, float] | None) -> Iterator[str]:
    """Each channel's range over the scenarios, and the answer to a target."""
    verdict = results["verdict"]
    yield f"{counted(math.prod(verdict.shape[:-1]), 'scenario')} over {counted(results.sizes['time'], 'block')}. This shows {results.attrs['shows']}."
    if "counterfactual_rms" not in results:
        return
    recent = results["counterfactual_rms"][-_RECENT:]
    unit = recent.attrs["units"]
    yield f"Mean RMS over the last {counted(len(recent), 'block')}:"
    for number, name in enumerate(results["channel"].values):
        words = set(np.unique(verdict[..., number].values).tolist())
        means = np.ma.masked_invalid(recent[..., number].values).mean(axis=0)
        shown = words & {"causal", "association", "as measured"} and np.ma.count(means)
        span = (
            " to ".join(
                dict.fromkeys(f"{value:.4g}" for value in (np.ma.min(means), np.ma.max(means)))
            )
            + f" {unit}, "
            if shown
            else ""
        )
        yield f"  {name}: {span}{' or '.join(sorted(words))}"
    if target:
        answer = prescribe(results, *target)
        closest = (
            ", ".join(f"{step} {value:g}" for step, value in answer.attrs["closest"].items())
            or "the only one"
        )
        yield f"{int(answer['under'].sum()):,} of them keep {target[0]} under {target[1]:g} {unit} throughout. Closest to it: {closest}."
    yield f"Saved in {results.attrs['store']}"
