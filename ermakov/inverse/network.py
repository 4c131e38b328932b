"""The Project 2 network: an MLP for V, one for each state, and trainable energies.

The states are orthonormalized by the Gram-Schmidt process. Adam minimizes a weighted sum of the
data misfit, the residual of −ψₙ″/2 + Vψₙ = Eₙψₙ by finite differences, and regularization terms.
docs/project2.md describes its origin.

One network is too small to outweigh torch's overhead for each operation, so several can train as
one *batch*. Each tensor then has a leading axis of networks, in addition to the documented shape.
"""

from collections.abc import Callable, Sequence
from copy import copy
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks
from torch import Tensor

from ermakov.core.arrays import Array
from ermakov.inverse.network_config import NetworkConfig
from ermakov.numerics.points import compute_trapezoid_weights

EPSILON = 1e-8  # keeps denominators positive
WARMUP_FRACTION = 0.05  # fraction of the epochs over which the learning rate rises
RECORD_COUNT = 100  # the approximate length of a loss history


class NetworkOutputs(NamedTuple):
    """The outputs of a `PotentialNetwork` on its grid."""

    potential: Tensor  # (points,)
    raw_states: Tensor  # (states, points)
    states: Tensor  # (states, points), orthonormal
    energies: Tensor  # (states,)


def orthonormalize_states(raw_states: Tensor, weights: Tensor) -> Tensor:
    """Apply Gram-Schmidt to the rows of `raw_states`, with the quadrature `weights`."""
    states: list[Tensor] = []
    for psi in raw_states.unbind(-2):
        for lower_state in states:
            psi = psi - (weights * lower_state * psi).sum(-1, keepdim=True) * lower_state
        states.append(psi * ((weights * psi.square()).sum(-1, keepdim=True) + EPSILON).rsqrt())
    return torch.stack(states, dim=-2)


