//! go-zero's counter: a fixed window that counts refused takes too.

use super::fixed::FixedWindow;

pub(crate) type Period = FixedWindow<true>;
