"""Settings, precompiling and diagnostics. None of it needs torch."""

import json
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from . import _C

Names = str | float | Iterable[Any] | None


def _text(value: Any, separator: str = ",") -> str:
    """A value or a list as the C library reads it: "sm_90a", 90, 2e9, True, a path, [8.0, "9.0"].

    A pair such as (8, 9) is one compute capability, as torch.cuda.get_device_capability() gives it.
    """
    match value:
        case tuple((int(major), int(minor))) if minor < 10:
            return f"{major}.{minor}"
        case str() | bytes() | os.PathLike():
            return os.fsdecode(value)
        case Iterable():
            return separator.join(map(_text, value))
        case bool():
            return str(int(value))
        case float() if value.is_integer() and value >= 1000:  # a size, where 9.0 is a target
            return str(int(value))
    return str(value)


def _whole(name: str, value: object, pattern: str, example: str) -> int:
    """The number in the pattern's first group. None is 0, the C library's default."""
    found = re.fullmatch(pattern, "0" if value is None else str(value))
    if not found:
        raise ValueError(f"precompile: {name} is {value!r}, but must be {example}")
    return int(found[1])


def op_names(ops: Names) -> str | None:
    """The C ops whose kernels the named functions use."""
    if ops is None:
        return None
    names = re.sub(r"_(fwd|autograd)\b", "", _text(ops))
    return re.sub(r"\blinear_logprobs\b", "token_logprobs", names)


def is_available() -> bool:
    """Whether a supported GPU is visible, with a compiler or a complete cache. Never compiles."""
    return _C.is_available()


def is_compiled() -> bool:
    """Whether every kernel is cached, for GEOK_ARCH or else the visible GPUs. Never compiles."""
    return _C.is_compiled()


def diagnostics(ops: Names = None) -> dict[str, Any]:
    """What `geok_diagnostics --json` reports. `ops` judges the cache for those ops alone."""
    report: dict[str, Any] = json.loads(_C.diagnostics(op_names(ops), True)[1])
    return report


def precompile(
    targets: Names = None,
    *,
    ops: Names = None,
    jobs: int | None = 0,
    cuda_major: int | str | None = 0,
    progress: Callable[[int, int, str, str], object] | None = None,
) -> dict[str, int]:
    """Fills the cache, so that no later call compiles. Other Python threads run meanwhile.

    Args:
        targets: Such as "sm_90a", [8.0, 9.0], (9, 0) or "all", for which no GPU is needed.
            By default GEOK_ARCH, or else the visible GPUs.
        ops: Such as "rmsnorm,reverse_kl". By default, all.
        jobs: Threads to compile on. By default, one for each processor.
        cuda_major: Use a compiler whose cubins load on drivers of this CUDA version, such as
            12 or torch.version.cuda.
        progress: Called as progress(done, total, kernel, target). An exception stops the rest.

    Returns:
        The counts `total`, `compiled`, `cached` and `failed`, and `min_driver`.
    """
    listed = None if targets is None else _text(targets)
    threads = _whole("jobs", jobs, r"(\d{1,9})(\.0)?", "a count of threads, or 0 for all")
    major = _whole("cuda_major", cuda_major, r"(\d{1,9})(\.\d+)*", "a CUDA version such as 12")
    if progress is not None and not callable(progress):
        raise TypeError(f"precompile: progress must be a function, not {type(progress)}")
    return _C.precompile(listed, op_names(ops), threads, major, progress)


def preload(device: Any = 0, *, ops: Names = None) -> None:
    """Loads kernels onto a GPU (1, "cuda:1" or a torch.device), so that no call reads the disk."""
    index = "0" if str(device) == "cuda" else str(device).removeprefix("cuda:")
    if not index.isdecimal():
        raise ValueError(f"preload: device is {device!r}, but must be a GPU such as 0 or 'cuda:0'")
    _C.preload(int(index), op_names(ops))


def configure(**settings: Names | os.PathLike[str]) -> None:
    """Sets what GEOK_* variables would, and wins over them: configure(cache_dir=path, check=True).

    None hands a setting back to the environment.
    """
    for name, value in settings.items():
        separator = ":" if name.lower().endswith("cache_path") else ","
        _C.configure(name, None if value is None else os.fsencode(_text(value, separator)))
