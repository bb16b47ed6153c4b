"""The look that all figures share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
GREY, MARKERS = "#6b6b6b", "os^Dv"
MARK = "dacmva"  # in each figure's metadata, by which ours are told from a user's
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 4,
    "text.parse_math": False,  # users' names may hold dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "dacmva",
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save figures inside this block."""
    with mpl.rc_context(STYLE):
        yield


def panels(
    rows: int, columns: int, width: float = 3.4, height: float = 2.9, **options: Any
) -> tuple[Figure, list[Axes]]:
    figure = Figure((max(4.8, width * columns), height * rows + 0.5), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def distinct(number: int) -> dict[str, Any]:
    """A colour and a marker, as a pair that does not repeat within 35 series."""
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def save_figures(figures: dict[str, Figure], folder: Path) -> None:
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=150, metadata={"Software": MARK})
        figure.set_layout_engine("none")  # the first save has laid it out
        figure.savefig(folder / f"{name}.svg", metadata={"Date": None, "Creator": MARK})
