use crate::support::*;
use std::fs;
use std::io::ErrorKind;
use tensor_core::io::{Bundle, Npz};
use tensor_core::prelude::*;

#[test]
fn archives_from_numpy_and_our_own_are_read() {
    let scratch = Scratch::new();
    let (stored, compressed) = (scratch.path("stored"), scratch.path("compressed"));
    bundle().write_npz(&stored).unwrap();
    bundle().write_npz_compressed(&compressed).unwrap();
    assert!(fs::metadata(&compressed).unwrap().len() < fs::metadata(&stored).unwrap().len());
    let theirs = ["stored.npz", "compressed.npz", "zip64.npz"].map(fixture);
    for path in theirs.into_iter().chain([stored, compressed]) {
        let archive = Npz::open(path).unwrap();
        for_each_tensor!(|name, tensor: Tensor<T>| {
            assert_eq!(archive.get::<T>(name).unwrap(), tensor);
            assert_eq!(archive.info(name).unwrap().shape(), tensor.shape());
        });
    }
}

#[test]
fn members_of_every_order_and_integer_type_are_read() {
    let archive = Npz::open(fixture("stored.npz")).unwrap();
    assert_eq!(archive.get::<f32>("fortran").unwrap(), counting(f32::from));
    assert_eq!(archive.get::<f64>("big_endian.npy").unwrap(), counting(f64::from));
    assert_eq!(archive.get::<f32>("größe/x").unwrap().to_vec(), [1.0, 2.0]);
    for (name, least, most) in [
        ("i8", -128.0, 127.0),
        ("i16", -32768.0, 32767.0),
        ("big_endian_i16", -32768.0, 32767.0),
        ("u16", 0.0, 65535.0),
        ("u32", 0.0, u32::MAX.into()),
        ("u64", 0.0, u64::MAX as f64),
    ] {
        assert_eq!(archive.get_cast::<f64>(name).unwrap().to_vec(), [least, 1.0, most]);
    }
    assert_eq!(archive.get_cast::<f32>("u64").unwrap()[[2]], u64::MAX as f32);
    let info = archive.info("u16").unwrap();
    assert_eq!((info.dtype(), info.type_name()), (None, "u16"));
}

#[test]
fn a_member_that_cannot_be_read_is_named() {
    let archive = Npz::open(fixture("stored.npz")).unwrap();
    assert_refused(archive.get::<i32>("u16"), "tensor \"u16\": its elements are u16, not i32");
    assert_refused(archive.get_cast::<f32>("objects"), "Python objects");
    assert_refused(archive.get_cast::<f32>("records"), "records with named fields");
    assert_refused(
        archive.get::<f32>("w"),
        "tensor \"w\": it is not in the file, which has [\"bf16\", ",
    );
    assert_refused(Npz::open(fixture("f32.npy")), "not a whole zip archive");
}

#[test]
fn an_empty_bundle_is_an_empty_archive() {
    let scratch = Scratch::new();
    Bundle::new().write_npz(scratch.path("x")).unwrap();
    assert_eq!(Npz::open(scratch.path("x")).unwrap().names().len(), 0);
}

#[test]
fn what_an_archive_would_lose_is_refused() {
    let (scratch, x) = (Scratch::new(), Tensor::from([1]));
    let path = scratch.path("x");
    for name in ["../x", "a\\b", "/x", "a//b", "a\0b"] {
        assert_refused(Bundle::new().add(name, &x).write_npz(&path), "cannot keep the name");
    }
    assert_refused(
        Bundle::new().add("a", &x).add("a", &x).write_npz(&path),
        "two tensors are named \"a\"",
    );
    assert_refused(Bundle::new().metadata("k", "v").write_npz(&path), "cannot hold metadata");
    assert!(!path.exists());

    let names = ["", "a b", "a.npy", "dense/kernel:0", "größe/x"];
    let mut bundle = Bundle::new();
    names.iter().for_each(|&name| _ = bundle.add(name, &x));
    bundle.write_npz(&path).unwrap();
    let file = Npz::open(&path).unwrap();
    assert_eq!(Vec::from_iter(file.names()), names);
    assert!(file.contains(names[0]) && !file.contains("absent"));
}

#[test]
fn a_changed_element_fails_the_checksum() {
    let scratch = Scratch::new();
    Bundle::new().add("x", Tensor::from(*b"payload")).write_npz(scratch.path("x")).unwrap();
    let mut bytes = fs::read(scratch.path("x")).unwrap();
    let place = bytes.windows(7).position(|window| window == b"payload").unwrap();
    bytes[place] ^= 1;
    assert_refused(Npz::open(scratch.file(bytes)).unwrap().get::<u8>("x"), "checksum");
}

