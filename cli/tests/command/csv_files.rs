use crate::Sandbox;
use std::fs::File;

const CLEAN: &str = "id,lower,upper,size\nä,0,2,1024\nb,1,3,64\n";
const PLANNED: &str = "id,lower,upper,size,offset\nä,0,2,1024,0\nb,1,3,64,1024\n";

fn planned(content: impl AsRef<[u8]>) -> String {
    let sandbox = Sandbox::with("in.csv", content);
    sandbox.run("plan in.csv -o out.csv").expect(0, "");
    sandbox.run("check out.csv").expect(0, "valid");
    sandbox.text("out.csv")
}

#[test]
fn a_file_gives_the_same_plan_however_it_was_saved() {
    let texts = [
        CLEAN.into(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,,\n"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "   "),
        CLEAN.replace(',', " , "),
        CLEAN.replace("1024", "1024.0"),
        CLEAN.replace("1024", " \"1024\""),
        CLEAN.replace("1024", "\"1,024\""),
        CLEAN.replace("\nb", "\n# a comment\nid,lower,upper,size\nb"),
        format!("\u{feff}{}", CLEAN.trim_end()),
        format!("sep=,\nThe \"size of each id, by start and end\n\n{CLEAN}"),
        "\"Size\";Note;\"BUFFER ID\";Begin;End;hint\n1024,0;\"two\nlines\";ä;0;1;-1\n64;;b;1;2;7\n"
            .into(),
    ];
    for text in texts {
        assert_eq!(planned(&text), PLANNED, "{text:?}");
    }
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<_> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(to_bytes).collect();
        assert_eq!(planned(bytes), PLANNED);
    }
}

#[test]
fn bytes_that_are_not_utf_8_matter_only_in_an_id() {
    assert_eq!(planned([b"Gr\xf6\xdfen\n", CLEAN.as_bytes()].concat()), PLANNED);
    Sandbox::with("in.csv", CLEAN.chars().map(|c| c as u8).collect::<Vec<_>>())
        .run("plan in.csv")
        .expect(2, "line 2, column 1 (id)")
        .expect(2, "save the file as UTF-8");
}

#[test]
fn a_row_of_totals_is_never_a_buffer() {
    for total in ["Total,,,1088", ",,,1088", "Summe,-,-,1088"] {
        assert_eq!(planned(format!("{CLEAN}{total}")), PLANNED);
    }
    assert_eq!(planned(CLEAN.replace("\nb", "\nSubtotal,,,1024\nb") + "Subtotal,,,64"), PLANNED);
    for text in [
        format!("{CLEAN}Grand total,0,3,1088"),
        format!("{CLEAN}合計,1,5,1088"),
        CLEAN.replacen('\n', "\nTOTAL,0,3,1088\n", 1),
    ] {
        Sandbox::with("in.csv", text).run("plan in.csv").expect(2, "a row of totals");
    }
    for buffer in ["sum,2,4,1024", "joined,1,4,1088"] {
        assert_eq!(planned(format!("{CLEAN}{buffer}")).lines().count(), 4);
    }
}

#[test]
fn a_column_that_is_meant_as_ours_is_obeyed_or_refused() {
    let with = |name: &str| format!("id,lower,upper,Size [B],{name}\na,0,2,3,1\nb,0,2,65,128\n");
    for name in ["align", "Alignment (bytes)", "align_bytes"] {
        assert!(planned(with(name)).contains("b,0,2,65,128,0"), "{name}");
    }
    assert!(planned(with("Offset (bytes)")).contains("b,0,2,65,128\n"));
    for name in ["aligment", "Alignment (bits)", "min_align", "ofset", "Offset (KiB)", "gap"] {
        Sandbox::with("in.csv", with(name)).run("plan in.csv").expect(2, "looks like the column");
    }
    for name in ["hint", "taps", "size_kb"] {
        assert!(planned(with(name)).starts_with("id,lower,upper,size,offset\n"), "{name}");
    }
}

#[test]
fn a_dash_is_standard_input() {
    let sandbox = Sandbox::with("in", CLEAN);
    let output =
        sandbox.tensorheap("plan -").stdin(File::open(sandbox.path("in")).unwrap()).output();
    crate::Run::from(output).expect(0, "1088 bytes");
}

