//! A Redis on this host answers sooner than a thread can go to sleep and be woken. So a thread that
//! blocks on its reply first looks for it for a moment, unless that has lately been in vain.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

const LONGEST_SPIN: Duration = Duration::from_micros(80);
/// A distant Redis, or one that needs this core, costs one spin in this many calls.
const LONGEST_REST: u32 = 4096;

#[derive(Default)]
pub struct Spin {
    /// The calls to let pass before the next try, and how many the last miss asked for.
    rest: AtomicU32,
    last_rest: AtomicU32,
}

impl Spin {
    pub fn until_readable(&self, socket: &socket2::Socket) {
        let Some(end) = self.begin() else { return };
        let is_readable = || {
            let mut byte = [std::mem::MaybeUninit::uninit()];
            let peeked = socket.recv_with_flags(&mut byte, libc::MSG_PEEK | libc::MSG_DONTWAIT);
            !peeked.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        };
        self.conclude(std::iter::repeat_with(is_readable).take_while(|_| Instant::now() < end).any(|found| found));
    }

    /// When to give up, if this call is to spin.
    fn begin(&self) -> Option<Instant> {
        let is_rested = self.rest.try_update(Relaxed, Relaxed, |rest| rest.checked_sub(1)).is_err();
        is_rested.then(|| Instant::now() + LONGEST_SPIN)
    }

    fn conclude(&self, has_paid: bool) {
        let last_rest = self.last_rest.load(Relaxed);
        let next_rest = if has_paid { last_rest / 2 } else { (last_rest * 4 + 1).min(LONGEST_REST) };
        self.last_rest.store(next_rest, Relaxed);
        self.rest.store(if has_paid { 0 } else { next_rest }, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::Spin;

    #[test]
    fn spinning_stops_while_it_is_in_vain_and_resumes_when_it_pays() {
        let spin = Spin::default();
        let tries = |pays| (0..10_000).filter_map(|_| spin.begin()).inspect(|_| spin.conclude(pays)).count();
        assert!(tries(false) < 10);
        assert!(tries(true) > 5000);
    }
}