/// An archive of one member `x` that claims `claimed` bytes of data, and holds `held`. Its deflate
/// stream is made of blocks that are not compressed.
fn lying_archive(method: u8, held: usize, claimed: u32) -> Vec<u8> {
    let header =
        npy(&format!("{{'descr': 'u1', 'fortran_order': False, 'shape': ({claimed},)}}"), &[]);
    let mut body = [header.clone(), vec![0; held]].concat();
    if method == 8 {
        let block = |last: u8, bytes: &[u8]| {
            let len = bytes.len() as u16;
            [&[last][..], &len.to_le_bytes(), &(!len).to_le_bytes(), bytes].concat()
        };
        body = body.chunks(60_000).flat_map(|bytes| block(0, bytes)).chain(block(1, &[])).collect();
    }
    let sizes = [body.len() as u32, header.len() as u32 + claimed].map(u32::to_le_bytes).concat();
    let fields = [&[20, 0, 0, 0, method, 0][..], &[0; 8], &sizes, &[5, 0, 0, 0]].concat();
    let local = [b"PK\x03\x04", &fields[..], b"x.npy", &body].concat();
    let central = [b"PK\x01\x02\x14\x00", &fields[..], &[0; 14], b"x.npy"].concat();
    let places = [central.len() as u32, local.len() as u32].map(u32::to_le_bytes).concat();
    [&local[..], &central, b"PK\x05\x06\0\0\0\0\x01\0\x01\0", &places, &[0, 0]].concat()
}

#[test]
fn a_member_that_claims_more_than_it_holds_is_refused_before_any_large_allocation() {
    let scratch = Scratch::new();
    for (method, held, claimed, cause) in [
        (0, 100, 1 << 30, "truncated"),
        (8, 100, 1 << 30, "can inflate to"),
        (8, 100_000, 50_000_000, "should be 50000000 bytes, but 100000 are there"),
        (8, 100, 200, "truncated: its data ends early"),
        (8, 100, 50, "damaged"),
        (12, 100, 100, "only deflate is read"),
    ] {
        let archive = Npz::open(scratch.file(lying_archive(method, held, claimed))).unwrap();
        assert_refused(without_large_allocations(|| archive.get::<u8>("x")), cause);
    }
}

#[test]
fn a_broken_archive_is_blamed_on_the_file() {
    /// The first block's header, which is its type, its length and that length's complement.
    const BLOCK: usize = 35;
    let (scratch, whole) = (Scratch::new(), lying_archive(8, 100, 100));
    let changed =
        |at: usize, bytes: &[u8]| [&whole[..at], bytes, &whole[at + bytes.len()..]].concat();
    // The member's offset moves to a zip64 field, where it is more than a file's can be.
    let (central, end) = (whole.len() - 22 - 51, whole.len() - 22);
    let zip64 = [&[1, 0, 8, 0][..], &(1u64 << 63).to_le_bytes()].concat();
    let mut far = changed(central + 42, &[0xff; 4]);
    (far[central + 30], far[end + 12]) = (12, 51 + 12);
    far.splice(end..end, zip64);
    let kinds = [
        changed(BLOCK, &[0b110]),               // a reserved type of block
        changed(BLOCK, &[1, 20, 0, !20, !0]),   // the stream ends within the .npy header
        changed(BLOCK, &[0, 0xff, 0xff, 0, 0]), // a block runs past the member
        far,
    ]
    .map(|bytes| kind_of(Npz::open(scratch.file(bytes)).and_then(|file| file.get::<u8>("x"))));
    assert_eq!(kinds, [ErrorKind::InvalidData; 4]);
}

#[test]
#[ignore = "writes 4 GiB, and takes minutes unless it is optimised"]
fn an_archive_beyond_4_gib_is_written_and_read() {
    let (scratch, row) = (Scratch::new(), Tensor::<u8>::iota(65_537));
    let large = row.broadcast_to([65_537; 2]);
    Bundle::new().add("large", large).add("after", &row).write_npz(scratch.path("x")).unwrap();
    let archive = Npz::open(scratch.path("x")).unwrap();
    assert!(archive.get::<u8>("after").unwrap() == row);
    let read = archive.get::<u8>("large").unwrap();
    assert!(read.shape() == large.shape() && read.slice_axis(0, -1) == row);
}

#[test]
fn a_large_member_that_compresses_well_is_read() {
    let (scratch, len) = (Scratch::new(), (16 << 20) + 1);
    let tensor = Tensor::from(vec![3u8; len]);
    Bundle::new().add("x", &tensor).write_npz_compressed(scratch.path("x")).unwrap();
    assert!(fs::metadata(scratch.path("x")).unwrap().len() < len as u64 / 500);
    let read = Npz::open(scratch.path("x")).unwrap().get::<u8>("x").unwrap();
    assert!(read.as_slice() == tensor.as_slice());
}
