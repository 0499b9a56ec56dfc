use crate::support::*;
use std::fs;
use std::io::ErrorKind::{InvalidData, InvalidInput};
use tensor_core::prelude::*;
use tensor_core::sparse::{Csc, Csr};
use tensor_core::{DType, Result, bf16, f16, io};

/// Reads a file that is `%%MatrixMarket matrix ` and then `rest`.
fn read<M: io::FromMatrixMarket>(rest: &str) -> Result<M> {
    io::read_matrix_market(Scratch::new().file(format!("%%MatrixMarket matrix {rest}")))
}

/// Asserts that a file reads as `expected`, dense and in both sparse formats.
#[track_caller]
fn assert_reads(contents: &[u8], expected: &Tensor<f64>) {
    let (scratch, text) = (Scratch::new(), String::from_utf8_lossy(contents));
    let path = scratch.file(contents);
    assert_eq!(io::read_matrix_market::<Tensor<f64>>(&path).expect(&text), expected, "{text}");
    assert_eq!(io::read_matrix_market::<Csr<f64>>(&path).unwrap().to_dense(), expected, "{text}");
    assert_eq!(io::read_matrix_market::<Csc<f64>>(&path).unwrap().to_dense(), expected, "{text}");
    assert_eq!(io::matrix_market_info(&path).unwrap().shape(), expected.shape());
}

pub fn general() -> Tensor<f64> {
    Tensor::from([[1.5, 0.0, -2e-30], [0.0, 1.0 / 3.0, 4e20]])
}

#[test]
fn files_from_scipy_are_read() {
    let symmetric = Tensor::from([[1.0, 2.0, 0.0], [2.0, 0.0, -3.0], [0.0, -3.0, 4.0]]);
    let skew = Tensor::from([[0.0, -1.5, 2.0], [1.5, 0.0, 0.0], [-2.0, 0.0, 0.0]]);
    for (name, expected) in [("general", general()), ("symmetric", symmetric), ("skew", skew)] {
        for format in ["array", "coordinate"] {
            assert_reads(&fs::read(fixture(&format!("{name}_{format}.mtx"))).unwrap(), &expected);
        }
    }
    let pattern: Csr<f32> = io::read_matrix_market(fixture("pattern.mtx")).unwrap();
    assert!(pattern.is_pattern());
    assert_eq!(
        pattern.to_dense(),
        Tensor::from([[1.0, 1.0, 0.0], [1.0, 0.0, 1.0], [0.0, 1.0, 1.0]])
    );
    let info = io::matrix_market_info(fixture("symmetric_array.mtx")).unwrap();
    assert_eq!(info.dtype(), Some(DType::I64));
}

#[test]
fn entries_are_mirrored_summed_and_the_diagonal_kept_once() {
    let three = Tensor::from([[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 1.0]]);
    for (rest, expected) in [
        ("coordinate real symmetric\n2 2 2\n1 1 4\n2 1 3", Tensor::from([[4.0, 3.0], [3.0, 0.0]])),
        ("coordinate real hermitian\n2 2 2\n1 2 1\n1 2 2", Tensor::from([[0.0, 3.0], [3.0, 0.0]])),
        (
            "coordinate real skew-symmetric\n2 2 2\n1 2 3\n2 2 0",
            Tensor::from([[0.0, 3.0], [-3.0, 0.0]]),
        ),
        ("coordinate pattern symmetric\n3 3 2\n2 1\n3 3", three.clone()),
        ("coordinate pattern symmetric\n3 3 4\n2 1\n1 2\n3 3\n3 3", three.clone()),
        ("coordinate integer symmetric\n3 3 3\n2 1 1\n1 3 0\n3 3 1", three),
        ("coordinate real general\n2 3 0", Tensor::zeros([2, 3])),
        ("array real general\n0 3", Tensor::zeros([0, 3])),
        ("array real skew-symmetric\n1 1", Tensor::zeros([1, 1])),
    ] {
        assert_reads(format!("%%MatrixMarket matrix {rest}").as_bytes(), &expected);
    }
    assert_eq!(read::<Csr<f32>>("coordinate real general\n1 1 1\n1 1 0").unwrap().nnz(), 1);
}

#[test]
fn a_file_as_people_save_it_reads_as_the_clean_one() {
    let clean = "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 0.5\n2 1 -1.5e100\n";
    let expected = Tensor::from([[0.5, 0.0], [-1.5e100, 0.0]]);
    for text in [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', " \t\n\n  "),
        clean.replace('\n', "\n% a comment\n"),
        clean.replace('\n', " % a comment\n"),
        clean.replace(' ', "\t"),
        clean.replace(' ', "   "),
        clean.replace(' ', "\u{a0}"),
        clean.replace("%%", "%"),
        clean.replace("%%", "\n% a title\n%% "),
        clean.replace("%%", "\u{feff}%%"),
        clean.to_uppercase(),
        clean.to_lowercase(),
        clean.trim_end().into(),
        clean.replace("real", "double"),
        clean.replace("0.5", "+.5"),
        clean.replace("0.5", "5.0D-01").replace("e100", "d100"),
        clean.replace("e100", "+100"),
        clean.replace("2 1", "2.000e+00 01"),
    ] {
        assert_reads(text.as_bytes(), &expected);
    }
    assert_reads(&[clean.as_bytes(), b"% Latin-1: \xe9\n"].concat(), &expected);
}

