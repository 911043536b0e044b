# shellcheck shell=sh
# Commits the files of the directory `to` and pushes them. It is appended to repository.sh. The
# directory `from`, if there is one, has the files that the session began with.
# It prints the commit's id, and then a warning on each line.

url=$1 branch=$2 message=$3 session=$4 excluded=$5
# push.rs knows these statuses.
INVALID=3 REJECTED=4 INACCESSIBLE=5

fail() {
    echo "fatal: $2" >&2
    exit "$1"
}

cd to || exit
[ ! -f .git ] || fail $INVALID "the workspace is a linked worktree or a submodule, whose repository is in no checkpoint"
reset_repository || fail $INVALID 'the workspace has no git repository at its top'
git check-ref-format --branch "$branch" >/dev/null 2>&1 || fail $INVALID "$branch is not a valid name for a branch"
if [ -e .git/MERGE_HEAD ] || [ -e .git/rebase-merge ] || [ -e .git/rebase-apply ] || [ -n "$(git ls-files --unmerged)" ]; then
    fail $INVALID 'a merge or a rebase is under way, which the agent must finish first'
fi
write_config remote.agentd.url "$url"
# The token must not follow a redirect.
write_config http.followRedirects false
if ! git config user.email >/dev/null; then
    write_config user.name agentd
    write_config user.email agentd@localhost
fi
has_lfs=$(command -v git-lfs || true)
if [ -n "$has_lfs" ]; then
    write_config filter.lfs.process 'git-lfs filter-process'
    write_config filter.lfs.required true
    # This overrides the workspace's .lfsconfig, which could name any server.
    case $url in
        /*) lfs_url=file://$url ;;
        http*) lfs_url=${url%/} && lfs_url=${lfs_url%.git}.git/info/lfs ;;
        *) lfs_url=$url ;;
    esac
    write_config lfs.url "$lfs_url"
    write_config lfs.pushUrl "$lfs_url"
    write_config lfs.locksVerify false
fi

# No checkpoint has the paths of `run --exclude`, so they must not count as deleted.
printf '%s\n' "$excluded" >../excluded
git ls-files -z --cached --ignored --exclude-from=../excluded >../excluded-paths
git update-index --skip-worktree -z --stdin <../excluded-paths

# `git add` is not used, because it runs git in each submodule, under that submodule's settings.
git diff-files -z --name-only --ignore-submodules=all --diff-filter=D >../deleted
git update-index --force-remove -z --stdin <../deleted

# A filter that does not run here, such as git-crypt's, would let a file out as it must not be stored.
# Such files stay as they are staged. A copy has their sizes and times, which show whether they changed.
filters=$(read_agents_config --name-only --get-regexp '^filter\..*\.(clean|process)$' | cut -d. -f2 | grep -vx lfs || true)
[ -n "$has_lfs" ] || filters="$filters lfs"
for filter in $filters; do
    filtered=":(attr:filter=$filter)"
    file=$({
        git -c core.checkStat=minimal -c core.trustCtime=false diff-files --name-only --ignore-submodules=all -- "$filtered"
        git ls-files --others --exclude-standard -- "$filtered"
    } | head -n 1)
    [ -z "$file" ] || fail $INVALID "$file needs the filter $filter, which a push does not run, so the agent must \`git add\` it first"
    git ls-files -z -- "$filtered" >../filtered
    git update-index --skip-worktree -z --stdin <../filtered
done

git diff-files -z --name-only --ignore-submodules=all >../changed
git ls-files -z --others --exclude-standard >../untracked
# shellcheck disable=SC2016 # The inner shell expands these.
xargs -0 sh -c 'for file; do
    if [ -f "$file" ] && cmp -s "./$file" "../from/$file"; then printf "%s\n" "$file" >&3; else printf "%s\0" "$file"; fi
done' sh <../untracked >>../changed 3>../there-before
git update-index --add --replace -z --stdin <../changed
tree=$(git write-tree)
head=$(git rev-parse --quiet --verify 'HEAD^{commit}' || true)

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

if [ -n "$(ls .git/lfs/objects 2>/dev/null)" ]; then
    [ -n "$has_lfs" ] || fail $INVALID 'the repository has files in LFS, and git-lfs is not on the PATH of the daemon'
    git lfs push agentd "$commit" >&2 || exit $INACCESSIBLE
fi
if ! git push --porcelain --no-verify --no-signed --no-follow-tags --recurse-submodules=no \
    agentd "$commit:refs/heads/$branch" >../pushed 2>../errors; then
    reason=$(grep '^!' ../pushed | cut -f3)
    [ -n "$reason" ] || { cat ../errors >&2 && exit $INACCESSIBLE; }
    fail $REJECTED "$reason$(sed -n 's/ *$//; s/^remote://p' ../errors | tr -d '\n')"
fi

# Prints the first lines of its input, each followed by $1.
warn_of_each() { head -n 20 | sed "s/\$/ $1/"; }

echo "$commit"
{
    git ls-files -z --stage | tr '\0' '\n' | grep '^160000' | cut -f2-
    tr '\0' '\n' <../untracked | sed -n 's|/$||p'
} | warn_of_each 'is a repository of its own, so no change in it is pushed'
warn_of_each 'is left out, because it was untracked before the session began and has not changed' <../there-before
[ ! -s ../excluded-paths ] || echo 'changes to the paths of --exclude are pushed only if the agent has committed them'
