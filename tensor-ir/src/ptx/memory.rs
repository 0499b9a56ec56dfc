//! Loads, stores and an atomic minimum, on elements of any type in global or shared memory.

use super::tracer::Traced;
use super::{IntoValue, Kernel, Ty, Value};
use crate::DType;
use crate::lanes::Lanes;
use std::fmt::Write;

/// The widest access.
pub const VECTOR_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Space {
    Global,
    /// Global memory that nothing writes while the kernel runs.
    ReadOnly,
    Shared,
}

/// The address of an element.
///
/// Loads give the type that the element is computed in, [`Ty::of`], and stores take it: half types
/// are widened and rounded on the way.
#[derive(Clone, Copy)]
pub struct Pointer<'k> {
    base: Value<'k>,
    /// Bytes from `base`. They are part of the instruction.
    offset: i32,
    dtype: DType,
    space: Space,
    /// Accesses happen only where it holds.
    guard: Value<'k>,
}

impl Kernel {
    /// Declares the next parameter: the address of elements that nothing writes during the launch.
    pub fn input(&self, name: &str, dtype: DType) -> Pointer<'_> {
        self.output(name, dtype).read_only()
    }

    /// Declares the next parameter: the address of elements to write, and perhaps to read.
    pub fn output(&self, name: &str, dtype: DType) -> Pointer<'_> {
        self.global(self.param(name, Ty::U64), dtype)
    }

    /// The elements at `address`, a `U64` as the host knows it.
    pub fn global<'k>(&'k self, address: Value<'k>, dtype: DType) -> Pointer<'k> {
        Pointer::new(self.pure("cvta.to.global.u64", Ty::U64, &[address]), dtype, Space::Global)
    }

    /// An uninitialised array for each block, aligned for vectors. A kernel has 48 KiB in all.
    pub fn shared(&self, dtype: DType, len: usize) -> Pointer<'_> {
        let (name, bytes) = (self.fresh_name("shared"), len * dtype.size());
        _ = writeln!(self.declarations.borrow_mut(), "\t.shared .align 16 .b8 {name}[{bytes}];");
        Pointer::new(self.read(format!("mov.u32 $0, {name};"), Ty::U32, &[]), dtype, Space::Shared)
    }

    /// The element whose stored bits these are: a `U64`, or else a zero-extended `U32`.
    pub fn from_bits<'k>(&'k self, dtype: DType, bits: Value<'k>) -> Value<'k> {
        match dtype {
            DType::F16 => <&Self>::from_f16_bits(Traced::new(bits.reinterpret(Ty::I32))).value,
            DType::BF16 => self.bf16_of_low_half(bits.reinterpret(Ty::U32)),
            DType::Bool => bits.ne(0),
            _ => bits.reinterpret(Ty::of(dtype)),
        }
    }

    /// The inverse of [`from_bits`](Self::from_bits). It rounds to a half type.
    #[track_caller]
    pub fn to_bits<'k>(&'k self, dtype: DType, value: Value<'k>) -> Value<'k> {
        assert_eq!(value.ty(), Ty::of(dtype), "the type of a value to store as {dtype}");
        let bits = match dtype {
            DType::F16 => <&Self>::to_f16_bits(Traced::new(value)).value,
            DType::BF16 => self.bf16_in_high_half(value) >> 16,
            DType::Bool => value.to(Ty::U32),
            _ => value,
        };
        bits.reinterpret(bits.ty().unsigned())
    }
}

impl<'k> Pointer<'k> {
    fn new(base: Value<'k>, dtype: DType, space: Space) -> Self {
        Self { base, offset: 0, dtype, space, guard: base.kernel.constant(Ty::Bool, true) }
    }

