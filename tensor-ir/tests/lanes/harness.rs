//! Runs a computation over columns of values, on each back end.

use std::marker::PhantomData;
use tensor_ir::lanes::{self, Scalar, Simd, Task};
use tensor_ir::{DType, Type, with_type};

/// The most lanes that a back end has.
pub const MAX_LANES: usize = 64;

/// Values of one type, each as its stored bits.
#[derive(Clone)]
pub struct Column {
    pub dtype: DType,
    pub words: Vec<u64>,
}

impl Column {
    pub fn of<T: Type>(values: &[T]) -> Self {
        Self { dtype: T::DTYPE, words: values.iter().map(|value| value.to_word()).collect() }
    }

    pub fn map(&self, dtype: DType, function: impl Fn(u64) -> u64) -> Self {
        Self { dtype, words: self.words.iter().map(|&word| function(word)).collect() }
    }
}

/// Something to do with each back end.
pub trait Job {
    fn on<S: Simd>(&mut self, isa: S);
}

/// Runs `job` on the portable back end, then on the others and their pairs.
pub fn each_back_end<J: Job>(job: &mut J) {
    job.on(Scalar);
    #[cfg(target_arch = "x86_64")]
    {
        with_pairs(job, lanes::Avx2::detect());
        with_pairs(job, lanes::Avx512::detect());
    }
    #[cfg(target_arch = "aarch64")]
    with_pairs(job, lanes::Neon::detect());
}

fn with_pairs<J: Job, S: Simd>(job: &mut J, isa: Option<S>) {
    let Some(isa) = isa else { return };
    job.on(isa);
    job.on(isa.double());
    job.on(isa.double().double());
}

/// A computation on registers.
pub trait Kernel {
    fn apply<S: Simd>(isa: S, args: &[S::Reg]) -> S::Reg;
}

/// Asserts that `K` gives the same on every back end as on the portable one.
pub fn assert_agree<K: Kernel>(what: &str, inputs: &[Column], output: DType) {
    let results = run::<K>(inputs, output);
    compare(what, inputs, &results[0].1, &results[1..]);
}

/// Asserts that `K` gives `expected` on every back end.
pub fn assert_gives<K: Kernel>(what: &str, inputs: &[Column], expected: &Column) {
    compare(what, inputs, expected, &run::<K>(inputs, expected.dtype));
}

type Outcome = (&'static str, Column);

fn compare(what: &str, inputs: &[Column], expected: &Column, results: &[Outcome]) {
    let is_nan = |word| crate::exact::is_nan(expected.dtype, word);
    assert!(!expected.words.is_empty());
    // Bochs rounds ties to `f16` wrongly on both x86 back ends. There, AVX2's answer is accepted
    // too: real processors check that back end.
    let emulated = std::env::var_os("UNDER_BOCHS").is_some() && rounds_to_f16(what, expected);
    let avx2 = results.iter().find(|(name, _)| emulated && name.ends_with("Avx2"));
    for (back_end, result) in results {
        assert_eq!(result.words.len(), expected.words.len());
        for (index, (&got, &wanted)) in result.words.iter().zip(&expected.words).enumerate() {
            assert!(
                got == wanted
                    || is_nan(got) && is_nan(wanted)
                    || avx2.is_some_and(|(_, avx2)| got == avx2.words[index]),
                "{what} of {:x?} on {back_end}: {got:x}, not {wanted:x} (element {index})",
                inputs.iter().map(|input| (input.dtype, input.words[index])).collect::<Vec<_>>(),
            );
        }
    }
}

fn rounds_to_f16(what: &str, expected: &Column) -> bool {
    expected.dtype == DType::F16 || what.ends_with("to f16") || what.contains("to_f16_bits")
}

fn run<K: Kernel>(inputs: &[Column], output: DType) -> Vec<Outcome> {
    let mut job = Run::<K> { inputs, output, results: Vec::new(), kernel: PhantomData };
    each_back_end(&mut job);
    job.results
}

struct Run<'a, K> {
    inputs: &'a [Column],
    output: DType,
    results: Vec<Outcome>,
    kernel: PhantomData<K>,
}

