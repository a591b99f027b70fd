"""One pass of IMRNNS over a stretch of samples (the causal-twin paper's appendix)."""

import numpy as np

from twinwatch.hybrid.causal.lanes import WIDTH, least, load, splat, store, total
from twinwatch.hybrid.compiled import kernel

_FADE = 0.98  # of the recent peak power, each sample


@kernel
def learn(  # noqa: C901 (one loop, as its state must stay in registers)
    signals: np.ndarray,
    order: int,
    starts: np.ndarray,
    offsets: np.ndarray,
    network: tuple[np.ndarray, np.ndarray, np.ndarray],
    gain: float,
    rate: float,
    leak: float,
    every: int,
) -> int:
    """Update the hidden and output weights at each of the samples (sample, channel) after `order`.

    The last hidden unit is held at 1. It is the output layer's bias, and the hidden layer's by
    way of the context. Links ``starts[e]:starts[e + 1]`` explain channel e, and link q reads
    ``offsets[q]`` values on from the start of the sample `order` ago. The couplings of one sample
    in `every` are added, unit by unit, to the network's third array; their number is returned.
    """
    samples, channels = signals.shape
    # Numba aligns its own arrays, so that no row of these copies straddles a cache line.
    hidden_weights, output_weights, sums = network[0].copy(), network[1].copy(), network[2].copy()
    units = np.zeros((2, WIDTH), np.float32)
    units[:, -1] = 1
    context, bias = units[0], load(units, 1)
    zero, one = splat(0), splat(1)
    free = one - bias
    keep = one - splat(rate * leak) * free
    # An impulse must not overshoot: the step shrinks where the samples are extreme.
    limit = np.float32(0.25 * channels / (rate * max(offsets.size, channels)))
    energy, added = np.float32(0), 0

    # The simulation layer is linear, so each estimate is the hidden units times these mixtures.
    flat = signals.ravel()
    mixed = np.zeros((channels, WIDTH), np.float32)
    for e in range(channels):
        for q in range(starts[e], starts[e + 1]):
            store(mixed, e, load(mixed, e) + load(output_weights, q) * splat(flat[offsets[q]]))

    for t in range(order, samples):
        drive, other, power = zero, zero, np.float32(0)  # two sums, as one would wait on itself
        for c in range(channels):
            power += signals[t, c] ** 2
            drive = drive + load(hidden_weights, c) * splat(np.float32(gain) * signals[t, c])
        for j in range(0, WIDTH, 2):
            drive = drive + load(hidden_weights, channels + j) * splat(context[j])
            other = other + load(hidden_weights, channels + j + 1) * splat(context[j + 1])
        energy = max(power, energy * np.float32(_FADE))
        step = splat(np.float32(rate) * limit / max(limit, energy))

        # 2 / (1 + exp(-a)) - 1 = tanh(a / 2), by Lambert's continued fraction.
        half = zero - least(zero - least((drive + other) * splat(0.5), splat(3.6)), splat(3.6))
        square = half * half
        above = half * (splat(945) + square * (splat(105) + square))
        hidden = above / (splat(945) + square * (splat(420) + splat(15) * square)) * free + bias
        if t >= order + added * every:
            added += 1
            for q in range(offsets.size):
                store(sums, q, load(sums, q) + load(output_weights, q) * hidden)

        # One visit to each weight both updates it and mixes it for the next sample.
        now = np.uint64((t - order) * channels)
        following = np.uint64((min(t + 1, samples - 1) - order) * channels)
        back = zero
        for e in range(channels):
            error = step * (splat(signals[t, e]) - total(load(mixed, e) * hidden))
            back = back + error * load(mixed, e)
            push, even, odd = error * hidden, zero, zero
            for q in range(starts[e], starts[e + 1]):
                at = offsets[q]
                weights = load(output_weights, q) * keep + push * splat(flat[now + at])
                store(output_weights, q, weights)
                even, odd = odd, even + weights * splat(flat[following + at])
            store(mixed, e, even + odd)

        back = back * (one - hidden * hidden) * splat(0.5)
        for c in range(channels):
            value = splat(np.float32(gain) * signals[t, c])
            store(hidden_weights, c, load(hidden_weights, c) + back * value)
        for j in range(WIDTH):
            row = channels + j
            store(hidden_weights, row, load(hidden_weights, row) + back * splat(context[j]))
        store(units, 0, hidden)
    network[0][:], network[1][:], network[2][:] = hidden_weights, output_weights, sums
    return added
