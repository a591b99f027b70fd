"""The alternative to a whole run: two processes of pandas, statsmodels and SciPy.

usage: script.py FOLDER ORDER OUT.npy
"""

import sys
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import fft, signal, stats
from statsmodels.tsa.api import VAR

RATE = 20480  # Hz


def analyse(path):
    """A block's indicators by (channel, indicator), the RMS first."""
    block = pd.read_csv(path, sep="\t", header=None, dtype=float).to_numpy()
    residual = VAR(np.ascontiguousarray(block)).fit(int(sys.argv[2])).resid.T  # quicker by rows
    centred = np.ascontiguousarray((block - block.mean(axis=0)).T)
    bands = signal.welch(residual, nperseg=1024)[1][:, 1:].reshape(len(centred), 8, -1).sum(axis=2)
    hertz, power = signal.periodogram(centred, RATE, "hann")
    iso = (hertz >= 10) & (hertz <= 1000)
    velocity = 9806.65 * np.sqrt(hertz[1] * power[:, iso] @ (2 * np.pi * hertz[iso]) ** -2)
    octaves = hertz.searchsorted(2000 / 60 * 2 ** np.arange(-2.5, 4))
    lines = np.maximum.reduceat(power, octaves, axis=1)[:, :-1]
    envelope = np.abs(fft.rfft(np.abs(signal.hilbert(residual, len(block)))))[:, :1024]
    overall = centred.std(axis=1), stats.kurtosis(centred, axis=1), np.abs(centred).max(axis=1)
    return np.column_stack([*overall, velocity, bands, lines, envelope]).astype(np.float32)


if __name__ == "__main__":
    with Pool(2) as pool:
        np.save(sys.argv[3], pool.map(analyse, sorted(Path(sys.argv[1]).iterdir()), chunksize=2))
