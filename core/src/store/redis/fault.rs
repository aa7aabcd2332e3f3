//! What an error from Redis means for the requests that met it.

use redis::{ErrorKind, RedisError};

use super::endpoint::Address;

pub(super) enum Fault {
    /// The node cannot count. The requests may have run, so they are not sent again.
    Down(String),
    /// The node turns this client away, and will until someone acts.
    Misconfigured(String),
    /// An ACL forbids a command or a key. If `before_running`, one key may have sunk a whole batch.
    Forbidden {
        why: String,
        before_running: bool,
    },
    /// The slot is another node's, for good or for this request only. Nothing ran, as in those below.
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
    pub(super) fn timeout() -> Self {
        Self::Down("it did not answer in time".to_owned())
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
            Some("NOSCRIPT") => Self::ScriptUnknown,
            Some("TRYAGAIN") => Self::Moving,
            Some("CROSSSLOT") => Self::MixedSlots,
            Some("NOAUTH") => Self::Misconfigured("authentication is required, and no password was given".to_owned()),
            _ if error.kind() == ErrorKind::AuthenticationFailed => {
                Self::Misconfigured(format!("authentication failed, so check the user and password ({why})"))
            }
            Some("NOPERM") => Self::Forbidden { why, before_running: !is_from_script },
            Some(_) if is_from_script && (why.contains("ACL") || why.contains("user executing")) => {
                Self::Forbidden { why, before_running: false }
            }
            Some("ERR") if !is_from_script && (why.contains("same slot") || why.contains("same node")) => {
                Self::MixedSlots
            }
            _ if why.contains("certificate") || why.contains("switch database") => Self::Misconfigured(why),
            _ => Self::Down(why),
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Down(error.to_string())
    }
}