    /// The type of its elements.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The same address, with elements of another type.
    pub fn cast(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// Promises that nothing writes these elements of global memory during the launch.
    pub fn read_only(self) -> Self {
        assert!(self.space != Space::Shared, "shared memory is never read-only");
        Self { space: Space::ReadOnly, ..self }
    }

    /// The element `index` places on. The index is any integer; a `U32` is never negative.
    #[track_caller]
    pub fn at(self, index: impl IntoValue<'k>) -> Self {
        let (k, size) = (self.base.kernel, self.dtype.size());
        let index = index.or_typed(k, Ty::I64);
        assert!(!index.ty().is_float(), "an index must be an integer");
        let bytes = |bits| index.ty().integer(bits) * size as i128 + i128::from(self.offset);
        if let Some(offset) = index.as_constant().and_then(|bits| bytes(bits).try_into().ok()) {
            return Self { offset, ..self };
        }
        let widening = |text| k.pure(text, Ty::U64, &[index, index.like(size), self.base]);
        let base = match (self.base.ty(), index.ty()) {
            (Ty::U64, Ty::U32) => widening("mad.wide.u32"),
            (Ty::U64, Ty::I32) => widening("mad.wide.s32"),
            (ty, _) => (index.to(ty) << size.ilog2()) + self.base,
        };
        Self { base, ..self }
    }

    /// The same address, accessed only where `condition` holds. Elsewhere it may be invalid:
    /// stores do nothing and loads give zero.
    #[track_caller]
    pub fn when(self, condition: Value<'k>) -> Self {
        Self { guard: self.guard & condition, ..self }
    }

    /// Reads the element.
    #[track_caller]
    pub fn load(self) -> Value<'k> {
        self.base.kernel.from_bits(self.dtype, self.load_bits())
    }

    /// Writes the element.
    #[track_caller]
    pub fn store(self, value: impl IntoValue<'k>) {
        self.store_vector(&[value.into_value(self.base.kernel, Ty::of(self.dtype))]);
    }

