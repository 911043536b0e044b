# shellcheck shell=sh
# Prints the patch that turns the directory `from` into the directory `to`. It follows repository.sh.

top=$PWD
for side in from to; do
    cd "$top/$side"
    : >"../$side.tracked"
    : >"../$side.exclude"
    if reset_repository; then
        git ls-files -z --cached --ignored --exclude-standard >"../$side.tracked"
        [ ! -f .git/info/exclude ] || cat .git/info/exclude >"../$side.exclude"
    fi
    # The files of submodules and other nested repositories then count as ordinary files.
    find . -name .git -prune -exec rm -rf {} +
done

export GIT_DIR="$top/repository"
git init --quiet --bare --template=
mkdir "$GIT_DIR/info"
# A patch must have a file's contents, and not its pointer into LFS.
echo '* -filter' >"$GIT_DIR/info/attributes"

# Prints the id of a tree with the files of one side. A file that is already in the index stays
# there, so one that has only become ignored does not count as deleted.
write_tree() (
    cd "$top/$1"
    export GIT_WORK_TREE="$PWD"
    cp "../$1.exclude" "$GIT_DIR/info/exclude"
    git -c core.safecrlf=false -c core.fsmonitor=false -c core.looseCompression=0 add --all
    git -c core.safecrlf=false update-index --add --remove --replace -z --stdin <"../$1.tracked"
    git write-tree
)

from=$(write_tree from)
# This forgets the files' times, which may be the same on both sides.
git read-tree "$from"
to=$(write_tree to)
git diff-tree --patch --binary --find-renames "$from" "$to"