#[test]
fn what_is_wrong_or_ambiguous_has_its_line_its_column_and_its_cause() {
    let header = "title\r\nid,lower,upper,size,alignment,gaps,offset\r\n\r\n";
    for (row, message) in [
        (
            "a,0,1,1.024",
            r#"column 4 (size): "1.024" could have a decimal mark or a thousands separator"#,
        ),
        ("a,0,1,1.2E+11", r#"column 4 (size): "1.2E+11" may have been rounded"#),
        ("a,0,1,-4", r#"column 4 (size): "-4" is negative"#),
        ("a,0,1,18446744073709551616", r#"column 4 (size): "18446744073709551616" does not fit"#),
        ("a,0,1", "column 4 (size): the value is missing"),
        ("a,0.5,1,4", r#"column 2 (lower): "0.5" is not a whole number"#),
        ("a,2,1,4", r#"column 3 (upper): "1" is before the start, 2"#),
        ("a,0,1,4,0", r#"column 5 (alignment): "0" is not an alignment"#),
        ("a,0,4,4,1,2", r#"column 6 (gaps): "2" is not a list of gaps"#),
        ("a,0,4,4,1,2-5", r#"column 6 (gaps): "2-5" has a gap that is outside the lifetime"#),
        ("a,0,4,4,1,,-1", r#"column 7 (offset): "-1" is negative"#),
        ("a,0,4,4,1,,0,9", "column 8: the header has no such column"),
        ("\"a,0,4,4\nb,0,4,4", "column 1 (id): a quote is not closed"),
    ] {
        let sandbox = Sandbox::with("in.csv", format!("{header}{row}\r\n"));
        sandbox.run("plan in.csv").expect(2, &format!("in.csv: line 4, {message}"));
    }
    for (text, message) in [
        ("", "the file is empty"),
        ("a,0,1,4\n", "no line is a header"),
        ("\nid,lower,upper,bytes\n", "line 2: the header has no column size"),
        (
            "id,lower,upper,end,size\n",
            "line 1, column 4 (end): it means the same as column 3 (upper)",
        ),
        ("PK\x03\x04\0\0x", "the file is not text"),
        ("id,lower,upper,size\na,0,1,18446744073709551615\nb,0,1,1\n", "overflows 64 bits"),
        (
            "id,lower,upper,size,offset\na,0,1,4,0\nb,0,1,4,3\n",
            r#""a" and "b" are pinned to offsets that overlap"#,
        ),
    ] {
        Sandbox::with("in.csv", text).run("plan in.csv").expect(2, message);
    }
}

#[test]
fn alignments_pins_and_negative_times_are_obeyed() {
    let text = planned("id,lower,upper,size,offset,alignment\na,-3,0,10,2,\nb,-1,5,4,,7\n");
    assert_eq!(text, "id,lower,upper,size,alignment,offset\na,-3,0,10,1,2\nb,-1,5,4,7,14\n");
    let sandbox = Sandbox::with("in.csv", "id,lower,upper,size,alignment\na,0,1,1,3\nb,0,1,1,3\n");
    sandbox.run("plan in.csv --align 4").expect(0, "arena          16 bytes");
}

#[test]
fn gaps_are_occupied_in_a_plan_prove_nothing_and_are_honoured_in_a_check() {
    let text = "id,lower,end,size,gaps\na,0,8,8,3-5@0:2\nb,3,5,6,\n";
    assert!(planned(text).starts_with("id,lower,upper,size,gaps,offset\na,0,9,8,3-6@0:2,"));
    let sandbox = Sandbox::with("in.csv", text);
    sandbox.run("plan in.csv --capacity 8").expect(3, "warning: gaps are treated as occupied");
    sandbox.run("plan in.csv --capacity 7").expect(1, "cannot fit");

    let plan =
        |offset| format!("id,lower,upper,size,gaps,offset\na,0,9,8,3-6@0:2,0\nb,3,6,6,,{offset}\n");
    Sandbox::with("p.csv", plan(2)).run("check p.csv").expect(0, "8 bytes");
    Sandbox::with("p.csv", plan(1)).run("check p.csv").expect(1, "both hold byte 1 at step 3");
}

#[test]
fn an_id_that_looks_like_a_formula_stays_text_and_reads_back() {
    let once = planned("id,lower,upper,size\n=1+1,0,1,1\n-5,1,2,1\n\"x;\"\"=2\",2,3,1\n");
    assert_eq!(
        once,
        "id,lower,upper,size,offset\n'=1+1,0,1,1,0\n-5,1,2,1,0\n\"x;\"\"=2\",2,3,1,0\n"
    );
    assert_eq!(planned(&once), once);
    assert_eq!(
        Sandbox::with("p.csv", once).run("plan p.csv --json").json()["peak"]["live"][0]["id"],
        "=1+1"
    );
}

#[test]
fn a_table_with_no_rows_gets_a_warning() {
    Sandbox::with("t.csv", "id,lower,upper,size\n").run("plan t.csv").expect(0, "has no rows");
}

#[test]
fn a_row_with_millions_of_fields_is_refused_even_across_lines() {
    let commas = ",".repeat(2_200_000);
    let row = format!("id,lower,upper,size\na\"\",0,1,1{commas}\"\n\"{commas}\n");
    Sandbox::with("t.csv", row).run("plan t.csv").expect(2, "line 2 is longer than 4 MiB");
}
