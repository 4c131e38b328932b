"""The paper's parameter-free layer: the map from (x, t) to a frame's coordinates and factors."""

from functools import partial
from math import log
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ermakov.core.errors import InputError
from ermakov.core.validation import parse_count
from ermakov.frames.factory import create_frame_path
from ermakov.frames.quantum import FrameInitialConditions
from ermakov.nn.input_scaler import InputScaler
from ermakov.nn.reduced_state import ReducedInitialState
from ermakov.nn.scale_frame import PhaseFunction, ScaleFrame, TimeFunction, UserFunctionModule
from ermakov.nn.tabulated_path import TabulatedPath
from ermakov.problems.coefficients.inputs import parse_float
from ermakov.problems.equations import Problem

FORMAT_VERSION = 1  # of the `state_dict` of an embedding, and of an `EBNet` around it
CLOCK_SAMPLE_COUNT = 257  # times at which the range of the clock is measured
RADIUS_INPUT = 3.0  # the scaled ξ at the reduced state's radius, before it is bounded; empirical
OUTPUT_SCALE_BASE = 100.0  # the output scale is a power of it, so it is 1 for a peak in (0.1, 10)


class EmbeddedPoints(NamedTuple):
    """Points in a frame, with the factor in u = amplitude · exp(i·phase) · F(xi, theta).

    Attributes
    ----------
    xi : Tensor, shape (...) or (..., N)
        The dimensionless position (x − center)/ρ.
    theta : Tensor, shape (...) or (..., components)
        The clock. The frame of a problem in matrix form has N² components for a density, and 2N²
        for a wavefunction.
    amplitude : Tensor, shape (...)
        ρ^(−α).
    phase : Tensor, shape (...)
        In radians. It is zero for a density.
    """

    xi: Tensor
    theta: Tensor
    amplitude: Tensor
    phase: Tensor

    def transform_to_lab(self, F: Tensor) -> Tensor:
        """Return u for the values `F` of the reduced solution. A real `F` takes no phase."""
        if not F.is_complex():
            return self.amplitude * F
        # A product of complex tensors cannot be differentiated twice by `torch.func.jacrev`.
        cosine = self.amplitude * self.phase.cos()
        sine = self.amplitude * self.phase.sin()
        real, imaginary = torch.view_as_real(F).unbind(-1)
        return torch.complex(cosine * real - sine * imaginary, cosine * imaginary + sine * real)


