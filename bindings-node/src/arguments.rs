//! The arguments of a `quick` call, as bytes in an array. `arguments.ts` is the other end.
//!
//! The two ends are built together, so a mismatch is a panic.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use napi::Env;
use napi::bindgen_prelude::{ToNapiValue, Uint8Array, Unknown};
use napi_derive::napi;

/// Stands for a number, a text or a list that is not there.
#[napi]
pub const ABSENT: i32 = -1;

/// Stands before a value for all policies, where a mapping has its length.
#[napi]
pub const SINGLE: i32 = -2;

struct Source {
    array: Option<Uint8Array>,
    /// The next call's arguments, if they did not fit in the array.
    oversized: Option<Vec<u8>>,
}

thread_local! {
    /// Never dropped, since a worker's thread outlives its JavaScript.
    static SOURCE: ManuallyDrop<RefCell<Source>> =
        const { ManuallyDrop::new(RefCell::new(Source { array: None, oversized: None })) };
}

/// The thread's array, which is `candidate` unless an earlier copy of the package brought one.
#[napi(catch_unwind, ts_return_type = "Uint8Array")]
pub fn argument_array(env: &Env, candidate: Uint8Array) -> napi::Result<Unknown<'_>> {
    SOURCE.with(|source| source.borrow_mut().array.get_or_insert(candidate).into_unknown(env))
}

/// Takes the next part of arguments that do not fit in the array.
#[napi(catch_unwind)]
pub fn spill(bytes: &[u8]) {
    SOURCE.with(|source| source.borrow_mut().oversized.get_or_insert_default().extend_from_slice(bytes));
}

/// Declares an enum that JavaScript writes as a word, and `ALL` of its values in that order.
macro_rules! choices {
    ($name:ident: $($value:ident),+) => {
        #[napi_derive::napi]
        #[derive(Clone, Copy)]
        pub enum $name { $($value),+ }

        impl $name {
            const ALL: &[Self] = &[$(Self::$value),+];
        }
    };
}
pub(crate) use choices;

/// What is yet to be read.
pub struct Arguments<'a>(&'a [u8]);

pub fn read<T>(call: impl FnOnce(Arguments<'_>) -> T) -> T {
    SOURCE.with(|source| {
        let mut source = source.borrow_mut();
        let oversized = source.oversized.take();
        call(Arguments(oversized.as_deref().or(source.array.as_deref()).unwrap_or_default()))
    })
}

impl<'a> Arguments<'a> {
    fn chunk<const N: usize>(&mut self) -> [u8; N] {
        let (chunk, rest) = self.0.split_first_chunk().expect("an argument is missing");
        self.0 = rest;
        *chunk
    }

    pub fn word(&mut self) -> u32 {
        u32::from_le_bytes(self.chunk())
    }

    pub fn optional_word(&mut self) -> Option<u32> {
        Some(self.word()).filter(|&word| word != ABSENT as u32)
    }

    pub fn flag(&mut self) -> bool {
        self.word() != 0
    }

    pub fn number(&mut self) -> f64 {
        f64::from_le_bytes(self.chunk())
    }

    pub fn optional_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.optional_word()? as usize;
        self.0.split_off(..length)
    }

    pub fn bytes(&mut self) -> &'a [u8] {
        self.optional_bytes().unwrap_or_default()
    }

    pub fn optional_text(&mut self) -> Option<&'a str> {
        self.optional_bytes().map(|bytes| str::from_utf8(bytes).expect("JavaScript writes UTF-8"))
    }

    pub fn text(&mut self) -> &'a str {
        self.optional_text().unwrap_or_default()
    }
}
