"""Error against training time, as an SVG file."""

from pathlib import Path
from statistics import geometric_mean

import matplotlib
from contestants import PEERS, PRESETS
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from standings import Standings

COLOURS = {name: f"C{position}" for position, name in enumerate(PRESETS + PEERS)}


def draw(standings: Standings, path: Path) -> None:
    """A small mark for each task, and a large one at the geometric mean of the tasks that all have run.

    A contestant that ran under half of the tasks gets no large mark, so that it does not narrow the others'.
    """
    points = {
        name: {
            r.task: (r.train_seconds, ratio)
            for r in standings.of(name)
            if (ratio := standings.error_ratio(r))
        }
        for name in standings.contestants
    }
    broad = [name for name, marks in points.items() if 2 * len(marks) >= len(standings.tasks)]
    shared = [task for task in standings.tasks if all(task in points[name] for name in broad)]
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.axhline(1, color="grey", linewidth=0.8)
    for name, marks in points.items():
        style = {"color": COLOURS[name], "marker": "o" if name in PRESETS else "s"}
        if marks:
            axes.scatter(
                *zip(*marks.values(), strict=True), s=14, alpha=0.4, linewidths=0, label=name, **style
            )
        if shared and name in broad:
            centre = [geometric_mean(marks[task][axis] for task in shared) for axis in (0, 1)]
            axes.scatter(*centre, s=120, edgecolors="black", zorder=3, **style)
            axes.annotate(name, centre, xytext=(9, 6), textcoords="offset points")
    axes.set(
        xscale="log", xlabel="Training time, seconds", ylabel="Error over the best peer's (lower is better)"
    )
    axes.set_title(
        f"Small marks: tasks. Large: geometric mean of the {len(shared)} that those share", fontsize=10
    )
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False, markerscale=2)
    # The same results give the same file, so a committed chart changes only when they do.
    with matplotlib.rc_context({"svg.hashsalt": "textstack", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
