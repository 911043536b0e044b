# shellcheck shell=sh
# Fetches what is new for the clone in the current directory, and checks a branch or a tag out. It prints
# the paths whose uncommitted changes it has replaced, because the repository has changed them too.
# It exits with 3 if there is no such branch or tag, and with 4 if the clone's own work is in the way.
set -eu

# Each is empty if it is not wanted. The default is the present branch.
wanted=$1 depth=$2

fetch() { git fetch --quiet ${depth:+"--depth=$depth"} origin "$@"; }
find_commit() { git rev-parse --quiet --verify "$1^{commit}"; }
# A shallow clone follows only one branch, so another must be asked for.
obtain() { find_commit "$2" >/dev/null || fetch "+$1:$2" 2>/dev/null; }
changed() { git diff --name-only --no-renames --ignore-submodules "$@" --; }

# Takes back the uncommitted changes to the paths that differ between these two commits.
make_way() {
    both=$({ changed HEAD; changed "$1" "$2"; } | LC_ALL=C sort | uniq -d)
    [ -n "$both" ] || return 0
    printf '%s\n' "$both" | git --literal-pathspecs restore --source=HEAD --staged --worktree --pathspec-from-file=-
    printf '%s\n' "$both"
}

check_out() {
    make_way HEAD "$1"
    git checkout --quiet "$@" || exit 4
}

# Puts the branch's own commits, which follow the commit $1, on top of the commit $2.
rebase() {
    check_out "$name"
    make_way "$1" "$2"
    if ! git var GIT_COMMITTER_IDENT >/dev/null 2>&1; then
        GIT_COMMITTER_NAME=$(git log -1 --format=%cn) GIT_COMMITTER_EMAIL=$(git log -1 --format=%ce)
        export GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL
    fi
    git rebase --quiet --autostash --no-gpg-sign --onto "$2" "$1" >&2 || exit 4
}

name=${wanted:-$(git branch --show-current)}
upstream=refs/remotes/origin/$name
# The newest commit that the branch has from the repository. It is empty if the clone lacks either.
base=$(git merge-base "refs/heads/$name" "$upstream" 2>/dev/null) || base=
fetch --prune

if [ -n "$name" ] && obtain "refs/heads/$name" "$upstream"; then
    own=$(find_commit "refs/heads/$name") || own=
    if [ -n "$own" ] && [ "$own" != "$base" ]; then
        rebase "${base:-$upstream}" "$upstream"
    else
        check_out "$upstream" --no-track -B "$name"
    fi
    git config "branch.$name.remote" origin
    git config "branch.$name.merge" "refs/heads/$name"
elif [ -n "$wanted" ]; then
    obtain "refs/tags/$wanted" "refs/tags/$wanted" || exit 3
    check_out "refs/tags/$wanted" --detach
elif [ -n "$base" ]; then
    exit 3
fi
