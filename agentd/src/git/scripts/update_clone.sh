# shellcheck shell=sh
# Fetches what is new for the clone in the current directory, and checks a branch or a tag out.
# It exits with 3 if there is none of that name.
set -eu

# Each is empty if it is not wanted. The default is the present branch.
wanted=$1 depth=$2

fetch() { git fetch --quiet ${depth:+"--depth=$depth"} origin "$@"; }
# A shallow clone follows only one branch, so another must be asked for.
obtain() { git rev-parse --quiet --verify "$2" >/dev/null || fetch "+$1:$2" 2>/dev/null; }

fetch --prune
name=${wanted:-$(git branch --show-current)}
if [ -n "$name" ] && obtain "refs/heads/$name" "refs/remotes/origin/$name"; then
    git checkout --quiet --no-track -B "$name" "refs/remotes/origin/$name"
    git config "branch.$name.remote" origin
    git config "branch.$name.merge" "refs/heads/$name"
elif [ -n "$wanted" ]; then
    obtain "refs/tags/$wanted" "refs/tags/$wanted" || exit 3
    git checkout --quiet --detach "refs/tags/$wanted"
fi
