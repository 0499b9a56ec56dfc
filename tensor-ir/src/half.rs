//! The half types as bare bits, for a build that records formulas but never computes.
#![allow(missing_docs, non_camel_case_types)]

macro_rules! bits {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy)]
        pub struct $name(u16);

        impl $name {
            pub fn from_bits(bits: u16) -> Self {
                Self(bits)
            }

            pub fn to_bits(self) -> u16 {
                self.0
            }
        }
    )*};
}
bits!(f16 bf16);
