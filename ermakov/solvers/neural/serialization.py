"""Conversion of a `SeparableNetwork` to and from the entries of a saved solution."""

from ermakov.nn.heads import RelaxationBasis, TimeBasis
from ermakov.nn.mlp import Layer
from ermakov.nn.separable import SeparableNetwork
from ermakov.solutions.file_format import StoredState


def export_network(net: SeparableNetwork) -> StoredState:
    """Return the layers, the envelope, the head and the points of `net` under their stored keys."""
    head = {"terms": net.head.term_count, "until": net.head.theta_end}
    if isinstance(net.head, RelaxationBasis):
        head["pole"] = net.head.pole
    return {
        "hidden": {"weight": net.hidden.weight, "bias": net.hidden.bias},
        "last": {"weight": net.last.weight, "bias": net.last.bias},
        "envelope": net.envelope,
        "head": head,
        "points": net.points,
    }


def restore_network(stored: StoredState, head_type: type[TimeBasis]) -> SeparableNetwork:
    """Rebuild a saved network.

    Parameters
    ----------
    stored : dict
        The result of `export_network`.
    head_type : type
        The class of the head. It is not stored, because the solver and the problem determine it.

    Returns
    -------
    SeparableNetwork
    """
    hidden = Layer(stored["hidden"]["weight"], stored["hidden"]["bias"])
    last = Layer(stored["last"]["weight"], stored["last"]["bias"])
    head_keys = ("terms", "until", "pole") if head_type is RelaxationBasis else ("terms", "until")
    head = head_type(*(stored["head"][key] for key in head_keys))
    return SeparableNetwork(hidden, last, stored["envelope"], head, stored["points"])
