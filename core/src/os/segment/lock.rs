//! Robust mutexes in a segment: the kernel tells the next holder when the last one died.
#![allow(unsafe_code)]

use std::io;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::Segment;
use crate::base::clock::{Micros, SECOND, system_now};
use crate::base::error::Result;

/// The room that a lock needs: a cache line.
pub(crate) const LOCK_BYTES: usize = 64;
/// A holder that is stopped, as by a debugger, must not hang the other processes.
const LONGEST_WAIT: Micros = 2 * SECOND;

const _: () = assert!(size_of::<libc::pthread_mutex_t>() <= LOCK_BYTES);

/// A lock that this thread holds. Not `Send`, as only the thread that took it may release it.
pub(crate) struct Held<'a>(*mut libc::pthread_mutex_t, PhantomData<&'a Segment>);

impl Segment {
    /// # Safety
    /// `offset` is aligned and reserved, and nobody else uses the segment yet.
    pub(crate) unsafe fn init_lock(&self, offset: usize) -> Result<()> {
        let mut attributes = MaybeUninit::uninit();
        let attributes = attributes.as_mut_ptr();
        // SAFETY: the first call initialises the attributes, and the caller vouches for the address.
        let codes = unsafe {
            [
                libc::pthread_mutexattr_init(attributes),
                libc::pthread_mutexattr_setpshared(attributes, libc::PTHREAD_PROCESS_SHARED),
                libc::pthread_mutexattr_setrobust(attributes, libc::PTHREAD_MUTEX_ROBUST),
                libc::pthread_mutex_init(self.base().add(offset).cast(), attributes),
                libc::pthread_mutexattr_destroy(attributes),
            ]
        };
        match codes.into_iter().find(|&code| code != 0) {
            Some(code) => Err(self.complain(format_args!("cannot have locks: {}", io::Error::from_raw_os_error(code)))),
            None => Ok(()),
        }
    }

    /// Takes the lock, and says whether its last holder died holding it.
    ///
    /// # Safety
    /// [`init_lock`](Self::init_lock) was called for `offset`, by this or another process.
    pub(crate) unsafe fn lock(&self, offset: usize) -> Result<(Held<'_>, bool)> {
        let mutex = self.base().wrapping_add(offset).cast();
        // SAFETY: the caller vouches that a mutex is there.
        let mut code = unsafe { libc::pthread_mutex_trylock(mutex) };
        if code == libc::EBUSY {
            let end = system_now() + LONGEST_WAIT;
            let end = libc::timespec { tv_sec: (end / SECOND) as _, tv_nsec: (end % SECOND * 1000) as _ };
            // SAFETY: as above.
            code = unsafe { libc::pthread_mutex_timedlock(mutex, &end) };
        }
        match code {
            0 => Ok((Held(mutex, PhantomData), false)),
            libc::EOWNERDEAD => {
                // Should this process die during the repair, the next holder is told in turn.
                // SAFETY: this thread now holds the mutex.
                unsafe { libc::pthread_mutex_consistent(mutex) };
                Ok((Held(mutex, PhantomData), true))
            }
            _ => Err(self.complain(format_args!("cannot be locked: {}", io::Error::from_raw_os_error(code)))),
        }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        // SAFETY: this thread holds the mutex, and the borrow keeps it mapped.
        unsafe { libc::pthread_mutex_unlock(self.0) };
    }
}
