//! Verdicts, time limits and the care taken with output files.

use crate::{Sandbox, scattered_csv};

const PAIR: &str = "id,lower,upper,size\na,0,2,98000\nb,1,3,304\n";

#[test]
fn a_capacity_may_have_a_unit() {
    let sandbox = Sandbox::with("in.csv", PAIR);
    for capacity in ["98304", "96K", "96kb", "0x18000", "0.09375MiB"] {
        sandbox
            .run(&format!("plan in.csv --capacity {capacity}"))
            .expect(0, "fits, with 0 to spare");
    }
    for capacity in ["96Q", "1,5", "K", "99999999T"] {
        sandbox.run(&format!("plan in.csv --capacity {capacity}")).expect(2, "expected a size");
    }
}

#[test]
fn a_plan_that_cannot_fit_is_still_written() {
    let sandbox = Sandbox::with("in.csv", PAIR);
    let report = sandbox.run("plan in.csv --capacity 98303 -o p.csv --json").expect(1, "").json();
    assert_eq!((&report["verdict"], &report["size"]), (&"impossible".into(), &98304.into()));
    sandbox.run("check p.csv").expect(0, "valid");
    sandbox.run("check p.csv --capacity 98303").expect(1, "needs 98304 bytes");
}

#[test]
fn at_the_timeout_the_best_plan_is_written() {
    let sandbox = Sandbox::with("in.csv", scattered_csv(20_000));
    let report = sandbox.run("plan in.csv --timeout 0 --json").expect(0, "").json();
    let [bound, size, greedy] =
        ["lower_bound", "size", "greedy_size"].map(|field| report[field].as_u64().unwrap());
    assert!(size <= greedy, "{size} > {greedy}");
    sandbox
        .run(&format!("plan in.csv --timeout 0 --capacity {bound} -o p.json"))
        .expect(3, "no fit found");
    sandbox.run("check p.json").expect(0, "valid");
}

#[test]
#[cfg(target_os = "linux")]
fn on_ctrl_c_the_best_plan_is_written() {
    use std::process::Stdio;

    let sandbox = Sandbox::with("in.csv", scattered_csv(20_000));
    let mut command = sandbox.tensorheap("plan in.csv --timeout 120 -o p.csv");
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // The handler is ready once its thread exists.
    while std::fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().count() < 2 {
        assert!(!sandbox.path("p.csv").exists(), "the search ended by itself");
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    let mut kill = sandbox.command("sh", "-c");
    assert!(kill.arg(format!("kill -INT {}", child.id())).status().unwrap().success());
    crate::Run::from(child.wait_with_output()).expect(0, "interrupted");
    sandbox.run("check p.csv").expect(0, "valid");
}

#[test]
fn check_names_the_first_overlap() {
    let rows = "late,7,9,8,0\nlater,8,9,8,0\na,0,5,8,0\nb,3,5,8,4\n";
    let sandbox = Sandbox::with("p.csv", format!("id,lower,upper,size,offset\n{rows}"));
    sandbox.run("check p.csv").expect(1, r#"invalid: "a" and "b" both hold byte 4 at step 3"#);
    assert_eq!(
        sandbox.run("check p.csv --json").json()["overlap"],
        serde_json::json!({"ids": ["a", "b"], "time": 3, "offset": 4})
    );
    sandbox.write("p.csv", "id,lower,upper,size,alignment,offset\na,0,1,1,4,2\n");
    sandbox.run("check p.csv").expect(1, "not a multiple of its alignment");
    sandbox.write("p.csv", PAIR);
    sandbox.run("check p.csv").expect(2, r#""a" has no offset"#);
}

#[test]
fn bad_usage_touches_no_file() {
    let sandbox = Sandbox::with("in.csv", PAIR);
    sandbox.write("old.csv", "old");
    for (arguments, message) in [
        ("plan missing.csv -o old.csv", "missing.csv"),
        ("plan in.csv -o old.csv -o p.txt", "must end in"),
        ("plan in.csv -o old.csv -o p.tflite", "only a model"),
        ("plan in.csv -o old.csv -o nowhere/p.csv", "directory does not exist"),
        ("plan in.csv -o old.csv -o ./in.csv", "overwrite its own input"),
        ("plan in.csv -o old.csv --align 0", "at least 1"),
        ("plan in.csv --timeout nan", "expected seconds"),
        ("plan", "Usage"),
    ] {
        sandbox.run(arguments).expect(2, message);
    }
    assert_eq!((sandbox.files(), sandbox.text("old.csv")), (2, "old".into()));
}

#[test]
fn input_past_the_limits_is_refused() {
    let sandbox =
        Sandbox::with("long.csv", format!("id,lower,upper,size\n{}", "1\n".repeat(5_000_001)));
    sandbox.run("plan long.csv").expect(2, "more than 5000000 rows");
    if cfg!(unix) {
        // A sparse file, which takes no space.
        std::fs::File::create(sandbox.path("huge.tflite")).unwrap().set_len(1 << 31).unwrap();
        sandbox.run("plan huge.tflite").expect(2, "larger than 2 GiB");
    }
}
