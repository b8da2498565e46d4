"""The look that all figures share. Colour is never the only cue: lines and markers differ too."""

from typing import Any

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

# Okabe and Ito's colours, less the yellow that vanishes on white, then six of Paul Tol's.
COLOURS = ["#000000", "#0072B2", "#009E73", "#D55E00", "#E69F00", "#CC79A7", "#56B4E9"]
COLOURS += ["#882255", "#999933", "#332288", "#44AA99", "#888888", "#AA4499"]
MARKERS = "osD^vPX<>p*hd"
DASHES = ("-", "--", ":", "-.")
STYLE: Any = {
    "font.size": 9,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 5,
    "text.parse_math": False,  # an attribute's name may hold a dollar sign
    "pdf.fonttype": 42,
}


def panels(count: int, columns: int = 3, width: float = 3.4) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, with room for a legend."""
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((width * columns + 1.8, 3.4 * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def series(number: int, variant: int = 0, **changes: Any) -> dict[str, Any]:
    """Matplotlib keywords: colour and marker for method `number`, and dashes for its `variant`."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": MARKERS[(number + number // len(COLOURS)) % len(MARKERS)],  # no pair repeats
        "linestyle": DASHES[variant % len(DASHES)],
        **changes,
    }


def plain_ticks(axis: Axis) -> None:
    """Labels a logarithmic axis with ordinary numbers, such as 0.01, in place of powers of ten."""
    axis.set_major_locator(ticker.LogLocator(subs=(1,)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def legend(figure: Figure) -> Figure:
    """Adds one legend for all panels."""
    entries = {line.get_label(): line for axes in figure.axes for line in axes.get_lines()}
    named = {str(name): line for name, line in entries.items() if not str(name).startswith("_")}
    figure.legend(named.values(), named, loc="outside right center", handlelength=3)
    return figure
