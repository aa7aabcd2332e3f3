//! What an error from Redis means for the transactions that met it.

use std::sync::Arc;
use std::{fmt, io};

use redis::RedisError;

use super::endpoint::Address;
use crate::base::error::Error;

/// The codes with which Redis itself says that it cannot count for now.
const CANNOT_COUNT: [&str; 8] =
    ["BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "MISCONF", "NOREPLICAS", "OOM", "READONLY"];

#[derive(Clone, Debug)]
pub(super) enum Fault {
    /// The server cannot count. The transactions may have run, so they are not sent again.
    Down(Arc<io::Error>),
    /// Any other error reply. From a proxy, it speaks of one shard only.
    Declined(String),
    /// The server turns this client away, and will until someone acts.
    Misconfigured(String),
    /// An ACL forbids a command or a key. If `before_running`, one key may have sunk a whole batch.
    Forbidden {
        why: String,
        before_running: bool,
    },
    /// The slot is another server's, for good or for this call only. Nothing ran, as in those below.
    Redirected {
        to: Address,
        for_good: bool,
    },
    /// The keys are in different slots.
    MixedSlots,
    /// The slot is moving, and the keys are not all on one side.
    Moving,
    ScriptUnknown,
}

impl Fault {
    pub(super) fn down(why: impl Into<String>) -> Self {
        io::Error::other(why.into()).into()
    }

    pub(super) fn timeout() -> Self {
        io::Error::new(io::ErrorKind::TimedOut, "it did not answer in time").into()
    }

    /// The error that says `context` and then this.
    pub(super) fn to_error(&self, context: fmt::Arguments<'_>) -> Error {
        let error = Error::store(format!("{context}: {self}"));
        match self {
            Self::Down(cause) => error.caused_by(&**cause),
            _ if self.needs_a_person() => error.lasting(),
            _ => error,
        }
    }

    /// Whether a call that was answered with it may have run. A proxy's error says nothing of what its shard did.
    pub(super) fn leaves_doubt(&self) -> bool {
        matches!(self, Self::Declined(_))
    }

    pub(super) fn needs_a_person(&self) -> bool {
        matches!(self, Self::Misconfigured(_) | Self::Forbidden { .. })
    }

    /// What it means on a new connection. A full server says why it hangs up, but the reset often overtakes that.
    pub(super) fn on_connecting(self) -> Self {
        const WHY: &str =
            "it hung up on a new connection, as it does when it is stopping, is at maxclients or expects TLS";
        match self {
            Self::Down(cause) if matches!(cause.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => {
                io::Error::new(cause.kind(), WHY).into()
            }
            fault => fault,
        }
    }

    /// What it means as the answer to a step of logging in, which `step` names.
    pub(super) fn in_login(self, step: &str) -> Self {
        match self {
            // A full server says so in answer to whatever comes first.
            Self::Declined(why) if why.contains("max number of clients") => Self::down(why),
            Self::Declined(why) | Self::Forbidden { why, .. } => Self::Misconfigured(format!("{step} ({why})")),
            fault => fault,
        }
    }
}

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Self {
        if let Some((to, _)) = error.redirect_node()
            && let Some((host, Ok(port))) = to.rsplit_once(':').map(|(host, port)| (host, port.parse()))
        {
            let to = Address { host: host.trim_matches(['[', ']']).to_owned(), port };
            return Self::Redirected { to, for_good: error.code() == Some("MOVED") };
        }
        let why = error.to_string();
        // A server that lacks a command repeats its arguments, which for AUTH is the password.
        let why = why.split(", with args").next().unwrap_or_default().replace(char::is_control, " ");
        let is_from_script = why.contains("script");
        match error.code() {
            None => Self::down(why),
            Some("NOSCRIPT") => Self::ScriptUnknown,
            Some("TRYAGAIN") => Self::Moving,
            Some("CROSSSLOT") => Self::MixedSlots,
            Some("NOAUTH") => Self::Misconfigured("authentication is required, and no password was given".to_owned()),
            Some("DENIED") => Self::Misconfigured(why),
            Some("ERR") if why.contains("after non deterministic commands") => Self::Misconfigured(
                "it lets no script write after reading the time; Ratewell needs Redis 5 or later, with \
                 lua-replicate-commands left on"
                    .to_owned(),
            ),
            Some("NOPERM") => Self::Forbidden { why, before_running: !is_from_script },
            Some(_) if is_from_script && (why.contains("ACL") || why.contains("user executing")) => {
                Self::Forbidden { why, before_running: false }
            }
            Some("ERR") if !is_from_script && (why.contains("same slot") || why.contains("same node")) => {
                Self::MixedSlots
            }
            Some(code) if CANNOT_COUNT.contains(&code) => Self::down(why),
            Some(_) => Self::Declined(why),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Down(Arc::new(error))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Down(cause) => cause.fmt(f),
            Self::Declined(why) | Self::Misconfigured(why) => f.write_str(why),
            Self::Forbidden { why, .. } => write!(f, "it denies an ACL permission that Ratewell needs: {why}"),
            Self::Redirected { to, .. } => write!(f, "it keeps sending the call elsewhere, last to {to}"),
            Self::MixedSlots => f.write_str("it refuses keys of different slots in one call"),
            Self::Moving => f.write_str("a slot is still moving"),
            Self::ScriptUnknown => f.write_str("it does not keep scripts"),
        }
    }
}
