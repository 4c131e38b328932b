"""The POD rank and spectrum of a solution, in the lab frame and in the Ermakov frame."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from ermakov.core.arrays import Array
from ermakov.experiments.ladders.family import Case, Family
from ermakov.experiments.project2.records import PODRank, PODRanks
from ermakov.experiments.sweep.figures import create_figure
from ermakov.experiments.sweep.labels import get_label

TOLERANCES = (1e-2, 1e-4, 1e-6, 1e-8)  # relative L2 errors of the reconstruction
PLOTTED_MODE_COUNT = 20  # the leading singular values that the figure shows
SPECTRUM_STYLES = (
    {"label": "lab", "marker": "o", "color": "#332288"},
    {"label": "Ermakov frame", "marker": "s", "color": "#44AA99"},
)


class PODSpectrum(Protocol):
    """The part of `pod.POD` that the comparison uses."""

    @property
    def singular_values(self) -> Array:
        """The singular values, in decreasing order."""

    def modes_needed(self, error: float) -> int:
        """Return the number of modes that reconstruct the snapshots to the relative `error`."""


def compare_frame_ranks(
    families: Sequence[Family],
    decompose: Callable[[Case], tuple[PODSpectrum, PODSpectrum]],
    figure_directory: Path,
) -> PODRanks:
    """Count the modes of each case at each of `TOLERANCES`, and draw the figure pod-frames.

    Parameters
    ----------
    families : sequence of Family
        The figure has a panel for each of their cases.
    decompose : callable
        Returns the POD of a case's solution in the lab frame, and that in the Ermakov frame.
    figure_directory : Path
        Where to save the figure.

    Returns
    -------
    PODRanks
    """
    cases = [(family, case_name) for family in families for case_name in family.cases]
    ranks = []
    with create_figure(figure_directory, "pod-frames", height=2.3) as figure:
        panels = figure.subplots(1, len(cases), sharey=True)
        for axes, (family, case_name) in zip(panels, cases, strict=True):
            lab, frame = decompose(family.cases[case_name])
            for pod, style in zip((lab, frame), SPECTRUM_STYLES, strict=True):
                values = pod.singular_values[:PLOTTED_MODE_COUNT] / pod.singular_values[0]
                axes.semilogy(values, ls="", markersize=2.5, **style)
            title = f"{get_label(family.name)}, {get_label(case_name)}"
            axes.set(title=title, xlabel="$k$", ylim=(1e-11, 3))
            rank = PODRank(
                family=family.name,
                case_name=case_name,
                lab_ranks=tuple(map(lab.modes_needed, TOLERANCES)),
                frame_ranks=tuple(map(frame.modes_needed, TOLERANCES)),
            )
            ranks.append(rank)
        panels[0].set_ylabel(r"$\sigma_k/\sigma_0$")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return PODRanks(tolerances=TOLERANCES, cases=tuple(ranks))
