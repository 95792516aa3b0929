//! What firmware does with a heap. Each program fills about half of a heap of `kib` KiB.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use core::hint::black_box;

use serde_json::{Value, json};
use workload::Random;

/// A name, and a function that takes `kib`.
type Program = (&'static str, fn(usize));

pub const ALL: &[Program] = &[
    ("json", json),
    ("table", table),
    ("packets", packets),
    ("churn", churn),
    ("phases", phases),
    ("tensors", tensors),
];

fn bytes(len: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(len))
}

/// Builds, prints and parses reports, and keeps the last.
fn json(kib: usize) {
    let (mut random, mut last) = (Random::new(1), Value::Null);
    for round in 0..400 / kib {
        let text = {
            let readings: Vec<Value> = (0..kib / 3)
                .map(|index| {
                    let samples = Vec::from_iter((0..random.below(9)).map(|_| random.below(4096)));
                    let sensor = format!("probe-{index}");
                    json!({"sensor": sensor, "unit": "mV", "samples": samples, "ok": true})
                })
                .collect();
            json!({"round": round, "readings": Value::Array(readings)}).to_string()
        };
        last = black_box(serde_json::from_str(&text).unwrap());
    }
    drop(last);
}

/// A table of named values, and a log of recent changes.
fn table(kib: usize) {
    let (mut random, mut table, mut log) = (Random::new(2), BTreeMap::new(), VecDeque::new());
    for step in 0..1500 {
        let key = format!("node/{}/state", random.below(kib * kib.min(8)));
        if random.below(3) == 0 {
            table.remove(&key);
            continue;
        }
        let value: String = (0..random.below(40)).map(|_| 'x').collect();
        log.push_back(format!("[{step}] {key} = {value}"));
        table.insert(key, value);
        if log.len() > kib {
            log.pop_front();
        }
    }
}

/// Short and full frames, each with a descriptor, leave a queue nearly in order.
fn packets(kib: usize) {
    let (mut random, mut queue) = (Random::new(3), VecDeque::new());
    for _ in 0..1500 {
        let len = [54 + random.below(40), 100 + random.below(500), 1514, 60][random.below(4)];
        let len = len.min(kib * 128);
        queue.push_back(Box::new((bytes(len), [0_u32; 4])));
        if queue.len() > kib / 2 {
            black_box(queue.remove(random.below(4)));
        }
    }
}

/// Three blocks in four are of up to 64 bytes, and the others of up to 512.
fn mixed(random: &mut Random, kib: usize) -> Vec<u8> {
    let most = if random.below(4) == 0 { 512.min(kib * 64) } else { 64 };
    bytes(1 + random.below(most))
}

/// Replaces random blocks.
fn churn(kib: usize) {
    let mut random = Random::new(4);
    let mut live: Vec<_> = (0..kib * 4).map(|_| mixed(&mut random, kib)).collect();
    for _ in 0..3000 {
        live[random.below(kib * 4)] = mixed(&mut random, kib);
    }
}

/// Fills up and frees nearly everything, again and again.
fn phases(kib: usize) {
    let (mut random, mut kept) = (Random::new(5), Vec::new());
    for _ in 0..800 / kib {
        let mut batch: Vec<_> = (0..kib * 4).map(|_| mixed(&mut random, kib)).collect();
        kept.push(batch.swap_remove(random.below(kib * 4)));
        if kept.len() > kib.min(12) {
            kept.remove(0);
        }
    }
}

/// A chain of layers with skip connections, each with a shape and a scratch buffer.
fn tensors(kib: usize) {
    for _ in 0..40 {
        let mut random = Random::new(6);
        let mut tensor = move || (vec![1_usize; 4], bytes(kib * (8 + random.below(150))));
        let (mut input, mut skip) = (tensor(), None);
        for layer in 0..24 {
            let (output, _scratch) = (tensor(), bytes(kib * 6));
            let old = core::mem::replace(&mut input, output);
            if layer % 3 == 0 {
                skip = Some(old);
            }
        }
        black_box(skip);
    }
}
