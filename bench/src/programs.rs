//! The programs whose allocations are replayed. Their input is generated before recording starts.

use std::collections::BTreeMap;
use std::hint::black_box;

use regex::Regex;
use serde_json::{Value, json};
use test_support::rng::Rng;

use crate::record::record;
use crate::tensors;
use crate::trace::Trace;

pub fn traces() -> Vec<Trace> {
    let mut traces = vec![json(), regex(), collections(), syntax(), manifests()];
    traces.extend(tensors::traces());
    traces
}

/// Parses, edits and prints documents, keeping the last three.
fn json() -> Trace {
    let mut rng = Rng::new(1);
    let documents: Vec<_> = (0..12)
        .map(|_| {
            Value::from_iter((0..rng.uniform(20..=140)).map(|id| order(&mut rng, id))).to_string()
        })
        .collect();

    record("json", || {
        let mut recent = [const { Value::Null }; 3];
        for (index, text) in documents.iter().enumerate() {
            let mut orders: Vec<Value> = serde_json::from_str(text).unwrap();
            orders.retain(|order| order["paid"] == true);
            for order in &mut orders {
                let fields = order.as_object_mut().unwrap();
                let note = fields.remove("note").unwrap();
                fields.insert("audit".into(), json!({ "seen": index, "was": note.to_string() }));
                fields["tags"].as_array_mut().unwrap().push(format!("batch-{index}").into());
            }
            black_box(serde_json::to_string_pretty(&orders).unwrap());
            recent[index % 3] = orders.into();
        }
    })
}

fn order(rng: &mut Rng, id: usize) -> Value {
    let tags: Vec<_> = (0..rng.below(6)).map(|_| rng.word()).collect();
    let items: Vec<_> = (0..rng.uniform(1..=5))
        .map(|_| json!({ "name": rng.words(1..=3), "count": rng.below(20) }))
        .collect();
    json!({
        "id": id,
        "paid": !rng.one_in(4),
        "customer": { "name": rng.words(2..=3), "city": rng.word() },
        "note": rng.words(0..=40),
        "tags": tags,
        "items": items,
    })
}

/// Compiles patterns, searches a log with each, and keeps them all.
fn regex() -> Trace {
    const PATTERNS: [&str; 8] = [
        r"(?<year>\d{4})-(?<month>\d\d)-(?<day>\d\d)",
        r"(\w+)@(\w+)\.example",
        r"(?i)\b(warn|error|fatal)\b",
        r"took ([0-9]+)(ms|us|s)",
        r"(?m)^\S+ INFO (.*)$",
        r"(/[a-z]{2,12}){2,4}",
        r"\p{Lu}\p{L}+\s+\p{Ll}+",
        r"[a-f][a-z]{3,8}[x-z]\s",
    ];
    let mut rng = Rng::new(2);
    let line = |_| {
        format!(
            "2024-{:02}-{:02} {} {} for {}@{}.example in /{}/{} took {}ms\n",
            rng.uniform(1..=12),
            rng.uniform(1..=28),
            rng.pick(&["INFO", "INFO", "WARN", "Error"]),
            rng.words(2..=9),
            rng.word(),
            rng.word(),
            rng.word(),
            rng.word(),
            rng.below(5000),
        )
    };
    let log: String = (0..400).map(line).collect();

    record("regex", || {
        let mut compiled = Vec::new();
        for pattern in PATTERNS {
            let regex = Regex::new(pattern).unwrap();
            let found: Vec<_> =
                regex.captures_iter(&log).map(|groups| groups[0].to_owned()).collect();
            black_box((found, regex.replace_all(&log, "<$1>")));
            compiled.push(regex);
        }
    })
}

/// Builds a word index whose lists grow by realloc, and prunes it now and then.
fn collections() -> Trace {
    let mut rng = Rng::new(3);
    let vocabulary: Vec<_> = (0..6000).map(|_| rng.words(1..=2)).collect();

    record("collections", || {
        let mut index = BTreeMap::<String, Vec<u32>>::new();
        for chapter in 0..6 {
            for position in 0..6000 {
                let word = &vocabulary[rng.log_uniform(1..=vocabulary.len()) - 1];
                index.entry(word.clone()).or_default().push(position);
            }
            let mut summary = String::new();
            for (word, positions) in index.iter().filter(|entry| entry.1.len() > 3) {
                summary += &format!("{chapter} {word}: {}\n", positions.len());
            }
            black_box(summary);
            index.retain(|_, _| !rng.one_in(4));
            index.values_mut().step_by(5).for_each(Vec::shrink_to_fit);
        }
    })
}

/// Parses Rust source files with syn, and keeps a copy of every third item.
fn syntax() -> Trace {
    let mut rng = Rng::new(4);
    let files: Vec<String> =
        (0..8).map(|_| (0..rng.uniform(5..=25)).map(|_| function(&mut rng)).collect()).collect();

    record("syn", || {
        let mut kept = Vec::new();
        for source in &files {
            let file = syn::parse_file(source).unwrap();
            kept.extend(file.items.iter().step_by(3).cloned());
        }
        black_box(kept);
    })
}

fn function(rng: &mut Rng) -> String {
    let statement = |rng: &mut Rng| {
        let [a, b, c] = [(); 3].map(|()| format!("x_{}", rng.word()));
        match rng.below(3) {
            0 => format!("let {a}: Vec<u8> = {b}.{c}(1, \"{}\")?;", rng.words(1..=6)),
            1 => format!("if {a} < {b} + 2 {{ return {c}(&{a}[..4]); }}"),
            _ => format!("match {a} {{ Some({b}) => {c} += {b}, None => {{}} }}"),
        }
    };
    let body: String = (0..rng.uniform(1..=10)).map(|_| statement(rng)).collect();
    format!(
        "/// {}\npub fn x_{}<T: Clone>(x: &mut T) {{ {body} }}\n",
        rng.words(3..=12),
        rng.word()
    )
}

/// Parses, edits and prints TOML documents with toml_edit, keeping the last two.
fn manifests() -> Trace {
    let mut rng = Rng::new(5);
    let table = |rng: &mut Rng, index| {
        let entry = |key| match rng.below(3) {
            0 => format!("k{key} = \"{}\" # {}\n", rng.words(1..=8), rng.word()),
            1 => format!("k{key} = {{ version = {}, path = \"{}\" }}\n", rng.below(99), rng.word()),
            _ => format!("k{key} = [\"{}\", \"{}\"]\n", rng.word(), rng.word()),
        };
        format!("[t{index}]\n{}", (0..3 + index % 17).map(entry).collect::<String>())
    };
    let documents: Vec<String> = (0..12)
        .map(|_| (0..rng.uniform(10..=60)).map(|index| table(&mut rng, index)).collect())
        .collect();

    record("toml", || {
        let mut recent = [const { None }; 2];
        for (index, text) in documents.iter().enumerate() {
            let mut document: toml_edit::DocumentMut = text.parse().unwrap();
            for (_, table) in document.iter_mut() {
                table["checked"] = toml_edit::value(format!("pass {index}"));
                table.as_table_mut().unwrap().remove("k1");
            }
            black_box(document.to_string());
            recent[index % 2] = Some(document);
        }
    })
}
