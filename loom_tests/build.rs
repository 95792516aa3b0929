//! Compiles the library on loom's atomics, with bitmaps so narrow that a model crosses their borders.

fn main() {
    println!("cargo::rustc-cfg=tensorheap_loom");
    println!("cargo::rustc-cfg=tensorheap_fences");
    println!("cargo::rustc-cfg=tensorheap_narrow");
    println!("cargo::rerun-if-changed=build.rs");
}
