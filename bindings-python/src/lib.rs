//! `ratewell._native`: the core's types for Python. The package around it adds `async` and the adapters.

mod bytes;
mod call;
mod constants;
mod convert;
mod decision;
mod gate;
mod hold;
mod inbox;
mod limiter;
mod parts;
mod passage;
mod policy;
mod process;
mod request;
mod schedule;
mod standing;
mod store;
mod upstream;
mod verdict;
mod waiting;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        call::{Context, Pending},
        decision::{Decision, Reservation},
        gate::Gate,
        hold::Hold,
        inbox::{BlockingInbox, Inbox},
        limiter::{Limiter, PeriodLimit},
        passage::{Passage, check},
        policy::Policy,
        process::{
            advance_all, claim_metric_families_json, declare_role, metric_families_json, metrics_json, reset_all,
            run_command, set_enabled,
        },
        request::{Request, extract_key},
        schedule::Schedule,
        standing::Standing,
        store::{ManualClock, MemoryStore, RedisStore, SharedStore, Store},
        upstream::{Turn, Upstream, WaitOptions},
        verdict::Verdict,
        waiting::Waiter,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        // Nobody imports `*` from here, and the stub would have to repeat the list.
        pyo3::types::PyAnyMethods::delattr(module.as_any(), "__all__")?;
        crate::process::connect_core();
        crate::constants::load(module.py())
    }
}
