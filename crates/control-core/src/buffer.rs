//! Large buffers for the engines. This is no public interface.

/// `length` copies of `zero`, whose pages cost nothing until they are written.
pub fn zeroed<T: Clone>(zero: T, length: usize) -> Vec<T> {
    let mut buffer = vec![zero; length];
    prefer_huge_pages(&mut buffer);
    buffer
}

/// Faults on small pages would otherwise take up to a third of the time on a million rows or nodes.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn prefer_huge_pages<T>(buffer: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = buffer.as_mut_ptr().cast::<u8>();
    let skip = start.align_offset(HUGE_PAGE);
    let length = size_of_val(buffer).saturating_sub(skip) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the range lies within `buffer`, and this advice leaves its contents alone.
        unsafe { libc::madvise(start.add(skip).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages<T>(_buffer: &mut [T]) {}

/// Starts to fetch the cache line of `items[at]`, which need not exist. On a million rows the
/// recursions and the walks otherwise spend half their time waiting for memory.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub fn prefetch<T>(items: &[T], at: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction, and it reads nothing at any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().wrapping_add(at).cast());
    }
}

/// [`prefetch`] for `count` items from `at` on.
#[inline(always)]
pub fn prefetch_run<T>(items: &[T], at: usize, count: usize) {
    let step = (64 / size_of::<T>()).max(1);
    (0..count.div_ceil(step)).for_each(|line| prefetch(items, at + line * step));
}
