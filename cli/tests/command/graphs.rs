use crate::{GRAPH, HOSTILE_NAMES, Sandbox, hostile_graph};
use serde_json::{Value, json};

const PLAN: &str = include_str!("version_1/plan.json");

#[test]
fn version_1_of_the_graph_opens_and_every_output_passes_check() {
    let sandbox = Sandbox::with("g.json", GRAPH);
    sandbox.run("check g.json").expect(2, "this is a graph");
    sandbox
        .run("plan g.json -o p.json -o p.csv")
        .expect(0, "56 bytes, optimal")
        .expect(0, "fast memory    16 bytes");
    for output in ["p.json", "p.csv"] {
        sandbox.run(&format!("check {output} --capacity 56")).expect(0, "fast memory    16 bytes");
    }
    let plan: Value = serde_json::from_str(&sandbox.text("p.json")).unwrap();
    let offset = |name| {
        plan["tensors"].as_array().unwrap().iter().find(|tensor| tensor["name"] == name).unwrap()["offset"].as_u64().unwrap()
    };
    assert_eq!([offset("scaled"), offset("tail")], [offset("x"), offset("x") + 16]);
    sandbox.run("plan g.json --align 64").expect(2, "kept in fast memory need 64 bytes");
}

#[test]
fn version_1_of_the_plan_opens_and_must_agree_with_itself() {
    let sandbox = Sandbox::with("p.json", PLAN);
    sandbox.run("check p.json").expect(0, "56 bytes");
    sandbox.run("plan p.json -o p.svg").expect(0, "56 bytes");
    for (pointer, value, fault) in [
        ("/size", 55, "states 55 bytes of main memory, but needs 56"),
        ("/buffers/1/offset", 0, "both hold byte 0"),
        ("/tensors/0/offset", 8, r#"tensor "x" does not lie within its buffer"#),
    ] {
        let mut plan: Value = serde_json::from_str(PLAN).unwrap();
        *plan.pointer_mut(pointer).unwrap() = value.into();
        sandbox.write("p.json", plan.to_string());
        sandbox.run("check p.json").expect(1, fault);
    }
}

#[test]
fn the_plan_gives_the_order_of_the_steps_and_the_copies_before_them() {
    let tensor = |name, size| json!({"name": name, "type": "u8", "shape": [size]});
    let graph = json!({
        "format": "tensorheap-graph", "version": 1.0, "reorder": true,
        "tensors": [tensor("a", 16), tensor("b", 16), tensor("early", 64)],
        "operators": [
            {"name": "first", "outputs": ["early"]},
            {"name": "make", "outputs": ["a"]},
            {"name": "change", "inputs": ["a"], "in_place": [{"source": "a", "result": "b"}]},
            {"name": "last", "inputs": ["early"]},
        ],
    });
    let sandbox = Sandbox::with("g.json", format!("\u{feff}{graph}"));
    sandbox.run("plan g.json -o p.json").expect(0, "64 bytes, optimal");
    let plan: Value = serde_json::from_str(&sandbox.text("p.json")).unwrap();
    assert_eq!(plan["steps"][1]["name"], "last");
    assert_eq!(
        plan["steps"][3],
        json!({"operator": 2, "name": "change", "copies": [{"source": "a", "result": "b"}]})
    );
}

#[test]
fn a_mistake_in_a_graph_is_named() {
    for (from, to, message) in [
        (r#""version": 1"#, r#""version": 2"#, "version 2 of tensorheap-graph"),
        ("tensorheap-graph", "onnx", r#"the format is "onnx""#),
        (r#""scratch""#, r#""scrap""#, "unknown field `scrap`"),
        (r#""u8""#, r#""u7""#, "at line 14"),
        ("[24]", "[-24]", "-24 is out of range"),
        ("[24]", "[4294967295, 4294967295, 4]", r#"overflows at tensor "work""#),
        (r#"["tail"]"#, r#"["tale"]"#, r#"operator "sum": there is no tensor "tale""#),
        (r#"["tail"]"#, r#"["y"]"#, r#"operator "sum" is on a cycle"#),
        (r#""name": "work""#, r#""name": "x""#, "another tensor has the same name"),
        (r#""of": "scaled""#, r#""of": "y""#, r#"no tensor "y" comes before this view"#),
    ] {
        Sandbox::with("g.json", GRAPH.replace(from, to)).run("plan g.json").expect(2, message);
    }
}

#[test]
fn text_that_is_not_json_is_shown() {
    for (text, message) in [
        (format!("// Exported\r\n{GRAPH}"), r#"line 1 column 1, where it has "// Exported""#),
        (format!("```json\n{PLAN}```"), r#"where it has "```json""#),
        (r#"{"é": 1, "version": NaN}"#.into(), r#"line 1 column 22, where it has "NaN}""#),
        ("{\n  \"format\": \u{201c}x\u{201d}\n}".into(), "where it has \"\u{201c}x\u{201d}\""),
        (GRAPH[..GRAPH.len() / 2].into(), "the file ends too soon"),
        (" \n".into(), "the file is empty"),
    ] {
        Sandbox::with("in.json", text).run("plan in.json").expect(2, message);
    }
}

#[test]
fn names_stay_text_in_data_files_and_on_the_terminal() {
    let sandbox = Sandbox::with("g.json", hostile_graph());
    sandbox.run("plan g.json -o p.json -o p.csv").expect(0, "");
    sandbox.run("check p.csv").expect(0, "valid");
    let plan: Value = serde_json::from_str(&sandbox.text("p.json")).unwrap();
    assert!(
        plan["buffers"].as_array().unwrap().iter().map(|buffer| &buffer["id"]).eq(&HOSTILE_NAMES)
    );

    sandbox.write("in.csv", "id,lower,upper,size\n\u{1b}[2J,0,1,1\n");
    sandbox.run("plan in.csv").expect(0, r"\u{1b}[2J");
}
