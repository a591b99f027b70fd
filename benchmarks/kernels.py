"""Each model through its Python function, beside its peer, on one core."""

import itertools
from collections import deque
from functools import cache

import numpy as np
import pandas as pd
from statsmodels.tsa.api import VAR

import twinwatch
from benchmarks import peers
from benchmarks.measure import call, data, versus
from benchmarks.trials import as_signals, planted_graph
from twinwatch.hybrid.actuator import methods, physics_layer
from twinwatch.hybrid.actuator.plant import Windings
from twinwatch.hybrid.actuator.runs import Motor, Run, Setup
from twinwatch.hybrid.actuator.simulator import simulate
from twinwatch.hybrid.causal import counterfactual, moments
from twinwatch.hybrid.causal.graph import Graph
from twinwatch.hybrid.causal.imrnns import INPUT_GAIN, LEAK, Network
from twinwatch.hybrid.causal.interventions import Intervention
from twinwatch.hybrid.causal.power import power
from twinwatch.hybrid.causal.rig import Rig, chain


@cache
def _test2():
    files = sorted((data() / "ims/2nd_test").iterdir())[:982]
    return np.array([np.loadtxt(file).T for file in files], order="C")


def _inputs():
    """A name, blocks, an order, and how many of the blocks a slow peer is timed on."""
    wide = np.array([Rig(chain(32), samples=20480).block(seed) for seed in range(16)])
    yield "8 blocks", _test2()[:8], 1, 8
    yield "Test 2", _test2(), 1, 100
    yield "Test 2, order 32", _test2(), 32, 10
    yield "32 channels, 16 blocks", wide, 1, 8
    yield "32 channels, 16 blocks, order 32", wide, 32, 1


def couplings():
    for name, blocks, order, few in _inputs():
        signals = as_signals(blocks)
        names = signals.channel.values
        theirs = call(
            lambda: [VAR(block.T.copy()).fit(order).coefs for block in blocks[:few]]
        ).scaled(len(blocks) / few)
        links = [
            f"{a}->{b}@{lag}" for a, b, lag in itertools.product(names, names, range(1, order + 1))
        ]
        alike = twinwatch.fit_couplings(
            signals.isel(time=[0]), graph=links, order=order, imrnns=False
        )
        np.testing.assert_allclose(
            alike.coupling_exact[..., 1:], theirs.value[0].transpose(1, 2, 0), atol=1e-4
        )
        versus(
            f"Exact couplings: {name}",
            "statsmodels",
            call(lambda: twinwatch.fit_couplings(signals, order=order, imrnns=False)),
            theirs,
        )

        ours = call(lambda: twinwatch.fit_couplings(signals, order=order))
        versus(f"IMRNNS: {name}", "statsmodels", ours, theirs)
        network = Network(Graph.build(names, order=order), blocks[0].std(axis=1))
        y = (blocks[0, :, : 1000 + order] / network.scale[:, None]).astype(np.float32)
        state = (y, network.graph.mask, network.hidden, network.output)
        eager = call(
            lambda: deque(
                peers.elman_in_torch(*state, gain=INPUT_GAIN, rate=network.rate, leak=LEAK), 1
            )
        )
        versus(f"IMRNNS: {name}", "eager torch", ours, eager.scaled(blocks[:, 0].size / 1000))


def counterfactuals():
    """From samples, so the moments are counted. `whole.sweeps` times the archive's path."""
    from dowhy import gcm

    for channels, order in ((4, 1), (4, 32), (32, 1), (32, 32)):
        rig = Rig(chain(channels)[..., :1], samples=20480)
        blocks = [rig.block(seed) for seed in range(16)]
        coupling = np.pad(rig.coupling, ((0, 0), (0, 0), (0, order)))
        twin = counterfactual.Twin(
            Graph(tuple(rig.channels), coupling != 0, True),
            coupling,
            coupling,
            np.ones((channels, 65)),
        )

        def sweep():
            products = np.array(
                [moments.block_moments(block.astype(np.float32)) for block in blocks]
            )
            altered = counterfactual.alter(twin, [Intervention.parse("scale B1->B2 0:1:100")])
            return power([altered], products)

        frame = pd.DataFrame(blocks[0].T, columns=rig.channels)
        model, ours = peers.dowhy_chain(frame, rig.coupling[..., 0]), call(sweep)
        theirs = call(
            lambda: gcm.counterfactual_samples(model, {"B1": lambda _: 0}, frame)[
                rig.channels
            ].std()
        )
        np.testing.assert_allclose(
            (ours.value[0, 0] ** 0.5 * frame.std())[1:], theirs.value[1:], rtol=0.01
        )
        versus(
            f"100 scenarios, 16 blocks, {channels} channels, order {order}",
            "DoWhy",
            ours,
            theirs.scaled(1600),
        )


def discovery():
    from lingam import VARLiNGAM

    cases = [
        ("planted, 24,000 samples", planted_graph(0)[1], 1),
        ("9 blocks of Test 2", _test2()[:9], 1),
        ("9 blocks of Test 2, order 32", _test2()[:9], 32),
        ("planted, 32 channels", planted_graph(0, 32)[1], 1),
    ]
    for name, blocks, order in cases:
        ours = call(lambda: twinwatch.discover_graph(as_signals(blocks), max_order=max(order, 8)))
        theirs = call(
            lambda: (
                VARLiNGAM(lags=order, criterion=None, prune=False)
                .fit(np.hstack(blocks).T)
                .adjacency_matrices_
            )
        )
        if name.startswith("planted"):
            np.testing.assert_allclose(
                ours.value.coupling, theirs.value.transpose(1, 2, 0), atol=0.1
            )
        versus(f"Discovery: {name}", "lingam", ours, theirs)


def actuator():
    files = sorted((data() / "actuator/gem/healthy").iterdir())[:30]
    runs, setup = (
        [
            Run.of(
                {name: column.to_numpy() for name, column in pd.read_csv(file).iloc[:, 1:].items()}
            )
            for file in files
        ],
        Setup(Motor(3, 0.36, 2e-3), 100.0),
    )
    constants = np.array([3, 0.36, 2e-3, 0, 5e-3, 0.04])
    states = np.array(
        [
            physics_layer.integrate(run.current_vector(), 0.0, 0.0, constants, 0.01, 1)
            for run in runs
        ]
    )
    ours = call(lambda: methods.fit("anchored", runs, setup))
    theirs = call(lambda: peers.pilstm_in_torch(states, np.array([run.position for run in runs])))
    assert (
        methods.rmse(runs[0], methods.apply("anchored", ours.value, runs[0], setup)) < theirs.value
    )
    versus("Training `anchored`: 30 runs", "published recipe", ours, theirs)

    system, voltage = peers.gem_motor(Windings(), 15.0, 1e-4), np.array([0.2, -0.1, -0.1])
    theirs = call(lambda: [system.simulate(voltage) for _ in range(5000)]).scaled(100)
    versus(
        "Simulation: 50 s at 0.1 ms", "gym-electric-motor", call(lambda: simulate("run")), theirs
    )
