//! How every call ends: its log lines are passed on, and its error keeps its kind.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use ratewell::{ErrorKind, bridge};

pub type Result<T> = std::result::Result<T, RatewellError>;

/// One variant for each of the core's kinds. A refusal is a decision, never an error.
#[derive(Debug, thiserror::Error, uniffi::Error)]
#[error("{self:?}")]
pub enum RatewellError {
    Config { reason: String },
    Store { reason: String, transient: bool },
    UnknownCode { reason: String, transient: bool },
    DeadlineExceeded { reason: String, transient: bool },
    Cancelled { reason: String },
}

#[uniffi::export]
impl RatewellError {
    /// Whether the same call may succeed later, as after an outage. False if a person must act first.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Store { transient, .. }
            | Self::UnknownCode { transient, .. }
            | Self::DeadlineExceeded { transient, .. } => *transient,
            Self::Config { .. } | Self::Cancelled { .. } => false,
        }
    }
}

impl From<ratewell::Error> for RatewellError {
    fn from(error: ratewell::Error) -> Self {
        let (reason, transient) = (error.to_string(), error.is_transient());
        match error.kind() {
            ErrorKind::Config => Self::Config { reason },
            ErrorKind::UnknownCode => Self::UnknownCode { reason, transient },
            ErrorKind::DeadlineExceeded => Self::DeadlineExceeded { reason, transient },
            ErrorKind::Cancelled => Self::Cancelled { reason },
            _ => Self::Store { reason, transient },
        }
    }
}

/// Takes Ratewell's warnings and errors. Until one is set, they go to standard error.
#[uniffi::export(with_foreign)]
pub trait Logger: Send + Sync {
    fn log(&self, is_error: bool, message: String);
}

static LOGGER: RwLock<Option<Arc<dyn Logger>>> = RwLock::new(None);

#[uniffi::export]
pub fn set_logger(logger: Arc<dyn Logger>) {
    *LOGGER.write().unwrap_or_else(PoisonError::into_inner) = Some(logger);
}

/// Called by whatever makes a store, a limiter or a gate, before the core can have anything to say.
pub fn start() {
    bridge::queue_log_lines();
    bridge::set_language(bridge::Language::Kotlin);
}

pub fn finish<T, U: From<T>>(result: ratewell::Result<T>) -> Result<U> {
    if bridge::has_log_lines() {
        let logger = LOGGER.read().unwrap_or_else(PoisonError::into_inner).clone();
        for (level, message) in bridge::take_log_lines() {
            match &logger {
                Some(logger) => logger.log(level >= 40, message),
                None => eprintln!("ratewell: {message}"),
            }
        }
    }
    Ok(result?.into())
}

/// Ends a blocking call at a deadline, or when any thread cancels it.
#[derive(uniffi::Object)]
pub struct Context(pub ratewell::Context);

#[uniffi::export]
impl Context {
    #[uniffi::constructor(default(timeout = None))]
    pub fn new(timeout: Option<Duration>) -> Self {
        Self(timeout.map_or_else(ratewell::Context::new, ratewell::Context::with_timeout))
    }

    pub fn cancel(&self) {
        self.0.cancel();
    }
}
