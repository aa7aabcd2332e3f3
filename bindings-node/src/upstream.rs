//! Upstreams and their turns. Headers cross as one text, with a line for each name and one for each value.

use napi::Either;
use napi::bindgen_prelude::Uint8Array;
use napi_derive::napi;
use ratewell::bridge::{self, Outgoing, TurnCalls, UpstreamCalls};
use ratewell::{Turn, Upstream, UpstreamOptions, WaitOptions};

use crate::convert::{self, Cost, OrThrow, Result};
use crate::handles::{self, Handle};
use crate::policy::{Limit, policies};
use crate::results::{Field, Outcome, Results};
use crate::{scan, waiting};

/// What is to be done with a response.
#[napi]
pub enum Answer {
    Served,
    /// It was refused, and may be sent again.
    Retry,
    Refused,
}

#[napi(object, object_to_js = false)]
pub struct Scope {
    pub timeout: Option<f64>,
    pub priority: Option<f64>,
    pub group: Option<String>,
}

fn options(scope: Option<Scope>) -> Result<WaitOptions> {
    let Some(Scope { timeout, priority, group }) = scope else { return Ok(WaitOptions::default()) };
    waiting::options(timeout.unwrap_or(f64::INFINITY), priority.unwrap_or(0.0), group.as_deref())
}

fn headers(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut lines = text.split('\n');
    std::iter::from_fn(move || lines.next().zip(lines.next()))
}

#[napi(catch_unwind)]
pub fn upstream(
    name: String,
    limit: Option<Limit>,
    store: Option<Handle>,
    limits_each_key: bool,
    retries: f64,
    timeout: f64,
) -> Result<Handle> {
    let options = UpstreamOptions {
        limit: limit.map(policies).transpose()?.unwrap_or_default(),
        limits_each_key,
        store: store.map(handles::cloned).transpose()?,
        retries: convert::whole("retries", 0, retries)?.try_into().unwrap_or(u32::MAX),
        timeout: bridge::timeout(timeout).or_throw()?,
    };
    Upstream::with_options(&name, options).map(handles::hold).or_throw()
}

#[napi(catch_unwind)]
pub fn check_scope(scope: Scope) -> Result<()> {
    options(Some(scope)).map(drop)
}

#[napi(catch_unwind)]
pub fn upstream_turn(
    upstream: Handle,
    key: String,
    cost: Option<Cost>,
    scope: Option<Scope>,
) -> Result<Option<String>> {
    waiting::write(handles::get::<Upstream>(upstream)?.begin_turn(
        &key,
        &convert::cost("cost", cost)?,
        &options(scope)?,
    ))
}

#[napi(catch_unwind)]
pub fn turn_to_send(
    upstream: Handle,
    url: String,
    header_lines: String,
    body: Either<String, Uint8Array>,
    key: Option<String>,
    cost: Option<Cost>,
    scope: Option<Scope>,
) -> Result<Option<String>> {
    let body = match &body {
        Either::A(text) => text.as_bytes(),
        Either::B(bytes) => bytes,
    };
    let cost = cost.map(|cost| convert::cost("cost", Some(cost))).transpose()?;
    let request = Outgoing { url: &url, headers: headers(&header_lines), body, key: key.as_deref(), cost };
    waiting::write(handles::get::<Upstream>(upstream)?.begin_sending(request, &options(scope)?))
}

#[napi(catch_unwind)]
pub fn turn_again(turn: Handle) -> Result<Option<String>> {
    waiting::write(handles::get::<Turn>(turn)?.begin_again())
}

#[napi(catch_unwind)]
pub fn has_moved(turn: Handle) -> Result<bool> {
    Ok(handles::get::<Turn>(turn)?.has_moved())
}

#[napi(catch_unwind)]
pub fn observe(turn: Handle, status: f64, header_lines: String) -> Result<Answer> {
    let (turn, status) = (handles::get::<Turn>(turn)?, convert::whole("status", 0, status)?);
    Ok(match turn.observe(status.try_into().unwrap_or(u16::MAX), headers(&header_lines)) {
        false => Answer::Served,
        true if turn.should_retry() => Answer::Retry,
        true => Answer::Refused,
    })
}

#[napi(catch_unwind)]
pub fn end_turn(turn: Handle) -> Result<()> {
    handles::get::<Turn>(turn)?.end();
    Ok(())
}

impl Outcome for Turn {
    fn write(self, results: &mut Results) -> Result<Option<String>> {
        results.set(Field::Status, 0);
        results.set(Field::HasEnd, self.has_slots());
        results.set(Field::Handle, handles::hold(self));
        Ok(None)
    }
}

#[napi(catch_unwind, ts_return_type = "string | Promise<string>")]
pub fn reset_upstream(upstream: Handle) -> Result<scan::Scanned> {
    let upstream: Upstream = handles::cloned(upstream)?;
    scan::on(upstream.store().clone(), move || upstream.reset().map(Into::into))
}
