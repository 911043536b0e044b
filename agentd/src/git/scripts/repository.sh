# shellcheck shell=sh
# The start of the scripts that work on a copy of a session's workspace.
set -eu
export LC_ALL=C

# The agent wrote the settings and hooks of the repository in the current directory, so they are
# replaced before git reads them. Fails if there is no repository.
reset_repository() {
    if [ -L .git ] || [ ! -f .git/HEAD ]; then return 1; fi
    objects=$(GIT_DIR=/dev/null git config --file .git/config extensions.objectFormat || echo sha1)
    references=$(GIT_DIR=/dev/null git config --file .git/config extensions.refStorage || true)
    (cd .git && rm -rf config config.worktree commondir hooks remotes branches index.lock) || exit
    set_option core.repositoryFormatVersion 1
    set_option core.hooksPath /dev/null
    set_option core.fsmonitor false
    set_option extensions.objectFormat "$objects"
    [ -z "$references" ] || set_option extensions.refStorage "$references"
}

set_option() {
    GIT_DIR=/dev/null git config --file .git/config "$1" "$2" || exit
}
