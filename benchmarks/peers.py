"""What a user would write without twinwatch. The tests use these as oracles, too."""

import numpy as np


def elman_in_torch(signals, mask, hidden_weights, output_weights, *, gain, rate, leak):
    """IMRNNS by autograd. Yields each sample's couplings, and the weights after learning from it."""
    import torch

    effect, cause, lag = (torch.tensor(index) for index in np.nonzero(mask))
    y = torch.tensor(signals)
    first, second = (torch.tensor(w, requires_grad=True) for w in (hidden_weights, output_weights))
    one = torch.ones(1, dtype=y.dtype)
    context = torch.cat([torch.zeros(first.shape[1] - 1, dtype=y.dtype), one])
    keep = torch.cat([(1 - rate * leak) * one.expand(first.shape[1] - 1), one])
    for t in range(mask.shape[2] - 1, y.shape[1]):
        drive = torch.cat([gain * y[:, t], context]) @ first
        hidden = torch.cat([2 / (1 + torch.exp(-drive[:-1])) - 1, one])
        couplings = second @ hidden
        estimate = torch.zeros_like(y[:, t]).index_add(0, effect, couplings * y[cause, t - lag])
        gradients = torch.autograd.grad(((y[:, t] - estimate) ** 2).sum() / 2, (first, second))
        with torch.no_grad():
            first -= rate * gradients[0]
            second.mul_(keep).sub_(rate * gradients[1])
        context = hidden.detach()
        yield couplings.detach().numpy(), first.detach().numpy(), second.detach().numpy()


def dowhy_chain(frame, coupling):
    """DoWhy's model of instantaneous links with these known couplings (effect, cause)."""
    import networkx
    from dowhy import gcm
    from dowhy.gcm.ml.regression import create_linear_regressor_with_given_parameters

    gcm.config.disable_progress_bars()
    names = list(frame)
    graph = networkx.DiGraph(
        [(names[c], names[e]) for e, c in zip(*np.nonzero(coupling), strict=True)]
    )
    model = gcm.InvertibleStructuralCausalModel(graph)
    for name, row in zip(names, coupling, strict=True):
        parents = [names.index(parent) for parent in sorted(graph.predecessors(name))]
        linear = create_linear_regressor_with_given_parameters(row[parents])
        model.set_causal_mechanism(
            name, gcm.AdditiveNoiseModel(linear) if parents else gcm.EmpiricalDistribution()
        )
    gcm.fit(model, frame)
    return model


def gem_motor(motor, speed, step):
    """gym-electric-motor's environment for the same motor, held at a speed, on a 48 V supply."""
    import gym_electric_motor as gem
    from gym_electric_motor.physical_systems import ConstantSpeedLoad

    parameters = {
        "p": int(motor.pole_pairs), "l_d": motor.inductance, "l_q": motor.inductance,
        "r_s": motor.resistance, "psi_p": motor.back_emf / motor.pole_pairs, "j_rotor": 2e-3,
    }  # fmt: skip
    environment = gem.make(
        "Cont-CC-PMSM-v0", tau=step, constraints=(), visualization=(), supply={"u_nominal": 48.0},
        motor={"motor_parameter": parameters}, load=ConstantSpeedLoad(omega_fixed=speed),
    )  # fmt: skip
    system = environment.unwrapped.physical_system
    system.reset()
    return system


def pilstm_in_torch(states, positions):
    """The published training, given the physics layer's states, which need computing only once."""
    import torch
    from torch import nn

    x, y = (torch.tensor(a / positions.std(), dtype=torch.float32) for a in (states, positions))
    lstm = nn.LSTM(2, 10, batch_first=True)
    head = nn.Sequential(nn.Linear(10, 10), nn.ReLU(), nn.Linear(10, 5), nn.ReLU(), nn.Linear(5, 1))
    optimiser = torch.optim.Adam([*lstm.parameters(), *head.parameters()], 0.01, fused=True)
    for _ in range(250):
        optimiser.zero_grad()
        loss = nn.functional.mse_loss(head(lstm(x)[0])[..., 0], y)
        loss.backward()
        optimiser.step()
    return float(loss.detach().sqrt() * positions.std())
