//! Where a loop cannot watch a descriptor, there is no `EventLoop`, and all its answers come by the I/O thread.
#![allow(missing_docs)]

use std::io;

use crate::base::error::Result;
use crate::store::call::{Pending, Ticket};

#[derive(Debug)]
pub struct EventLoop(std::convert::Infallible);

impl EventLoop {
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn descriptor(&self) -> i32 {
        match self.0 {}
    }

    pub fn waker(&self) -> io::Result<fn()> {
        match self.0 {}
    }

    pub fn submit<T>(&self, _: Pending<T>, _: impl FnOnce(Result<T>)) -> Ticket {
        match self.0 {}
    }

    pub fn has_gathered(&self) -> bool {
        match self.0 {}
    }

    pub fn expects_answer(&self) -> bool {
        match self.0 {}
    }

    pub fn flush(&self) {}

    pub fn receive(&self) {}
}
