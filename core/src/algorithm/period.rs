//! go-zero's counter: a fixed window that counts refused takes too.

use super::fixed::FixedWindow;

pub(super) type Period = FixedWindow<true>;
