//! The crate's own methods that bindings call.

use std::time::Duration;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::http::gate::Gate;
use crate::http::gate::overrides::Overrides;
use crate::http::gate::plan::{Plan, Term};
use crate::http::gate::verdict::Verdict;
use crate::http::passage::Passage;
use crate::http::passage::admission::{Answers, Next};
use crate::http::passage::schedule::{Schedule, Stage};
use crate::http::request::Request;
use crate::limit::decision::{Decision, Status};
use crate::limit::hold::guard::Hold;
use crate::limit::limiter::Limiter;
use crate::limit::overriding::Override;
use crate::limit::period::PeriodLimit;
use crate::limit::queue::options::WaitOptions;
use crate::limit::queue::waiter::Wait;
use crate::limit::reservation::Reservation;
use crate::policy::cost::Cost;
use crate::policy::key::Key;
use crate::store::call::Call;
use crate::store::handle::Store;
use crate::support::selection::Selection;
use crate::support::standing::Standing;
use crate::upstream::call::Outgoing;
use crate::upstream::client::Upstream;
use crate::upstream::turn::Turn;

/// Declares a trait whose methods are the type's private ones of the same names.
macro_rules! expose {
    ($name:ident for $type:ty { $(fn $method:ident($($argument:ident: $kind:ty),*) -> $result:ty;)* }) => {
        #[doc = concat!("What bindings call on a [`", stringify!($type), "`].")]
        #[allow(missing_docs, clippy::extra_unused_lifetimes)]
        pub trait $name {
            $(fn $method<'k>(&self, $($argument: $kind),*) -> $result;)*
        }

        #[allow(clippy::extra_unused_lifetimes)]
        impl $name for $type {
            $(
                #[inline(always)]
                fn $method<'k>(&self, $($argument: $kind),*) -> $result {
                    <$type>::$method(self, $($argument),*)
                }
            )*
        }
    };
}

expose!(LimiterCalls for Limiter {
    fn begin_take(key: impl Into<Key<'k>>, cost: &Cost) -> Call<Decision>;
    fn begin_reserve(key: impl Into<Key<'k>>, cost: &Cost) -> Call<Reservation>;
    fn begin_refund(key: impl Into<Key<'k>>, cost: &Cost) -> Call<Decision>;
    fn begin_peek(key: impl Into<Key<'k>>) -> Call<Decision>;
    fn begin_usage(key: impl Into<Key<'k>>) -> Call<Vec<Decision>>;
    fn begin_reset(key: impl Into<Key<'k>>) -> Call<Decision>;
    fn begin_block(key: impl Into<Key<'k>>, span: Duration) -> Call<Decision>;
    fn begin_override(key: impl Into<Key<'k>>, new: Option<Override>, policy: Option<&str>) -> Call<Vec<Decision>>;
    fn begin_wait(key: &Key<'_>, cost: &Cost, options: &WaitOptions) -> Result<Wait<Decision>>;
    fn begin_turn(key: &Key<'_>, cost: &Cost, options: &WaitOptions) -> Result<Wait<Hold>>;
    fn begin_hold_within(key: &Key<'_>, cost: &Cost, options: &WaitOptions) -> Result<Wait<Hold>>;
});

expose!(HoldCalls for Hold {
    fn begin_release() -> Call<()>;
});

expose!(UpstreamCalls for Upstream {
    fn begin_turn(key: &str, cost: &Cost, options: &WaitOptions) -> Result<Wait<Turn>>;
    fn begin_sending(
        request: Outgoing<'_, impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>>,
        options: &WaitOptions
    ) -> Result<Wait<Turn>>;
});

expose!(TurnCalls for Turn {
    fn begin_again() -> Result<Wait<Turn>>;
    fn has_moved() -> bool;
    fn has_slots() -> bool;
    fn end() -> ();
});

expose!(PeriodLimitCalls for PeriodLimit {
    fn begin_take(key: &str) -> Call<Status>;
    fn begin_peek(key: &str) -> Call<Decision>;
    fn begin_reset(key: &str) -> Call<Decision>;
});

expose!(ReservationCalls for Reservation {
    fn begin_settle(actual: &Cost) -> Call<()>;
});

expose!(StoreCalls for Store {
    fn begin_ping() -> Call<()>;
});

expose!(GateCalls for Gate {
    fn begin_check(request: &Request<'_>, overrides: &Overrides<'_>) -> Call<Verdict>;
    fn begin_usage(key: impl Into<Key<'k>>, selection: &Selection<'_>) -> Call<Vec<Decision>>;
    fn begin_reset(key: impl Into<Key<'k>>, selection: &Selection<'_>) -> Call<Vec<Decision>>;
    fn begin_block(key: impl Into<Key<'k>>, span: Duration, selection: &Selection<'_>) -> Call<Vec<Decision>>;
    fn begin_override(key: impl Into<Key<'k>>, new: Option<Override>, selection: &Selection<'_>) -> Call<Vec<Decision>>;
    fn top_with_plans(count: usize, has_plans: bool) -> Result<Vec<Standing>>;
    fn header_names(is_options: bool, plan: Option<&Plan>) -> Vec<String>;
    fn overlooks_method(request: &Request<'_>, method: &str) -> bool;
    fn generation() -> u32;
    fn plan_of(terms: &[Term<'_>]) -> Result<Plan>;
});

expose!(PlanCalls for Plan {
    fn own_header_names() -> &[String];
});

expose!(PassageCalls for Passage {
    fn begin_check(gate: &Gate, request: &Request<'_>, overrides: &Overrides<'_>) -> Call<Verdict>;
    fn begin_step(schedule: &Schedule, stage: Stage, index: usize, request: &Request<'_>, answers: Option<Answers<'_>>) -> Call<Next>;
    fn shown() -> Verdict;
    fn begin_settle(actual: &Cost) -> Call<()>;
    fn begin_settle_unserved() -> Call<()>;
    fn begin_withdraw() -> Call<()>;
    fn begin_reset() -> Call<()>;
    fn begin_clear_failures() -> Call<()>;
    fn begin_respond(status: u16) -> Call<()>;
    fn begin_finish() -> Call<()>;
    fn for_each_header(visit: &mut dyn FnMut(&str, &str)) -> ();
});

expose!(VerdictCalls for Verdict {
    fn counts() -> Option<[u64; 3]>;
    fn begin_settle(status: u16, succeeded: Option<bool>) -> Call<()>;
});

/// `context`, or none, that also counts as cancelled once `interrupted` says so: Ctrl-C, in Python.
pub fn interruptible(context: Option<&Context>, interrupted: fn() -> bool) -> Context {
    context.cloned().unwrap_or(Context::UNBOUNDED).interruptible(interrupted)
}
