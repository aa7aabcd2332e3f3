//! A request on its way through a gate.

use napi::Either;
use napi_derive::napi;
use ratewell::bridge::{GateCalls, PassageCalls, VerdictCalls};
use ratewell::{Gate, KeyBy, Overrides, Passage, PeerSource, Request, Verdict};

use crate::convert::{self, Cost, Keys, OrThrow, Result};
use crate::gate::plan;
use crate::handles::{self, Handle};
use crate::policy::Limit;
use crate::results::{Checked, begin};

#[napi]
pub enum PathCase {
    Sensitive,
    Insensitive,
    Either,
}

#[napi]
#[derive(Default)]
pub enum GlobalRule {
    #[default]
    Applies,
    Lifted,
    UntilReplaced,
    UntilRechecked,
}

/// What most requests lack.
#[napi(object, object_to_js = false)]
#[derive(Default)]
pub struct Given {
    pub key: Option<Keys>,
    pub plan: Option<Limit>,
    pub has_plans: bool,
    pub cost: Option<Cost>,
    pub global_rule: GlobalRule,
    pub method_alias: Option<String>,
    pub peer_is_resolved: bool,
}

/// Each name, then its value. Node keeps each byte of a header in a character of its own.
fn header_bytes(flat: Option<Vec<String>>) -> Vec<Vec<u8>> {
    let bytes = |text: String| match text.is_ascii() {
        true => text.into_bytes(),
        false => {
            text.chars().map(u8::try_from).collect::<std::result::Result<_, _>>().unwrap_or_else(|_| text.into_bytes())
        }
    };
    flat.into_iter().flatten().map(bytes).collect()
}

fn with_headers<'a>(request: Request<'a>, flat: &'a [Vec<u8>]) -> Request<'a> {
    flat.as_chunks().0.iter().fold(request, |request, [name, value]| request.header(name, value))
}

#[napi(catch_unwind)]
#[allow(clippy::too_many_arguments, reason = "an object costs far more to read")]
pub fn check(
    passage: Option<Handle>,
    gate: Handle,
    method: String,
    path: String,
    query: Option<String>,
    peer: Option<String>,
    headers: Option<Vec<String>>,
    path_case: PathCase,
    given: Option<Given>,
) -> Result<Option<String>> {
    let (gate, given, headers) = (handles::get::<Gate>(gate)?, given.unwrap_or_default(), header_bytes(headers));
    let plan = plan(&gate, given.plan)?;
    let overrides = Overrides {
        key: given.key.map(convert::key),
        plan: plan.as_ref(),
        has_plans: given.has_plans,
        cost: convert::cost("cost", given.cost)?,
        global_rule: match given.global_rule {
            GlobalRule::Applies => ratewell::GlobalRule::Applies,
            GlobalRule::Lifted => ratewell::GlobalRule::Lifted,
            GlobalRule::UntilReplaced => ratewell::GlobalRule::UntilReplaced,
            GlobalRule::UntilRechecked => ratewell::GlobalRule::UntilRechecked,
        },
    };
    let mut request = with_headers(Request::new(&method, &path), &headers)
        .encoded_path()
        .query(query.as_deref().unwrap_or_default())
        .peer(peer.as_deref())
        .peer_source(if given.peer_is_resolved { PeerSource::Resolved } else { PeerSource::Socket })
        .path_case(match path_case {
            PathCase::Sensitive => ratewell::PathCase::Sensitive,
            PathCase::Insensitive => ratewell::PathCase::Insensitive,
            PathCase::Either => ratewell::PathCase::Either,
        });
    if let Some(alias) = &given.method_alias {
        request = request.method_alias(alias);
    }
    let Some(passage) = passage else { return begin(gate.begin_check(&request, &overrides)) };
    let passage: Passage = handles::cloned(passage)?;
    begin(passage.begin_check(&gate, &request, &overrides).map(|verdict| Checked { verdict, passage }))
}

#[napi(catch_unwind)]
pub fn settle_verdict(verdict: Handle, status: u16, succeeded: Option<bool>) -> Result<Option<String>> {
    begin(handles::get::<Verdict>(verdict)?.begin_settle(status, succeeded))
}

#[napi(catch_unwind)]
pub fn extract_key(
    query: Option<String>,
    peer: Option<String>,
    headers: Option<Vec<String>>,
    key_type: String,
    key_header: Option<String>,
    trusted_proxies: Option<Either<f64, Vec<String>>>,
) -> Result<String> {
    let request = Request::new("GET", "/").query(query.as_deref().unwrap_or_default()).peer(peer.as_deref());
    let key_by = KeyBy::parse(&key_type, key_header.as_deref()).or_throw()?;
    let trusted = convert::trusted_proxies(trusted_proxies)?;
    ratewell::extract_key(&with_headers(request, &header_bytes(headers)), &key_by, trusted).or_throw()
}