    /// Reads the element's stored bits, as [`Kernel::from_bits`] takes them.
    #[track_caller]
    pub fn load_bits(self) -> Value<'k> {
        self.load_words(self.dtype.size(), 1)[0]
    }

    /// Writes what [`load_bits`](Self::load_bits) gave.
    #[track_caller]
    pub fn store_bits(self, bits: Value<'k>) {
        self.store_words(self.dtype.size(), &[bits]);
    }

    /// Reads `count` adjacent elements, a power of two, in accesses of up to 128 bits. The address
    /// must be a multiple of their size together, or of 16.
    #[track_caller]
    pub fn load_vector(self, count: usize) -> Vec<Value<'k>> {
        let (k, size) = (self.base.kernel, self.dtype.size());
        let (elements, word_bytes) = self.access(count);
        let mut values = Vec::with_capacity(count);
        for start in (0..count).step_by(elements) {
            for word in self.at(start).load_words(word_bytes, elements * size / word_bytes) {
                if self.dtype == DType::BF16 && word_bytes == 4 {
                    values.extend([k.bf16_of_low_half(word), k.bf16_of_high_half(word)]);
                    continue;
                }
                for byte in (0..word_bytes).step_by(size) {
                    let (bits, is_last) = (word >> (8 * byte), byte + size == word_bytes);
                    let bits = if is_last { bits } else { bits & ((1u32 << (8 * size)) - 1) };
                    values.push(k.from_bits(self.dtype, bits));
                }
            }
        }
        values
    }

    /// Writes adjacent elements, under the rules of [`load_vector`](Self::load_vector).
    #[track_caller]
    pub fn store_vector(self, values: &[Value<'k>]) {
        let (k, size) = (self.base.kernel, self.dtype.size());
        let (elements, word_bytes) = self.access(values.len());
        let word = |values: &[Value<'k>]| match *values {
            [low, high] if self.dtype == DType::BF16 => k.bf16_pair([low, high]),
            _ => (values.iter().enumerate())
                .map(|(position, &value)| k.to_bits(self.dtype, value) << (8 * position * size))
                .reduce(|lower, bits| lower | bits)
                .expect("a word has an element"),
        };
        let words: Vec<_> = values.chunks(word_bytes / size).map(word).collect();
        for (position, words) in words.chunks(elements * size / word_bytes).enumerate() {
            self.at(position * elements).store_words(word_bytes, words);
        }
    }

    /// Lowers an element of 4 or 8 bytes to `value`, atomically, as an integer of that type.
    #[track_caller]
    pub fn atomic_min(self, value: Value<'k>) {
        let (k, ty) = (self.base.kernel, value.ty());
        assert!(!ty.is_float() && ty.bits() as usize == 8 * self.dtype.size(), "atomic {ty:?}");
        let kind = if ty.is_signed() { 's' } else { 'u' };
        let (space, bits, address) = (self.writable_space(), ty.bits(), self.address(2));
        let text = format!("atom.{space}.min.{kind}{bits} $0, {address}, $1;");
        self.emit(text, &[k.register(ty)], &[value], true);
    }

    /// For `count` elements: how many go in one access, and the bytes in each of its registers.
    #[track_caller]
    fn access(self, count: usize) -> (usize, usize) {
        assert!(count.is_power_of_two(), "a vector of {count} elements");
        let size = self.dtype.size();
        let elements = count.min(VECTOR_BYTES / size);
        (elements, (elements * size).min(size.max(4)))
    }

    #[track_caller]
    fn load_words(self, bytes: usize, count: usize) -> Vec<Value<'k>> {
        let space = match self.space {
            Space::ReadOnly => "global.nc",
            _ => self.writable_space(),
        };
        let words: Vec<_> =
            (0..count).map(|_| self.base.kernel.register(Ty::index(bytes == 8))).collect();
        let ((suffix, data), address) = (vector(bytes, count), self.address(count));
        self.emit(format!("ld.{space}{suffix} {data}, {address};"), &words, &[], false);
        words
    }

    #[track_caller]
    fn store_words(self, bytes: usize, words: &[Value<'k>]) {
        let (k, space) = (self.base.kernel, self.writable_space());
        let words: Vec<_> = words
            .iter()
            .map(|word| k.in_register(word.reinterpret(Ty::index(bytes == 8))))
            .collect();
        let ((suffix, data), address) = (vector(bytes, words.len()), self.address(words.len()));
        self.emit(format!("st.{space}{suffix} {address}, {data};"), &[], &words, true);
    }

    /// Emits an access whose terms are `results`, `args` and then the base, under the guard.
    #[track_caller]
    fn emit(self, mut text: String, results: &[Value<'k>], args: &[Value<'k>], has_effect: bool) {
        let mut args = [args, &[self.base]].concat();
        if self.guard.as_constant() != Some(1) {
            let mut zeros = String::new();
            for (position, result) in results.iter().enumerate() {
                _ = write!(zeros, "mov.b{} ${position}, 0;\n\t", result.ty().bits());
            }
            text = format!("{zeros}@${} {text}", results.len() + args.len());
            args.push(self.guard);
        }
        let results: Vec<_> = results.iter().map(|result| result.term).collect();
        self.base.kernel.emit(text.into(), &results, &args, has_effect);
    }

    /// The address operand, given the base's position among the terms.
    fn address(self, base: usize) -> String {
        match self.offset {
            0 => format!("[${base}]"),
            offset => format!("[${base}+{offset}]"),
        }
    }

    #[track_caller]
    fn writable_space(self) -> &'static str {
        match self.space {
            Space::Global => "global",
            Space::Shared => "shared",
            Space::ReadOnly => panic!("a write to a kernel's input"),
        }
    }
}

/// The end of the opcode, and the data operand, for `count` words of `bytes` each.
fn vector(bytes: usize, count: usize) -> (String, &'static str) {
    let bits = 8 * bytes;
    match count {
        1 => (format!(".u{bits}"), "$0"),
        2 => (format!(".v2.u{bits}"), "{$0, $1}"),
        _ => (format!(".v4.u{bits}"), "{$0, $1, $2, $3}"),
    }
}
