//! Hints that bring memory into the host's cache. Misses there, and not arithmetic, set the simulator's speed.

pub(crate) const HOST_LINE_BYTES: usize = 64;

#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn prefetch_address(address: *const i8) {
    // SAFETY: a prefetch changes nothing and never faults, whatever its address, and every x86-64 has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[inline(always)]
pub fn prefetch<T>(value: &T) {
    prefetch_after(value, 0);
}

/// Prefetches what lies so many elements after `value`, whether or not its array is that long.
#[doc(hidden)]
#[inline(always)]
pub fn prefetch_after<T>(value: &T, elements: usize) {
    prefetch_address(std::ptr::from_ref(value).wrapping_add(elements).cast());
}

#[inline]
pub fn prefetch_all<T>(values: &[T]) {
    for offset in (0..size_of_val(values)).step_by(HOST_LINE_BYTES) {
        prefetch_address(values.as_ptr().cast::<i8>().wrapping_add(offset));
    }
}
