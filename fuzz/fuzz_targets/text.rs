//! The readers of CSV, JSON graphs and JSON plans, and all that is written from them.
#![no_main]

mod outputs;

use serde_json::{Value, json};
use tensorheap_fuzz::Choices;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let choices = &Choices::new(bytes);
    // An input is a file as it is, unless its first byte picks a generator.
    let Some(generate) = [csv, graph, plan].get(choices.below(256)).copied() else {
        // Each line above a CSV header is parsed five ways, which instrumentation makes slow.
        if bytes.starts_with(b"{") || bytes.split(|byte| b"\r\n".contains(byte)).count() <= 16 {
            outputs::exercise(bytes, &Choices::new(&[]));
        }
        return;
    };
    let options = Choices::new(choices.bytes(8));
    let (damage, is_utf_16) = (Choices::new(choices.bytes(16)), choices.one_in(8));
    let text = generate(choices);
    let mut file = match is_utf_16 {
        true => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        false => text.into_bytes(),
    };
    damage.damage(&mut file);
    outputs::exercise(&file, &options);
});

/// Mostly a name that is all its own.
fn name(choices: &Choices, index: usize) -> String {
    match choices.one_in(4) {
        true => String::from_utf8_lossy(choices.bytes(choices.below(8))).into(),
        false => format!("t{index}"),
    }
}

fn csv(choices: &Choices) -> String {
    let (separator, end) =
        (choices.pick(&[",", ";", "\t", "|", " "]), choices.pick(&["\n", "\r\n", "\r"]));
    let mut columns = vec!["id", "lower", choices.pick(&["upper", "end"]), "size"];
    let optional = ["alignment", "offset", "gaps", "tensorheap_memory", "hint"];
    columns.extend(optional.into_iter().filter(|_| choices.one_in(3)));
    columns.rotate_left(choices.below(4));
    let mut index = 0;
    let rows = choices.rest(12, || {
        let lower = choices.wild(8) as i64;
        let later = |most| lower.wrapping_add(choices.wild(most) as i64);
        let gap = || match (later(4), later(8), choices.one_in(2)) {
            (from, to, false) => format!("{from}-{to}"),
            (from, to, true) => format!("{from}-{to}@{}:{}", choices.wild(4), choices.wild(16)),
        };
        let field = |&column: &&str| match column {
            _ if choices.one_in(64) => name(choices, 0),
            "id" => format!("\"{}\"", name(choices, index).replace('"', "\"\"")),
            "lower" => lower.to_string(),
            "upper" | "end" => later(12).to_string(),
            "alignment" => choices.wild(8).wrapping_add(1).to_string(),
            "offset" if choices.one_in(3) => "\"\"".into(),
            "gaps" => format!("\"{}\"", choices.some(2, gap).join(" ")),
            "tensorheap_memory" => choices.pick(&["main", "fast"]).into(),
            _ => choices.wild(64).to_string(),
        };
        let row = Vec::from_iter(columns.iter().map(field)).join(separator);
        index += 1;
        row
    });
    columns.join(separator) + end + &rows.join(end)
}

fn graph(choices: &Choices) -> String {
    let (alignment, fast) = (1_u64 << choices.scaled(64), choices.wild(128));
    let (reorder, mut tensors, mut operators) =
        (choices.one_in(2), Vec::<Value>::new(), Vec::new());
    choices.rest(12, || {
        let mut tensor = json!({
            "name": name(choices, tensors.len()),
            "type": choices.pick(&["u8", "bool", "f16", "i32", "f64"]),
            "shape": choices.some(2, || choices.wild(5)),
            "output": choices.one_in(4),
            "alignment": choices.one_in(8).then(|| 1_u64 << choices.scaled(64)),
            "memory": choices.pick(&[None, None, Some("main"), Some("fast")]),
        });
        let old =
            || tensors.get(choices.below(tensors.len().max(1))).map(|old| old["name"].clone());
        let (new, inputs) = (tensor["name"].clone(), choices.some(2, old));
        let mut operator = json!({ "name": name(choices, operators.len()), "inputs": inputs });
        let kind = choices.below(8);
        match kind {
            0..3 => tensor["kind"] = json!(["input", "constant", "state"][kind]),
            3 => tensor["view"] = json!({ "of": old(), "offset": choices.wild(9) }),
            4 => operator["in_place"] = json!([{ "source": old(), "result": new }]),
            5 => operator["scratch"] = json!([new]),
            _ => operator["outputs"] = json!([new]),
        }
        operators.extend((kind >= 4).then_some(operator));
        tensors.push(tensor);
    });
    let graph = json!({
        "format": "tensorheap-graph", "version": 1, "alignment": alignment, "fast_memory": fast,
        "reorder": reorder, "tensors": tensors, "operators": operators,
    });
    graph.to_string()
}

fn plan(choices: &Choices) -> String {
    let (time, memory) = (|| choices.wild(8) as i64, || choices.pick(&["main", "main", "fast"]));
    let [size, fast_size, lower_bound] = [(); 3].map(|()| choices.wild(256));
    let mut indices = 0..;
    let tensors = choices.some(2, || {
        json!({
            "name": name(choices, 0), "buffer": choices.wild(4), "memory": memory(),
            "offset": choices.wild(64), "size": choices.wild(16),
        })
    });
    let gap = || {
        let window = choices.one_in(2).then(|| [choices.wild(4), choices.wild(16)]);
        json!({ "lower": time(), "upper": time(), "window": window })
    };
    let buffers = choices.rest(8, || {
        json!({
            "id": name(choices, indices.next().unwrap()), "lower": time() / 2, "upper": time(),
            "size": choices.wild(16), "alignment": choices.wild(2).wrapping_add(1),
            "memory": memory(), "offset": choices.wild(64), "gaps": choices.some(1, gap),
        })
    });
    let plan = json!({
        "format": "tensorheap-plan", "version": 1, "size": size, "fast_size": fast_size,
        "lower_bound": lower_bound, "optimal": false, "buffers": buffers, "tensors": tensors,
    });
    plan.to_string()
}
