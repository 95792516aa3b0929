//! What must hold for any file that the command can read.

use tensorheap::plan::Budget;
use tensorheap_cli::{Input, InputFormat, Kernels, Options, OutputFormat, Overlaps, Verdict};
use tensorheap_fuzz::Choices;

fn assert_json(text: &str) {
    serde_json::from_str::<serde_json::Value>(text).unwrap();
}

/// Reads, checks and plans `file`, writes the plan in each format, and reads it back.
pub fn exercise(file: &[u8], choices: &Choices) {
    let input = match Input::from_reader(file) {
        Ok(input) => input,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    let capacity = choices.one_in(4).then(|| choices.wild(256));
    if let Ok(checked) = input.check(capacity) {
        assert!(!checked.to_string().is_empty());
        assert_json(&checked.report_json());
    }

    let mut options = Options::new().with_budget(Budget::new(10_000));
    if let Some(capacity) = capacity {
        options = options.with_capacity(capacity);
    }
    if choices.one_in(4) {
        options = options.with_alignment(choices.wild(65));
    }
    if choices.one_in(2) && file.get(4..8) == Some(b"TFL3") {
        let overlaps = [Overlaps::Off, Overlaps::Unguarded, Overlaps::Guarded("guard.h".into())];
        options =
            options.with_subgraph_rewriting(true).with_overlaps(overlaps[choices.below(3)].clone());
        if !choices.one_in(4) {
            options = options.with_kernels(choices.pick(&[
                Kernels::Reference,
                Kernels::CmsisNn,
                Kernels::EspNn,
            ]));
        }
        if choices.one_in(2) {
            options = options.with_split(100.0).with_budget(Budget::new(2_000_000));
        }
    }
    let planned = match options.plan(&input) {
        Ok(planned) => planned,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    assert!(planned.lower_bound() <= planned.size() && !planned.to_string().is_empty());
    assert_json(&planned.report_json());
    let needed = planned.tensor_arena_size().unwrap_or(planned.size());
    let fits = capacity.is_none_or(|capacity| needed <= capacity);
    assert_eq!(fits, planned.verdict() == Verdict::Fits);

    let render = |format| planned.render(format, "plan");
    for (output, format) in
        [(OutputFormat::Csv, InputFormat::Csv), (OutputFormat::Json, InputFormat::Json)]
    {
        let written = render(output).unwrap();
        let checked = Input::from_bytes(written.clone(), format).and_then(|plan| plan.check(None));
        let is_right =
            checked.as_ref().is_ok_and(|it| it.is_valid() && it.size() <= planned.size());
        assert!(is_right, "{checked:?} in\n{}", String::from_utf8_lossy(&written));
    }
    let picture = String::from_utf8(render(OutputFormat::Svg).unwrap()).unwrap();
    roxmltree::Document::parse(&picture).unwrap();
    for source in [OutputFormat::Rust, OutputFormat::C].into_iter().flat_map(render) {
        assert!(!String::from_utf8(source).unwrap().contains('\0'));
    }
    if let Ok(model) = render(OutputFormat::Tflite) {
        let model = Input::from_bytes(model, InputFormat::Tflite).unwrap();
        let checked = model.check(None).unwrap();
        assert!(checked.is_valid(), "{checked}");
        let array = Input::from_bytes(render(OutputFormat::CArray).unwrap(), InputFormat::CArray);
        assert_eq!(array.unwrap().check(None).unwrap().size(), checked.size());
    }
}