class FrameEmbedding(nn.Module):
    """The frame of a problem as a layer: it maps x and t to ξ, θ, an amplitude and a phase.

    In these variables the equation has none of the harmonic trap's time-dependent coefficients. A
    potential, an interaction or a drift does not change the frame. The frame is tabulated in
    float64 buffers, and the layer has no parameters. For another equation, see `from_scale`.

    Parameters
    ----------
    problem : FokkerPlanck, PorousMedium or Schrodinger
        In one dimension or in matrix form.
    t_max : float, optional
        The last time at which the layer can be evaluated; by default `problem.T`.
    initial_conditions : FrameInitialConditions, optional
        The width and center at t = 0, for a scalar `Schrodinger` problem. By default they are
        fitted to the initial state.

    Attributes
    ----------
    problem : Problem or None
        None after `from_scale`.
    dimension : int or None
        N, if x has the shape (..., N). It is None in one dimension, where x has no such axis.
    frame : nn.Module
        Maps t to a named tuple. In one dimension its fields include `q`, `rho` and `theta`.
    scaler : nn.Module
        Maps ξ and θ to the inputs of a backbone, which are of order one on [0, T]. For a
        problem, it bounds ξ and, if a density relaxes, θ.
    output_scale : Tensor
        The factor on a backbone's output. It is 1 unless the peak of the reduced initial state is
        outside (0.1, 10), and then the nearest power of 100.

    Examples
    --------
    Free diffusion with D = 1/2 from a unit variance has ρ² = 1 + t:

    >>> import ermakov as ek
    >>> embedding = FrameEmbedding(ek.FokkerPlanck(D=0.5, initial=ek.Gaussian(0, 1), T=3))
    >>> xi, theta, amplitude, phase = embedding(torch.tensor([1.0, 4.0]), torch.tensor(3.0))
    >>> xi, amplitude
    (tensor([0.5000, 2.0000]), tensor([0.5000, 0.5000]))
    """

    output_scale: Tensor

    def __init__(
        self,
        problem: Problem,
        t_max: float | None = None,
        *,
        initial_conditions: FrameInitialConditions | None = None,
    ) -> None:
        if not isinstance(problem, Problem):
            raise InputError(
                f"problem must be a FokkerPlanck, PorousMedium or Schrodinger; got {problem!r}. "
                "For another equation, use FrameEmbedding.from_scale"
            )
        t_max = problem.T if t_max is None else parse_float("t_max", t_max, positive=True)
        path = create_frame_path(problem, t_max, initial_conditions)
        reduced_state = ReducedInitialState(problem, path)
        clock = path(np.linspace(0, min(problem.T, t_max), CLOCK_SAMPLE_COUNT)).theta
        scaler = InputScaler(
            reduced_state.radius / RADIUS_INPUT,
            torch.tensor(clock),
            is_bounded=True,
            relaxation_time=reduced_state.relaxation_time,
        )
        dimension = problem.dimension if problem.is_matrix_form else None
        output_scale = OUTPUT_SCALE_BASE ** round(log(reduced_state.peak, OUTPUT_SCALE_BASE))
        self._initialize_module(TabulatedPath(path, t_max), scaler, dimension, output_scale)
        self.problem: Problem | None = problem
        self.reduced_state: ReducedInitialState | None = reduced_state
        self.initial_conditions = initial_conditions

    @classmethod
    def from_scale(
        cls,
        rho: TimeFunction,
        center: TimeFunction | None = None,
        clock: TimeFunction | None = None,
        alpha: float | Tensor = 1,
        *,
        t_max: float,
        amplitude: TimeFunction | None = None,
        phase: PhaseFunction | None = None,
        dimension: int | None = None,
        xi_scale: float = 3,
    ) -> Self:
        """Create the layer for any equation, from a width that you know or want to learn.

        Each function of time is a constant, a function or a module. It receives a tensor of shape
        (points, 1), and must use torch operations on each row separately. The parameters of a
        module become parameters of the layer; those that a plain function refers to do not.

        Parameters
        ----------
        rho : function of time
            The positive width ρ, in the units of x.
        center : function of time, optional
            The center, in the units of x. The default is 0.
        clock : function of time, optional
            The clock θ, which should be monotonic. The default is t. It is scaled so that its
            present values on [0, `t_max`] span [−1, 1]. A bounded clock helps to extrapolate.
        alpha : float or nn.Parameter
            The amplitude is ρ^(−α). To conserve ∫u in N dimensions α is N, and for ∫|ψ|² it is N/2.
        t_max : float
            The last time at which the layer can be evaluated.
        amplitude : function of time, optional
            Replaces ρ^(−α).
        phase : callable, optional
            Maps x and t, of shapes (points, N) and (points, 1), to the phase in radians.
        dimension : int, optional
            N, if x has the shape (..., N). Then `rho` and `center` may give a column for each axis,
            and the amplitude uses the geometric mean of the widths.
        xi_scale : float
            A backbone receives ξ/`xi_scale`.

        Returns
        -------
        FrameEmbedding

        Examples
        --------
        >>> embedding = FrameEmbedding.from_scale(lambda t: (1 + t).sqrt(), t_max=3)
        >>> embedding(torch.tensor(4.0), torch.tensor(3.0)).xi
        tensor(2.)
        """
        t_max = parse_float("t_max", t_max, positive=True)
        if dimension is not None:
            dimension = parse_count("dimension", dimension, minimum=1)
        frame = ScaleFrame(rho, center, clock, alpha, amplitude, t_max, dimension)
        clock_values = frame.validate_functions(CLOCK_SAMPLE_COUNT).theta
        scaler = InputScaler(parse_float("xi_scale", xi_scale, positive=True), clock_values)
        embedding = cls.__new__(cls)
        embedding._initialize_module(frame, scaler, dimension, output_scale=1)
        if phase is not None:
            embedding.phase = UserFunctionModule("phase", phase, 1)
        return embedding.to(clock_values.device)

    def _initialize_module(
        self,
        frame: TabulatedPath | ScaleFrame,
        scaler: InputScaler,
        dimension: int | None,
        output_scale: float,
    ) -> None:
        super().__init__()
        self.frame = frame
        self.scaler = scaler
        self.dimension = dimension
        self.output_scale = nn.Buffer(torch.tensor(output_scale, dtype=torch.float64))
        self.format_version = nn.Buffer(torch.tensor(FORMAT_VERSION, dtype=torch.float64))
        self.register_load_state_dict_pre_hook(_require_known_version)
        self.phase: UserFunctionModule | None = None
        self.problem = None
        self.reduced_state = None
        self.initial_conditions = None

    @property
    def t_max(self) -> float:
        """The last time at which the layer can be evaluated."""
        return self.frame.t_max.item()

    @property
    def dtype(self) -> torch.dtype:
        """The type of the buffers."""
        return self.output_scale.dtype

    @property
    def device(self) -> torch.device:
        """The device of the buffers."""
        return self.output_scale.device

    @property
    def input_count(self) -> int:
        """The number of inputs that a backbone receives: 2 in one dimension."""
        return (self.dimension or 1) + self.scaler.clock_offset.numel()

    @property
    def is_complex(self) -> bool:
        """Whether the frame has a phase, so that a backbone must give Re F and Im F."""
        return self.phase is not None or (self.problem is not None and self.problem.is_complex)

    def forward(self, x: Tensor | ArrayLike, t: Tensor | ArrayLike) -> EmbeddedPoints:
        """Map points into the frame.

        Parameters
        ----------
        x : Tensor, shape (...) or (..., N)
            Positions, in the units of the problem.
        t : Tensor
            Times in [0, `t_max`], whose shape broadcasts with (...).

        Returns
        -------
        EmbeddedPoints
            With the broadcast shape, and the floating-point type of the arguments.

        Raises
        ------
        InputError
            If the shapes do not match, or a time is outside [0, `t_max`]. Under `vmap`,
            `torch.compile` and `torch.export`, such a time gives NaN instead.
        """
        x, t = self.convert_points(x, t)
        shape = self._broadcast_shapes(x, t)
        state = self.frame(t)
        xi = state.compute_xi(x)
        amplitude = _expand_to(state.amplitude, shape)
        if self.phase is not None:
            columns = (
                x.expand(xi.shape).reshape(-1, self.dimension or 1),
                t.expand(shape).reshape(-1, 1),
            )
            phase = self.phase(*columns).reshape(shape)
        else:
            phase = state.compute_phase(x) if self.is_complex else 0 * amplitude.detach()
        theta = _expand_to(state.theta, (*shape, *self.scaler.clock_offset.shape))
        return EmbeddedPoints(xi, theta, amplitude, phase)

    def convert_points(self, x: Any, t: Any) -> tuple[Tensor, Tensor]:
        """Return `x` and `t`, which may be numbers or arrays, as tensors of one real type."""
        tensors = [value for value in (x, t) if isinstance(value, Tensor)]
        if any(tensor.is_complex() for tensor in tensors):
            raise InputError("x and t must be real; got a complex tensor")
        dtypes = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]
        dtype = torch.promote_types(dtypes[0], dtypes[-1]) if dtypes else self.dtype
        device = tensors[0].device if tensors else self.device
        convert = partial(torch.as_tensor, dtype=dtype, device=device)
        return convert(x), convert(t)

    def feature_transform(self, X: Tensor) -> Tensor:
        """Return a network's inputs. This is the hook for DeepXDE's `apply_feature_transform`.

        Parameters
        ----------
        X : Tensor, shape (points, N + 1)
            The columns of x, and then t.

        Returns
        -------
        Tensor, shape (points, `input_count`)
            The scaled ξ and θ.
        """
        xi, theta, _, _ = self(*self._split_columns(X))
        return self.scaler(xi, theta)

    def output_transform(self, X: Tensor, y: Tensor) -> Tensor:
        """Return the lab-frame solution. This is the hook for DeepXDE's `apply_output_transform`.

        Parameters
        ----------
        X : Tensor, shape (points, N + 1)
            The columns of x, and then t.
        y : Tensor, shape (points, outputs)
            The network's output. For a wavefunction its two columns are Re F and Im F.

        Returns
        -------
        Tensor, shape (points, outputs)
            u, or Re ψ and Im ψ.
        """
        points = self(*self._split_columns(X))
        if y.shape[:-1] != X.shape[:-1] or (self.is_complex and y.shape[-1] != 2):
            raise InputError(
                f"y must have a row for each row of X{', and 2 columns' if self.is_complex else ''}"
                f"; got the shapes {tuple(y.shape)} and {tuple(X.shape)}"
            )
        F = self.output_scale.to(y.dtype) * y
        if self.is_complex:
            return torch.view_as_real(points.transform_to_lab(torch.complex(*F.unbind(-1))))
        return points.amplitude[..., None] * F

    def _split_columns(self, X: Tensor) -> tuple[Tensor, Tensor]:
        column_count = (self.dimension or 1) + 1
        if X.ndim == 0 or X.shape[-1] != column_count:
            raise InputError(
                f"X must have {column_count} columns, x and then t; got shape {tuple(X.shape)}"
            )
        return X[..., :-1] if self.dimension else X[..., 0], X[..., -1]

    def _broadcast_shapes(self, x: Tensor, t: Tensor) -> tuple[int, ...]:
        """Return the shape of the points, or raise `InputError` if `x` and `t` do not match."""
        if self.dimension and (x.ndim == 0 or x.shape[-1] != self.dimension):
            raise InputError(
                f"x must have shape (..., {self.dimension}), one column for each axis; "
                f"got {tuple(x.shape)}"
            )
        shape = x.shape[:-1] if self.dimension else x.shape
        sizes = zip(reversed(shape), reversed(t.shape), strict=False)
        if any(x_size != t_size and 1 not in (x_size, t_size) for x_size, t_size in sizes):
            raise InputError(
                f"x of shape {tuple(x.shape)} and t of shape {tuple(t.shape)} do not broadcast; "
                "for every position at every time, pass t[:, None]"
            )
        return shape if shape == t.shape else torch.broadcast_shapes(shape, t.shape)


def _require_known_version(
    module: nn.Module, state_dict: dict[str, Tensor], prefix: str, *_: object
) -> None:
    version = state_dict.get(f"{prefix}format_version", FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise InputError(
            f"the state_dict has format version {version:g}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade ermakov"
        )


def _expand_to(values: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Broadcast `values`, without a node in the autograd graph if they have that `shape`."""
    return values if values.shape == shape else values.expand(shape)