/// A file is read 64 KiB at a time, and a comment moves each byte of the rest across that edge.
#[test]
fn lines_may_span_the_blocks_of_a_file() {
    let (banner, rest) = ("array real general\r\n%", "\r\n2\u{a0}1\r\r\n\t1.5 % a\n\n-20");
    let room = (64 << 10) - "%%MatrixMarket matrix ".len() - banner.len();
    for padding in (room - rest.len() - 1..=room + 1).chain([5 * room]) {
        let text = format!("{banner}{}{rest}", "x".repeat(padding));
        assert_eq!(read::<Tensor<f64>>(&text).unwrap(), Tensor::from([[1.5], [-20.0]]));
        let error = read::<Tensor<f64>>(&format!("{text}\r\n3")).unwrap_err().to_string();
        assert!(error.contains("line 8: there are more entries"), "{error}");
    }
}

#[test]
fn anything_ambiguous_is_refused_with_its_line() {
    let general = |rest: &str| format!("coordinate real general\n{rest}");
    for (rest, cause) in [
        (general("2 2 3\n1 1 4\n"), "line 3: the file ends after 1 of the 3 entries"),
        (general("2 2 4000000000000\n1 1 4"), "ends after 1 of the 4000000000000"),
        (
            general("2 2 1\r\n\r\n1 1 4\r\n2 2 5"),
            "line 5: there are more entries than the 1 that the file declares: `2 2 5`",
        ),
        (general("2 2 1\n0 1 4"), "line 3: row 0 is out of range: rows count from 1 to 2"),
        (general("2 2 1\n1 3 4"), "line 3: column 3 is out of range"),
        (general("2 2 1\n1.5 1 4"), "line 3: `1.5` is not a whole number"),
        (general("2 2 1\n1 1 4,5"), "line 3: `4,5` is not a number: use a decimal point"),
        (general("2 2 1\n1 1 4-5"), "line 3: `4-5` is not a number"),
        (general("2 2 1\n1 1 1e999"), "line 3: `1e999` is too large for f64"),
        (general("2 2 1\n1 1"), "line 3: expected `row column value`"),
        (general("2 2 1\n1 1 4 5"), "but found `1 1 4 5`"),
        (general("2 2\n"), "line 2: expected `rows columns entries`"),
        (general("2 -2 0"), "line 2: -2 is not a size"),
        (general("% nothing"), "line 2: the file ends before"),
        (general(&"%".repeat((1 << 20) + 1)), "line 2: it is longer than the limit"),
        ("coordinate real symmetric\n2 2 2\n2 1 3\n1 2 3".into(), "line 4: both (1, 2) and (2, 1)"),
        (
            "coordinate real symmetric\n3 3 3\n2 1 3\n1 3 3\n3 1 3".into(),
            "line 5: both (3, 1) and (1, 3)",
        ),
        ("coordinate real symmetric\n2 3 0".into(), "line 2: a matrix with symmetry is square"),
        (
            "coordinate real skew-symmetric\n2 2 1\n1 1 4".into(),
            "line 3: a skew-symmetric matrix has 0",
        ),
        (
            "coordinate integer general\n1 1 1\n1 1 0.5".into(),
            "line 3: `0.5` is not a whole number",
        ),
        ("coordinate pattern general\n1 1 1\n1 1 7".into(), "line 3: expected `row column`"),
        ("array real general\n2 2\n1 2\n3 4".into(), "line 3: expected `value`"),
        ("array real general\n100000 100000\n1".into(), "ends after 1 of the 10000000000"),
        ("array pattern general\n1 1".into(), "line 1: a pattern can be neither"),
        ("coordinate complex general".into(), "line 1: the field `complex` is not one of"),
        ("coordinate real\n1 1 0".into(), "line 1: the banner needs four words"),
    ] {
        assert_refused(without_large_allocations(|| read::<Csr<f64>>(&rest)), cause);
    }
    let scratch = Scratch::new();
    for (contents, cause) in [
        (&b""[..], "the file is empty"),
        (b"% a comment", "no `%%MatrixMarket` banner"),
        (b"\n2 2 0", "line 2: expected the banner"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"\xff\xfe%\0%\0", "UTF-16"),
    ] {
        assert_refused(io::read_matrix_market::<Csr<f64>>(scratch.file(contents)), cause);
    }
}

