//! A cache whose keys may be of any type, borrowed ones too.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, PoisonError, RwLock};
use tensor_core::Result;

/// Values that are made once for each key.
pub struct Memo<T>(RwLock<FxHashMap<Box<[u64]>, Arc<T>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T> Memo<T> {
    /// No lock is held while `make` runs, so one thread's compilation never stalls another.
    pub fn get(&self, key: impl Hash, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut words = Words::default();
        key.hash(&mut words);
        let words = words.0.as_slice();
        if let Some(known) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(words) {
            return Ok(known.clone());
        }
        let made = Arc::new(make()?);
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        Ok(all.entry(words.into()).or_insert(made).clone())
    }
}

/// Keeps all that a key feeds it, so that keys of any type, borrowed ones too, compare exactly.
#[derive(Default)]
struct Words(SmallVec<[u64; 256]>);

impl Hasher for Words {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            self.0.push(u64::from_le_bytes(word));
        }
    }

    fn finish(&self) -> u64 {
        unreachable!("the words themselves are the key")
    }
}
