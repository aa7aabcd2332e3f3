//! A Redis on this host answers sooner than a thread can go to sleep and be woken. So a blocking
//! caller first looks for the reply for a moment, unless that has lately been in vain.

use std::io::ErrorKind;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use socket2::Socket;

const LONGEST_SPIN: Duration = Duration::from_micros(80);
/// A distant Redis, or one that needs this core, costs one spin in this many calls.
const LONGEST_REST: u32 = 4096;

#[derive(Default)]
pub(super) struct Spin {
    /// The calls to let pass before the next try, and how many the last miss asked for.
    rest: u32,
    last_rest: u32,
}

impl Spin {
    pub(super) fn until_readable(&mut self, socket: &Socket) {
        let is_readable = || {
            let peeked = socket.recv_with_flags(&mut [MaybeUninit::uninit()], libc::MSG_PEEK | libc::MSG_DONTWAIT);
            !peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        };
        self.attempt(|| {
            let end = Instant::now() + LONGEST_SPIN;
            std::iter::repeat_with(is_readable).take_while(|_| Instant::now() < end).any(|is_readable| is_readable)
        });
    }

    fn attempt(&mut self, spin: impl FnOnce() -> bool) {
        if self.rest > 0 {
            self.rest -= 1;
        } else if spin() {
            self.last_rest /= 2;
        } else {
            self.last_rest = (self.last_rest * 4 + 1).min(LONGEST_REST);
            self.rest = self.last_rest;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Spin;

    fn tries(spin: &mut Spin, pays: bool) -> usize {
        let mut tries = 0;
        for _ in 0..10_000 {
            spin.attempt(|| {
                tries += 1;
                pays
            });
        }
        tries
    }

    #[test]
    fn spinning_stops_while_it_is_in_vain_and_resumes_when_it_pays() {
        let mut spin = Spin::default();
        assert!(tries(&mut spin, false) < 10);
        assert!(tries(&mut spin, true) > 5000);
    }
}
