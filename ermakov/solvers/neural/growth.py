"""Training of networks of increasing size on a reduced equation.

Linear least squares finds the last layer of each network. Gauss-Newton steps with
Levenberg-Marquardt damping then update the hidden layer, until the loss stalls. A *layout* is the
size and the initial hidden layer of a network, and a *stage* is the training of one layout.
"""

from collections.abc import Generator, Iterator
from typing import Literal

import numpy as np

from ermakov.nn.separable import SeparableNetwork
from ermakov.nn.training.projection import NetworkLayout
from ermakov.numerics.levenberg_marquardt import iterate_levenberg_marquardt
from ermakov.solvers.neural.reduced import ReducedEquation

MAX_MEGABYTES = 900  # the size of the normal equations; enough for about 150 oscillator levels
# These values are empirical.
MAX_STAGE_COUNT = 12
MAX_STEP_COUNT = 8  # Gauss-Newton steps in one stage
DAMPING_FACTOR = 10  # multiplies the damping after a failed step
STALL_STEP_COUNT = 2  # a stage ends unless this many steps ...
STALL_LOSS_RATIO = 0.5  # ... reduce the loss to this fraction


def iterate_layouts(reduced: ReducedEquation, seed: int) -> Iterator[NetworkLayout]:
    """Yield layouts of increasing size for the `reduced` equation, perturbed by `seed`.

    The first is yielded whatever its size, and the others up to `MAX_MEGABYTES`.
    """
    rng = np.random.default_rng(seed)
    for stage in range(MAX_STAGE_COUNT):
        layout = reduced.create_layout(stage, rng, reduced.clock_end)
        if stage and layout.size_megabytes > MAX_MEGABYTES:
            return
        yield layout


def iterate_networks(
    reduced: ReducedEquation, layout: NetworkLayout, device: str
) -> Generator[SeparableNetwork, None, Literal["budget spent", "no further descent"]]:
    """Train one network by Gauss-Newton steps.

    Parameters
    ----------
    reduced : ReducedEquation
        The equation to solve.
    layout : NetworkLayout
        The size and the initial hidden layer of the network.
    device : str
        The device for the linear algebra.

    Yields
    ------
    SeparableNetwork
        The network with the lowest loss so far: first with the initial hidden layer, and then
        after each step.

    Returns
    -------
    {"budget spent", "no further descent"}
        Why the steps ended, as experiment records store it.
    """
    loss = reduced.create_loss(layout, device)
    losses = []
    for iterate in iterate_levenberg_marquardt(loss, loss.initial_weights, DAMPING_FACTOR):
        yield iterate.net
        losses.append(iterate.loss)
        earlier_loss = losses[-1 - STALL_STEP_COUNT] if len(losses) > STALL_STEP_COUNT else np.inf
        if iterate.loss > STALL_LOSS_RATIO * earlier_loss:
            break
        if len(losses) > MAX_STEP_COUNT:
            return "budget spent"
    return "no further descent"
