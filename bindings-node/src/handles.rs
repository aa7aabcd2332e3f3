//! The core's values that JavaScript holds, by number. Each worker thread has its own.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use napi_derive::napi;
use ratewell::Error;
use slab::Slab;

use crate::convert::{OrThrow, Result};

#[napi]
pub type Handle = u32;

thread_local!(static HELD: RefCell<Slab<Rc<dyn Any>>> = const { RefCell::new(Slab::new()) });

pub fn hold(value: impl Any) -> Handle {
    HELD.with_borrow_mut(|held| held.insert(Rc::new(value)) as Handle)
}

pub fn find<T: Any>(handle: Handle) -> Option<Rc<T>> {
    HELD.with_borrow(|held| held.get(handle as usize)?.clone().downcast().ok())
}

pub fn get<T: Any>(handle: Handle) -> Result<Rc<T>> {
    find(handle).ok_or_else(|| Error::config("an object is not of the kind that is needed here")).or_throw()
}

pub fn cloned<T: Any + Clone>(handle: Handle) -> Result<T> {
    get::<T>(handle).map(|value| T::clone(&value))
}

pub fn release(handle: Handle) {
    HELD.with_borrow_mut(|held| held.try_remove(handle as usize));
}

pub fn count() -> usize {
    HELD.with_borrow(Slab::len)
}
