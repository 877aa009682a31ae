#!/bin/sh
# The system packages that geok is built with.
#
#     setup.sh check build|test    names those that are missing, and installs nothing
#     setup.sh install             installs those that are missing
#     setup.sh install fetch       the same for pip, which downloads NVRTC
set -eu
CC=${CC:-cc}
PKG_CONFIG=${PKG_CONFIG:-pkg-config}

has() { command -v "$1" >/dev/null 2>&1; }

# has_library NAME HEADER [VERSION]. Without pkg-config, the header tells whether it is there.
has_library() {
    if has "${PKG_CONFIG%% *}"; then
        $PKG_CONFIG --atleast-version="${3:-0}" "$1"
    else
        echo "#include <$2>" | $CC -E - >/dev/null 2>&1
    fi
}

missing_for() {
    case $1 in
    build)
        echo '#include <stdio.h>' | $CC -E - >/dev/null 2>&1 || echo cc
        has "${PKG_CONFIG%% *}" || echo pkg-config
        has_library libuv uv.h 1.34 || echo libuv
        has_library zlib zlib.h || echo zlib
        ;;
    test) has_library check check.h || echo check ;;
    fetch) python3 -m pip --version >/dev/null 2>&1 || echo pip ;;
    esac
}

manager=
for candidate in apt-get dnf yum zypper pacman apk; do
    if [ -z "$manager" ] && has $candidate; then manager=$candidate; fi
done

package_of() {
    case $manager:$1 in
    apt-get:cc) echo gcc libc6-dev ;;
    apk:cc) echo gcc libc-dev ;;
    *:cc) echo gcc ;;
    apt-get:pkg-config | zypper:pkg-config) echo pkg-config ;;
    dnf:pkg-config | yum:pkg-config) echo pkgconfig ;;
    *:pkg-config) echo pkgconf ;;
    apt-get:libuv) echo libuv1-dev ;;
    apt-get:zlib) echo zlib1g-dev ;;
    pacman:pip) echo python-pip ;;
    apk:pip) echo py3-pip ;;
    *:pip) echo python3-pip ;;
    apt-get:check | pacman:*) echo "$1" ;;
    apk:*) echo "$1-dev" ;;
    *) echo "$1-devel" ;;
    esac
}

# The commands that install $missing, each after the prefix $1.
install_commands() {
    packages=$(for need in $missing; do package_of "$need"; done | xargs)
    case $manager in
    apt-get) echo "$1apt-get update && $1apt-get install -y --no-install-recommends $packages" ;;
    zypper) echo "$1zypper --non-interactive install $packages" ;;
    pacman) echo "$1pacman -S --needed --noconfirm $packages" ;;
    apk) echo "$1apk add $packages" ;;
    *) echo "$1$manager install -y $packages" ;;
    esac
}

sudo='sudo '
[ "$(id -u)" != 0 ] || sudo=

give_up() {
    echo "$1" >&2
    if [ -n "$manager" ]; then
        echo "    $(install_commands "$sudo")" >&2
    else
        echo "    (no package manager that geok knows is here; install their development files)" >&2
    fi
    exit 1
}

# sudo may ask for a password only where someone can answer.
may_install() {
    [ -n "$manager" ] || return 1
    [ -z "$sudo" ] || { has sudo && { sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; }; }; }
}

find_missing() { missing=$(for purpose in "$@"; do missing_for "$purpose"; done | xargs); }

case ${1:-} in
check)
    find_missing "$2"
    [ -z "$missing" ] || give_up "geok's $2 needs what is missing here: $missing. Run \`make setup\`, or:"
    ;;
install)
    shift
    [ $# -gt 0 ] || set -- build test
    find_missing "$@"
    [ -n "$missing" ] || exit 0
    echo "setup: missing: $missing. To install that:"
    echo "    $(install_commands "$sudo")"
    may_install || give_up "setup: cannot install packages as this user. Run this, then make again:"
    DEBIAN_FRONTEND=noninteractive sh -c "$(install_commands "$sudo")" ||
        give_up "setup: that failed. Once this succeeds, run make again:"
    find_missing "$@"
    [ -z "$missing" ] || give_up "setup: still not found: $missing. Is libuv older than 1.34, or PKG_CONFIG_PATH or CC wrong?"
    ;;
*)
    echo "usage: $0 check build|test, or $0 install [fetch]" >&2
    exit 2
    ;;
esac