impl<K: Kernel> Job for Run<'_, K> {
    fn on<S: Simd>(&mut self, isa: S) {
        self.results.push(map(isa, self.inputs, self.output, compiled::<S, K>));
    }
}

/// `K` in a function of its own: the only code that is compiled for each kernel.
fn compiled<S: Simd, K: Kernel>(isa: S, args: &[S::Reg]) -> S::Reg {
    // SAFETY: `isa` proves the instructions.
    unsafe {
        S::section(
            #[inline(always)]
            || K::apply(isa, args),
        )
    }
}

fn map<S: Simd>(
    isa: S,
    inputs: &[Column],
    dtype: DType,
    kernel: fn(S, &[S::Reg]) -> S::Reg,
) -> Outcome {
    let inputs: Vec<_> = inputs
        .iter()
        .map(|x| (x.words.len(), with_type!(x.dtype, T => load::<S, T>(isa, x))))
        .collect();
    let (len, first) = &inputs[0];
    let mut args = Vec::new();
    let results = (0..first.len()).map(|index| {
        args.clear();
        args.extend(inputs.iter().map(|(_, registers)| registers[index]));
        kernel(isa, &args)
    });
    let results: Vec<_> = results.collect();
    let mut words = with_type!(dtype, T => store::<S, T>(isa, &results));
    words.truncate(*len);
    (std::any::type_name::<S>(), Column { dtype, words })
}

fn load<S: Simd, T: Type>(isa: S, column: &Column) -> Vec<S::Reg> {
    let mut values: Vec<T> = column.words.iter().map(|&word| T::from_word(word)).collect();
    values.resize(values.len().next_multiple_of(S::LANES), values[0]);
    // SAFETY: each chunk has `LANES` elements.
    values.chunks_exact(S::LANES).map(|chunk| unsafe { isa.load(chunk.as_ptr()) }).collect()
}

fn store<S: Simd, T: Type>(isa: S, registers: &[S::Reg]) -> Vec<u64> {
    let mut values = vec![T::from_word(0); registers.len() * S::LANES];
    for (chunk, &register) in values.chunks_exact_mut(S::LANES).zip(registers) {
        // SAFETY: each chunk has `LANES` elements.
        unsafe { isa.store(chunk.as_mut_ptr(), register) };
    }
    values.iter().map(|value| value.to_word()).collect()
}

/// The type that shows all of a register holding `dtype`, where a store would round or truncate.
pub fn in_register(dtype: DType) -> DType {
    if dtype == DType::U8 { DType::I32 } else { dtype.compute() }
}

/// Declares a [`Kernel`] on the back end `$S`, whose arguments have the types given.
macro_rules! kernel {
    ($Name:ident, |$isa:tt: $S:ident $(, $arg:ident: $Type:ty)*| $body:expr) => {
        struct $Name;

        impl $crate::harness::Kernel for $Name {
            #[inline(always)]
            fn apply<$S: Simd>($isa: $S, args: &[$S::Reg]) -> $S::Reg {
                #[allow(irrefutable_let_patterns)]
                let &[$($arg,)* ..] = args else { panic!("too few arguments") };
                $(let $arg = <$Type>::from_reg($arg);)*
                $body.into_reg()
            }
        }
    };
}
pub(crate) use kernel;

#[test]
fn a_task_is_given_the_back_end_that_was_entered() {
    struct Identify(usize);

    impl Task for Identify {
        type Shared = [usize];
        type Own = usize;
        type Output = (&'static str, [usize; 3]);

        unsafe fn run<S: Simd>(&self, _: S, shared: &[usize], own: usize) -> Self::Output {
            (std::any::type_name::<S>(), [self.0, shared[0], own])
        }
    }

    impl Job for Identify {
        fn on<S: Simd>(&mut self, isa: S) {
            let name = std::any::type_name::<S>();
            println!("{name}: {} lanes", S::LANES);
            // SAFETY: the task requires nothing.
            assert_eq!(unsafe { isa.enter(self, &[2], 3) }, (name, [1, 2, 3]));
        }
    }

    each_back_end(&mut Identify(1));
}
