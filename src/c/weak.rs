//! Symbols that the program may or may not define.

/// Defines `fn $getter() -> Option<$type>`, which finds the address of `$symbol` if it is linked.
///
/// Stable Rust has no weak references, so the assembler makes one, and the linker stores the
/// address or null. That needs ELF and stable assembly: elsewhere nothing is found.
macro_rules! weak_symbol {
    ($getter:ident: $type:ty = $symbol:literal) => {
        weak_symbol! {
            $getter: $type = $symbol,
            // With the version, so that a program can link two versions of this crate.
            concat!(
                "__tensorheap_",
                env!("CARGO_PKG_VERSION_MAJOR"),
                "_",
                env!("CARGO_PKG_VERSION_MINOR"),
                "_",
                $symbol
            ),
            all(
                not(miri),
                any(target_os = "none", target_os = "linux", target_env = "newlib"),
                any(
                    target_arch = "aarch64",
                    target_arch = "arm",
                    target_arch = "riscv32",
                    target_arch = "riscv64",
                    target_arch = "x86",
                    target_arch = "x86_64"
                )
            )
        }
    };
    ($getter:ident: $type:ty = $symbol:literal, $slot:expr, $supported:meta) => {
        #[cfg($supported)]
        core::arch::global_asm!(
            concat!(".weakref ", $slot, "_target, ", $symbol),
            concat!(".pushsection .data.rel.ro.", $slot, ", \"aw\""),
            ".balign {align}",
            concat!(".globl ", $slot),
            concat!($slot, ": .dc.a ", $slot, "_target"),
            ".popsection",
            align = const align_of::<usize>(),
        );

        #[cfg($supported)]
        fn $getter() -> Option<$type> {
            // SAFETY: the assembly above defines it, as an address or null.
            unsafe extern "C" {
                #[link_name = $slot]
                safe static SLOT: Option<$type>;
            }
            SLOT
        }

        #[cfg(not($supported))]
        fn $getter() -> Option<$type> {
            None
        }
    };
}
pub(super) use weak_symbol;
