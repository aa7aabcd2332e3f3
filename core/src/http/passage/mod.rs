//! One request's way through its limits. Every adapter is a translation of its framework onto this.

pub(crate) mod admission;
mod checks;
mod crowd;
pub(crate) mod row;
pub(crate) mod schedule;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use self::checks::{Check, Checks};
use crate::base::error::Result;
use crate::base::{lock, switch};
use crate::http::gate::Gate;
use crate::http::gate::charges::{RequestCharges, counts_failures, is_by_account, is_stand_in};
use crate::http::gate::overrides::{GlobalRule, Overrides};
use crate::http::gate::response::HeaderStyle;
use crate::http::gate::rules::complain_of_names;
use crate::http::gate::sender::KeyTexts;
use crate::http::gate::verdict::Verdict;
use crate::http::request::Request;
use crate::limit::answer::Answer;
use crate::limit::decision::Decision;
use crate::limit::engine::Engine;
use crate::limit::hold::slots::{self, Slots};
use crate::policy::cost::Cost;
use crate::store::call::Call;
use crate::store::operation::{Operation, Operations};

/// One request's way through its limits. Clones are the same passage.
///
/// It charges each counter once, however many gates the request meets. If one refuses, it gives back what the others
/// took. It shows the tightest verdict, and settles up when the response is known. An adapter calls [`check`] for
/// each gate or takes the [steps](Self::step) of a schedule, adds [`headers`] to the response, and calls [`respond`]
/// and [`finish`].
///
/// ```
/// use ratewell::{Gate, Overrides, Passage, Request};
///
/// let app = Gate::new("100/minute")?;
/// let export = app.for_endpoint("POST /export", "1/hour")?;
/// let request = Request::new("POST", "/export").peer("203.0.113.7");
/// for expected in [200, 429] {
///     let passage = Passage::new();
///     assert!(passage.check(&app, &request, &Overrides::default())?.allowed());
///     let status = passage.check(&export, &request, &Overrides::default())?.status_code();
///     assert_eq!(status, expected);
///     assert_eq!(passage.headers()[0], ("X-RateLimit-Limit".to_owned(), "1".to_owned()));
///     passage.respond(status)?;
///     passage.finish()?;
/// }
/// // The refused request was given back.
/// assert_eq!(app.usage("ip:203.0.113.7", &Default::default())?[0].remaining(), 99);
/// # Ok::<(), ratewell::Error>(())
/// ```
///
/// [`check`]: Self::check
/// [`headers`]: Self::headers
/// [`respond`]: Self::respond
/// [`finish`]: Self::finish
#[derive(Clone)]
pub struct Passage {
    row: Arc<[Mutex<Checks>]>,
    index: usize,
}

/// A [`Check`] that is waiting for the store's answer.
struct Unanswered {
    gate: Gate,
    global_rule: GlobalRule,
    cost: Cost,
    style: HeaderStyle,
    texts: KeyTexts,
    is_preflight: bool,
}

impl Passage {
    /// The passage of a request that has met no gate yet.
    pub fn new() -> Self {
        Self { row: Arc::new([Mutex::default()]), index: 0 }
    }

    /// Holds the request to `gate`. Send the verdict if it is a refusal; else wait for its [delay](Verdict::delay).
    ///
    /// # Errors
    /// As [`Gate::check_with`].
    pub fn check(&self, gate: &Gate, request: &Request<'_>, overrides: &Overrides<'_>) -> Result<Verdict> {
        self.begin_check(gate, request, overrides).wait()
    }

    /// As [`check`](Self::check), without blocking.
    pub async fn check_async(&self, gate: &Gate, request: &Request<'_>, overrides: &Overrides<'_>) -> Result<Verdict> {
        self.begin_check(gate, request, overrides).wait_async().await
    }

    pub(crate) fn begin_check(&self, gate: &Gate, request: &Request<'_>, overrides: &Overrides<'_>) -> Call<Verdict> {
        self.begin_check_as(gate, request, overrides, GlobalRule::Applies, true)
    }

