use crate::support::*;
use std::fs;
use std::io::ErrorKind;
use tensor_core::prelude::*;
use tensor_core::{DType, Error, bf16, f16, io, s, with_threads};

fn header(descr: &str, shape: &str) -> String {
    format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}\n")
}

#[test]
fn every_type_is_read_from_numpy_and_written_with_the_same_bytes() {
    let scratch = Scratch::new();
    for_each_tensor!(|name, tensor: Tensor<T>| {
        let (theirs, ours) = (fixture(&format!("{name}.npy")), scratch.path(name));
        assert_eq!(io::read_npy::<T>(&theirs).unwrap(), tensor);
        let info = io::npy_info(&theirs).unwrap();
        assert_eq!((info.shape(), info.dtype().unwrap().size()), (tensor.shape(), size_of::<T>()));
        io::write_npy(&ours, &tensor).unwrap();
        assert_eq!(fs::read(ours).unwrap(), fs::read(theirs).unwrap(), "{name}");
    });
}

#[test]
fn every_version_byte_order_and_memory_order_is_read() {
    for name in ["version2.npy", "version3.npy"] {
        assert_eq!(io::read_npy::<f32>(fixture(name)).unwrap().to_vec(), [1.0, 2.0]);
    }
    assert_eq!(io::read_npy::<f32>(fixture("fortran.npy")).unwrap(), counting(f32::from));
    assert_eq!(io::read_npy::<f64>(fixture("big_endian.npy")).unwrap(), counting(f64::from));

    let scratch = Scratch::new();
    let path = scratch.file(npy(&header(">f4", "(2,)"), &[0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0]));
    assert_eq!(io::read_npy::<f32>(path).unwrap().to_vec(), [1.0, -2.0]);
    let path = scratch.file(npy(&header("|u1", "(3,)"), &[1, 2, 3]));
    assert_eq!(io::read_npy::<u8>(path).unwrap().to_vec(), [1, 2, 3]);
}

#[test]
fn headers_of_other_writers_are_read() {
    let scratch = Scratch::new();
    for header in [
        r#"{"shape":(1,2),"fortran_order":False,"descr":"<u1"}"#,
        "{'descr': 'u1', 'fortran_order': True, 'shape': (1L, 2L,), }",
        " { 'descr' : '=u1' ,\n\t'fortran_order' : False , 'shape' : ( 1 , 2 ) } \r\n",
    ] {
        let read = io::read_npy::<u8>(scratch.file(npy(header, &[7, 8])));
        assert_eq!(read.unwrap(), Tensor::from([[7, 8]]));
    }
}

#[test]
fn any_byte_but_zero_is_true() {
    let scratch = Scratch::new();
    let path = scratch.file(npy(&header("|b1", "(4,)"), &[0, 1, 2, 255]));
    let bytes = Vec::from_iter(io::read_npy::<bool>(&path).unwrap().iter().map(|&b| u8::from(b)));
    assert_eq!(bytes, [0, 1, 1, 1]);
    assert_eq!(io::read_npy_cast::<u8>(path).unwrap().to_vec(), bytes);
}

#[test]
fn every_bit_survives_a_round_trip() {
    let (scratch, bits) = (Scratch::new(), [0x8000_0000, 1, 0x7f80_0001, 0xffc1_2345]);
    io::write_npy(scratch.path("x"), Tensor::from(bits.map(f32::from_bits))).unwrap();
    let read = io::read_npy::<f32>(scratch.path("x")).unwrap();
    assert_eq!(Vec::from_iter(read.iter().map(|x| x.to_bits())), bits);
}

#[test]
fn large_files_are_read_in_pieces_on_any_number_of_threads() {
    let (scratch, len) = (Scratch::new(), 600_001);
    io::write_npy(scratch.path("x"), Tensor::<i64>::iota(len)).unwrap();
    for threads in [1, 3] {
        let read = with_threads(threads, || io::read_npy::<i64>(scratch.path("x")));
        assert!(read.unwrap().into_vec().into_iter().eq(0..len as i64));
    }
    let narrowed = with_threads(3, || io::read_npy_cast::<i32>(scratch.path("x")));
    assert!(narrowed.unwrap().into_vec().into_iter().eq(0..len as i32));
}

