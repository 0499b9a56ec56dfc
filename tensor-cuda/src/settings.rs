//! What tests may change of a GPU. Users get the defaults.

use std::ffi::c_void;
use std::ptr::NonNull;

/// Finds a function of cuBLAS by its name.
pub type Find = fn(&str) -> Option<NonNull<c_void>>;

/// One version of cuBLAS.
#[derive(Clone, Copy)]
pub struct Symbols(pub(crate) Find);

impl Symbols {
    /// # Safety
    /// What `find` gives has the signature and the behaviour of the function of that name.
    #[allow(unsafe_code)]
    pub unsafe fn new(find: Find) -> Self {
        Self(find)
    }
}

/// Is given the text of each module that a GPU loads.
pub type Observer = Box<dyn Fn(&str) + Send + Sync>;

/// Limits that tests lower, to reach on small tensors the code for huge ones.
pub struct Settings {
    /// The least extent that gets 64-bit indices.
    pub wide_from: usize,
    /// The most blocks of a kernel that loops over its grid.
    pub max_blocks: u32,
    /// The fewest elements that repay a table of a formula.
    pub tables_from: usize,
    /// Whether blocks have exactly the size asked for and start poisoned, so that a kernel that
    /// reads past a tensor or before writing is caught.
    pub strict_memory: bool,
    /// It is dropped with the GPU.
    pub on_load: Option<Observer>,
    /// If there are any, they stand in for the installed versions of cuBLAS, newest first.
    pub cublas: Vec<Symbols>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            wide_from: 1 << 31,
            max_blocks: 1 << 20,
            tables_from: 1 << 23,
            strict_memory: false,
            on_load: None,
            cublas: Vec::new(),
        }
    }
}
