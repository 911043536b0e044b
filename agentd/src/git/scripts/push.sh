# shellcheck shell=sh
# Commits the files of the directory `to` and pushes them. It follows repository.sh.
# It prints the commit's id, and then the path of each nested repository, all ending in a zero byte.

url=$1 branch=$2 message=$3 session=$4 excluded=$5
# push.rs knows these statuses.
INVALID=3 REJECTED=4 INACCESSIBLE=5

fail() {
    echo "fatal: $2" >&2
    exit "$1"
}

cd to
reset_repository || fail $INVALID 'the workspace has no git repository at its top'
git check-ref-format "refs/heads/$branch" || fail $INVALID "$branch is not a valid name for a branch"
set_option remote.agentd.url "$url"
# The token must not follow a redirect.
set_option http.followRedirects false
if ! git config user.email >/dev/null; then
    set_option user.name agentd
    set_option user.email agentd@localhost
fi
has_lfs=$(command -v git-lfs || true)
if [ -n "$has_lfs" ]; then
    set_option filter.lfs.process 'git-lfs filter-process'
    set_option filter.lfs.required true
    # This overrides the workspace's .lfsconfig, which could name any server.
    case $url in
        /*) lfs_url=file://$url ;;
        http*) lfs_url=${url%/} && lfs_url=${lfs_url%.git}.git/info/lfs ;;
        *) lfs_url=$url ;;
    esac
    set_option lfs.url "$lfs_url"
    set_option lfs.pushUrl "$lfs_url"
    set_option lfs.locksVerify false
fi

# No checkpoint has the paths of `run --exclude`, so they must not count as deleted.
printf '%s\n' "$excluded" >../excluded
git ls-files -z --cached --ignored --exclude-from=../excluded >../paths
git update-index --skip-worktree -z --stdin <../paths
# `git add` is not used, because it runs git in each submodule, under that submodule's settings.
git ls-files -z --cached >../paths
git ls-files -z --others --exclude-standard >../untracked
cat ../paths ../untracked |
    git update-index --add --remove --replace --ignore-skip-worktree-entries -z --stdin
tree=$(git write-tree)
head=$(git rev-parse --quiet --verify 'HEAD^{commit}' || true)
lfs_files=':(attr:filter=lfs)'
if [ -z "$has_lfs" ] && ! git diff --cached --quiet --diff-filter=d -- "$lfs_files"; then
    fail $INVALID 'files in LFS have changed, and git-lfs is not on the PATH of the daemon'
fi

# The workspace never gets the commits that are made here. A header marks them, so that the next
# push builds on the last. It has the tree's id, so that it does not fit a commit that was amended.
is_ours() {
    git cat-file commit "$1" | sed '/^$/q' | grep -qx "agentd-session $session $(git rev-parse "$1^{tree}")"
}
is_ancestor() { [ -n "$1" ] && [ -n "$2" ] && git merge-base --is-ancestor "$1" "$2"; }

parents=$head
listed=$(git ls-remote agentd "refs/heads/$branch") || exit $INACCESSIBLE
if [ -n "$listed" ]; then
    git fetch --quiet --no-tags --no-recurse-submodules --no-auto-gc agentd "refs/heads/$branch" ||
        exit $INACCESSIBLE
    tip=$(git rev-parse FETCH_HEAD)
    if is_ours "$tip" && ! is_ancestor "$tip" "$head"; then
        if [ -z "$head" ] || is_ancestor "$head" "$tip"; then parents=$tip; else parents="$tip $head"; fi
    fi
fi

if [ "$(git rev-parse --quiet --verify "$parents^{tree}" || true)" = "$tree" ]; then
    commit=$parents
else
    set --
    for parent in $parents; do set -- "$@" -p "$parent"; done
    unmarked=$(git commit-tree --no-gpg-sign -m "$message" "$@" "$tree")
    commit=$(git cat-file commit "$unmarked" | sed "1,/^\$/s/^\$/agentd-session $session $tree\n/" |
        git hash-object -t commit -w --stdin)
fi

if [ -n "$has_lfs" ] && [ -n "$(git ls-files -- "$lfs_files")" ]; then
    git lfs push agentd "$commit" >&2 || exit $INACCESSIBLE
fi
if ! git push --porcelain --no-verify --no-signed --no-follow-tags --recurse-submodules=no \
    agentd "$commit:refs/heads/$branch" >../pushed 2>../errors; then
    reason=$(grep '^!' ../pushed | cut -f3)
    [ -n "$reason" ] || { cat ../errors >&2 && exit $INACCESSIBLE; }
    fail $REJECTED "$reason$(sed -n 's/ *$//; s/^remote://p' ../errors | tr -d '\n')"
fi

printf '%s\0' "$commit"
{
    git ls-files -z --stage | tr '\0' '\n' | grep '^160000' | cut -f2-
    tr '\0' '\n' <../untracked | sed -n 's|/$||p'
} | tr '\n' '\0'
