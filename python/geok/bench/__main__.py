"""Each op beside PyTorch eager, torch.compile and whichever peers are installed, in one run.

Outputs are compared first. Exits with 1 if PyTorch's disagree with geok's.
"""

import argparse
import dataclasses
import importlib.metadata
import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import torch
import torch._functorch.config

import geok

from . import attention, elementwise, losses
from .measure import Case, Result, measure
from .report import HEADER, draw_chart, summary, table_rows

_DISTRIBUTIONS = ("torch", "triton", "liger-kernel", "flag-gems", "flashinfer-python", "trl")


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m geok.bench", description=__doc__)
    add = parser.add_argument
    add("--only", type=_words, metavar="OP,...", help="ops whose names begin so")
    add("--case", default="", metavar="TEXT", help="cases whose op and shape hold this text")
    add("--skip", type=_words, default=[], metavar="NAME,...", help="such as compile,liger")
    add("--small", action="store_true", help="tiny shapes, on the CPU if there is no GPU")
    add("--json", type=Path, metavar="FILE", help="write the results there too")
    add("--chart", type=Path, metavar="FILE", help="draw them as .svg or .png, with matplotlib")
    add("--load", type=Path, metavar="FILE", help="take the results from --json's file")
    return parser


def _versions() -> dict[str, str]:
    versions = {"geok": geok.__version__}
    for name in _DISTRIBUTIONS:
        for found in importlib.metadata.distributions(name=name):
            versions.setdefault(name, found.version)
    return versions


def _choose(options: argparse.Namespace, device: torch.device) -> list[Case]:
    cases = [c for m in (elementwise, losses, attention) for c in m.cases(device, options.small)]
    ops = sorted({case.op.split()[0] for case in cases})
    for word in options.only or []:
        if not any(op.startswith(word) for op in ops):
            raise ValueError(f"no op is called {word!r}; there are {', '.join(ops)}")
    cases = [case for case in cases if case.op.startswith(tuple(options.only or [""]))]
    cases = [case for case in cases if options.case in f"{case.op} {case.shape}"]
    if not cases:
        raise ValueError(f"no case holds {options.case!r}")
    return cases


def _run(cases: list[Case], device: torch.device, options: argparse.Namespace) -> dict[str, Any]:
    # Timing a compiled backward runs it many times on one graph.
    torch._functorch.config.donated_buffer = False
    hardware = torch.cuda.get_device_name() if device.type == "cuda" else "CPU"
    report: dict[str, Any] = {"hardware": hardware, "versions": _versions(), "results": []}
    print(hardware, *(f"{k} {v}" for k, v in report["versions"].items()), sep=", ", end="\n\n")
    print(HEADER, flush=True)
    for case in cases:
        results = measure(case, device, options.skip)
        print(*table_rows(results), sep="\n", flush=True)
        report["results"] += map(dataclasses.asdict, results)
        if options.json:  # after each case, so that an interrupted run keeps what it measured
            options.json.write_text(json.dumps(report, indent=1) + "\n")
    return report


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.chart and options.chart.suffix not in (".svg", ".png"):
        parser.error(f"the chart {options.chart} must end in .svg or .png")
    if options.chart and not importlib.util.find_spec("matplotlib"):
        parser.error("--chart needs matplotlib: pip install matplotlib")
    for path in filter(None, (options.json, options.chart)):
        if not path.parent.is_dir():
            parser.error(f"cannot write {path}: there is no folder {path.parent}")

    if options.load:
        try:
            report = json.loads(options.load.read_text())
            results = [Result(**each) for each in report["results"]]
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"{options.load} is not a file that --json wrote: {error}")
    else:
        if not (options.small or torch.cuda.is_available()):
            parser.error("torch sees no GPU; --small tries the benchmark on the CPU")
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        try:
            cases = _choose(options, device)
        except ValueError as error:
            parser.error(str(error))
        report = _run(cases, device, options)
        results = [Result(**each) for each in report["results"]]
    print("", *summary(results), sep="\n")
    if options.chart:
        draw_chart(results, report["hardware"], options.chart)
    disagree = (r.contestant == "eager" and r.failure and "differ" in r.failure for r in results)
    return int(any(disagree))


if __name__ == "__main__":
    sys.exit(main())