    /// If an endpoint's gate `replaces` the app's, it gives back what that took [until then](GlobalRule).
    fn begin_check_as(
        &self,
        gate: &Gate,
        request: &Request<'_>,
        overrides: &Overrides<'_>,
        global_rule: GlobalRule,
        replaces: bool,
    ) -> Call<Verdict> {
        let rules = gate.rules_for(overrides);
        let mut takes = Operations::new();
        match rules.add_takes(request, overrides, global_rule, &mut takes) {
            Ok(()) if switch::is_enabled() => {}
            other => return Call::Ready(other.map(|()| Verdict::default())),
        }
        let given_back = self.checks().make_way_for(gate, replaces, &rules.engine, &mut takes);
        let check = Unanswered {
            gate: gate.clone(),
            global_rule,
            cost: overrides.cost.clone(),
            style: rules.header_style,
            texts: rules.key_texts(overrides),
            is_preflight: request.is_preflight(),
        };
        if let Call::Ready(_) = given_back {
            return self.charge(&rules.engine, &takes, check);
        }
        let (passage, engine) = (self.clone(), rules.engine.clone());
        let takes = Operation::all_owned(&takes);
        given_back.then(move |_| Ok(passage.charge(&engine, &takes, check))).flatten()
    }

    fn charge(&self, engine: &Engine, takes: &[Operation<'_>], check: Unanswered) -> Call<Verdict> {
        let Unanswered { gate, global_rule, cost, style, texts, is_preflight } = check;
        let mut checks = self.checks();
        if takes.is_empty() {
            checks.all.push(Check { gate, global_rule, cost, verdict: Verdict::default(), charges: None });
            return Call::Ready(Ok(Verdict::default()));
        }
        let has_earlier_charges = checks.charges().next().is_some();
        let may_wait = takes.iter().any(is_stand_in) && !checks.patience.is_lockout_due;
        drop(checks);
        let passage = self.clone();
        let note = move |engine: &Engine, answer: &Answer<'_>, slots: Option<Slots>| {
            texts.note(&engine.store, answer);
            let verdict = Verdict::new(engine, answer, style);
            let charges = Some(RequestCharges::new(engine, answer, slots, is_preflight));
            passage.checks().all.push(Check { gate, global_rule, cost, verdict: verdict.clone(), charges });
            verdict
        };
        let checked = match may_wait {
            true => self.try_for_place(engine, takes, note),
            false => slots::run(engine, takes, note),
        };
        if !has_earlier_charges {
            return checked;
        }
        let passage = self.clone();
        let all_or_nothing = move |verdict: Verdict| match verdict.allowed() {
            true => Call::Ready(Ok(verdict)),
            false => passage.on_each(|charges| charges.give_back(|_| true)).then(|_| Ok(verdict)),
        };
        checked.map(all_or_nothing).flatten()
    }

    /// Whether `gate` has had its say, so that an adapter need not ask the app for a key again.
    pub fn has_passed(&self, gate: &Gate) -> bool {
        self.checks().all.iter().any(|check| check.gate.is(gate) && check.global_rule != GlobalRule::UntilRechecked)
    }

    /// The tightest decision on the request, or `None` if no policy applied.
    pub fn decision(&self) -> Option<Decision> {
        self.checks().shown()?.decision().cloned()
    }

    /// The headers to add to the response, whoever made its body.
    pub fn headers(&self) -> Vec<(String, String)> {
        let mut headers = Vec::new();
        self.for_each_header(&mut |name, value| headers.push((name.to_owned(), value.to_owned())));
        headers
    }

    pub(crate) fn for_each_header(&self, visit: &mut dyn FnMut(&str, &str)) {
        self.shown().for_each_limit_header(visit);
    }

    /// The tightest verdict.
    pub(crate) fn shown(&self) -> Verdict {
        self.checks().shown().cloned().unwrap_or_default()
    }

    /// Tells the policies that count only failures how the request went, whatever its status.
    pub fn report(&self, succeeded: bool) {
        self.checks().succeeded = Some(succeeded);
    }

    /// Corrects the request's cost to `actual`, as [`Reservation::settle`](crate::Reservation::settle) does, once for
    /// each policy. A plain number is for the limits that were given a cost or, if none was, for the endpoint's.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), if the cost is out of range.
    pub fn settle(&self, actual: impl Into<Cost>) -> Result<()> {
        self.begin_settle(&actual.into()).wait()
    }

    /// As [`settle`](Self::settle), without blocking. Once it has been polled, dropping it does not stop it.
    pub async fn settle_async(&self, actual: impl Into<Cost>) -> Result<()> {
        self.begin_settle(&actual.into()).wait_async().await
    }

