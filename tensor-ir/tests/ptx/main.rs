//! The emitter's text, kept in `golden/` so that a change to it can be reviewed. What the text
//! computes is tested in `tensor-cuda`. `UPDATE_GOLDEN=1` writes the files again.

use std::path::Path;
use std::{env, fs};
use tensor_ir::formula::{Output, Recorder, Source, Step, StepId};
use tensor_ir::op::OpCode::{self, Add, Div, Exp, Gt, Mul, Sin};
use tensor_ir::ptx::elementwise::{CONTIGUOUS, Interface, extract};
use tensor_ir::ptx::{MAX_PARAMETER_BYTES, elementwise};
use tensor_ir::{DType, Formula};

fn record(dtype: DType, value: impl FnOnce(&Recorder) -> StepId) -> Formula {
    let recorder = Recorder::default();
    let value = value(&recorder);
    recorder.finish(vec![Output { dtype, value }])
}

/// `a = a * p + b`.
fn axpy(dtype: DType, [p, b]: [Source; 2]) -> Formula {
    record(dtype, |r| {
        let scaled = r.step(Step::op(Mul, dtype, &[r.step(Step::Old(0)), r.input(dtype, p)]));
        r.step(Step::op(Add, dtype, &[scaled, r.input(dtype, b)]))
    })
}

fn applied(code: OpCode, dtype: DType) -> Formula {
    let row = code.signature();
    record(row.result.unwrap_or(dtype), |r| {
        let args = row.args.iter().map(|arg| r.input(arg.unwrap_or(dtype), Source::Tensor));
        r.step(Step::op(code, dtype, &args.collect::<Vec<_>>()))
    })
}

fn contiguous(formula: &Formula) -> String {
    extract(&elementwise(formula), CONTIGUOUS).unwrap()
}

#[test]
fn the_text_is_that_of_the_golden_files() {
    let cases = [
        ("axpy_f32", elementwise(&axpy(DType::F32, [Source::Scalar, Source::Tensor]))),
        ("axpy_f16_either", contiguous(&axpy(DType::F16, [Source::Either; 2]))),
        ("divide_i64", contiguous(&applied(Div, DType::I64))),
        ("greater_f64", contiguous(&applied(Gt, DType::F64))),
        ("exp_f32", contiguous(&applied(Exp, DType::F32))),
    ];
    for (name, text) in cases {
        let path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/ptx/golden/{name}.ptx"));
        if env::var_os("UPDATE_GOLDEN").is_some() {
            fs::write(&path, &text).unwrap();
        }
        let is_same = fs::read_to_string(&path).unwrap() == text;
        assert!(is_same, "{name} changed: run with UPDATE_GOLDEN=1, and review the difference");
    }
}

#[test]
fn no_entry_divides_an_index_or_lets_ptxas_change_a_result() {
    let text = elementwise(&applied(Sin, DType::F32));
    assert!(text.is_ascii());
    for banned in ["div.", "rem.", ".ftz", ".approx", "add.f", "sub.f", "mul.f", ".func"] {
        assert!(!text.contains(banned), "{banned}");
    }
}

#[test]
fn a_rare_case_is_behind_a_branch() {
    let branches = |code| contiguous(&applied(code, DType::F32)).matches("@!").count();
    // The two loops, then one for each of the four lanes and for the tail.
    assert_eq!([branches(Exp), branches(Sin)], [2, 2 + 5]);
}

#[test]
fn a_module_states_its_interface() {
    for &dtype in &[DType::BF16, DType::U8, DType::F64] {
        let formula = axpy(dtype, [Source::Either, Source::Scalar]);
        assert_eq!(Interface::parse(&elementwise(&formula)), Some(Interface::of(&formula)));
    }
}

#[test]
fn the_entries_of_a_long_formula_keep_to_the_limit_on_parameters() {
    let formula = record(DType::F32, |r| {
        let inputs = (0..150).map(|_| r.input(DType::F32, Source::Either));
        inputs.reduce(|sum, input| r.step(Step::op(Add, DType::F32, &[sum, input]))).unwrap()
    });
    let text = elementwise(&formula);
    let entries: Vec<_> = text.split(".entry ").skip(1).collect();
    assert_eq!(entries.len(), 3, "contiguous, elements and elements_wide");
    for entry in entries {
        let sizes =
            entry.split("\t.param .").skip(1).map(|rest| rest[1..3].parse::<usize>().unwrap() / 8);
        assert!(
            sizes.fold(0, |end: usize, size| end.next_multiple_of(size) + size)
                <= MAX_PARAMETER_BYTES
        );
    }
}
