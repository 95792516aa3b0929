//! The result codes of `tensorheap.h`. Those of a free come from `malloc::code_of`.

use core::ffi::c_int;

use tensorheap::RegionError;

pub const OK: c_int = 0;
const OTHER_ERROR: c_int = 1;
const REGION_NULL: c_int = 2;
const REGION_WRAPS_AROUND: c_int = 3;
const REGION_TOO_SMALL: c_int = 4;
const REGION_OVERLAPS: c_int = 5;
pub const CORRUPT: c_int = 9;
const REGION_BOOKKEEPING_TOO_SMALL: c_int = 10;
pub const BAD_FLAGS: c_int = 11;
#[cfg(feature = "owners")]
pub const NO_SUCH_OWNER: c_int = 12;

pub fn of_region(error: RegionError) -> c_int {
    match error {
        RegionError::Null => REGION_NULL,
        RegionError::WrapsAround => REGION_WRAPS_AROUND,
        RegionError::TooSmall => REGION_TOO_SMALL,
        RegionError::BookkeepingTooSmall { .. } => REGION_BOOKKEEPING_TOO_SMALL,
        RegionError::Overlaps => REGION_OVERLAPS,
        _ => OTHER_ERROR,
    }
}