    pub(crate) fn begin_settle(&self, actual: &Cost) -> Call<()> {
        if let Err(error) = actual.check("actual", |_| true) {
            return Call::Ready(Err(error));
        }
        let checks = self.checks();
        let settle = |check: &Check, charges: &RequestCharges| {
            let actual = actual.correcting(&check.cost);
            charges.takes.correct(|take| take.counter.stated(&actual))
        };
        let Cost::ByPolicy(named) = actual else {
            return checks.on_highest(|check| (check.cost != Cost::Default, check.gate.is_endpoint()), settle);
        };
        let is_met = |name: &str| checks.all.iter().any(|check| check.gate.knows_of(name));
        if !checks.all.is_empty() && !named.iter().any(|(name, _)| is_met(name)) {
            complain_of_names("settle", named.iter().map(|(name, _)| name.as_str()));
        }
        checks.on_highest(|_| (), settle)
    }

    /// Says that the framework turned the request away before its handler ran, as when it is not valid. It then costs
    /// each policy's own [cost](crate::Policy::cost), and not its estimate.
    ///
    /// # Errors
    /// A failure of the store is none, as a gate carries on without it.
    pub fn settle_unserved(&self) -> Result<()> {
        self.begin_settle_unserved().wait()
    }

    /// As [`settle_unserved`](Self::settle_unserved), without blocking.
    pub async fn settle_unserved_async(&self) -> Result<()> {
        self.begin_settle_unserved().wait_async().await
    }

    pub(crate) fn begin_settle_unserved(&self) -> Call<()> {
        self.on_each(RequestCharges::settle_unserved)
    }

    /// Lets the client start afresh, as after a good login: under the endpoint's limits or, if it has none, the app's.
    /// Slots, address ceilings and a counter that everybody shares are left alone. So are an address's failures, if the
    /// request was also counted by another key: a guesser could clear them by logging in to an account of their own.
    ///
    /// # Errors
    /// A failure of the store is none, as a gate carries on without it.
    pub fn reset(&self) -> Result<()> {
        self.begin_reset().wait()
    }

    /// As [`reset`](Self::reset), without blocking.
    pub async fn reset_async(&self) -> Result<()> {
        self.begin_reset().wait_async().await
    }

    pub(crate) fn begin_reset(&self) -> Call<()> {
        let checks = self.checks();
        let has_account = checks.charges().any(|charges| charges.takes.operations().any(|take| is_by_account(&take)));
        let wanted = |take: &Operation<'_>| !has_account || is_by_account(take) || !counts_failures(take);
        checks.on_highest(|check| check.gate.is_endpoint(), |_, charges| charges.reset(wanted))
    }

    /// Forgets only the failures of the request's account, for an adapter whose framework says who has logged in.
    pub(crate) fn begin_clear_failures(&self) -> Call<()> {
        self.on_each(|charges| charges.reset(|take| counts_failures(take) && is_by_account(take)))
    }

    /// Whether [`respond`](Self::respond) has work to do.
    pub fn needs_status(&self) -> bool {
        self.checks().charges().any(RequestCharges::needs_status)
    }

    /// Says with what status the response starts. The policies that count only failures refund a success.
    ///
    /// # Errors
    /// A failure of the store is none, as a gate carries on without it.
    pub fn respond(&self, status: u16) -> Result<()> {
        self.begin_respond(status).wait()
    }

    /// As [`respond`](Self::respond), without blocking.
    pub async fn respond_async(&self, status: u16) -> Result<()> {
        self.begin_respond(status).wait_async().await
    }

    pub(crate) fn begin_respond(&self, status: u16) -> Call<()> {
        let succeeded = self.checks().succeeded;
        self.on_each(|charges| charges.respond(status, succeeded))
    }

    /// Whether [`finish`](Self::finish) has work to do.
    pub fn holds_slots(&self) -> bool {
        self.checks().charges().any(RequestCharges::holds_slots)
    }

    /// Says that the response has ended, and releases its slots. Dropping the last clone does so too.
    ///
    /// # Errors
    /// A failure of the store is none, as the release is tried again in the background.
    pub fn finish(&self) -> Result<()> {
        self.begin_finish().wait()
    }

    /// As [`finish`](Self::finish), without blocking.
    pub async fn finish_async(&self) -> Result<()> {
        self.begin_finish().wait_async().await
    }

    pub(crate) fn begin_finish(&self) -> Call<()> {
        self.on_each(RequestCharges::release)
    }

    fn on_each(&self, act: impl Fn(&RequestCharges) -> Call<()>) -> Call<()> {
        self.checks().on_highest(|_| (), |_, charges| act(charges))
    }

    fn checks(&self) -> MutexGuard<'_, Checks> {
        lock(&self.row[self.index])
    }
}

impl Default for Passage {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Passage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Passage").field("decision", &self.decision()).finish_non_exhaustive()
    }
}
