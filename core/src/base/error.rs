//! The one error type. A refusal is a [`Decision`](crate::Decision), never an error.

use std::sync::Arc;

/// A result whose error is Ratewell's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Each kind has its own exception class in the bindings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A config or an argument is invalid.
    Config,
    /// The store could not answer.
    Store,
    /// The store's answer made no sense.
    UnknownCode,
    /// The caller's deadline passed, or would pass before the wait is over.
    DeadlineExceeded,
    /// The caller cancelled.
    Cancelled,
}

/// An error with a [kind](Error::kind) and a message that names the cause and holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Arc<Details>);

/// Behind one pointer, so that a `Result` costs the hot path nothing.
#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, message: message.into() }))
    }

    /// An error of kind [`ErrorKind::Config`].
    pub fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn store(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Store, message)
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub(crate) fn is_store_failure(&self) -> bool {
        matches!(self.kind(), ErrorKind::Store | ErrorKind::UnknownCode)
    }

    /// The same error, with the place where it arose put first.
    pub(crate) fn at(self, place: impl std::fmt::Display) -> Self {
        Self::new(self.kind(), format!("{place}: {self}"))
    }
}
