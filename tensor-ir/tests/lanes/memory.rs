//! Loads and stores of each element type.

use crate::exact;
use crate::harness::{Column, Job, Kernel, MAX_LANES, assert_gives, each_back_end};
use crate::samples::columns;
use tensor_ir::lanes::{Int, Simd, Value, WIDE_TURNED};
use tensor_ir::{DType, Type, with_type};

struct Same;

impl Kernel for Same {
    #[inline(always)]
    fn apply<S: Simd>(_: S, args: &[S::Reg]) -> S::Reg {
        args[0]
    }
}

#[test]
fn every_half_and_byte_loads_as_its_value() {
    for dtype in [DType::F16, DType::BF16] {
        let input = Column { dtype, words: (0..1 << 16).collect() };
        let expected = input.map(DType::F32, |word| (exact::value(dtype, word) as f32).to_word());
        assert_gives::<Same>("a load", &[input], &expected);
    }
    let input = Column { dtype: DType::U8, words: (0..256).collect() };
    let expected = input.map(DType::I32, |word| word);
    assert_gives::<Same>("a load", &[input], &expected);
}

#[test]
fn a_store_rounds_to_the_nearest_half() {
    for dtype in [DType::F16, DType::BF16] {
        let mut input = columns(&[DType::F32], 5000).remove(0);
        for below in (0..0xffff).step_by(7) {
            let tie = exact::value(dtype, below).midpoint(exact::value(dtype, below + 1)) as f32;
            input.words.extend([tie.next_down(), tie, tie.next_up()].map(f32::to_word));
        }
        // Rounded as numbers, these NaNs would become infinities or zeros.
        for nan in [0x7f80_0001, 0xff80_8000, 0x7fff_ffff, 0xffff_8000] {
            input.words.extend((0..41).map(|lane| if lane == 0 { nan } else { 0x3f81_8000 }));
        }
        let expected = input.map(dtype, |x| exact::round_float(dtype, exact::value(DType::F32, x)));
        assert_gives::<Same>("a store", &[input], &expected);
    }
}

const UNTOUCHED: u8 = 0xa5;

#[derive(Clone, PartialEq, Debug)]
#[repr(align(64))]
struct Buffer([u8; 3 * 8 * MAX_LANES]);

impl Buffer {
    fn with(offset: usize, bytes: &[u8]) -> Self {
        let mut buffer = Self([UNTOUCHED; _]);
        buffer.0[offset..][..bytes.len()].copy_from_slice(bytes);
        buffer
    }
}

fn copy<S: Simd, T: Type>(isa: S) {
    let size = size_of::<T>();
    let words = columns(&[T::DTYPE], 200).remove(0).words;
    let numbers = words.iter().rev().filter(|&&word| !exact::is_nan(T::DTYPE, word)).take(S::LANES);
    let bytes: Vec<_> =
        numbers.flat_map(|word| word.to_le_bytes().into_iter().take(size)).collect();
    assert_eq!(bytes.len(), S::LANES * size);

    let aligned = bytes.len().min(64);
    for (from, to, stream) in [(0, 0, false), (size, 3 * size, false), (size, aligned, true)] {
        let (source, mut target) = (Buffer::with(from, &bytes), Buffer::with(0, &[]));
        // SAFETY: both ranges are in their buffers and aligned for `T`; the stream's is aligned to
        // its size or 64, and is finished.
        unsafe {
            let value = isa.load::<T>(source.0.as_ptr().add(from).cast());
            let to = target.0.as_mut_ptr().add(to).cast::<T>();
            if stream { isa.stream(to, value) } else { isa.store(to, value) }
        }
        isa.finish_streams();
        let back_end = std::any::type_name::<S>();
        assert_eq!(target, Buffer::with(to, &bytes), "{} on {back_end}, to byte {to}", T::DTYPE);
    }
}

#[test]
fn stores_and_streams_write_their_elements_and_nothing_else() {
    struct CopyEachType;

    impl Job for CopyEachType {
        fn on<S: Simd>(&mut self, isa: S) {
            DType::ALL.iter().for_each(|&dtype| with_type!(dtype, T => copy::<S, T>(isa)));
        }
    }

    each_back_end(&mut CopyEachType);
}

fn zip<S: Simd, T: Type>(isa: S) {
    let words = columns(&[T::DTYPE], 400).remove(0).words;
    let numbers = words.iter().rev().filter(|&&word| !exact::is_nan(T::DTYPE, word));
    let values: Vec<T> = numbers.take(2 * S::LANES).map(|&word| T::from_word(word)).collect();
    let (a, b) = values.split_at(S::LANES);
    assert_eq!(b.len(), S::LANES);
    let mut zipped = values.clone();
    // SAFETY: each half has `LANES` elements.
    unsafe {
        let [first, second] = S::zip::<T>(isa.load(a.as_ptr()), isa.load(b.as_ptr()));
        isa.store(zipped.as_mut_ptr(), first);
        isa.store(zipped.as_mut_ptr().add(S::LANES), second);
    }
    let expected = a.iter().zip(b).flat_map(|(a, b)| [a.to_word(), b.to_word()]);
    let back_end = std::any::type_name::<S>();
    assert!(zipped.iter().map(|x| x.to_word()).eq(expected), "{} on {back_end}", T::DTYPE);
}

