//! `map`, on the dumps of real heaps.

use crate::Sandbox;
use serde_json::json;
use std::alloc::Layout;
use std::cell::Cell;
use tensorheap::{Heap, HeapOptions};

thread_local!(static OWNER: Cell<usize> = const { Cell::new(0) });

struct Owned;

impl HeapOptions for Owned {
    const OWNERS: usize = 4;

    fn owner() -> usize {
        OWNER.get()
    }
}

type Small = Heap<{ 16 * 1024 }, Owned>;

fn take(heap: &Small, owner: usize, size: usize) -> usize {
    OWNER.set(owner);
    heap.allocate(Layout::array::<u8>(size).unwrap()).unwrap().addr().get()
}

fn dump(heap: &Small) -> String {
    let mut text = String::new();
    heap.dump(&mut text).unwrap();
    text
}

/// Owners 0 to 2 have ten blocks each, of 16 to 480 bytes.
fn busy(heap: &Small) -> String {
    (0..30).for_each(|index| _ = take(heap, index % 3, 16 * (index + 1)));
    dump(heap)
}

#[test]
fn a_map_agrees_with_the_heap_and_lists_what_appeared() {
    let heap = Small::new();
    let before = busy(&heap);
    let leaks = [(); 3].map(|()| json!({"address": take(&heap, 3, 48), "size": 48, "owner": 3}));
    let sandbox = Sandbox::with("before.log", &before);
    sandbox.write("after.log", dump(&heap));
    sandbox.write("both.log", format!("boot\n{before}later\n{}", dump(&heap)));

    let report = sandbox.run("map before.log after.log --json").json();
    assert_eq!(report, sandbox.run("map both.log --json").json());
    assert_eq!(report["appeared"], json!(leaks));
    let stats = heap.stats();
    assert_eq!([&report["used"], &report["free"]], [stats.used, stats.free]);
    assert_eq!(report["largest_holes"][0]["size"], stats.largest_free);
    for owner in 0..4 {
        assert_eq!(report["owners"][owner]["bytes"], heap.used_by(owner));
        assert_eq!(report["owners"][owner]["change"], if owner == 3 { 144 } else { 0 });
    }
    assert!(sandbox.run("map after.log --json").json()["appeared"].is_null());

    sandbox.run("map both.log --output heap.svg").expect(0, "Appeared: 144 bytes in 3 blocks");
    let svg = sandbox.text("heap.svg");
    let picture = roxmltree::Document::parse(&svg).unwrap();
    let marked = picture.descendants().filter(|node| node.attribute("class") == Some("new"));
    assert_eq!(marked.count(), 3);
    for block in heap.walk().filter(|extent| extent.is_live) {
        let title = format!("{:#x}: {} bytes, owner {}", block.address, block.size, block.owner);
        assert!(svg.contains(&title), "{title}");
    }
    sandbox.run("map both.log --output heap.png").expect(2, "only be written as .svg");
    sandbox.run("map heap.svg --output heap.svg").expect(2, "overwrite");
}

#[test]
fn a_dump_is_found_however_it_was_logged() {
    let text = busy(&Small::new());
    let logged = |line| format!("\x1b[32m[12.5] INFO {line}\x1b[0m\r\ntensorheap: wifi up; 3\r\n");
    let noisy = [b"\xfe\0\x80".to_vec(), String::from_iter(text.lines().map(logged)).into()];
    let utf16 = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let sandbox = Sandbox::with("log", &text);
    let expected = sandbox.run("map log --json").json();
    for log in
        [noisy.concat(), utf16, text.replace('\n', "\r").into(), text.replace('\n', "").into()]
    {
        sandbox.write("log", log);
        assert_eq!(sandbox.run("map log --json").json(), expected);
    }
}

#[test]
fn a_dump_that_is_cut_anywhere_is_an_error_that_names_the_line() {
    let text = busy(&Small::new());
    let error =
        |text: &str| tensorheap_cli::Log::from_reader(text.as_bytes()).unwrap_err().to_string();
    for cut in "tensorheap:0".len()..text.trim_end().len() {
        let (error, line) = (error(&text[..cut]), text[..cut].lines().count());
        let names = |line| error.starts_with(&format!("line {line}: "));
        assert!(error.contains("cut short") && (names(line) || names(line - 1)), "{cut}: {error}");
    }
    let lines = Vec::from_iter(text.lines());
    for lost in 0..lines.len() - 1 {
        let error = error(&[&lines[..lost], &lines[lost + 1..]].concat().join("\n"));
        assert!(error.starts_with(&format!("line {}: ", lost + 1)) && error.contains("cut short"));
    }
    let sandbox = Sandbox::with("log", format!("{}\nreset\n{text}", lines[..3].join("\n")));
    sandbox.run("map log").expect(2, "log: line 5: the dump from line 1 is cut short");
}

#[test]
fn a_garbled_or_endless_dump_is_refused() {
    let sandbox = Sandbox::with("log", "boot\n");
    sandbox.run("map log").expect(2, "there is no dump");
    for (region, entries, message) in [
        ("0x10 64", "48@1", "line 4: the dump is garbled: the region above this line has no"),
        ("0x10 64", "48@1*2", "line 3: the dump is garbled: \"48@1*2\" reaches past"),
        ("0x10 64", "4x@1", "line 3: the dump is garbled: \"4x@1\" is no block"),
        ("0x10 64", "0@1 -64", "is no block"),
        ("0xffffffffffffffff 64", "-64", "line 2: the dump is garbled"),
        ("0x10 99999999999", "1@0*99999999999", "the limit is 5000000"),
    ] {
        let lines = ["dump v1", &format!("region {region}"), entries, "end"];
        let numbered =
            lines.iter().enumerate().map(|(n, line)| format!("tensorheap:{n} {line};\n"));
        sandbox.write("log", String::from_iter(numbered));
        sandbox.run("map log").expect(2, message);
    }
    sandbox.write("log", "tensorheap:0 dump v2;\n");
    sandbox.run("map log").expect(2, "a newer command");
}
