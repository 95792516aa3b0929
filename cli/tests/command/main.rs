//! Drives the `tensorheap` binary on files that the tests generate.

mod arrays;
mod code;
mod csv_files;
mod exit_codes;
mod graphs;
mod kernels;
mod maps;
mod models;
mod picture;
mod runtime;
mod splits;

use serde_json::Value;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::{fs, io};
use tempfile::TempDir;

/// The graph that uses every field of version 1.
const GRAPH: &str = include_str!("version_1/graph.json");

/// Names that would break out of an output that did not escape them.
const HOSTILE_NAMES: [&str; 14] = [
    "</text>",
    "*/",
    "\"",
    "=1+1",
    "'=1",
    "a,b",
    "x;=2",
    "\\",
    "??/",
    "line\nbreak",
    "\u{1b}[2J\0",
    "数\u{202e}",
    "self",
    "SELF",
];

/// A directory to run the command in.
struct Sandbox(TempDir);

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl From<io::Result<Output>> for Run {
    fn from(output: io::Result<Output>) -> Self {
        let Output { status, stdout, stderr } = output.unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: status.code().unwrap(), stdout, stderr }
    }
}

impl Run {
    /// Checks the exit code, and that `text` was printed.
    #[track_caller]
    fn expect(self, code: i32, text: &str) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(self.code == code && all.contains(text), "exit {}:\n{all}", self.code);
        self
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The `tensor_arena_size` in a report as JSON.
    fn arena(&self) -> u64 {
        self.json()["runtime"]["tensor_arena_size"].as_u64().unwrap()
    }
}

impl Sandbox {
    fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        sandbox.write(name, content);
        sandbox
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    fn files(&self) -> usize {
        fs::read_dir(self.0.path()).unwrap().count()
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).current_dir(self.0.path());
        command
    }

    fn tensorheap(&self, arguments: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_tensorheap"), arguments)
    }

    fn run(&self, arguments: &str) -> Run {
        self.tensorheap(arguments).output().into()
    }
}

/// A chain whose tensors and operators have the hostile names.
fn hostile_graph() -> String {
    let tensor = |name| serde_json::json!({"name": name, "type": "f32", "shape": [4]});
    let operator = |(index, name): (usize, &str)| serde_json::json!({"name": name, "inputs": HOSTILE_NAMES[index.saturating_sub(1)..index], "outputs": [name]});
    let operators: Vec<_> = HOSTILE_NAMES.into_iter().enumerate().map(operator).collect();
    serde_json::json!({"format": "tensorheap-graph", "version": 1, "tensors": HOSTILE_NAMES.map(tensor), "operators": operators})
        .to_string()
}

/// `count` rows of buffers with scattered sizes and lifetimes.
fn scattered_csv(count: u64) -> String {
    let row = |index: u64| {
        let noise = (index + 1)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(29)
            .wrapping_mul(0xbf58_476d_1ce4_e5b9)
            >> 20;
        format!(
            "b{index},{},{},{}\n",
            index / 4,
            index / 4 + 1 + noise % 23,
            1 + (noise >> 8) % 100_000
        )
    };
    (0..count).map(row).fold("id,lower,upper,size\n".into(), |text, row| text + &row)
}
