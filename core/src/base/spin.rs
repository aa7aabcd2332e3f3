//! A Redis on this host answers sooner than a thread can go to sleep and be woken. So a thread that
//! blocks on its reply first looks for it for a moment, unless that has lately been in vain.

use std::time::{Duration, Instant};

const LONGEST_SPIN: Duration = Duration::from_micros(80);
/// A distant Redis, or one that needs this core, costs one spin in this many calls.
const LONGEST_REST: u32 = 4096;

#[derive(Clone, Copy, Default)]
pub struct Spin {
    /// The calls to let pass before the next try, and how many the last miss asked for.
    rest: u32,
    last_rest: u32,
}

impl Spin {
    /// False if it is not readable yet.
    pub fn until_readable(&mut self, socket: &socket2::Socket) -> bool {
        let Some(end) = self.begin() else { return false };
        let looks = std::iter::repeat_with(|| super::socket::is_readable_within(socket, Duration::ZERO));
        let has_paid = looks.take_while(|_| Instant::now() < end).any(|is_readable| is_readable);
        self.conclude(has_paid);
        has_paid
    }

    /// When to give up, if this call is to spin.
    fn begin(&mut self) -> Option<Instant> {
        let is_rested = self.rest == 0;
        self.rest = self.rest.saturating_sub(1);
        is_rested.then(|| Instant::now() + LONGEST_SPIN)
    }

    fn conclude(&mut self, has_paid: bool) {
        self.last_rest = if has_paid { self.last_rest / 2 } else { (self.last_rest * 4 + 1).min(LONGEST_REST) };
        self.rest = if has_paid { 0 } else { self.last_rest };
    }
}

#[cfg(test)]
mod tests {
    use super::Spin;

    #[test]
    fn spinning_stops_while_it_is_in_vain_and_resumes_when_it_pays() {
        let mut spin = Spin::default();
        let mut tries = |pays| (0..10_000).filter_map(|_| spin.begin().map(|_| spin.conclude(pays))).count();
        assert!(tries(false) < 10);
        assert!(tries(true) > 5000);
    }
}
