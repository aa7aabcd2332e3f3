//! What a passage does besides checking.

use napi_derive::napi;
use ratewell::Passage;
use ratewell::bridge::PassageCalls;

use crate::convert::Result;
use crate::handles::{self, Handle};
use crate::results::{self, begin, ready};
use crate::verdict::write_headers_of;

#[napi(catch_unwind)]
pub fn open_passage() -> Handle {
    handles::hold(Passage::new())
}

#[napi(catch_unwind)]
pub fn passage_decision(passage: Handle) -> Result<Option<String>> {
    ready(handles::get::<Passage>(passage)?.decision())
}

#[napi(catch_unwind)]
pub fn passage_headers(passage: Handle) -> Result<Option<String>> {
    let passage = handles::get::<Passage>(passage)?;
    Ok(results::write(|results| write_headers_of(&passage, results)))
}

#[napi(catch_unwind)]
pub fn holds_slots(passage: Handle) -> Result<bool> {
    Ok(handles::get::<Passage>(passage)?.holds_slots())
}

#[napi(catch_unwind)]
pub fn report(passage: Handle, success: bool) -> Result<()> {
    handles::get::<Passage>(passage)?.report(success);
    Ok(())
}

#[napi(catch_unwind)]
pub fn settle_unserved(passage: Handle) -> Result<Option<String>> {
    begin(handles::get::<Passage>(passage)?.begin_settle_unserved())
}

#[napi(catch_unwind)]
pub fn reset_passage(passage: Handle) -> Result<Option<String>> {
    begin(handles::get::<Passage>(passage)?.begin_reset())
}

#[napi(catch_unwind)]
pub fn respond(passage: Handle, status: u16) -> Result<Option<String>> {
    begin(handles::get::<Passage>(passage)?.begin_respond(status))
}

#[napi(catch_unwind)]
pub fn finish(passage: Handle) -> Result<Option<String>> {
    begin(handles::get::<Passage>(passage)?.begin_finish())
}
