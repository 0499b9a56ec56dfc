//! The driver's error codes, and failures that carry one with its cause.

use std::ffi::CStr;

macro_rules! codes {
    ($($variant:ident = $value:literal, $name:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Code { $($variant = $value),* }

        /// The name of a `CUresult`.
        pub(crate) fn name_of(code: i32) -> Option<&'static CStr> {
            match code {
                $($value => Some($name),)*
                _ => None,
            }
        }
    };
}

codes! {
    Success = 0, c"CUDA_SUCCESS";
    InvalidValue = 1, c"CUDA_ERROR_INVALID_VALUE";
    OutOfMemory = 2, c"CUDA_ERROR_OUT_OF_MEMORY";
    NotInitialized = 3, c"CUDA_ERROR_NOT_INITIALIZED";
    NoDevice = 100, c"CUDA_ERROR_NO_DEVICE";
    InvalidDevice = 101, c"CUDA_ERROR_INVALID_DEVICE";
    InvalidContext = 201, c"CUDA_ERROR_INVALID_CONTEXT";
    InvalidPtx = 218, c"CUDA_ERROR_INVALID_PTX";
    InvalidHandle = 400, c"CUDA_ERROR_INVALID_HANDLE";
    NotFound = 500, c"CUDA_ERROR_NOT_FOUND";
    IllegalAddress = 700, c"CUDA_ERROR_ILLEGAL_ADDRESS";
    OutOfResources = 701, c"CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES";
    Timeout = 702, c"CUDA_ERROR_LAUNCH_TIMEOUT";
    ContextDestroyed = 709, c"CUDA_ERROR_CONTEXT_IS_DESTROYED";
    IllegalInstruction = 715, c"CUDA_ERROR_ILLEGAL_INSTRUCTION";
    Misaligned = 716, c"CUDA_ERROR_MISALIGNED_ADDRESS";
    LaunchFailed = 719, c"CUDA_ERROR_LAUNCH_FAILED";
    NotSupported = 801, c"CUDA_ERROR_NOT_SUPPORTED";
    Unknown = 999, c"CUDA_ERROR_UNKNOWN";
}

/// A failed call. The cause is empty where the code says it all.
#[derive(Debug)]
pub(crate) struct Failure {
    pub code: Code,
    pub cause: String,
}

impl Code {
    pub fn because(self, cause: impl Into<String>) -> Failure {
        Failure { code: self, cause: cause.into() }
    }
}

impl From<Code> for Failure {
    fn from(code: Code) -> Self {
        code.because("")
    }
}

pub(crate) type Outcome<T = ()> = Result<T, Failure>;
