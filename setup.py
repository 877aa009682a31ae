"""Builds the extension: libgeok.a by make, the binding around it, and a private copy of libuv."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Relative, since make cannot take a path with a space in it.
BUILD = Path("build/python/wheel")
ARCHIVE = BUILD / "lib/libgeok.a"
PRIVATE_LIBUV = "libuv-geok.so"


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def pkg_config(*arguments: str) -> list[str]:
    return shlex.split(run(os.environ.get("PKG_CONFIG", "pkg-config"), *arguments))


def version() -> str:
    header = Path("include/geok/base.h").read_text()
    return ".".join(re.findall(r"#define GEOK_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", header))


def build_library() -> None:
    """The Makefile names whatever else is missing."""
    if sys.platform != "linux":
        sys.exit(f"geok runs on Linux, not on {sys.platform}")
    if not shutil.which("make"):
        sys.exit("geok: building needs make. Install it: apt-get install make, or dnf install make")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        sys.exit(
            "geok: building needs Python's headers. Install them: "
            "apt-get install python3-dev, or dnf install python3-devel"
        )
    # A make that runs pip would pass down its own variables, such as SANITIZE.
    environment = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "SANITIZE")}
    command = ["make", f"-j{len(os.sched_getaffinity(0))}", f"BUILD={BUILD}", str(ARCHIVE)]
    if subprocess.run(command, env=environment).returncode != 0:
        sys.exit("geok: the C library did not build; the lines above say why")


def carry_libuv(extension: Path) -> None:
    """Puts libuv beside the extension, with its file and its symbols renamed.

    torch and uvloop export uv_* symbols of their own, from other versions of libuv. The static
    library would avoid that too, but Debian's cannot be linked into a shared object.
    """
    system = Path(pkg_config("--variable=libdir", "libuv")[0], "libuv.so")
    private = extension.with_name(PRIVATE_LIBUV)
    shutil.copyfile(system, private)
    symbols = re.findall(r" (uv_\w+)$", run("nm", "-D", "--defined-only", private), re.MULTILINE)
    renames = BUILD / "libuv-symbols"
    renames.write_text("".join(f"{name} geok_{name}\n" for name in symbols))

    run(
        "patchelf",
        "--replace-needed",
        run("patchelf", "--print-soname", system),
        PRIVATE_LIBUV,
        extension,
    )
    run("patchelf", "--set-rpath", "$ORIGIN", extension)
    run("patchelf", "--set-soname", PRIVATE_LIBUV, private)
    for path in (private, extension):
        run("patchelf", "--rename-dynamic-symbols", renames, path)

    share = Path(pkg_config("--variable=prefix", "libuv")[0], "share")
    for notice in (*share.glob("doc/libuv1*/copyright"), *share.glob("licenses/libuv/LICENSE")):
        shutil.copyfile(notice, extension.with_name("libuv-LICENSE.txt"))


class BuildExtension(build_ext):
    def build_extension(self, extension: Extension) -> None:
        build_library()
        # --exclude-libs keeps this copy of geok apart from a libgeok.so in the same process.
        libraries = pkg_config("--libs", "libuv", "zlib")
        extension.extra_link_args = ["-s", "-Wl,--exclude-libs,ALL", *libraries, "-ldl", "-lm"]
        built = Path(self.get_ext_fullpath(extension.name))
        built.unlink(missing_ok=True)
        super().build_extension(extension)
        carry_libuv(built)

    def copy_extensions_to_source(self) -> None:
        """For `pip install -e`."""
        super().copy_extensions_to_source()
        shutil.copy(Path(self.build_lib, "geok", PRIVATE_LIBUV), "python/geok")


setup(
    version=version(),
    ext_modules=[
        Extension(
            "geok._C",
            sorted(map(str, Path("python/native").glob("*.c"))),
            include_dirs=["include"],
            extra_compile_args=["-std=c11", "-O2", "-fvisibility=hidden"],
            extra_objects=[str(ARCHIVE)],
            py_limited_api=True,
        )
    ],
    cmdclass={"build_ext": BuildExtension},
    options={"build": {"build_base": str(BUILD)}, "bdist_wheel": {"py_limited_api": "cp310"}},
)
