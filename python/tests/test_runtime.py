"""The functions that need no torch. Settings are process-wide, so each test has a process."""

import json
import re

import pytest

import geok
from support import ROOT, python


def run(code, cache):
    return python("-c", f"import geok, sys\n{code}", GEOK_CACHE_DIR=cache, GEOK_ARCH="80").stdout


def test_importing_loads_no_torch_and_no_cuda(tmp_path):
    maps = run(
        "assert 'torch' not in sys.modules\nprint(open('/proc/self/maps').read())", tmp_path / "c"
    )
    assert "_C.abi3.so" in maps
    assert not any(name in maps for name in ("libcuda", "libnvrtc", "libtorch"))
    assert not (tmp_path / "c").exists()


def test_every_op_of_the_c_library_is_in_the_package():
    assert {name for name in geok.__all__ if callable(getattr(geok, name))} == {*geok.__all__}
    assert {*geok._ops.__all__} == {*geok._OPS}
    header = (ROOT / "include/geok").glob("*.h")
    pattern = r"geok_status geok_(\w+)\(const geok_\w+_args \*args,\s+const geok_exec"
    in_c = {name for path in header for name in re.findall(pattern, path.read_text())}
    assert len(in_c) >= 16
    assert in_c <= {*dir(geok._C)}


def test_precompile_and_ask(tmp_path):
    code = """
import json
seen = []
before = geok.diagnostics("rmsnorm")["already_compiled"]
first = geok.precompile([8.0], ops=["kv_append"], progress=lambda *step: seen.append(step))
again = geok.precompile("sm_80", ops="kv_append", jobs=None)
after = geok.diagnostics("kv_append")["already_compiled"]
print(json.dumps([before, first, again, after, geok.is_compiled(), seen, "torch" in sys.modules]))
"""
    before, first, again, after, whole, seen, imported = json.loads(run(code, tmp_path))
    total = first["total"]
    assert (before, after, whole, imported) == (False, True, False, False)
    assert (first["compiled"], first["cached"], first["failed"]) == (total, 0, 0)
    assert (again["compiled"], again["cached"]) == (0, total)
    assert first["min_driver"] >= 12000
    assert len(seen) == total > 0
    assert seen[-1][:2] == [total, total]
    assert seen[-1][3] == "sm_80"


def test_other_threads_run_while_compiling_and_an_exception_stops_it(tmp_path):
    code = """
import threading, time
ticks, stop = [], threading.Event()
def tick():
    while not stop.wait(0.001):
        ticks.append(time.perf_counter())
def progress(*step):
    ticks.append(time.perf_counter())
    stop.set()
    raise KeyboardInterrupt
threading.Thread(target=tick).start()
began = time.perf_counter()
try:
    geok.precompile(jobs=1, progress=progress)
except KeyboardInterrupt:
    print(sum(began < t for t in ticks), geok.is_compiled())
"""
    ticks, compiled = run(code, tmp_path).split()
    assert int(ticks) > 10
    assert compiled == "False"


def test_python_m_geok_reports_what_diagnostics_returns():
    done = python("-m", "geok", "--json", check=False)
    report = json.loads(done.stdout)
    assert {"usable", "reason", "cuda_home", "already_compiled"} <= report.keys()
    assert report.keys() == geok.diagnostics().keys()
    assert report["usable"] == geok.is_available() == (done.returncode == 0)
    text = python("-m", "geok", check=False)
    assert geok.__version__ in text.stdout
    assert text.returncode == done.returncode
    wrong = python("-m", "geok", "--only", "softmax", check=False)
    assert wrong.returncode == 2
    assert "softmax" in wrong.stderr


def test_it_compiles_with_the_nvrtc_that_torch_brings():
    code = "import geok, json; print(json.dumps(geok.diagnostics()['compiler']))"
    hidden = dict.fromkeys(["CUDA_HOME", "CUDA_PATH", "GEOK_NVRTC", "GEOK_COMPILER"], "")
    compiler = json.loads(python("-c", code, **hidden).stdout)
    assert re.search(r"-packages/nvidia/\w+/lib/libnvrtc", compiler["path"])


@pytest.mark.parametrize(
    ("targets", "want"),
    [((8, 9), {"sm_89"}), ([(9, 0), 8.0], {"sm_90a", "sm_80"}), ((80, 86), {"sm_80", "sm_86"})],
)
def test_targets_as_python_gives_them(targets, want, tmp_path):
    code = f"geok.precompile({targets}, ops='kv_append', progress=lambda *step: print(step[3]))"
    assert set(run(code, tmp_path).split()) == want


def test_settings_as_python_gives_them(tmp_path):
    caches = [str(tmp_path / name) for name in "ab"]
    for cache, target in zip(caches, (80, 86), strict=True):
        run(f"geok.precompile({target}, ops='kv_append')", cache)
    code = (
        f"geok.configure(arch=[80, (8, 6)], cache_path={caches}, cache_max_size=2e9, check=False)"
    )
    code += "\nprint(geok.diagnostics('kv_append')['already_compiled'])"
    assert run(code, tmp_path / "c").strip() == "True"


def test_every_function_names_its_kernels():
    for op in geok._OPS:
        assert "already_compiled" in geok.diagnostics(op)


def test_configure_takes_a_path_that_is_not_utf8(tmp_path):
    folder = f"pathlib.Path({str(tmp_path)!r}, 'caf\\udce9')"
    code = f"import pathlib\ngeok.configure(cache_dir={folder})\ngeok.precompile(ops='kv_append')"
    run(code + "\ngeok.diagnostics()", tmp_path / "unused")
    assert [path.name for path in tmp_path.iterdir()] == ["caf\udce9"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: geok.configure(colour="red"), "colour"),
        (lambda: geok.configure(cache_max_size="huge"), "huge"),
        (lambda: geok.configure(cache_dir="a\0b"), "null"),
        (lambda: geok.precompile("pentium"), "pentium"),
        (lambda: geok.precompile(90, ops="softmax"), "softmax"),
        (lambda: geok.precompile(90, jobs=2.5), "jobs is 2.5"),
        (lambda: geok.precompile(90, jobs=10**12), "jobs is 1000000000000"),
        (lambda: geok.precompile(90, cuda_major="new"), "cuda_major is 'new'"),
        (lambda: geok.precompile(90, cuda_major="11.8"), "cuda_major is 11, "),
        (lambda: geok.preload("cpu"), "must be a GPU"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.gpu
def test_preload():
    assert geok.is_available()
    geok.preload("cuda:0", ops="kv_append")
    assert geok.diagnostics("kv_append")["already_compiled"]


def test_progress_is_checked_before_anything_compiles():
    with pytest.raises(TypeError, match="progress must be a function"):
        geok.precompile(90, progress=True)
