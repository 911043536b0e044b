# shellcheck shell=sh
# Prints the patch that turns the directory `from` into the directory `to`. It is appended to repository.sh.

top=$PWD
git init --quiet --bare --template= repository
mkdir repository/info

# Prints the files that the nested repository with the `.git` at $1 tracks. Only its index is read.
# shellcheck disable=SC2016 # The inner shells expand these.
LIST_NESTED='directory=${1%/.git} git_dir=$1
    [ -d "$1" ] || git_dir=$directory/$(sed -n "s/^gitdir: //p" "$1")
    GIT_INDEX_FILE=$PWD/$git_dir/index git ls-files -z 2>/dev/null |
        xargs -0 sh -c '\''for file; do [ -d "$0/$file" ] || printf "%s/%s\0" "$0" "$file"; done'\'' "${directory#./}"'

for side in from to; do
    cd "$top/$side" || exit
    : >"../$side.tracked"
    : >"../$side.exclude"
    if reset_repository; then
        git ls-files -z --cached --ignored --exclude-standard >"../$side.tracked"
        [ ! -f .git/info/exclude ] || cat .git/info/exclude >"../$side.exclude"
    fi
    GIT_DIR=$top/repository find . -path ./.git -prune -o -name .git -prune \
        -exec sh -c "$LIST_NESTED" sh {} \; >>"../$side.tracked"
    # The files of submodules and other nested repositories then count as ordinary files.
    find . -name .git -prune -exec rm -rf {} +
done

export GIT_DIR="$top/repository"
git config core.safecrlf false
git config core.fsmonitor false
git config core.looseCompression 0
if command -v git-lfs >/dev/null; then git config filter.lfs.process 'git-lfs filter-process'; fi

# Puts the files of one side in the index. A file that is already there stays, so one that has only
# become ignored does not count as deleted.
add_files() {
    cd "$top/$1" || exit
    export GIT_WORK_TREE="$PWD"
    cp "../$1.exclude" "$GIT_DIR/info/exclude"
    git add --all
    git update-index --add --remove --replace -z --stdin <"../$1.tracked"
}

add_files from
from=$(git write-tree)
# This forgets the files' times, which may be the same on both sides.
git read-tree "$from"
add_files to

# `git apply` compares a file in LFS by its pointer, but needs the new contents themselves.
git diff-index --cached --name-only -z --diff-filter=d "$from" -- ':(attr:filter=lfs)' >../in-lfs
git update-index --force-remove -z --stdin <../in-lfs
git -c filter.lfs.process= -c filter.lfs.clean= -c filter.lfs.required=false \
    update-index --add -z --stdin <../in-lfs

git diff-index --cached --patch --binary --find-renames "$from"
