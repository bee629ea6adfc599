//! Large buffers, and scratch space shared between tasks.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use control_core::buffer::{prefetch, prefetch_run, zeroed};

/// Pairs of numbers, held as bits, that several threads may write at scattered places.
pub(crate) struct Scatter<'a>(&'a [[AtomicU64; 2]]);

impl<'a> Scatter<'a> {
    /// Readers keep the plain slice, since atomic loads would not fold into vector broadcasts.
    #[allow(unsafe_code)]
    pub(crate) fn new(pairs: &'a mut [[f64; 2]]) -> Self {
        let start = pairs.as_mut_ptr().cast::<[AtomicU64; 2]>();
        assert!(start.is_aligned(), "allocators align to 8 bytes");
        // SAFETY: the borrow is exclusive for 'a, the sizes agree, the alignment was just
        // checked, and any bits are valid for both types.
        Self(unsafe { std::slice::from_raw_parts(start, pairs.len()) })
    }

    #[inline]
    pub(crate) fn set(&self, at: usize, pair: [f64; 2]) {
        for (slot, value) in self.0[at].iter().zip(pair) {
            slot.store(value.to_bits(), Ordering::Relaxed);
        }
    }
}

/// Scratch values that tasks borrow in turn, so that there are about as many as threads.
#[derive(Default)]
pub(crate) struct Pool<T>(Mutex<Vec<Box<T>>>);

impl<T: Default> Pool<T> {
    pub(crate) fn with<R>(&self, task: impl FnOnce(&mut T) -> R) -> R {
        let mut scratch = self.idle().pop().unwrap_or_default();
        let result = task(&mut scratch);
        self.idle().push(scratch);
        result
    }

    pub(crate) fn idle(&self) -> MutexGuard<'_, Vec<Box<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The places of the set bits of `word`, lowest first.
#[inline]
pub(crate) fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        place
    })
}

/// A well-mixed hash, which also serves wherever rows are picked at random.
#[inline]
pub(crate) fn mix(seed: u64, word: u64) -> u64 {
    let product = u128::from(seed ^ word ^ 0x2d35_8dcc_aa6c_78a5) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

/// Up to `wanted` numbers below `count`, one from each of as many equal stretches.
pub(crate) fn spread(count: usize, wanted: usize) -> impl Iterator<Item = usize> + Clone {
    let picks = wanted.min(count) as u64;
    (0..picks).map(move |pick| {
        let [from, to] = [pick, pick + 1].map(|edge| edge * count as u64 / picks);
        (from + mix(mix(0, pick), 1) % (to - from)) as usize
    })
}

/// A hasher for small keys of whole numbers, whose order of iteration is the same on every run.
pub(crate) type Mixer = std::hash::BuildHasherDefault<MixHasher>;

#[derive(Default)]
pub(crate) struct MixHasher(u64);

impl std::hash::Hasher for MixHasher {
    fn finish(&self) -> u64 {
        mix(self.0, 0)
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            self.0 = mix(self.0, u64::from_le_bytes(word));
        }
    }
}
