#!/bin/sh
# Installs geok into a staging folder and uses it as a user would: first as the machine is, then in a
# mount namespace where the CUDA toolkit is hidden, from `make setup` to a deleted checkout.
# It needs a C++ compiler, CMake, unshare, and pip. `make test-install` runs it.
# shellcheck disable=SC2046,SC2086 # compilers and pkg-config's answers are lists of words
# shellcheck disable=SC2015,SC2153 # either step may fail; make sets MAKE
set -eu
unset GEOK_CACHE_PATH GEOK_COMPILER GEOK_NVRTC GEOK_NVCC GEOK_ARCH LD_LIBRARY_PATH
version=$("$BUILD/bin/geok_precompile" --version | grep -o '[0-9][0-9.]*$')
strict='-Wall -Wextra -Wpedantic -Werror'

say() { echo "== $*"; }

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# Builds app.c each way that docs/install.md gives against the installation $1, and runs each.
try_programs() (
    cd "$(mktemp -d "$work/app.XXXXXX")"
    cp "$work/app/"* .
    export PKG_CONFIG_PATH="$1/lib/pkgconfig" GEOK_CACHE_DIR="$PWD/cache"
    [ "$(pkg-config --modversion geok)" = "$version" ] || fail "geok.pc has another version"
    $CC -std=c11 $strict app.c $(pkg-config --cflags --libs geok) -Wl,-rpath,"$1/lib" -o app_c
    $CXX -std=c++11 $strict -x c++ app.c $(pkg-config --cflags --libs geok) -Wl,-rpath,"$1/lib" -o app_cxx
    $CC app.c $(pkg-config --static --cflags --libs geok | sed 's/-lgeok/-l:libgeok.a/') -o app_static
    cmake -S . -B cmake -DCMAKE_PREFIX_PATH="$1" >cmake.log && cmake --build cmake >>cmake.log ||
        fail "CMake: $(cat cmake.log)"
    for program in app_c app_cxx cmake/app_c; do
        "./$program" "$version"
    done
    # A static program has no installation to look beside, but the cache now serves it.
    for program in app_static cmake/app_static_cxx; do
        ! readelf -d $program | grep -q libgeok || fail "$program needs libgeok.so"
        "./$program" "$version"
    done
    for tool in "$1"/bin/*; do
        "$tool" --version | grep -qF "$version" || fail "$tool does not run"
    done
    "$1/bin/geok_cache" verify
)

# Covers each toolkit and NVRTC that geok can find with an empty folder or file.
hide_compilers() {
    while found=$("$1") && [ -n "$found" ]; do
        compiler=$(echo "$found" | sed -n '1s/^setup: \(.*\) compiles for .*/\1/p')
        echo "hiding $compiler"
        case $compiler in
        /usr/local/cuda*) mount -t tmpfs none "$(echo "$compiler" | cut -d / -f 1-4)" ;;
        *) mount --bind /dev/null "$compiler" ;;
        esac
    done
}

without_toolkit() {
    say "A copy of the checkout, with the toolkit hidden"
    mkdir "$work/checkout"
    cp -R Makefile mk include src kernel_src tools examples "$work/checkout"
    cd "$work/checkout"
    unset CUDA_HOME CUDA_PATH MAKEFLAGS
    for toolkit in /usr/local/cuda*/; do
        [ ! -d "$toolkit" ] || mount -t tmpfs none "$toolkit"
    done
    make="$MAKE -s -j$(nproc) CFLAGS=-O0 BUILD=build"
    $make CC="$CC" all build/obj/find_compiler >/dev/null
    [ ! -e build/lib/geok ] || fail "plain make fetched NVRTC"
    hide_compilers build/obj/find_compiler

    $make CC="$CC" setup demo >demo.log || fail "make setup demo: $(cat demo.log)"
    cat demo.log
    [ -n "$(find cache -name nvrtc-12.9.geok)" ] || fail "the demo cached nothing from the fetched NVRTC"
    sed -n '/A second process/,$p' demo.log | grep -Eq ' 0 compiled|from the cache' ||
        fail "the demo's second process compiled again"
    $make CC="$CC" setup | grep -q Downloading && fail "a second setup fetched again"

    say "Installed, then moved, with the checkout deleted"
    $make CC="$CC" install PREFIX="$work/first place" DESTDIR="$work/stage2"
    mv "$work/stage2$work/first place" "$work/moved"
    cd "$work"
    rm -rf checkout
    moved/bin/geok_precompile --arch 90 --only smooth_l1_loss --cache-dir filled
    [ -n "$(find filled -name nvrtc-12.9.geok)" ] || fail "the installed NVRTC was not used"
    try_programs "$work/moved"
}

if [ "${1:-}" = --without-toolkit ]; then
    work=$2
    without_toolkit
    exit
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/app"
cp tests/install/app.c tests/install/CMakeLists.txt "$work/app"

say "Set-up, against a made-up package manager"
tests/install/setup.sh "$work/machine"

say "Staged with DESTDIR"
(umask 077 && $MAKE -s install PREFIX=/opt/geok DESTDIR="$work/stage")
private=$(find "$work/stage/opt/geok" ! -type l ! -perm -o=r)
[ -z "$private" ] || fail "other users cannot read $private"
try_programs "$work/stage/opt/geok"

[ "$(id -u)" = 0 ] || as_root=--map-root-user
unshare --mount ${as_root:-} "$0" --without-toolkit "$work"
say "The installation works"
