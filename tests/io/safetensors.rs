use crate::support::*;
use std::collections::BTreeMap;
use std::fs;
use tensor_core::io::{Bundle, Safetensors};
use tensor_core::prelude::*;

fn file(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

fn entry(name: &str, dtype: &str, shape: &str, offsets: &str) -> String {
    format!(r#""{name}":{{"dtype":"{dtype}","shape":[{shape}],"data_offsets":[{offsets}]}}"#)
}

fn k_is_v() -> BTreeMap<String, String> {
    [("k".into(), "v".into())].into()
}

#[test]
fn files_from_the_python_package_and_our_own_are_read() {
    let scratch = Scratch::new();
    bundle().metadata("k", "v").write_safetensors(scratch.path("x")).unwrap();
    for path in [fixture("all.safetensors"), scratch.path("x")] {
        let file = Safetensors::open(path).unwrap();
        assert_eq!(*file.metadata(), k_is_v());
        assert!(file.names().is_sorted());
        assert!(file.contains("f32") && !file.contains("f3"));
        for_each_tensor!(|name, tensor: Tensor<T>| {
            assert_eq!(file.get::<T>(name).unwrap(), tensor);
            assert_eq!(file.info(name).unwrap().shape(), tensor.shape());
        });
    }
}

#[test]
fn other_types_are_listed_and_cast_on_request() {
    let file = Safetensors::open(fixture("all.safetensors")).unwrap();
    assert_refused(
        file.get::<f32>("bf16"),
        "tensor \"bf16\": its elements are bf16, not f32: `get_cast`",
    );
    assert_eq!(file.get_cast::<f32>("bf16").unwrap(), counting(f32::from));
    for (name, most) in
        [("i8", 127), ("i16", 32767), ("u16", 65535), ("u32", u32::MAX.into()), ("u64", -1)]
    {
        assert_eq!(file.info(name).unwrap().type_name(), name);
        assert_eq!(file.get_cast::<i64>(name).unwrap()[[2]], most);
    }
    assert_eq!(file.info("complex").unwrap().type_name(), "C64");
    assert_refused(file.get_cast::<f32>("complex"), "C64, which cannot be read");
    assert_refused(file.get::<f32>("w"), "and 9 more");
}

#[test]
fn metadata_may_be_empty_or_alone() {
    let scratch = Scratch::new();
    let header = format!(r#"{{"__metadata__":{{}},{}}}"#, entry("a", "U8", "1", "0,1"));
    let one = Safetensors::open(scratch.file(file(&header, &[5]))).unwrap();
    assert_eq!((Vec::from_iter(one.names()), one.metadata().len()), (vec!["a"], 0));

    Bundle::new().metadata("k", "v").write_safetensors(scratch.path("x")).unwrap();
    let none = Safetensors::open(scratch.path("x")).unwrap();
    assert_eq!((none.names().len(), none.metadata()), (0, &k_is_v()));
    Bundle::new().write_safetensors(scratch.path("x")).unwrap();
    assert_eq!(fs::read(scratch.path("x")).unwrap(), file("{}      ", &[]));
}

#[test]
fn unaligned_tensors_are_read() {
    let scratch = Scratch::new();
    for padding in 0..8 {
        let (a, b) = (entry("a", "U8", "", "0,1"), entry("b", "F64", "1", "1,9"));
        let header = format!("{{{a},{b}}}{:padding$}", "");
        let path = scratch.file(file(&header, &[&[7][..], &1.5f64.to_le_bytes()].concat()));
        assert_eq!(Safetensors::open(path).unwrap().get::<f64>("b").unwrap().to_vec(), [1.5]);
    }
}

#[test]
fn written_tensors_are_aligned_and_the_bytes_are_reproducible() {
    let scratch = Scratch::new();
    let mut bundle = Bundle::new();
    bundle.add("a", Tensor::from([7u8])).add("b", Tensor::from([1.5f64]));
    bundle.metadata("z", "\"").metadata("y", "").write_safetensors(scratch.path("x")).unwrap();
    let header = concat!(
        r#"{"__metadata__":{"y":"","z":"\""},"a":{"data_offsets":[8,9],"dtype":"U8","shape":[1]},"#,
        r#""b":{"data_offsets":[0,8],"dtype":"F64","shape":[1]}}"#
    );
    let expected = file(&format!("{header:144}"), &[&1.5f64.to_le_bytes()[..], &[7]].concat());
    assert_eq!(fs::read(scratch.path("x")).unwrap(), expected);
    assert_refused(
        bundle.add("__metadata__", Tensor::from([1])).write_safetensors(scratch.path("x")),
        "reserves",
    );
}

#[test]
fn one_tensor_is_read_without_the_rest() {
    let scratch = Scratch::new();
    let mut bundle = Bundle::new();
    bundle.add("large", Tensor::<f64>::zeros([1 << 20])).add("small", Tensor::from([4]));
    bundle.write_safetensors(scratch.path("x")).unwrap();
    let small =
        without_large_allocations(|| Safetensors::open(scratch.path("x"))?.get::<i32>("small"));
    assert_eq!(small.unwrap().item(), 4);
}

#[test]
fn broken_files_are_refused_with_their_cause_before_any_large_allocation() {
    let scratch = Scratch::new();
    let with =
        |entries: &[String], len: usize| file(&format!("{{{}}}", entries.join(",")), &vec![0; len]);
    let a = |shape: &str, offsets: &str| entry("a", "F32", shape, offsets);
    for (contents, cause) in [
        (vec![], "truncated"),
        (b"version https://git-lfs".to_vec(), "not a safetensors file: it starts with `version `"),
        (90_000_000u64.to_le_bytes().to_vec(), "its header should be 90000000 bytes, but 0"),
        (file("{", &[]), "its header is not valid: EOF"),
        (with(&[a("1000000000", "0,4000000000")], 8), "truncated"),
        (with(&[a("1", "0,4")], 5), "too long"),
        (with(&[a("2", "0,4")], 4), "invalid shape"),
        (with(&[a("4294967296,4294967296", "0,0")], 0), "overflow"),
        (with(&[a("1", "0,4"), entry("b", "F32", "1", "2,6")], 6), "invalid offset for tensor `b`"),
        (with(&[a("1,1,1,1,1,1,1,1,1", "0,4")], 4), "rank 9"),
    ] {
        let path = scratch.file(contents);
        assert_refused(
            without_large_allocations(|| Safetensors::open(path)?.get::<f32>("a")),
            cause,
        );
    }
}

#[test]
fn a_file_that_shrinks_after_it_was_opened_is_an_error() {
    let scratch = Scratch::new();
    let path = scratch.file(fs::read(fixture("all.safetensors")).unwrap());
    let file = Safetensors::open(&path).unwrap();
    fs::File::create(&path).unwrap();
    assert_refused(file.get::<f32>("f32"), "truncated");
}