class PotentialNetwork:
    """The MLPs for V and the states, with ħ = m = 1, stacked for batched matrix products.

    Parameters
    ----------
    x
        A uniform grid, shape (points,).
    energies
        The measured energies, shape (states,).
    config, seed
        The hyperparameters, and the seed of the initial weights.
    """

    def __init__(self, x: Array, energies: Array, config: NetworkConfig, seed: int) -> None:
        self.config = config
        self.dx = float(x[1] - x[0])
        self.x = _to_tensor(x)
        self.weights = _to_tensor(compute_trapezoid_weights(x))
        rng = np.random.default_rng(seed)
        state_count = len(energies)
        # A layer's last row is its bias.
        self.layers = [
            _to_tensor(rng.uniform(-1, 1, (1 + state_count, fan_in + 1, fan_out)) / np.sqrt(fan_in))
            for fan_in, fan_out in pairwise([1, config.width, config.width, 1])
        ]
        if config.energy_start == "linspace":
            energies = np.linspace(0.5, state_count - 0.5, state_count)
        self.scaled_energies = _to_tensor(energies / config.energy_gain)

    @staticmethod
    def stack_networks(networks: Sequence[PotentialNetwork]) -> PotentialNetwork:
        """Return a batch with copies of `networks`, which share their grid and `config`."""
        batch = copy(networks[0])
        layer_groups = zip(*(network.layers for network in networks), strict=True)
        batch.layers = [torch.stack(layers).detach() for layers in layer_groups]
        batch.scaled_energies = torch.stack([each.scaled_energies for each in networks]).detach()
        return batch

    @property
    def parameters(self) -> dict[str, Tensor]:
        """The trainable tensors, by the names under which they are stored."""
        layers = {f"layer{depth}": layer for depth, layer in enumerate(self.layers)}
        return layers | {"energies": self.scaled_energies}

    def copy_as_float64(self) -> PotentialNetwork:
        """Return a detached float64 copy for evaluation."""
        network = copy(self)
        network.x = self.x.double()
        network.weights = self.weights.double()
        network.layers = [layer.detach().double() for layer in self.layers]
        network.scaled_energies = self.scaled_energies.detach().double()
        return network

    def __call__(self) -> NetworkOutputs:
        """Evaluate V, the states and the energies on the grid."""
        mlp_shape = self.layers[0].shape[:-2]
        h = self.x[None, :, None].expand(mlp_shape.numel(), -1, -1)
        for depth, layer in enumerate(self.layers):
            matrices = layer.flatten(end_dim=-3)
            h = torch.baddbmm(matrices[:, -1:], h.tanh() if depth else h, matrices[:, :-1])
        h = h.view(*mlp_shape, -1)
        raw_states = h[..., 1:, :]
        V = self.config.potential_gain * h[..., 0, :]
        states = orthonormalize_states(raw_states, self.weights)
        return NetworkOutputs(V, raw_states, states, self.config.energy_gain * self.scaled_energies)

    def compute_second_derivative(self, values: Tensor) -> Tensor:
        """Apply the three-point stencil along the last axis of `values`, at the interior points."""
        return values.diff(2) / self.dx**2

    def compute_residual(self, outputs: NetworkOutputs) -> Tensor:
        """Compute −ψₙ″/2 + (V − Eₙ)ψₙ for `outputs`, with shape (states, points − 2)."""
        psi = outputs.states
        V_minus_E = outputs.potential[..., None, 1:-1] - outputs.energies[..., None]
        return -self.compute_second_derivative(psi) / 2 + V_minus_E * psi[..., 1:-1]

    def compute_losses(self, densities: Tensor, energies: Tensor) -> dict[str, Tensor]:
        """Compute the unweighted loss terms by name, for measured `densities` and `energies`."""
        outputs = self()
        V = outputs.potential
        psi = outputs.states
        E = outputs.energies
        interior_V = V[..., 1:-1]
        if self.config.broadcast_fault:
            # The mean over all pairs (Vᵢ, ψⱼ) depends on V only through its mean and variance.
            averaged = outputs._replace(potential=interior_V.mean(-1, keepdim=True).expand_as(V))
            variance_term = interior_V.var(-1, correction=0) * _average_squares(psi[..., 1:-1])
            physics = _average_squares(self.compute_residual(averaged)) + variance_term
        else:
            physics = _average_squares(self.compute_residual(outputs))
        roughness = self.compute_second_derivative(V).square()
        if self.config.smoothness == "relative":
            roughness = roughness / (EPSILON + interior_V.square())
        return {
            "data": _average_squares(psi.square() - densities) + (E - energies).square().mean(-1),
            "physics": physics,
            "smoothness": roughness.mean(-1),
            "state_smoothness": _average_squares(self.compute_second_derivative(psi)),
            "order": (-E.diff()).relu().square().sum(-1) / max(E.shape[-1] - 1, 1),
            "ends": _average_squares(psi[..., [0, -1]]),
        }


class LossHistory(NamedTuple):
    """The losses that `train_networks` records for one network."""

    epochs: list[int]
    terms: dict[str, list[float]]  # the weighted loss terms at `epochs`, by name
    diverged: bool


