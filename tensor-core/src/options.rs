//! Option structs that can gain fields without breaking their users, and checks of their values.

use crate::{Error, Result};

/// Defines a struct of options, its `Default`, and a method that sets each field.
macro_rules! options {
    ($(
        $(#[$doc:meta])*
        $Name:ident { $($(#[$field_doc:meta])* $field:ident: $ty:ty = $default:expr,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $Name {$(
            $(#[$field_doc])*
            #[doc = concat!("The default is `", stringify!($default), "`.")]
            pub $field: $ty,
        )*}

        impl Default for $Name {
            fn default() -> Self {
                Self { $($field: $default),* }
            }
        }

        $crate::options::setters! { $Name: $(
            #[doc = concat!("Sets [`", stringify!($field), "`](#structfield.", stringify!($field), ").")]
            $field: $ty;
        )* }
    )*};
}
pub(crate) use options;

/// Defines methods that set the fields of the same names, for a struct whose fields may be private.
macro_rules! setters {
    ($Name:ty: $($(#[$doc:meta])* $field:ident: $ty:ty;)*) => {
        impl $Name {$(
            $(#[$doc])*
            #[must_use]
            pub fn $field(mut self, $field: $ty) -> Self {
                self.$field = $field.into();
                self
            }
        )*}
    };
}
pub(crate) use setters;

/// Refuses an option that is negative, infinite or NaN.
pub(crate) fn non_negative(name: &str, value: f64) -> Result<f64> {
    require(value >= 0.0 && value.is_finite(), name, value, "finite and not negative")
}

/// Refuses an option outside `0.0..=1.0`.
pub(crate) fn fraction(name: &str, value: f64) -> Result<f64> {
    require((0.0..=1.0).contains(&value), name, value, "from 0 to 1")
}

/// Gives `value` if it `holds`, and otherwise an error that says what it must be.
pub(crate) fn require(holds: bool, name: &str, value: f64, must_be: &str) -> Result<f64> {
    holds
        .then_some(value)
        .ok_or_else(|| Error::Argument(format!("{name} is {value}, but must be {must_be}")))
}
