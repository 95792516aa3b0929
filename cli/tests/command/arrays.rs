//! Models as C arrays, and files that are no models at all.

use crate::{Run, Sandbox};
use tensorheap_cli::Input;
use test_support::tflite::{Model, chain};

fn model() -> Vec<u8> {
    Model::of([chain(&[48, 30, 32, 47])]).build()
}

fn listed(spell: fn(u8) -> String) -> String {
    let model = model();
    let lines =
        model.chunks(12).map(|line| line.iter().copied().map(spell).collect::<Vec<_>>().join(", "));
    lines.collect::<Vec<_>>().join(",\n  ")
}

fn hex(byte: u8) -> String {
    format!("{byte:#04x}")
}

fn source(list: &str) -> String {
    let len = model().len();
    format!(
        "// It's {len} bytes {{\n#include \"m.h\"\nconst int other[] = {{1, 2}};\n\
         alignas(16) const unsigned char m[{len}] = {{\n  {list}\n}};\nconst int m_len = {len};\n"
    )
}

#[test]
fn an_array_is_rewritten_within_its_source() {
    let sandbox = Sandbox::with("m.cc", source(&listed(hex)));
    sandbox.run("plan m.cc -o m.cc -o p.tflite").expect(0, "80 bytes, optimal");
    let (text, len) = (sandbox.text("m.cc"), sandbox.bytes("p.tflite").len());
    assert!(text.starts_with(&format!("// It's {} bytes {{\n#include", model().len())));
    assert!(
        text.contains(&format!("m[{len}] = {{\n")) && text.ends_with(&format!("m_len = {len};\n"))
    );
    sandbox.run("plan m.cc -o q.tflite").expect(0, "embedded plan  80 bytes");
    assert_eq!(sandbox.bytes("q.tflite"), sandbox.bytes("p.tflite"));
}

#[test]
fn only_the_arrays_own_length_changes() {
    // `#` is the length, and `%` a number that equals it by chance.
    for (before, after, warning) in [
        (
            "int kRate = %; uint8_t g_net[] = {",
            "}; int g_net_len = #u; int f[] = {1, %};",
            "line 1",
        ),
        ("enum { N = # }; uint8_t net[N] = {", "}; int kFrameSize = %;", "the number on line"),
        ("extern uint8_t kNet[#]; uint8_t kNet[#] = {", "}; size_t kModelSize{#};", ""),
        ("std::array<uint8_t, #> data = {{", "}}; int data_size = #;", ""),
        ("uint8_t net[NET_BYTES] = {", "};", "NET_BYTES"),
    ] {
        let fill = |text: &str, length: usize| {
            text.replace('#', &length.to_string()).replace('%', &model().len().to_string())
        };
        let [old_before, old_after] = [before, after].map(|text| fill(text, model().len()));
        let text = format!("alignas(16) {old_before}{}{old_after}", listed(hex));
        let sandbox = Sandbox::with("m.cc", text);
        let run = sandbox.run("plan m.cc -o m.cc -o p.tflite").expect(0, warning);
        assert_eq!(run.stderr.is_empty(), warning.is_empty(), "{}", run.stderr);
        let (text, length) = (sandbox.text("m.cc"), sandbox.bytes("p.tflite").len());
        assert!(
            text.contains(&fill(before, length)) && text.ends_with(&fill(after, length)),
            "{text}"
        );
    }
}

#[test]
fn comments_keep_their_bytes_in_any_encoding() {
    for comment in [&b"// \xa9 \x81\x40\n"[..], "// 数\n".as_bytes(), "\u{feff}// 数\n".as_bytes()]
    {
        let sandbox = Sandbox::with("m.cc", [comment, source(&listed(hex)).as_bytes()].concat());
        sandbox.run("plan m.cc -o m.cc").expect(0, "if a header or another file states its length");
        assert!(sandbox.bytes("m.cc").starts_with(comment));
    }
}

#[test]
fn every_spelling_of_the_bytes_gives_the_same_model() {
    let sandbox = Sandbox::with("m.tflite", model());
    sandbox.run("plan m.tflite -o expected.tflite").expect(0, "");
    let plain = source(&listed(hex));
    for text in [
        source(&listed(|byte| (byte as i8).to_string())).into_bytes(),
        source(&(listed(|byte| format!("{byte:#X}u /* , */")) + ",")).into(),
        source(&listed(|byte| format!("0{byte:o}"))).into(),
        plain.replace('\n', "\r\n").into(),
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        listed(hex).into(),
    ] {
        sandbox.write("m.h", text);
        sandbox.run("plan m.h -o p.tflite").expect(0, "");
        assert_eq!(sandbox.bytes("p.tflite"), sandbox.bytes("expected.tflite"));
    }
    assert!(Input::from_reader(plain.as_bytes()).is_ok());
}

#[test]
fn a_new_array_compiles_and_is_aligned() {
    let sandbox = Sandbox::with("m.tflite", model());
    sandbox.run("plan m.tflite -o int.c").expect(0, "");
    sandbox.run("check int.c").expect(0, "80 bytes");
    sandbox.write("main.c", "#include \"int.c\"\nint main(void) { return (unsigned long)g_int % 16 || g_int_len != sizeof g_int; }");
    Run::from(sandbox.command("cc", "-std=c11 -Wall -Werror main.c -o main").output())
        .expect(0, "");
    Run::from(sandbox.command(sandbox.path("main").to_str().unwrap(), "").output()).expect(0, "");
}

#[test]
fn a_damaged_array_is_an_error_that_says_where() {
    let plain = source(&listed(hex));
    for (text, cause) in [
        (source(&(listed(hex) + ", 256")), r#"has "256" in place of a byte"#),
        (plain.replacen(",\n", "\n", 1), "line 6: the model's array has"),
        (plain[..plain.len() / 2].rsplit_once(',').unwrap().0.into(), "ends inside"),
        (plain.repeat(2), "there are models on line 4 and"),
        ("extern const unsigned char m[];".into(), "the file that defines it"),
    ] {
        Sandbox::with("m.cc", text).run("plan m.cc").expect(2, cause);
    }
}

#[test]
fn other_formats_are_named_whatever_the_file_is_called() {
    for (content, name) in [
        (&b"\x08\x07\x12\x07pytorch"[..], "an ONNX model"),
        (b"\x1c\0\0\0ET12\0\0", "an ExecuTorch program"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
    ] {
        Sandbox::with("m.tflite", content).run("plan m.tflite").expect(2, name);
    }
}
