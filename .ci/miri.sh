# shellcheck shell=bash
# What the two Miri stages share.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Only a nightly toolchain has Miri, and only rustup supplies it. This takes the machine's own
# nightly if it can, and otherwise one that is known to work.
use_miri() {
    export RUSTUP_TOOLCHAIN RUSTUP_AUTO_INSTALL=0
    for RUSTUP_TOOLCHAIN in nightly nightly-2026-05-20; do
        cargo miri --version 2>/dev/null && [[ -d $(rustc --print sysroot)/lib/rustlib/src ]] && return
        alone rustup timeout 300 rustup component add miri rust-src 2>/dev/null && return
    done
    alone rustup timeout 300 rustup toolchain install --no-self-update --profile minimal \
        --component miri,rust-src "$RUSTUP_TOOLCHAIN"
}

# strict_miri MIRI_FLAGS CARGO_ARGUMENTS...
strict_miri() {
    # proptest asks for the working directory, which isolation refuses.
    RUSTFLAGS="--cfg tensorheap_strict_provenance ${RUSTFLAGS-}" \
        MIRIFLAGS="-Zmiri-strict-provenance -Zmiri-disable-isolation $1" cargo miri test --locked "${@:2}"
}

# permissive_miri MIRI_FLAGS CARGO_ARGUMENTS...
permissive_miri() {
    # The flag only silences Miri's warning about exposed provenance.
    MIRIFLAGS="-Zmiri-permissive-provenance $1" cargo miri test --locked "${@:2}"
}