def train_networks(
    networks: Sequence[PotentialNetwork], densities: Array, energies: Array
) -> list[LossHistory]:
    """Fit the states to signed √ρ, then minimize the weighted sum of the losses with Adam.

    Parameters
    ----------
    networks
        The networks to train in place, as their common `config` specifies.
    densities, energies
        The normalized densities on the grid, shape (networks, states, points), and the energies,
        shape (networks, states).

    Returns
    -------
    list of LossHistory
        One for each network. `diverged` is true if a non-finite gradient stopped its training.
    """
    config = networks[0].config
    targets = (_to_tensor(densities), _to_tensor(energies))
    names = PotentialNetwork.stack_networks(networks).compute_losses(*targets)
    weights = {name: weight for name in names if (weight := getattr(config, f"{name}_weight"))}
    histories = [LossHistory([], {name: [] for name in weights}, False) for _ in networks]
    record_interval = max(config.epochs // RECORD_COUNT, 1)

    def compute_loss(batch: PotentialNetwork, epoch: int) -> Tensor:
        losses = batch.compute_losses(*targets)
        ramp = min(1, epoch / (config.physics_ramp * config.epochs)) if config.physics_ramp else 1
        ramped_weights = weights | {"physics": weights["physics"] * ramp**2}
        terms = torch.stack([weight * losses[name] for name, weight in ramped_weights.items()], -1)
        if epoch % record_interval == 0:
            for history, values in zip(histories, terms.tolist(), strict=True):
                if np.isfinite(values).all():
                    history.epochs.append(epoch)
                    for name, value in zip(weights, values, strict=True):
                        history.terms[name].append(value)
        return terms.sum()

    psi = _to_tensor(np.array([compute_signed_roots(rows) for rows in densities]))
    _run_adam(
        networks,
        lambda batch, _: _average_squares(batch().raw_states - psi).sum(),
        config.prefit_epochs,
    )
    diverged = _run_adam(networks, compute_loss, config.epochs)
    return [each._replace(diverged=index in diverged) for index, each in enumerate(histories)]


def _run_adam(
    networks: Sequence[PotentialNetwork],
    compute_loss: Callable[[PotentialNetwork, int], Tensor],
    epoch_count: int,
) -> set[int]:
    """Minimize `compute_loss(batch, epoch)`, and return the indices of the networks that diverged.

    Such a network keeps the weights at which its gradient was first not finite.
    """
    batch = PotentialNetwork.stack_networks(networks)
    config = batch.config
    parameters = [parameter.requires_grad_() for parameter in batch.parameters.values()]
    optimizer = torch.optim.Adam(parameters, config.learning_rate, foreach=True)
    active_indices = set(range(len(networks)))

    def finish_networks(indices: set[int]) -> None:
        for index in indices & active_indices:
            for target, source in zip(networks[index].parameters.values(), parameters, strict=True):
                target.copy_(source[index].detach())
            active_indices.remove(index)

    for epoch in range(1, epoch_count + 1):
        if config.schedule == "warm-cosine":
            progress = epoch / epoch_count
            factor = min(progress / WARMUP_FRACTION, (1 + np.cos(np.pi * progress)) / 2)
            optimizer.param_groups[0]["lr"] = config.learning_rate * factor
        optimizer.zero_grad()
        compute_loss(batch, epoch).backward()
        gradients = [each.grad.flatten(1) for each in parameters if each.grad is not None]
        is_finite = np.isfinite(torch.cat(gradients, dim=1).numpy()).all(axis=1)
        finish_networks(set(np.flatnonzero(~is_finite).tolist()))
        if not active_indices:
            break
        optimizer.step()
    diverged_indices = set(range(len(networks))) - active_indices
    finish_networks(active_indices)
    return diverged_indices


def _average_squares(values: Tensor) -> Tensor:
    """Return the mean square of `values` over the states and the points."""
    return values.square().mean((-2, -1))


def compute_signed_roots(densities: Array) -> Array:
    """Return √ρₙ for each row of `densities`, changing sign between its n + 1 main lobes."""
    roots = []
    for n, density in enumerate(densities):
        smoothed = gaussian_filter1d(density, len(density) / 128)
        noise_std = np.std(density - smoothed)
        peaks, properties = find_peaks(smoothed, prominence=2 * noise_std)
        ranking = np.argsort(-properties["prominences"])
        peaks = np.sort(peaks[ranking[: n + 1]])
        above_noise: Array = smoothed - noise_std / 2
        root = np.sqrt(np.maximum(above_noise, 0))
        for left, right in pairwise(peaks):
            root[left + smoothed[left:right].argmin() :] *= -1
        roots.append(root)
    return np.array(roots)


def _to_tensor(array: Array) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)
