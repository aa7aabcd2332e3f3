//! The crate's own methods that bindings call.

use std::time::Duration;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::http::gate::Gate;
use crate::http::request::Request;
use crate::http::rules::{Overrides, Plan};
use crate::http::verdict::Verdict;
use crate::limit::decision::{Decision, Status};
use crate::limit::limiter::Limiter;
use crate::limit::period::PeriodLimit;
use crate::limit::reservation::Reservation;
use crate::policy::cost::Cost;
use crate::policy::definition::Policy;
use crate::store::call::Call;
use crate::store::handle::Store;

/// Declares a trait whose methods are the type's private ones of the same names.
macro_rules! expose {
    ($name:ident for $type:ty { $(fn $method:ident($($argument:ident: $kind:ty),*) -> $result:ty;)* }) => {
        #[doc = concat!("What bindings call on a [`", stringify!($type), "`].")]
        #[allow(missing_docs)]
        pub trait $name {
            $(fn $method(&self, $($argument: $kind),*) -> $result;)*
        }

        impl $name for $type {
            $(
                #[inline(always)]
                fn $method(&self, $($argument: $kind),*) -> $result {
                    <$type>::$method(self, $($argument),*)
                }
            )*
        }
    };
}

expose!(LimiterCalls for Limiter {
    fn begin_take(key: &str, cost: &Cost) -> Call<Decision>;
    fn begin_peek(key: &str) -> Call<Decision>;
    fn begin_refund(key: &str, cost: &Cost) -> Call<Decision>;
    fn begin_reset(key: &str) -> Call<Decision>;
    fn begin_block(key: &str, span: Duration) -> Call<Decision>;
    fn begin_reserve(key: &str, cost: &Cost) -> Call<Reservation>;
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
    fn enforces(method: &str) -> bool;
    fn header_names(is_options: bool, plan: Option<&Plan>) -> Vec<String>;
    fn generation() -> u32;
});

expose!(VerdictCalls for Verdict {
    fn begin_settle(status: u16, succeeded: Option<bool>) -> Call<()>;
    fn rank() -> f64;
});

expose!(ContextCalls for Context {
    fn sleep(duration: Duration) -> Result<()>;
});

/// `context`, or none, that also counts as cancelled once `interrupted` says so: Ctrl-C, in Python.
pub fn interruptible(context: Option<&Context>, interrupted: fn() -> bool) -> Context {
    context.cloned().unwrap_or(Context::UNBOUNDED).interruptible(interrupted)
}

/// A limiter whose default store is shared with its twins in the server's other workers.
pub fn limiter_made_at(site: Option<&str>, policies: Vec<Policy>, store: Option<Store>) -> Result<Limiter> {
    Limiter::made_at(site, policies, store)
}

/// The store of a limiter that was given none.
pub fn default_store_at(site: &str) -> Store {
    Store::default_at(Some(site), "")
}