#[test]
fn large_views_are_written_and_large_fortran_files_read_in_slabs() {
    let scratch = Scratch::new();
    for shape in [[70_000, 1, 2], [3, 250, 101], [260, 260, 2]] {
        let tensor = Tensor::<i32>::iota(shape.iter().product()).into_shape(shape).unwrap();
        io::write_npy(scratch.path("x"), tensor.permute([2, 1, 0])).unwrap();
        // A tensor with its axes reversed has the elements of the tensor in Fortran's order.
        let data = fs::read(scratch.path("x")).unwrap().split_off(128);
        let expected = tensor.permute([2, 1, 0]).iter().flat_map(|n| n.to_le_bytes());
        assert!(expected.eq(data.iter().copied()), "{shape:?}");
        let [a, b, c] = shape;
        let header = header("<i4", &format!("({a}, {b}, {c})")).replace("False", "True");
        let read = io::read_npy::<i32>(scratch.file(npy(&header, &data))).unwrap();
        assert!(read.shape() == shape && read.as_slice() == tensor.as_slice(), "{shape:?}");
    }
}

#[test]
fn broadcast_and_reversed_views_are_written_by_their_values() {
    let (scratch, row) = (Scratch::new(), Tensor::from([1, 2, 3]));
    io::write_npy(scratch.path("x"), row.slice(s![..;-2]).broadcast_to([2, 2])).unwrap();
    assert_eq!(io::read_npy::<i32>(scratch.path("x")).unwrap(), Tensor::from([[3, 1], [3, 1]]));
}

#[test]
fn another_type_is_an_error_that_names_both() {
    assert_refused(io::read_npy::<f32>(fixture("f64.npy")), "are f64, not f32: `read_npy_cast`");
    assert_refused(io::read_npy::<f16>(fixture("bf16.npy")), "are bf16, not f16");
    assert_eq!(io::npy_info(fixture("bf16.npy")).unwrap().dtype(), Some(DType::BF16));
}

#[test]
fn every_finite_f16_is_widened_and_narrowed_exactly() {
    let scratch = Scratch::new();
    let path = scratch.path("x");
    let value = |bits: u16| match (i32::from(bits >> 10), f32::from(bits & 1023)) {
        (0, fraction) => fraction * 2f32.powi(-24),
        (exponent, fraction) => (1024.0 + fraction) * 2f32.powi(exponent - 25),
    };
    let (halves, singles): (Vec<_>, Vec<_>) =
        (1..0x7c00).map(|bits| (f16::from_bits(bits), value(bits))).unzip();
    io::write_npy(&path, View::from(&halves[..])).unwrap();
    assert!(io::read_npy_cast::<f32>(&path).unwrap().to_vec() == singles);
    io::write_npy(&path, View::from(&singles[..])).unwrap();
    assert!(io::read_npy_cast::<f16>(&path).unwrap().to_vec() == halves);
}

#[test]
fn casting_saturates_wraps_and_rounds_once() {
    let scratch = Scratch::new();
    let path = scratch.path("x");
    io::write_npy(&path, Tensor::from([-1.5, 300.0, f64::NAN, 2047.5 - 0.5f64.powi(26)])).unwrap();
    assert_eq!(io::read_npy_cast::<u8>(&path).unwrap().to_vec(), [0, 255, 0, 255]);
    assert_eq!(io::read_npy_cast::<i32>(&path).unwrap().to_vec(), [-1, 300, 0, 2047]);
    assert_eq!(io::read_npy_cast::<f16>(&path).unwrap()[[3]].to_bits(), 0x67ff);

    io::write_npy(&path, Tensor::from([257.0f32, 259.0, 2049.0, 2051.0, 1e38])).unwrap();
    let rounded = io::read_npy_cast::<bf16>(&path).unwrap().to_vec();
    assert_eq!(rounded[..2], [256.0, 260.0].map(bf16::from_f32));
    let rounded = io::read_npy_cast::<f16>(&path).unwrap().to_vec();
    assert_eq!(rounded[2..], [2048.0, 2052.0, f32::INFINITY].map(f16::from_f32));

    // Each is just past a tie, of `f32` or of `bf16`, by less than an `f64` can tell.
    let integers = [(1i64 << 60) + (1 << 36) + 1, -(1 << 60) - (1 << 52) - 1, i64::MIN, 0];
    io::write_npy(&path, Tensor::from(integers)).unwrap();
    assert_eq!(io::read_npy_cast::<f32>(&path).unwrap().to_vec(), integers.map(|n| n as f32));
    assert_eq!(io::read_npy_cast::<i32>(&path).unwrap().to_vec(), integers.map(|n| n as i32));
    assert_eq!(io::read_npy_cast::<bool>(&path).unwrap().to_vec(), [true, true, true, false]);
    let rounded = io::read_npy_cast::<bf16>(&path).unwrap()[[1]].to_f64();
    assert_eq!(rounded, -(2f64.powi(60) + 2f64.powi(53)));

    for name in ["f16", "bf16", "f32", "i32", "u8"] {
        let read = io::read_npy_cast::<f64>(fixture(&format!("{name}.npy")));
        assert_eq!(read.unwrap(), counting(f64::from));
    }
}

