//! Compiles the library with a hook before each atomic step.

fn main() {
    println!("cargo::rustc-cfg=tensorheap_steps");
    println!("cargo::rerun-if-changed=build.rs");
}
