#!/bin/sh
# tools/setup.sh on a made-up machine in the folder $1, whose PATH holds only the scripts below.
# There a library is installed if a file of its name is in $1/has.
# shellcheck disable=SC2016 # the scripts' own variables
set -eu
export machine="$1"
mkdir -p "$machine/bin" "$machine/has"
for tool in sh xargs echo touch; do
    ln -s "$(env which $tool)" "$machine/bin"
done

script() { printf '#!/bin/sh\n%s\n' "$2" >"$machine/bin/$1" && chmod +x "$machine/bin/$1"; }
script cc 'exit 0'
script id 'echo "$user"'
script pkg-config '[ -e "$machine/has/$2" ]'
script apt-get 'echo "$*" >>"$machine/log"; [ "$1" = update ] || touch "$machine/has/libuv" "$machine/has/check"'
touch "$machine/has/zlib"

# expect STATUS TEXT USER ARGUMENT...
expect() {
    wanted=$1 text=$2 as=$3 status=0
    shift 3
    said=$(PATH="$machine/bin" CC=cc PKG_CONFIG=pkg-config user=$as tools/setup.sh "$@" 2>&1 </dev/null) || status=$?
    case $status:$said in
    "$wanted":*"$text"*) ;;
    *) echo "FAILED: setup.sh $* gave $status, and not $wanted with \"$text\": $said" >&2 && exit 1 ;;
    esac
}

command='apt-get install -y --no-install-recommends libuv1-dev check'
expect 1 'missing here: libuv. Run `make setup`' 0 check build
expect 1 'missing here: check.' 0 check test
expect 1 "sudo $command" 1000 install
expect 1 'recommends python3-pip' 1000 install fetch
[ ! -e "$machine/log" ] || { echo "FAILED: something was installed unasked" >&2 && exit 1; }
expect 0 "$command" 0 install
expect 0 '' 0 install
expect 0 '' 0 check build
[ "$(cat "$machine/log")" = "update
${command#apt-get }" ] || { echo "FAILED: apt-get was run as: $(cat "$machine/log")" >&2 && exit 1; }
