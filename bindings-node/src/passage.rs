//! What a passage does besides checking.

use napi_derive::napi;
use ratewell::Passage;
use ratewell::bridge::{PassageCalls, PassageRow};

use crate::convert::{self, Cost, Result};
use crate::handles::{self, Handle};
use crate::memory::Counted;
use crate::results::{self, begin, ready};
use crate::verdict::write_headers_of;

/// A passage's number is its row's handle times this, plus its place in the row.
#[napi]
pub const LONGEST_ROW: u32 = 32;

#[napi(catch_unwind)]
pub fn open_row(length: u32) -> Handle {
    let length = length.min(LONGEST_ROW) as usize;
    handles::hold((PassageRow::new(length), Counted::new(length)))
}

pub fn get(passage: u32) -> Result<Passage> {
    Ok(handles::get::<(PassageRow, Counted)>(passage / LONGEST_ROW)?.0.get((passage % LONGEST_ROW) as usize))
}

#[napi(catch_unwind)]
pub fn passage_decision(passage: u32) -> Result<Option<String>> {
    ready(get(passage)?.decision())
}

#[napi(catch_unwind)]
pub fn passage_headers(passage: u32) -> Result<Option<String>> {
    let passage = get(passage)?;
    Ok(results::write(|results| write_headers_of(&passage, results)))
}

#[napi(catch_unwind)]
pub fn holds_slots(passage: u32) -> Result<bool> {
    Ok(get(passage)?.holds_slots())
}

#[napi(catch_unwind)]
pub fn report(passage: u32, success: bool) -> Result<()> {
    get(passage)?.report(success);
    Ok(())
}

#[napi(catch_unwind)]
pub fn settle_passage(passage: u32, actual: Cost) -> Result<Option<String>> {
    begin(get(passage)?.begin_settle(&convert::cost("actual", Some(actual))?))
}

#[napi(catch_unwind)]
pub fn settle_unserved(passage: u32) -> Result<Option<String>> {
    begin(get(passage)?.begin_settle_unserved())
}

#[napi(catch_unwind)]
pub fn withdraw_passage(passage: u32) -> Result<Option<String>> {
    begin(get(passage)?.begin_withdraw())
}

#[napi(catch_unwind)]
pub fn reset_passage(passage: u32) -> Result<Option<String>> {
    begin(get(passage)?.begin_reset())
}

#[napi(catch_unwind)]
pub fn respond(passage: u32, status: u16) -> Result<Option<String>> {
    begin(get(passage)?.begin_respond(status))
}

#[napi(catch_unwind)]
pub fn finish(passage: u32) -> Result<Option<String>> {
    begin(get(passage)?.begin_finish())
}
