#!/bin/sh
# Unpacks NVRTC from NVIDIA's wheel:  fetch-nvrtc.sh 12.4|12.9|13 FOLDER
# 13 is the newest 13.x. pip downloads it, from whatever index the user has set.
set -eu

fail() {
    echo "fetch-nvrtc: $*" >&2
    exit 1
}

[ $# -eq 2 ] || fail "usage: $0 12.4|12.9|13 FOLDER"
folder=$2
package=nvidia-cuda-nvrtc-cu12
# The SHA-256 sums are those of the x86_64 and aarch64 wheels.
case $1 in
12.4)
    version=12.4.127
    sums='a178759ebb095827bd30ef56598ec182b85547f1508941a3d560eb7ea1fbf338
          0eedf14185e04b76aa05b1fea04133e59f465b6f960c0cbf4e37c3cb6b0ea198'
    ;;
12.9)
    version=12.9.86
    sums='210cf05005a447e29214e9ce50851e83fc5f4358df8b453155d5e1918094dcb4
          096d4de6bda726415dfaf3198d4f5c522b8e70139c97feef5cd2ca6d4cd9cead'
    ;;
13) package=nvidia-cuda-nvrtc version='13.*' sums= ;;
*) fail "\"$1\" is not 12.4, 12.9 or 13" ;;
esac

python3 -m pip --version >/dev/null 2>&1 || fail "it takes Python 3 with pip to download $package"

# The folder appears whole or not at all.
mkdir -p "$(dirname "$folder")"
work=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

echo "Downloading NVIDIA's $package $version with pip (up to 90 MB) into $folder"
python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
    --dest "$work" "$package==$version" ||
    fail "the download failed. Install a CUDA toolkit instead, or on another machine run
  pip download --no-deps '$package==$version'
and unzip the wheel's libnvrtc* files into $folder"
set -- "$work"/*.whl
sum=$(sha256sum <"$1" | cut -d ' ' -f 1)
[ -z "$sums" ] || echo "$sums" | grep -q "$sum" || fail "the wheel has the unknown SHA-256 $sum"

python3 -m zipfile -e "$1" "$work/wheel"
mkdir "$work/nvrtc"
mv "$work"/wheel/nvidia/*/lib/libnvrtc.so.* "$work"/wheel/nvidia/*/lib/libnvrtc-builtins.so.* "$work/nvrtc"
find "$work/wheel" -type f -iname 'license*' -exec mv {} "$work/nvrtc/LICENSE" \;
rm -rf "$folder"
mv "$work/nvrtc" "$folder"
