"""Results as Markdown tables, and as a chart."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from .measure import Result

HEADER = (
    "| Op | Shape | Contestant | GPU us | Wall us | Peak MiB | geok's lead | Difference |\n"
    "|---|---|---|--:|--:|--:|--:|--:|"
)
_OTHER, _YARDSTICK = "the best other library", "cuDNN dense"
_COLOURS = {"eager": "#b8bec7", "torch.compile": "#6c7a8c", _OTHER: "#d9822b"}


def _time(result: Result) -> float:
    """On the GPU, or by the wall if there is none; 0 for a contestant that was not timed."""
    return result.gpu_us or result.wall_us or 0.0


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
            "" if first else cell(_time(result) / _time(results[0]) or None, ".2f"),
            (result.failure or cell(result.error, ".0e")).replace("|", "\\|"),
        ]
        yield f"| {' | '.join(cells)} |"


def _cases(results: Iterable[Result]) -> list[list[Result]]:
    return [list(group) for _, group in itertools.groupby(results, lambda r: (r.op, r.shape))]


def _rivals(case: list[Result]) -> dict[str, Result]:
    """The fastest of each kind. Dense cuDNN does no paging, so it is a yardstick and no rival."""
    timed = [each for each in case[1:] if _time(each) and each.contestant != _YARDSTICK]
    slowest_first = sorted(timed, key=_time, reverse=True)
    best = {r.contestant if r.contestant in _COLOURS else _OTHER: r for r in slowest_first}
    return {kind: best[kind] for kind in _COLOURS if kind in best}


def summary(results: Iterable[Result]) -> Iterator[str]:
    """A row for each case."""

    def cell(result: Result | None) -> str:
        if result is None or result.wall_us is None:
            return ""
        figures = result.gpu_us, result.wall_us, (result.peak_bytes or 0) / 2**20
        text = " / ".join(f"{x:.{int(x < 100)}f}" if x is not None else "-" for x in figures)
        return text if result.contestant in ("geok", *_COLOURS) else f"{result.contestant}: {text}"

    yield "Each cell is GPU us / wall us / peak MiB. The lead is over the fastest rival.\n"
    yield "| Op | Shape | geok | Eager | torch.compile | Best other | Lead |"
    yield "|---|---|---|---|---|---|--:|"
    for case in _cases(results):
        ours, rivals = case[0], _rivals(case)
        cells = [cell(ours), *(cell(rivals.get(kind)) for kind in _COLOURS)]
        cells[-1] += "".join(
            f"; {cell(r)}" for r in case if r.contestant == _YARDSTICK and _time(r)
        )
        lead = f"{min(map(_time, rivals.values())) / _time(ours):.2f}" if rivals else ""
        yield f"| {ours.op} | {ours.shape} | {' | '.join(cells)} | {lead} |"


def draw_chart(results: Iterable[Result], title: str, path: Path) -> None:
    """geok's lead over each contestant, with attention in a panel of its own."""
    from matplotlib import rcParams
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "geok"})
    cases = _cases(results)
    serving = [case for case in cases if case[0].op in ("paged_attention", "kv_append")]
    panels = [panel for panel in ([c for c in cases if c not in serving], serving) if panel]
    figure = Figure((6 * len(panels), 1.2 + 0.4 * max(map(len, panels))), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for row, case in enumerate(panel):
            rivals = _rivals(case)
            for place, (kind, rival) in enumerate(rivals.items()):
                lead = _time(rival) / _time(case[0])
                name = f" {rival.contestant}" if kind == _OTHER else ""
                y = row + (place - (len(rivals) - 1) / 2) * 0.28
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