#[test]
fn values_must_fit_the_element_type() {
    let one = |field: &str, value: &str| format!("array {field} general\n1 1\n{value}");
    assert_eq!(
        read::<Tensor<i64>>(&one("integer", "9007199254740993")).unwrap().item(),
        (1 << 53) + 1
    );
    // As an `f64` this is a tie between two `f32`s, which would round down.
    assert_eq!(
        read::<Tensor<f32>>(&one("real", "16777217.0000000001")).unwrap().item(),
        16_777_218.0
    );
    assert_refused(read::<Tensor<i64>>(&one("real", "1")), "its elements are real, not i64");
    assert_refused(read::<Tensor<u8>>(&one("integer", "256")), "line 3: 256 does not fit u8");
    assert_refused(read::<Tensor<f16>>(&one("real", "1e5")), "line 3: `1e5` is too large for f16");
    assert_refused(
        read::<Tensor<u8>>("array integer skew-symmetric\n2 2\n1"),
        "-1 does not fit u8",
    );
    let twice = "coordinate integer general\n1 1 2\n1 1 200\n1 1 100";
    assert_refused(read::<Tensor<u8>>(twice), "at row 1, column 1: 300 does not fit u8");
}

#[test]
fn errors_tell_a_broken_file_from_values_that_the_type_cannot_hold() {
    for (rest, kind) in [
        ("array integer general\n1 1\nx", InvalidData),
        ("array integer general\n1 1\n1.5", InvalidData),
        ("coordinate integer general\n1 1 1\n2 1 1", InvalidData),
        ("array rael general\n1 1\n1", InvalidData),
        ("array integer general\n1 1\n256", InvalidInput),
        ("array integer skew-symmetric\n2 2\n1", InvalidInput),
        ("coordinate integer skew-symmetric\n2 2 1\n2 1 1", InvalidInput),
        ("coordinate integer general\n1 1 2\n1 1 200\n1 1 100", InvalidInput),
        ("array complex general\n1 1\n1 0", InvalidInput),
    ] {
        assert_eq!(kind_of(read::<Tensor<u8>>(rest)), kind, "{rest}");
    }
    assert_eq!(kind_of(read::<Tensor<f16>>("array real general\n1 1\n1e5")), InvalidInput);
}

#[test]
fn written_files_have_the_standard_form() {
    let scratch = Scratch::new();
    let (path, dense) = (scratch.path("x"), Tensor::from([[0.1f32, 0.0], [3.0, 1e-20]]));
    let written = |result: Result<()>| result.map(|()| fs::read_to_string(&path).unwrap()).unwrap();
    let sparse = Csr::from_dense(&dense).unwrap();
    assert_eq!(
        written(io::write_matrix_market(&path, &sparse)),
        "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 0.1\n2 1 3.0\n2 2 1e-20\n"
    );
    assert_eq!(
        written(io::write_matrix_market(&path, sparse.t().to_pattern().unwrap())),
        "%%MatrixMarket matrix coordinate pattern general\n2 2 3\n1 1\n1 2\n2 2\n"
    );
    assert_eq!(
        written(io::write_matrix_market(&path, Tensor::from([[1, 2, 3], [4, 5, 6]]))),
        "%%MatrixMarket matrix array integer general\n2 3\n1\n4\n2\n5\n3\n6\n"
    );
}

#[test]
fn every_float_reads_back_with_the_same_bits() {
    let (scratch, mut rng) = (Scratch::new(), tensor_core::random::Rng::new(1));
    let bits: Tensor<i64> = rng.integers([2000], i64::MIN, i64::MAX).unwrap();
    let random = bits.iter().map(|&bits| f64::from_bits(bits as u64)).filter(|x| !x.is_nan());
    let values: Tensor<f64> = random.chain([-0.0, f64::INFINITY, f64::MIN, 5e-324]).collect();
    io::write_matrix_market(scratch.path("x"), values.unsqueeze(0)).unwrap();
    let read: Tensor<f64> = io::read_matrix_market(scratch.path("x")).unwrap();
    assert!(read.iter().map(|x| x.to_bits()).eq(values.iter().map(|x| x.to_bits())));
}

/// Each of these words is a tie, or next to one, once it is an `f64`.
#[test]
fn half_types_are_rounded_once() {
    let one = |word: &str| format!("array real general\n1 1\n{word}");
    for (word, expected) in [
        ("2049", 2048.0),
        ("2051.000", 2052.0),
        ("2049.00000000000000001", 2050.0),
        ("2049.0000000000003", 2050.0),
        ("-0.204900000000000000001D+04", -2050.0),
        ("205099999999999999999e-17", 2050.0),
        ("65519.9999999999999999", 65504.0),
        ("2.98023223876953125e-8", 0.0),
        ("2.980232238769531250001e-8", 2f32.powi(-24)),
    ] {
        assert_eq!(read::<Tensor<f16>>(&one(word)).unwrap().item().to_f32(), expected, "{word}");
    }
    let above = read::<Tensor<bf16>>(&one("1.003906250000000000001")).unwrap();
    assert_eq!(above.item().to_f32(), 1.0078125);
}