#[test]
fn zip_takes_lanes_in_turn() {
    struct ZipEachType;

    impl Job for ZipEachType {
        fn on<S: Simd>(&mut self, isa: S) {
            DType::ALL.iter().for_each(|&dtype| with_type!(dtype, T => zip::<S, T>(isa)));
        }
    }

    each_back_end(&mut ZipEachType);
}

/// Each lane starts with its own number, and keeps that of the first lane that it has met.
fn pair_up<S: Simd, T: Type>(isa: S) {
    let words = |value: S::Reg| {
        let mut lanes = vec![T::from_word(0); S::LANES];
        // SAFETY: it has `LANES` elements.
        unsafe { isa.store(lanes.as_mut_ptr(), value) };
        Vec::from_iter(lanes.iter().map(|lane| lane.to_word() as usize))
    };
    let numbers = Vec::from_iter((0..S::LANES * S::LANES).map(|n| T::from_word(n as u64)));
    // SAFETY: each row has `LANES` elements.
    let mut rows =
        Vec::from_iter(numbers.chunks(S::LANES).map(|row| unsafe { isa.load(row.as_ptr()) }));
    while let half @ 1.. = rows.len() / 2 {
        for k in 0..half {
            let [low, high] = S::pair_up::<T>(rows[k], rows[k + half], half);
            assert_eq!(Vec::from_iter(words(low).iter().map(|n| n + half)), words(high));
            rows[k] = low;
        }
        rows.truncate(half);
    }
    assert_eq!(words(rows[0]), Vec::from_iter((0..S::LANES).map(|k| k * S::LANES)));
}

#[test]
fn pairing_up_leaves_each_value_in_its_own_lane() {
    struct PairUp;

    impl Job for PairUp {
        fn on<S: Simd>(&mut self, isa: S) {
            pair_up::<S, i32>(isa);
            pair_up::<S, i64>(isa);
        }
    }

    each_back_end(&mut PairUp);
}

fn spaced<S: Simd, T: Type, const STEP: isize>(isa: S) {
    // It ends at the last element that is read, so that a memory checker would see any other.
    let span = STEP.unsigned_abs() * (S::LANES - 1);
    let values = Vec::from_iter((1..=span as u64 + 1).map(|i| T::from_word(i * 0x0101_0101_0101)));
    let first = if STEP < 0 { span } else { 0 };
    let mut loaded = vec![T::from_word(0); S::LANES];
    // SAFETY: the elements are in `values`, and `loaded` has `LANES`.
    unsafe {
        isa.store(loaded.as_mut_ptr(), isa.load_spaced::<T, STEP>(values.as_ptr().add(first)))
    };
    let expected =
        (0..S::LANES as isize).map(|lane| values[first.wrapping_add_signed(lane * STEP)]);
    assert!(
        loaded.iter().map(|x| x.to_word()).eq(expected.map(|x| x.to_word())),
        "{} by {STEP} on {}",
        T::DTYPE,
        std::any::type_name::<S>()
    );
}

#[test]
fn spaced_loads_repeat_reverse_and_skip() {
    struct EachStep;

    impl Job for EachStep {
        fn on<S: Simd>(&mut self, isa: S) {
            for dtype in [DType::F32, DType::I32, DType::F64, DType::I64] {
                with_type!(dtype, T => {
                    spaced::<S, T, 0>(isa);
                    spaced::<S, T, -1>(isa);
                    spaced::<S, T, 2>(isa);
                });
            }
            for dtype in [DType::F16, DType::BF16, DType::U8, DType::Bool] {
                with_type!(dtype, T => spaced::<S, T, 0>(isa));
            }
        }
    }

    each_back_end(&mut EachStep);
}

