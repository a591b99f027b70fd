"""One pass of IMRNNS over a stretch of samples (the causal-twin paper's appendix)."""

import numpy as np

from hybrid.causal.lanes import WIDTH, least, load, splat, store, total
from hybrid.compiled import kernel


@kernel
def learn(
    signals: np.ndarray,
    first: int,
    stop: int,
    starts: np.ndarray,
    offsets: np.ndarray,
    network: tuple[np.ndarray, np.ndarray, np.ndarray],
    gain: float,
    rate: float,
    leak: float,
) -> None:
    """Update the weights at each sample from `first` to `stop`, and add the couplings to `sums`.

    The last hidden unit is held at 1. It is the output layer's bias, and the hidden layer's by
    way of the context. Links ``starts[e]:starts[e + 1]`` explain channel e, and link q reads the
    flattened signals at ``t + offsets[q]``. A row of `sums` adds up to a link's summed coupling.
    """
    channels, samples = signals.shape
    # Numba aligns its own arrays, so that no row of these copies straddles a cache line.
    hidden_weights, output_weights, sums = network[0].copy(), network[1].copy(), network[2].copy()
    flat = signals.ravel()
    units = np.zeros((2, WIDTH), np.float32)
    units[:, -1] = 1
    context, bias = units[0], load(units, 1)
    zero, one = splat(0), splat(1)
    free = one - bias
    keep = one - splat(rate * leak) * free
    # An impulse must not overshoot: the step shrinks where the samples are extreme.
    limit = np.float32(0.25 * channels / (rate * max(offsets.size, channels)))
    energy, fade = np.float32(0), np.float32(0.98)

    for t in range(first, stop):
        drive, now = zero, np.float32(0)
        for c in range(channels):
            value = flat[np.uint64(c * samples + t)]
            now += value * value
            drive = drive + load(hidden_weights, c) * splat(np.float32(gain) * value)
        other = zero  # two sums, as one would wait on itself
        for j in range(0, WIDTH, 2):
            drive = drive + load(hidden_weights, channels + j) * splat(context[j])
            other = other + load(hidden_weights, channels + j + 1) * splat(context[j + 1])
        drive = drive + other
        energy = max(now, energy * fade)
        step = splat(np.float32(rate) * limit / max(limit, energy))

        # 2 / (1 + exp(-a)) - 1 = tanh(a / 2), by Lambert's continued fraction.
        half = zero - least(zero - least(drive * splat(0.5), splat(3.6)), splat(3.6))
        square = half * half
        above = half * (splat(945) + square * (splat(105) + square))
        hidden = above / (splat(945) + square * (splat(420) + splat(15) * square)) * free + bias

        back = zero
        for e in range(channels):
            # The simulation layer is linear: its derivative by a coupling is that link's input.
            mixed = zero
            for q in range(starts[e], starts[e + 1]):
                mixed = mixed + load(output_weights, q) * splat(flat[np.uint64(t + offsets[q])])
            error = step * (splat(flat[np.uint64(e * samples + t)]) - total(mixed * hidden))
            back = back + error * mixed
            push = error * hidden
            for q in range(starts[e], starts[e + 1]):
                weights = load(output_weights, q)
                store(sums, q, load(sums, q) + weights * hidden)
                cause = splat(flat[np.uint64(t + offsets[q])])
                store(output_weights, q, weights * keep + push * cause)

        back = back * (one - hidden * hidden) * splat(0.5)
        for c in range(channels):
            value = np.float32(gain) * flat[np.uint64(c * samples + t)]
            store(hidden_weights, c, load(hidden_weights, c) + back * splat(value))
        for j in range(WIDTH):
            row = channels + j
            store(hidden_weights, row, load(hidden_weights, row) + back * splat(context[j]))
        store(units, 0, hidden)
    network[0][:], network[1][:], network[2][:] = hidden_weights, output_weights, sums
