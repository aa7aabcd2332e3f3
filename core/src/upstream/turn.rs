//! A call's turn: waiting for it, and learning from its answer.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::call::{Call, Outgoing};
use super::client::{Upstream, Warning};
use super::headers::{Headers, Statement};
use super::keys::{self, Route};
use super::teaching;
use crate::algorithm::lesson::{Lesson, Mark, News};
use crate::algorithm::{Action, Charge, Outcome};
use crate::base::clock::{Micros, SECOND};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::switch;
use crate::limit::answer::Answer;
use crate::limit::engine::Engine;
use crate::limit::hold::guard::Hold;
use crate::limit::queue::options::WaitOptions;
use crate::limit::queue::waiter::Wait;
use crate::metrics::Event;
use crate::policy::cost::Cost;
use crate::store::counter::Counter;
use crate::store::operation::{Operation, Operations};

/// A longer pause is logged.
const LONG_PAUSE: Micros = 60 * SECOND;

/// Leave to send one request. Show it the response with [`observe`](Self::observe).
///
/// It has a slot of each concurrent policy in the upstream's own limit, until it is dropped.
#[must_use = "an upstream learns only from the turns that observe their response"]
pub struct Turn {
    call: Call,
    key: String,
    hold: Hold,
    began: Micros,
    has_ended: AtomicBool,
    is_worth_retrying: AtomicBool,
}

impl Upstream {
    /// Waits in the queue until the provider has room for a call. `key` stands for whatever it counts by, such as an
    /// account and a model.
    ///
    /// A call is one request, and a plain number is its tokens. By name it may cost `requests`, `tokens`,
    /// `input_tokens` and `output_tokens`, and units under the policies of the upstream's own limit.
    ///
    /// # Errors
    /// As [`Limiter::turn`](crate::Limiter::turn).
    pub fn turn(&self, key: &str, cost: impl Into<Cost>, options: impl Into<WaitOptions>) -> Result<Turn> {
        self.begin_turn(key, &cost.into(), &options.into())?.wait(&Context::UNBOUNDED)
    }

    /// As [`turn`](Self::turn), without blocking. Drop the future to cancel.
    pub async fn turn_async(&self, key: &str, cost: impl Into<Cost>, options: impl Into<WaitOptions>) -> Result<Turn> {
        self.begin_turn(key, &cost.into(), &options.into())?.wait_async().await
    }

    pub(crate) fn begin_turn(&self, key: &str, cost: &Cost, options: &WaitOptions) -> Result<Wait<Turn>> {
        begin(Call::new(self, Route::new(keys::given(key), None), cost, *options)?)
    }

    /// The turn that it gives may have [moved](Turn::has_moved).
    pub(crate) fn begin_sending<H: IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>>(
        &self,
        request: Outgoing<'_, H>,
        options: &WaitOptions,
    ) -> Result<Wait<Turn>> {
        begin(Call::of_request(self, request, *options)?)
    }
}

fn begin(call: Call) -> Result<Wait<Turn>> {
    let (key, since) = (call.key(), call.upstream.now());
    Ok(call.begin_hold(&key)?.map(move |hold| Turn::new(call, key, hold, since)))
}

impl Turn {
    pub(super) fn new(call: Call, key: String, hold: Hold, waits_since: Micros) -> Self {
        let (began, (has_ended, is_worth_retrying)) = (call.upstream.now(), Default::default());
        call.upstream.keys().note_turn(&call.route, &key, pace_mark(&hold), began);
        Self {
            call: call.after_waiting(began.saturating_sub(waits_since)),
            key,
            hold,
            began,
            has_ended,
            is_worth_retrying,
        }
    }

    /// Learns from the response, without blocking, and says whether it is a refusal. Only the first call teaches.
    /// `headers` is pairs of a name and a value, such as a `&HeaderMap`.
    pub fn observe(
        &self,
        status: u16,
        headers: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>,
    ) -> bool {
        let now = self.call.upstream.now();
        let statement = Headers::new(headers).statement(status, now);
        if !self.has_ended.swap(true, Relaxed) {
            self.learn(&statement, now);
        }
        statement.is_refusal
    }

    /// Whether the call was refused, could be served later, and has retries left.
    pub fn should_retry(&self) -> bool {
        self.is_worth_retrying.load(Relaxed) && self.call.retries_left > 0
    }

    /// Waits for a turn in which to send the same call again. Its timeout is what is left of the first.
    ///
    /// # Errors
    /// As [`Upstream::turn`].
    pub fn retry(self) -> Result<Self> {
        self.begin_again()?.wait(&Context::UNBOUNDED)
    }

    /// As [`retry`](Self::retry), without blocking.
    pub async fn retry_async(self) -> Result<Self> {
        self.begin_again()?.wait_async().await
    }