#[test]
fn parts_have_only_their_first_elements() {
    struct EachLength;

    fn check<S: Simd, T: Type>(isa: S) {
        let numbers = Vec::from_iter((1..=S::LANES as u64).map(|k| k * 0x0001_0000_0003));
        let numbers = Vec::from_iter(numbers.into_iter().map(T::from_word));
        let words = |values: &[T]| Vec::from_iter(values.iter().map(|value| value.to_word()));
        for len in 0..=S::LANES {
            let [mut loaded, mut stored] = [(); 2].map(|()| vec![T::from_word(7); S::LANES]);
            // SAFETY: each has `LANES` elements.
            unsafe {
                isa.store(loaded.as_mut_ptr(), isa.load_part(numbers.as_ptr(), len));
                isa.store_part(stored.as_mut_ptr(), len, isa.load(numbers.as_ptr()));
            }
            let then = |rest| [words(&numbers[..len]), vec![rest; S::LANES - len]].concat();
            assert_eq!((words(&loaded), words(&stored)), (then(0), then(7)));
        }
    }

    impl Job for EachLength {
        fn on<S: Simd>(&mut self, isa: S) {
            if S::HAS_PARTS {
                check::<S, u8>(isa);
                check::<S, half::f16>(isa);
                check::<S, i32>(isa);
                check::<S, i64>(isa);
            }
        }
    }

    each_back_end(&mut EachLength);
}

#[test]
fn permutes_choose_words_from_either_half() {
    struct Both;

    impl Job for Both {
        fn on<S: Simd>(&mut self, isa: S) {
            if !S::PERMUTES {
                return;
            }
            let (words, mut got) =
                (Vec::from_iter(100..100 + 2 * S::LANES as i32), vec![0i32; 2 * S::LANES]);
            let places = Vec::from_iter((0..2 * S::LANES).map(|k| (3 * k + 1) % S::LANES));
            // The first half of the result comes from the second half of the value.
            let order = Vec::from_iter(
                places
                    .iter()
                    .enumerate()
                    .map(|(k, &place)| place as i32 | if k < S::LANES { i32::MIN } else { 0 }),
            );
            // SAFETY: each vector has two words for each lane.
            unsafe {
                let value =
                    isa.permute::<i64>(isa.load::<i64>(words.as_ptr().cast()), order.as_ptr());
                isa.store::<i64>(got.as_mut_ptr().cast(), value);
                let expected = (0..2 * S::LANES)
                    .map(|k| words[places[k] + if k < S::LANES { S::LANES } else { 0 }]);
                assert_eq!(got, Vec::from_iter(expected));
                let value =
                    isa.permute::<i32>(isa.load(words.as_ptr()), order[S::LANES..].as_ptr());
                isa.store::<i32>(got.as_mut_ptr(), value);
                assert!((0..S::LANES).all(|k| got[k] == words[places[S::LANES + k]]));
            }
        }
    }

    each_back_end(&mut Both);
}

#[test]
fn turned_loads_take_one_element_of_each_run() {
    struct EachStride;

    impl Job for EachStride {
        fn on<S: Simd>(&mut self, isa: S) {
            let numbers = Vec::from_iter(0..2000);
            for (first, stride) in [(0, 8), (3, 21), (1900, -13), (5, 1)] {
                // SAFETY: every run is in `numbers`.
                let values = unsafe { isa.load_turned(numbers.as_ptr().offset(first), stride) };
                for (k, value) in (0..S::TURNED_ROWS as isize).zip(values) {
                    let mut row = vec![-1; S::LANES];
                    // SAFETY: it has `LANES` elements.
                    unsafe { isa.store::<i32>(row.as_mut_ptr(), value) };
                    let expected =
                        (0..S::LANES as isize).map(|lane| (first + lane * stride + k) as i32);
                    assert_eq!(row, Vec::from_iter(expected), "{}", std::any::type_name::<S>());
                }
                if S::TURNS_WIDE {
                    let wide = Vec::from_iter((0..2000).map(|number: i64| number << 31));
                    // SAFETY: every run is in `wide`.
                    let values =
                        unsafe { isa.load_turned_wide(wide.as_ptr().offset(first), stride) };
                    for (k, value) in (0..WIDE_TURNED as isize).zip(values) {
                        let mut row = vec![-1; S::LANES];
                        // SAFETY: it has `LANES` elements.
                        unsafe { isa.store::<i64>(row.as_mut_ptr(), value) };
                        let places = (0..S::LANES as isize).map(|lane| first + lane * stride + k);
                        assert_eq!(row, Vec::from_iter(places.map(|place| wide[place as usize])));
                    }
                }
            }
        }
    }

    each_back_end(&mut EachStride);
}

#[test]
fn a_register_that_holds_no_mask_still_stores_valid_bools() {
    struct StoreInts;

    impl Job for StoreInts {
        fn on<S: Simd>(&mut self, isa: S) {
            for bits in [2, 0x80, 0x7fff_ffff, -2] {
                let value = S::I32::from_reg(isa.constant::<i32>(0)).splat(bits).into_reg();
                let mut bytes = vec![UNTOUCHED; S::LANES];
                // SAFETY: there are `LANES` bytes.
                unsafe { isa.store::<bool>(bytes.as_mut_ptr().cast(), value) };
                assert!(bytes.iter().all(|&byte| byte <= 1), "{bytes:?}");
            }
        }
    }

    each_back_end(&mut StoreInts);
}
