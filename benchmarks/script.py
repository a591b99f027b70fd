"""The alternative to a whole run: two processes of pandas, statsmodels and SciPy.

usage: script.py FOLDER ORDER OUT.npy
"""

import sys
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import fft, signal
from statsmodels.tsa.api import VAR


def analyse(path):
    block = pd.read_csv(path, sep="\t", header=None, dtype=float).to_numpy()
    residual = VAR(np.ascontiguousarray(block)).fit(int(sys.argv[2])).resid  # quicker by rows
    spectrum = signal.welch(block.T, nperseg=1024)[1]
    envelope = np.abs(fft.rfft(np.abs(signal.hilbert(residual.T, len(block)))))[:, :1024]
    return np.column_stack([block.std(axis=0), spectrum, envelope]).astype(np.float32)


if __name__ == "__main__":
    with Pool(2) as pool:
        np.save(sys.argv[3], pool.map(analyse, sorted(Path(sys.argv[1]).iterdir()), chunksize=2))