    /// Ends this turn, and waits for another. One that observed nothing is given back, and is no retry.
    pub(crate) fn begin_again(&self) -> Result<Wait<Self>> {
        let was_sent = self.has_ended.swap(true, Relaxed);
        self.hold.begin_cancel(|_| !was_sent).forget();
        begin(Call { retries_left: self.call.retries_left.saturating_sub(was_sent.into()), ..self.call.clone() })
    }

    /// Whether it has been learned, while it waited, that the call belongs to another bucket. It must then wait again.
    pub(crate) fn has_moved(&self) -> bool {
        self.call.key() != self.key
    }

    pub(crate) fn has_slots(&self) -> bool {
        self.call.upstream.0.given.iter().any(|counter| counter.quota().holds_slots())
    }

    /// What a drop does, for a language in which that may come late.
    pub(crate) fn end(&self) {
        if !self.has_ended.swap(true, Relaxed) {
            self.learn(&Statement::default(), self.began);
        }
        self.hold.begin_release().forget();
    }

    fn learn(&self, statement: &Statement, now: Micros) {
        let Call { upstream, route, costs, .. } = &self.call;
        let (pace, lag) = (&upstream.0.counters.pace, now.saturating_sub(self.began));
        let refusal = statement.is_refusal.then(|| teaching::refusal(statement, *costs, lag)).flatten();
        if statement.is_refusal {
            pace.tally.count(&pace.label, Event::UpstreamRefused);
            // While limiting is switched off, a retry would not wait.
            self.is_worth_retrying.store(refusal.is_some() && switch::is_enabled(), Relaxed);
        }

        let bucket = statement.bucket.map(|(number, _)| number);
        let key = if statement.is_answer { upstream.keys().learn(route, bucket, now) } else { self.key.clone() };
        let mut figures = statement.figures.map(|figures| teaching::allowance(statement, figures, lag));
        if key != self.key {
            teaching::deduct(&mut figures[0], upstream.keys().sent_after(&self.key, pace_mark(&self.hold), now));
        }
        // The pace needs to know only whether any limit was stated.
        let stated = statement.figures.iter().position(Option::is_some).unwrap_or(0);
        let mut lessons = self.lessons(&key, [refusal.unwrap_or(figures[stated])].into_iter().chain(figures));
        if let Some(bucket) = bucket.filter(|_| key != self.key && key != route.base) {
            let signposts = [route.base.clone(), route.segment_key()];
            lessons.extend(signposts.map(|key| lesson(pace, key, Mark::FOREIGN, News::Forward(bucket))));
        }

        let spent_for = |news| if let News::Window { remaining: 0, span, .. } = news { span } else { 0 };
        let (spent_for, upstream, shown) = (spent_for(figures[0]), upstream.clone(), key.clone());
        let warn = move |_: &Engine, answer: &Answer<'_>| {
            let pause = answer.outcomes.iter().filter_map(Outcome::blocked_for).fold(spent_for, Micros::max);
            if pause > LONG_PAUSE {
                let pause = Duration::from_secs(pause.div_ceil(SECOND));
                let message = format_args!("the provider has no room for {shown}, so its calls wait {pause:?}");
                upstream.warn(Warning::LongPause, message);
            }
        };
        if !lessons.is_empty() {
            self.call.limiter().engine.run(lessons, warn).forget();
        }
    }

    /// `news` is for each counter of `key`, which may not be the key that the call waited for.
    fn lessons<'a>(&'a self, key: &'a str, news: impl Iterator<Item = News>) -> Operations<'a> {
        let (mut lessons, mut charges) = (Operations::new(), self.hold.charges());
        for (counter, news) in self.call.upstream.0.counters.all().zip(news) {
            if let Some(Some(Charge::Sent(mark))) = charges.next() {
                if key == self.key {
                    lessons.push(lesson(counter, key, mark, news));
                    continue;
                }
                lessons.push(lesson(counter, &*self.key, mark, News::Unused));
            }
            if let News::Bucket { .. } | News::Window { .. } | News::Refusal { .. } = news {
                lessons.push(lesson(counter, key, Mark::FOREIGN, news));
            }
        }
        lessons
    }
}

fn pace_mark(hold: &Hold) -> Mark {
    if let Some(Some(Charge::Sent(mark))) = hold.charges().next() { mark } else { Mark::FOREIGN }
}

fn lesson<'a>(counter: &'a Arc<Counter>, key: impl Into<Cow<'a, str>>, mark: Mark, news: News) -> Operation<'a> {
    Operation::new(counter, key, Action::Learn(Lesson { mark, news }))
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.end();
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Turn").field(&self.call.upstream.name()).field(&self.key).finish()
    }
}
