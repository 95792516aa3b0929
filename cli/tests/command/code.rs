//! Compiles and runs generated code, beside the code that version 1 generated.

use crate::{GRAPH, Run, Sandbox, hostile_graph, models, scattered_csv};

/// Writes `NAME.EXTENSION` for each kind of input.
fn generated(extension: &str) -> Sandbox {
    let sandbox = Sandbox::with("plan.json", GRAPH);
    sandbox.write("hostile.json", hostile_graph());
    sandbox.write("model.tflite", models::varied().build());
    sandbox.write(
        "table.csv",
        "id,lower,upper,size,alignment\n1,0,2,64,64\n,1,3,10,32\nidle,5,5,4,3\n",
    );
    sandbox.write("large.csv", scattered_csv(1000));
    sandbox.write("empty.csv", scattered_csv(0));
    for input in
        ["plan.json", "hostile.json", "model.tflite", "table.csv", "large.csv", "empty.csv"]
    {
        let (name, _) = input.split_once('.').unwrap();
        sandbox.run(&format!("plan {input} --timeout 0.1 -o {name}.{extension}")).expect(0, "");
    }
    sandbox
}

const RUST_PROGRAM: &str = r#"
#![deny(warnings)]
use tensorheap::arena::{Arena, ArenaError, Memory};

macro_rules! plans {
    ($($name:ident),*) => {$( mod $name { include!(concat!(stringify!($name), ".rs")); } )*};
}
plans!(plan, version_1, hostile, model, table, large, empty);

macro_rules! run {
    ($plan:ident) => {{
        let (mut main, mut fast) = ([0; 128], [0; 32]);
        let mut arena = Arena::with_fast_memory($plan::PLAN, &mut main, &mut fast)?;
        for _ in 0..2 {
            arena.input::<i32>($plan::tensors::X)?.copy_from_slice(&[1, 2, 3, 4, 5, 6, 7, 8]);
            arena.run(|mut step| {
                let changed = step.in_place::<i32>(0)?;
                if step.operator() == $plan::operators::SCALE {
                    changed.iter_mut().for_each(|value| *value *= 3);
                } else {
                    step.scratch::<u8>(0)?.fill(0xff);
                    changed[0] += step.input::<i32>(0)?.iter().sum::<i32>();
                    step.output::<i32>(0)?[0] = changed[0];
                }
                Ok::<_, ArenaError>(())
            })?;
        }
        arena.output::<i32>($plan::tensors::Y)?[0]
    }};
}

fn main() -> Result<(), ArenaError> {
    assert_eq!([run!(plan), run!(version_1)], [156; 2]);
    assert_eq!(hostile::PLAN.find("line\nbreak"), Some(hostile::tensors::LINE_BREAK));
    assert_eq!(model::PLAN.steps()[0].inputs()[3], model::tensors::T2);
    assert_eq!((table::PLAN.size(Memory::Main), table::PLAN.alignment(Memory::Main)), (74, 64));
    Ok(())
}
"#;

#[test]
fn generated_rust_compiles_and_runs_without_alloc() {
    let sandbox = generated("rs");
    sandbox.write("version_1.rs", include_str!("version_1/plan.rs"));
    sandbox.write("main.rs", RUST_PROGRAM);
    let library = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let package = "[package]\nname = 'user'\nedition = '2024'\n[[bin]]\nname = 'user'\npath = 'main.rs'\n[workspace]";
    sandbox.write(
        "Cargo.toml",
        format!("{package}\n[dependencies]\ntensorheap = {{ path = {library:?} }}"),
    );
    std::fs::copy(format!("{library}/Cargo.lock"), sandbox.path("Cargo.lock")).unwrap();
    let mut cargo = sandbox.command(env!("CARGO"), "run --offline --quiet --target-dir");
    Run::from(cargo.arg(concat!(env!("CARGO_TARGET_TMPDIR"), "/generated")).output()).expect(0, "");
}

const C_PROGRAM: &str = r#"
#include <assert.h>
#include <string.h>
#include "plan.h"
#include "plan.h"
#include "hostile.h"
#include "model.h"
#include "table.h"
#include "large.h"
#include "empty.h"

int main(void) {
    const struct tensorheap_step *sum = &plan_steps[PLAN_NUM_STEPS - 1];
    assert(PLAN_VERSION == 1 && PLAN_ARENA_SIZE == 56 && PLAN_ARENA_ALIGNMENT == 32 && PLAN_FAST_SIZE == 16);
    assert(PLAN_OFFSET_TAIL == PLAN_OFFSET_X + 16 && PLAN_SIZE_TAIL == 16);
    assert(plan_tensors[PLAN_TENSOR_TOTAL].memory == TENSORHEAP_FAST);
    assert(plan_tensors[PLAN_TENSOR_TOTAL].roles == TENSORHEAP_STATE);
    assert(sum->operator_index == PLAN_OPERATOR_SUM);
    assert(plan_operands[sum->first + sum->inputs + sum->outputs + 2 * sum->pairs] == PLAN_TENSOR_WORK);
    assert(!strcmp(hostile_tensors[1].name, "*/") && !strcmp(hostile_tensors[8].name, "?\?/"));
    assert(TABLE_ARENA_SIZE == 74 && EMPTY_NUM_TENSORS == 0 && MODEL_SIZE_T0 == 40);
    return 0;
}
"#;

#[test]
#[cfg(unix)]
fn generated_c_compiles_and_runs() {
    let sandbox = generated("h");
    sandbox.write("main.c", C_PROGRAM);
    for header in [sandbox.text("plan.h").as_str(), include_str!("version_1/plan.h")] {
        sandbox.write("plan.h", header);
        Run::from(
            sandbox
                .command("cc", "-std=c99 -pedantic -Wall -Wextra -Werror main.c -o main")
                .output(),
        )
        .expect(0, "");
        assert!(std::process::Command::new(sandbox.path("main")).status().unwrap().success());
    }
}