#[test]
fn broken_files_are_refused_with_their_cause_before_any_large_allocation() {
    let scratch = Scratch::new();
    let long_header = [&b"\x93NUMPY\x02\x00\x01\x00\x10\x00"[..], &[b' '; (1 << 20) + 1]].concat();
    for (contents, cause) in [
        (vec![], "the file is empty"),
        (b"1,2,3\n4,5,6\n".to_vec(), "not a .npy file: it starts with `1,2,3\\n4,`"),
        (fs::read(fixture("stored.npz")).unwrap(), "open a .npz with `Npz`"),
        (b"\x93NUMPY\x04\x00\x00\x00".to_vec(), "version 4.0"),
        (
            b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(),
            "header should be 4294967307 bytes, but 13",
        ),
        (long_header, "more than the limit of 1048576"),
        (
            npy(&header("<f4", "(2,)"), &[0; 7]),
            "truncated: its data, [2] of f32, should be 8 bytes, but 7",
        ),
        (npy(&header("<f4", "(2,)"), &[0; 9]), "too long"),
        (npy(&header("<f4", "(1000000000,)"), &[0; 8]), "truncated"),
        (npy(&header("<f4", "(4294967296, 4294967296)"), &[]), "overflows"),
        (npy(&header("<f4", "(0, 4294967296, 4294967296)"), &[]), "overflows"),
        (npy(&header("<f4", "(1, 1, 1, 1, 1, 1, 1, 1, 1)"), &[0; 4]), "rank 9"),
        (npy(&header("<f4", "(-1,)"), &[]), "the length of an axis at `-1,), }`"),
        (npy(&header("<f4", "(99999999999999999999,)"), &[]), "the length of an axis"),
        (npy(&header("<c8", "(1,)"), &[0; 8]), "<c8, which cannot be read as f32"),
        (npy("{'descr': '<f4', 'shape': ()}", &[0; 4]), "no `fortran_order`"),
        (npy("{'shape': (), 'shape': ()}", &[]), "the key `shape` twice"),
        (npy("{'units': 'm'}", &[]), "unknown key `units`"),
        (npy("{'fortran_order': 0}", &[]), "`True` or `False`"),
        (npy("{} x", &[]), "nothing more at `x`"),
    ] {
        let path = scratch.file(contents);
        assert_refused(without_large_allocations(|| io::read_npy::<f32>(&path)), cause);
    }
}

#[test]
fn errors_tell_a_missing_file_from_a_broken_one_and_a_wrong_request() {
    let scratch = Scratch::new();
    for (path, kind) in [
        (scratch.path("absent"), ErrorKind::NotFound),
        (scratch.file("text"), ErrorKind::InvalidData),
        (fixture("i32.npy"), ErrorKind::InvalidInput),
    ] {
        let Err(Error::File { path: named, cause, .. }) = io::read_npy::<f32>(&path) else {
            panic!()
        };
        assert_eq!((named, cause.kind()), (path, kind));
    }
    assert_refused(io::read_npy::<f32>(&scratch.0), "it is a folder");
    let nine_axes = scratch.file(npy(&header("<f4", "(1, 1, 1, 1, 1, 1, 1, 1, 1)"), &[0; 4]));
    assert_eq!(kind_of(io::read_npy::<f32>(nine_axes)), ErrorKind::InvalidInput);
}
