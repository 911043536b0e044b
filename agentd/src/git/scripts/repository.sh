# shellcheck shell=sh
# The first part of patch.sh and push.sh, which work on copies of a session's workspace.
set -eu
export LC_ALL=C

# These settings say how files and commits are stored. None of them names a program or a server.
KEPT_SETTINGS='extensions.objectFormat extensions.refStorage core.autocrlf core.eol core.fileMode
    core.ignoreCase core.symlinks user.name user.email'

# The agent wrote the settings and hooks of the repository in the current directory, so they are
# replaced before git reads them. Fails if there is no repository.
reset_repository() {
    if [ -L .git ] || [ ! -f .git/HEAD ]; then return 1; fi
    rm -rf .git/agents-config
    [ ! -f .git/config ] || mv .git/config .git/agents-config
    (cd .git && rm -rf config config.worktree commondir hooks remotes branches index.lock) || exit
    write_config core.repositoryFormatVersion 1
    write_config core.hooksPath /dev/null
    write_config core.fsmonitor false
    for name in $KEPT_SETTINGS; do
        if value=$(read_agents_config "$name"); then write_config "$name" "$value"; fi
    done
}

read_agents_config() {
    GIT_DIR=/dev/null git config --file .git/agents-config "$@" 2>/dev/null
}

write_config() {
    GIT_DIR=/dev/null git config --file .git/config "$1" "$2" || exit
}
