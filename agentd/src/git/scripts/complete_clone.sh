# shellcheck shell=sh
# Fetches what `git clone` has left out of the repository in the current directory.
set -eu

# Each is empty if it is not wanted.
commit=$1 depth=$2 submodules=$3 lfs=$4

[ -z "$lfs" ] || git lfs install --local >&2
if [ -n "$commit" ]; then
    if ! git rev-parse --quiet --verify "$commit^{commit}" >/dev/null; then
        git fetch --quiet ${depth:+"--depth=$depth"} origin "$commit"
    fi
    git checkout --quiet --detach "$commit"
fi
[ -z "$submodules" ] || git submodule update --quiet --init --recursive ${depth:+"--depth=$depth"}
if [ -n "$lfs" ]; then
    git lfs pull >&2
    git submodule foreach --quiet --recursive 'git lfs install --local && git lfs pull' >&2
fi
