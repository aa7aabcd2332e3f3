//! A request on its way through a gate.

use std::borrow::Cow;
use std::rc::Rc;

use napi::Either;
use napi_derive::napi;
use ratewell::bridge::{GateCalls, PassageCalls, PlanCalls, Term, VerdictCalls};
use ratewell::{Gate, KeyBy, Overrides, PeerSource, Plan, Policy, Request, Verdict};
use smallvec::SmallVec;

use crate::arguments::{self, Arguments};
use crate::convert::{self, OrThrow, Result};
use crate::handles::{self, Handle};
use crate::passage;
use crate::results::{self, Field, begin};
use crate::schedule::{self, Checked};

arguments::choices!(PathCase: Sensitive, Insensitive, Either);

fn read_request<'a>(arguments: &mut Arguments<'a>) -> Request<'a> {
    let mut request = Request::new(arguments.text(), arguments.text())
        .encoded_path()
        .path_case(match PathCase::ALL[arguments.word() as usize] {
            PathCase::Sensitive => ratewell::PathCase::Sensitive,
            PathCase::Insensitive => ratewell::PathCase::Insensitive,
            PathCase::Either => ratewell::PathCase::Either,
        })
        .query(arguments.bytes())
        .peer(arguments.optional_text())
        .peer_source(if arguments.flag() { PeerSource::Resolved } else { PeerSource::Socket });
    if let Some(alias) = arguments.optional_text() {
        request = request.method_alias(alias);
    }
    for _ in 0..arguments.word() {
        request = request.header(arguments.bytes(), arguments.bytes());
    }
    request
}

fn read_plan(arguments: &mut Arguments<'_>, count: u32, gate: &Gate) -> Result<Plan> {
    let mut items = SmallVec::<[Either<Rc<Policy>, &str>; 4]>::new();
    for _ in 0..count {
        items.push(match arguments.optional_word() {
            Some(policy) => Either::A(handles::get(policy)?),
            None => Either::B(arguments.text()),
        });
    }
    let terms = items.iter().map(|item| match item {
        Either::A(policy) => Term::Policy(Cow::Borrowed(&**policy)),
        Either::B(rate) => Term::Rate(Cow::Borrowed(*rate)),
    });
    let mut list = SmallVec::<[_; 4]>::new();
    list.extend(terms);
    gate.plan_of(&list).or_throw()
}

/// JavaScript gives the headers that the gate needed at some generation, or else all that this check may read.
pub fn check(mut arguments: Arguments<'_>) -> Result<Option<String>> {
    let request = read_request(&mut arguments);
    let (gate, passage) = (handles::get::<Gate>(arguments.word())?, arguments.optional_word());
    let generation = arguments.optional_word();
    let plan = arguments.optional_word().map(|count| read_plan(&mut arguments, count, &gate)).transpose()?;
    let overrides = Overrides {
        plan: plan.as_ref(),
        has_plans: arguments.flag(),
        key: convert::read_key(&mut arguments),
        cost: convert::read_cost(&mut arguments)?,
    };
    let lacks_headers = generation.is_some_and(|generation| {
        generation != gate.generation() || plan.as_ref().is_some_and(|plan| !plan.own_header_names().is_empty())
    });
    results::set(Field::LacksHeaders, lacks_headers);
    if lacks_headers {
        return Ok(None);
    }
    let Some(passage) = passage else { return begin(gate.begin_check(&request, &overrides)) };
    let passage = passage::get(passage)?;
    let call = match arguments.optional_word() {
        Some(schedule) => schedule::step(&mut arguments, schedule, &passage, &request, overrides)?,
        None => passage.begin_check(&gate, &request, &overrides).map(Checked::Gate),
    };
    begin(call.map(|checked| (checked, passage)))
}

#[napi(catch_unwind)]
pub fn settle_verdict(verdict: Handle, status: u16, succeeded: Option<bool>) -> Result<Option<String>> {
    begin(handles::get::<Verdict>(verdict)?.begin_settle(status, succeeded))
}

/// The request is in the arguments' array.
#[napi(catch_unwind)]
pub fn overlooks_method(gate: Handle, method: String) -> Result<bool> {
    let gate = handles::get::<Gate>(gate)?;
    Ok(arguments::read(|mut arguments| gate.overlooks_method(&read_request(&mut arguments), &method)))
}

/// The request is in the arguments' array.
#[napi(catch_unwind)]
pub fn extract_key(
    key_type: String,
    key_header: Option<String>,
    trusted_proxies: Option<Either<f64, Vec<String>>>,
) -> Result<String> {
    arguments::read(|mut arguments| {
        let key_by = KeyBy::parse(&key_type, key_header.as_deref()).or_throw()?;
        let trusted = convert::trusted_proxies(trusted_proxies)?;
        ratewell::extract_key(&read_request(&mut arguments), &key_by, trusted).or_throw()
    })
}
