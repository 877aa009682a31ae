"""Results as a Markdown table, and as a chart."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from .measure import Result

HEADER = (
    "| Op | Shape | Contestant | GPU us | Wall us | Peak MiB | geok's lead | Difference |\n"
    "|---|---|---|--:|--:|--:|--:|--:|"
)
_COLOURS = {"eager": "#b8bec7", "torch.compile": "#6c7a8c", "the best other library": "#d9822b"}


def _time(result: Result) -> float | None:
    return result.gpu_us or result.wall_us


def _lead(ours: Result, theirs: Result) -> float | None:
    """How many times as fast geok is: on the GPU, or in wall time if there is none."""
    our_time, their_time = _time(ours), _time(theirs)
    return their_time / our_time if our_time and their_time else None


def table_rows(results: list[Result]) -> Iterator[str]:
    """The rows of one case, geok's first."""

    def cell(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    for result in results:
        first = result is results[0]
        cells = [
            result.op if first else "",
            result.shape if first else "",
            result.contestant,
            cell(result.gpu_us, ".1f"),
            cell(result.wall_us, ".1f"),
            cell(None if result.peak_bytes is None else result.peak_bytes / 2**20, ".1f"),
            "" if first else cell(_lead(results[0], result), ".2f"),
            (result.failure or cell(result.error, ".0e")).replace("|", "\\|"),
        ]
        yield f"| {' | '.join(cells)} |"


def _bars(results: list[Result]) -> dict[str, tuple[float, str]]:
    """By colour, geok's lead and whom it is over. Dense cuDNN is a yardstick and no rival."""
    bars: dict[str, tuple[float, str]] = {}
    for result in results[1:]:
        lead, name = _lead(results[0], result), result.contestant
        kind = name if name in _COLOURS else "the best other library"
        if lead and name != "cuDNN dense" and (kind not in bars or lead < bars[kind][0]):
            bars[kind] = lead, "" if kind == name else f" {name}"
    return bars


def draw_chart(results: Iterable[Result], title: str, path: Path) -> None:
    """geok's lead over each contestant, with attention in a panel of its own."""
    from matplotlib import rcParams
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "geok"})
    cases = [list(group) for _, group in itertools.groupby(results, lambda r: (r.op, r.shape))]
    serving = [case for case in cases if case[0].op in ("paged_attention", "kv_append")]
    panels = [panel for panel in ([c for c in cases if c not in serving], serving) if panel]
    figure = Figure((6 * len(panels), 1.2 + 0.4 * max(map(len, panels))), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for row, case in enumerate(panel):
            bars = _bars(case)
            for place, (kind, (lead, name)) in enumerate(bars.items()):
                y = row + (place - (len(bars) - 1) / 2) * 0.28
                axes.barh(y, lead - 1, 0.26, left=1, color=_COLOURS[kind])
                axes.text(max(lead, 1) * 1.04, y, f"{lead:.2f}x{name}", va="center", size=6.5)
        axes.set_xscale("log")
        axes.set_xlim(right=axes.get_xlim()[1] * 2)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(panel)), [f"{case[0].op}\n{case[0].shape}" for case in panel])
        axes.set_ylim(len(panel) - 0.5, -0.5)
        axes.spines[["top", "right"]].set_visible(False)
    handles = [Patch(color=colour, label=f"as {kind}") for kind, colour in _COLOURS.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(f"How many times as fast geok is ({title})")
    figure.savefig(path, dpi=130, metadata={"Date": None} if path.suffix == ".svg" else None)
