#!/usr/bin/env bash
# Runs the checks and measurements that need a GPU, one stage after another.
#
#     tools/gpu-check.sh BUILD LOGS [STAGE...]
#
# BUILD is a build folder, or the kit that `make gpu-kit` makes of one. Each stage writes
# LOGS/STAGE.log, and a failed stage does not stop the next. docs/testing.md describes the stages.
#
#     SUITES          narrows the suites, as in SUITES="ops/rmsnorm jit"
#     STAGE_SECONDS   stops a stage after this long (default 600; 0 for no limit)
#     PYTHON          an interpreter with torch (default python3)
set -uo pipefail

readonly STAGES=(bench suites examples memcheck racecheck pytest peers trainer)
# The slow tests take up to 14 GB each.
readonly SUITE_SHARDS=5

# sharded COUNT COMMAND...: runs the GPU suites in COUNT processes at once.
sharded() {
    local count=$1 shard status=0 jobs=() suites
    shift
    read -ra suites <<<"${SUITES:-}"
    for ((shard = 0; shard < count; shard++)); do
        "$@" --gpu --shard "$shard/$count" "${suites[@]}" > >(sed -u "s/^/[$shard] /") 2>&1 &
        jobs+=($!)
    done
    for shard in "${jobs[@]}"; do
        wait "$shard" || status=1
    done
    return $status
}

# Guard bytes would hide a stray read from the sanitizer.
sanitized() {
    local cores
    cores=$(nproc)
    TRIAL_GUARDS=0 sharded $((cores < 16 ? cores : 16)) \
        compute-sanitizer --tool "$1" --error-exitcode 1 "$build/tests/geok_tests" --quick
}

# Installs the kit's wheels, once, in a folder of their own.
with_wheels() {
    export PYTHONPATH=$scratch/site${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
    [ -d "$scratch/site" ] || "$python" -m pip install --quiet --no-index --no-deps --no-compile \
        --target "$scratch/site" "$build"/wheels/*.whl || return
    "$python" "$@"
}

stage_bench() {
    local status=0
    "$build/bin/geok_bench" --json >"$logs/bench.json" || status=1
    GEOK_KERNELS=portable "$build/bin/geok_bench" --json --no-overhead --only paged_attention \
        --case prefill >"$logs/portable.json" || status=1
    grep -h '"error": *"' "$logs/bench.json" "$logs/portable.json"
    return $status
}

stage_suites() {
    [ ! -d "$build/cache" ] || export GEOK_COMPILER=none GEOK_CACHE_DIR=/proc/unwritable
    sharded $SUITE_SHARDS "$build/tests/geok_tests"
}

stage_examples() {
    local example status=0
    "$build/bin/geok_diagnostics" --self-test || status=1
    for example in "$build"/examples/*; do
        echo "== ${example##*/}"
        "$example" || status=1
    done
    return $status
}

stage_memcheck() {
    sanitized memcheck
}

stage_racecheck() {
    sanitized racecheck
}

stage_pytest() {
    local workers=()
    ! "$python" -c 'import xdist' 2>/dev/null || workers=(-n 8)
    with_wheels -m pytest -q -m gpu -p no:cacheprovider "${workers[@]}" "$root/python/tests"
}

stage_peers() {
    with_wheels -m geok.bench --json "$logs/peers.json"
}

stage_trainer() {
    with_wheels -m geok.bench.trainer --steps 6
}

usage() {
    echo "gpu-check: $1" >&2
    echo "usage: $0 BUILD LOGS [STAGE...], with stages from: ${STAGES[*]}" >&2
    exit 2
}

# A stage runs in a shell of its own, under `timeout`.
[ "${BASH_SOURCE[0]}" = "$0" ] || return 0

[ $# -ge 2 ] || usage 'BUILD and LOGS are needed'
[ -x "$1/tests/geok_tests" ] || usage "$1 has no tests/geok_tests; run make gpu-kit"
build=$(realpath "$1") logs=$(realpath -m "$2") root=$(realpath "$(dirname "$0")/..")
shift 2
[ $# -gt 0 ] || set -- "${STAGES[@]}"
for stage; do
    declare -F "stage_$stage" >/dev/null || usage "there is no stage '$stage'"
done
mkdir -p "$logs" && scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT

export build logs root scratch python=${PYTHON:-python3}
export GEOK_REQUIRE_GPU=1 GEOK_CACHE_DIR=$scratch/cache
[ ! -d "$build/cache" ] || export GEOK_CACHE_PATH=$build/cache
export LD_LIBRARY_PATH=$build/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

failed=0
for stage; do
    began=$SECONDS
    # shellcheck disable=SC2016
    timeout --kill-after 5 "${STAGE_SECONDS:-600}" bash -c '. "$1" && "stage_$2"' stage "$0" \
        "$stage" </dev/null >"$logs/$stage.log" 2>&1 &
    # `timeout` leads a process group of its own, which Ctrl-C does not reach.
    trap 'kill $!; exit 130' INT TERM
    wait $!
    case $? in
    0) echo "$stage: passed in $((SECONDS - began)) s" && continue ;;
    124) echo "$stage: FAILED, stopped after $((SECONDS - began)) s" ;;
    *) echo "$stage: FAILED in $((SECONDS - began)) s" ;;
    esac
    tail -n 10 "$logs/$stage.log" | cut -c 1-200 | sed 's/^/    /'
    failed=1
done
exit $failed
