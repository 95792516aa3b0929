# shellcheck shell=bash
# What the stages share. A script that sources this starts in the checkout's root.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Nothing here is built twice or debugged. Stages reuse each other's builds only if these agree.
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false CARGO_PROFILE_TEST_DEBUG=false
# An optimised crate takes a third less work in one piece, and other stages use the other processors.
export CARGO_PROFILE_TEST_CODEGEN_UNITS=1

tool_cache=${XDG_CACHE_HOME:-$HOME/.cache}/tensorheap-ci

# `alone LOCK COMMAND...` waits its turn. Stages run side by side, but neither apt nor rustup can.
alone() {
    mkdir -p "$tool_cache"
    (flock 8 && "${@:2}" 8>&-) 8>"$tool_cache/$1.lock"
}

# Updates apt's lists, unless that was done in the last hour. Call it through `alone apt`.
apt_update() {
    [[ $(find "$tool_cache" -name apt-updated -mmin -60) ]] && return
    apt-get -qq update && touch "$tool_cache/apt-updated"
}

# Installs these Debian packages, unless all are there.
apt_install() {
    local states
    states=$(dpkg-query --show --showformat '${db:Status-Status}\n' "$@" 2>&1 | sort -u) || true
    [[ $states == installed ]] && return
    alone apt apt_update &&
        alone apt apt-get -qq install --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "$@" >/dev/null
}

# Sets this shell up for other targets. The arguments are those of .ci/cross-env.sh.
cross_env() {
    local environment
    environment=$(.ci/cross-env.sh "$@")
    eval "$environment"
}

# Moves the builds out of the tests' directory, which Cargo locks for as long as they compile.
beside_the_tests() {
    CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}/checks")
    export CARGO_TARGET_DIR
}

# Builds the command as the test stage does, so that it is there already, and prints its path.
built_command() {
    cargo test --quiet --locked --workspace --test command --no-run &&
        realpath "${CARGO_TARGET_DIR:-target}/debug/tensorheap"
}
