"""The interface that the results of `invert` and `identify` share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten
from typing import Any, ClassVar, Protocol

from numpy.typing import ArrayLike
lazy from matplotlib.figure import Figure

from ermakov.core.arrays import Array
from ermakov.io.files import format_csv, format_json, write_atomically
lazy from ermakov.io.output_directory import replace_files
lazy from ermakov.io.plotting import ORANGE, save_figure

FORMAT_VERSION = 1  # version of the format of `as_dict` and the JSON file
NORMAL_QUANTILE = 1.96  # the half-width of a 95% interval, in standard deviations
MAX_TITLE_LENGTH = 95  # characters that fit across a figure


class DoubtfulFitWarning(UserWarning):
    """The residuals of a fit are larger than the noise of the data explains."""


class FitDiagnostics(Protocol):
    """The goodness of fit that an estimator reports."""

    @property
    def chi2(self) -> float | None:
        """The reduced χ², or None if the noise is unknown."""

    @property
    def doubts(self) -> Sequence[str]:
        """The reasons to distrust the fit."""


class FitResult(ABC):
    """A function estimated from measurements, with its 95% band and diagnostics."""

    _TABLE_FILENAME: ClassVar[str]
    _REPORT_STEM: ClassVar[str]  # the name of the JSON, PNG and PDF files, without its suffix

    @property
    def chi2(self) -> float | None:
        """The reduced χ² before a misfit scales up the noise, or None if the noise is unknown."""
        return self._get_diagnostics().chi2

    @property
    def doubts(self) -> list[str]:
        """The reasons to distrust the fit; empty if the model explains the data."""
        return list(self._get_diagnostics().doubts)

    @abstractmethod
    def band(self, points: ArrayLike, /) -> tuple[Array, Array]:
        """Return the lower and the upper edge of the pointwise 95% band at `points`."""

    def plot(self) -> Figure:
        """Plot the estimate with its band, and the fit to the data.

        Returns
        -------
        matplotlib.figure.Figure
            Save it with `savefig`. The title of a doubtful fit gives the first of `doubts`.
        """
        figure = self._draw_figure()
        if doubts := self.doubts:
            reason = shorten(doubts[0], MAX_TITLE_LENGTH, placeholder=" …")
            figure.suptitle(f"Doubtful fit: {reason}", color=ORANGE)
        return figure

    def as_dict(self) -> dict[str, Any]:
        """Return the content of the JSON file: the estimate at the measured points, as lists."""
        return {"format_version": FORMAT_VERSION, **self._build_report(), "doubts": self.doubts}

    def write(self, output_directory: str | Path) -> None:
        """Write the same CSV, JSON, PNG and PDF files as the command: all, or on failure none.

        Parameters
        ----------
        output_directory
            The directory, which is created if necessary. Files with the same names are replaced.
        """
        report = self.as_dict()
        table = format_csv(self._build_table(report))
        with replace_files(output_directory) as staging_directory:
            write_atomically(staging_directory / self._TABLE_FILENAME, table)
            write_atomically(staging_directory / f"{self._REPORT_STEM}.json", format_json(report))
            save_figure(self.plot(), staging_directory, self._REPORT_STEM, dpi=150)

    def __repr__(self) -> str:
        title, rows = self._build_summary()
        chi2 = "unknown (requires `samples`)" if self.chi2 is None else f"{self.chi2:.3g}"
        doubt_rows = [("doubtful", doubt) for doubt in self.doubts]
        all_rows = [("reduced χ²", chi2), *rows.items(), *doubt_rows]
        return "\n".join([title, *(f"  {label:<12}{text}" for label, text in all_rows)])

    @abstractmethod
    def _get_diagnostics(self) -> FitDiagnostics:
        """Return the source of `chi2` and `doubts`."""

    @abstractmethod
    def _draw_figure(self) -> Figure:
        """Draw the panels of `plot`."""

    @abstractmethod
    def _build_report(self) -> dict[str, Any]:
        """Return the items of `as_dict` between "format_version" and "doubts"."""

    @abstractmethod
    def _build_table(self, report: dict[str, Any]) -> dict[str, Array]:
        """Return the columns of the CSV file by name, given the `report` from `as_dict`."""

    @abstractmethod
    def _build_summary(self) -> tuple[str, dict[str, str]]:
        """Return the first line of `repr`, and the rows between χ² and the doubts by label."""


def compute_band(
    estimate: Array, std: Array, quantile: float = NORMAL_QUANTILE
) -> tuple[Array, Array]:
    """Return the lower and the upper edge `estimate` ∓ `quantile` × `std`."""
    half_width = quantile * std
    return estimate - half_width, estimate + half_width


def warn_if_doubtful(doubts: Sequence[str], advice: str = "") -> None:
    """Issue `DoubtfulFitWarning` with any `doubts` and the `advice`, at the estimator's caller."""
    if doubts:
        consequence = "The band is widened, but may not contain the true value"
        message = f"doubtful fit: {'; '.join(doubts)}. {consequence}. {advice}"
        warnings.warn(message.rstrip(), DoubtfulFitWarning, stacklevel=3)
