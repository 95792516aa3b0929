//! Plans the graph. The build fails, with the size needed, if it outgrows 256 bytes.

fn main() -> Result<(), tensorheap_cli::Error> {
    tensorheap_cli::Options::new().with_capacity(256).build("detector.json", "plan.rs")
}
