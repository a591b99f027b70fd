"""A simulated bearing rig with known couplings, and a defect that can be planted in it."""

from dataclasses import dataclass, field

import numpy as np

from twinwatch.hybrid.compiled import kernel
from twinwatch.hybrid.detection.diagnosis import RIG_BEARING


def chain(channels: int, gain: float = 0.6) -> np.ndarray:
    """Couplings (effect, cause, lag) by which each bearing shakes the next."""
    return np.eye(channels, k=-1)[..., None] * np.array([gain, -0.25 * gain])


@kernel
def propagate(coupling: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Run a structural VAR from rest on noise of shape (channel, sample).

    At lag 0, a cause must come before its effect in the order of channels.
    """
    signals = noise.copy()
    for t in range(noise.shape[1]):
        for effect in range(len(noise)):
            for cause in range(len(noise)):
                for lag in range(min(t + 1, coupling.shape[2])):
                    signals[effect, t] += coupling[effect, cause, lag] * signals[cause, t - lag]
    return signals


@dataclass(frozen=True)
class Rig:
    """Bearings on one shaft, each with its own noise and the shaft's first three harmonics."""

    coupling: np.ndarray = field(default_factory=lambda: chain(4))
    rate: float = 8192.0  # Hz
    samples: int = 4096
    level: float = 0.05  # g, the RMS of each bearing's own noise
    tone: float = 0.4  # the first harmonic's amplitude, as a share of that
    faulty: int = 1
    defect: str = "outer race"

    @property
    def channels(self) -> list[str]:
        return [f"B{number + 1}" for number in range(len(self.coupling))]

    def noise(self, seed: int, *, severity: float = 0.0, shaft_rpm: float = 1800.0) -> np.ndarray:
        """What each bearing adds in one block. `severity` is the defect's RMS over the noise's."""
        random = np.random.default_rng(seed)
        turns = np.arange(self.samples) / self.rate * shaft_rpm / 60
        noise = random.laplace(0, 0.5**0.5, (len(self.coupling), self.samples))
        for harmonic in (1, 2, 3):
            phase = random.random((len(noise), 1))
            noise += self.tone / harmonic**0.5 * np.sin(2 * np.pi * (harmonic * turns + phase))
        if severity:
            noise[self.faulty] += severity * self._impacts(turns, random)
        return self.level * noise

    def block(self, seed: int, *, severity: float = 0.0, shaft_rpm: float = 1800.0) -> np.ndarray:
        """One block of shape (channel, sample), in g."""
        return propagate(self.coupling, self.noise(seed, severity=severity, shaft_rpm=shaft_rpm))

    def _impacts(self, turns: np.ndarray, random: np.random.Generator) -> np.ndarray:
        orders = RIG_BEARING.orders()
        strikes = np.diff(np.floor(turns * orders[self.defect] + random.random()), prepend=0) > 0
        # A defect that rotates passes in and out of the loaded zone.
        passing = {"inner race": 1.0, "roller": orders["cage"]}.get(self.defect, 0.0)
        force = (1 + 0.5 * np.cos(2 * np.pi * passing * turns)) * random.normal(1, 0.1, turns.size)
        ring = np.exp(-np.arange(64) / 8) * np.sin(2 * np.pi * 0.3 * np.arange(64))
        impacts = np.convolve(strikes * force, ring)[: turns.size]
        return impacts / max(impacts.std(), 1e-12)
