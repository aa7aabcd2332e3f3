//! Where one event loop hears Redis's answers. `_waiting.py` is the other end.

use std::io::{PipeReader, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard};

use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use ratewell::bridge::{self, Answered, Lines, PerProcess, Ticket};

use crate::convert::lock;

/// The numbers of answered calls. A pipe is readable when the Redis thread has left some.
#[pyclass(frozen, module = "ratewell._native")]
pub struct Inbox {
    numbers: Arc<bridge::Inbox<u64>>,
    pipe: Arc<PipeReader>,
    /// A forked child must neither read nor give back its parent's sockets.
    lines: PerProcess<Mutex<Lines>>,
}

impl Inbox {
    /// Sends the call, on the loop's own socket unless it is `by_thread`. Once `deliver` has had its answer, `number` arrives.
    pub fn submit<T: Send + 'static>(
        &self,
        pending: bridge::Pending<T>,
        number: u64,
        by_thread: bool,
        deliver: impl FnOnce(Answered<T>) + Send + 'static,
    ) -> Ticket {
        let numbers = self.numbers.clone();
        let submit = || {
            pending.submit(move |answered| {
                deliver(answered);
                numbers.push(number);
            })
        };
        if by_thread { submit() } else { self.lines().carry(submit) }
    }

    fn lines(&self) -> MutexGuard<'_, Lines> {
        lock(self.lines.get_or_init(Mutex::default))
    }
}

#[pymethods]
impl Inbox {
    #[classattr]
    const LOOK_INTERVAL: f64 = Lines::LOOK_INTERVAL.as_secs_f64();
    #[classattr]
    const LAST_LOOK: f64 = Lines::LAST_LOOK.as_secs_f64();

    #[new]
    fn new() -> PyResult<Self> {
        let (pipe, writer) = std::io::pipe()?;
        let pipe = Arc::new(pipe);
        // The writer keeps the reader open, as a write to a closed pipe would raise a signal.
        let ends = (pipe.clone(), writer);
        let wake = move || {
            let (_, writer) = &ends;
            let _ = (&*writer).write_all(&[0]);
        };
        Ok(Self { numbers: Arc::new(bridge::Inbox::new(wake)), pipe, lines: PerProcess::default() })
    }

    fn fileno(&self) -> PyResult<i32> {
        #[cfg(unix)]
        let descriptor = Some(std::os::fd::AsRawFd::as_raw_fd(&*self.pipe));
        #[cfg(not(unix))]
        let descriptor = None;
        descriptor.ok_or_else(|| PyNotImplementedError::new_err("an event loop cannot watch a pipe here"))
    }

    /// The calls that are answered, now that a socket or else the pipe is readable.
    #[pyo3(signature = (socket=None))]
    fn take(&self, socket: Option<u32>) -> Vec<u64> {
        self.numbers.take_after(|| match socket {
            Some(socket) => self.lines().read(socket),
            None => drop((&*self.pipe).read(&mut [0; 64])),
        })
    }

    /// Sends the calls that have gathered, and gives the sockets to watch from now on.
    fn flush(&self) -> Vec<u32> {
        let mut lines = self.lines();
        lines.flush();
        lines.sockets().collect()
    }

    /// Given once for each socket, for the caller to close.
    fn descriptor(&self, socket: u32) -> Option<i32> {
        self.lines().descriptor(socket)
    }

    /// Fails the calls that have waited for too long, and gives back idle sockets. True if calls are still waiting.
    fn look_at_the_time(&self) -> bool {
        self.lines().look_at_the_time()
    }
}
