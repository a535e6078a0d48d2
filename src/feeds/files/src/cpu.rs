//! Hot loops compiled twice: for any processor, and for those of the last ten years.

/// Runs `work`, which must be `#[inline(always)]`, with the bit-counting and shifting instructions
/// that a build for all of x86-64 may not assume.
#[inline(always)]
pub(crate) fn tuned<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;

        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn recent<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        if has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt") {
            // SAFETY: the processor has every feature that `recent` enables.
            return unsafe { recent(work) };
        }
    }
    work()
}
