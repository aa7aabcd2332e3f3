//! `ratewell._native`: the core's types for Python. The package around it adds `async` and the adapters.

mod call;
mod convert;
mod decision;
mod gate;
mod limiter;
mod policy;
mod process;
mod request;
mod store;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        call::{Context, Inbox, Pending},
        decision::{Decision, Reservation},
        gate::{Gate, Verdict},
        limiter::{Limiter, Pacer, PeriodLimit},
        policy::Policy,
        process::{metric_families_json, metrics_json, run_command, set_enabled},
        request::{Request, extract_key},
        store::{ManualClock, MemoryStore, RedisStore, SharedStore, Store},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::process::connect_core();
        Ok(())
    }
}
