//! The result codes of `tensorheap.h`.

use core::ffi::c_int;

use tensorheap::{FreeError, RegionError};

pub const OK: c_int = 0;
const OTHER_ERROR: c_int = 1;
const REGION_NULL: c_int = 2;
const REGION_WRAPS_AROUND: c_int = 3;
const REGION_TOO_SMALL: c_int = 4;
const REGION_OVERLAPS: c_int = 5;
const FREE_FOREIGN: c_int = 6;
const FREE_INNER: c_int = 7;
const FREE_NOT_LIVE: c_int = 8;
pub const CORRUPT: c_int = 9;

pub fn of_region(error: RegionError) -> c_int {
    match error {
        RegionError::Null => REGION_NULL,
        RegionError::WrapsAround => REGION_WRAPS_AROUND,
        RegionError::TooSmall => REGION_TOO_SMALL,
        RegionError::Overlaps => REGION_OVERLAPS,
        _ => OTHER_ERROR,
    }
}

pub fn of_free(error: FreeError) -> c_int {
    match error {
        FreeError::Foreign => FREE_FOREIGN,
        FreeError::Inner => FREE_INNER,
        FreeError::NotLive => FREE_NOT_LIVE,
        _ => OTHER_ERROR,
    }
}
