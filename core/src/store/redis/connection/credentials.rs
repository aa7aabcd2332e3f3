//! Logins that come from the app, for tokens that expire.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, FutureExt, Shared};

use super::aside::aside;
use crate::base::lock;
use crate::store::redis::endpoint::Login;
use crate::store::redis::fault::Fault;

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// A callback that has not returned by now is left behind, and called anew.
const GIVEN_UP_AFTER: Duration = Duration::from_secs(30);

/// A login, as a [`CredentialsProvider`] gives it.
#[derive(Clone)]
pub struct Credentials {
    username: Option<String>,
    password: String,
}

impl Credentials {
    /// A password or a token, for `username` or else for the user in the store's URL.
    pub fn new(username: Option<String>, password: String) -> Self {
        Self { username, password }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("username", &self.username).finish_non_exhaustive()
    }
}

type Callback = dyn Fn() -> Result<Credentials, Box<dyn std::error::Error + Send + Sync>> + Send + Sync;

/// A callback that says how to log in to Redis. It is called for each new connection, and once a
/// minute so that open ones can log in again. It runs on a thread of its own, and may block.
///
/// ```
/// use ratewell::{Credentials, CredentialsProvider, RedisOptions, RedisStore};
///
/// let from_file = || Ok(Credentials::new(None, std::fs::read_to_string("/run/secrets/redis-token")?));
/// let options = RedisOptions { credentials: Some(CredentialsProvider::new(from_file)), ..RedisOptions::default() };
/// let store = RedisStore::with_options("redis://app@127.0.0.1", options)?;
/// # Ok::<(), ratewell::Error>(())
/// ```
#[derive(Clone)]
pub struct CredentialsProvider {
    callback: Arc<Callback>,
    pub(super) interval: Duration,
}

impl CredentialsProvider {
    /// An error from `callback` is an outage, and is logged with its text.
    pub fn new(
        callback: impl Fn() -> Result<Credentials, Box<dyn std::error::Error + Send + Sync>> + Send + Sync + 'static,
    ) -> Self {
        Self { callback: Arc::new(callback), interval: Duration::from_secs(60) }
    }

    /// The same provider, asked at this interval while a connection is open, and once a second at most.
    #[must_use]
    pub fn asked_every(self, interval: Duration) -> Self {
        Self { interval: interval.max(SHORTEST_INTERVAL), ..self }
    }
}

impl fmt::Debug for CredentialsProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CredentialsProvider").field("interval", &self.interval).finish_non_exhaustive()
    }
}

type PendingLogin = Shared<BoxFuture<'static, Result<Credentials, Fault>>>;

/// One process's latest call of a provider. Connections that are made during it share its answer, and one that
/// comes too late for them serves the next. Once used, an answer is not used again: its token may have expired.
#[derive(Default)]
pub(super) struct LatestLogin(Mutex<Option<(Instant, PendingLogin)>>);

impl LatestLogin {
    pub(super) async fn login(&self, provider: &CredentialsProvider, in_url: &Login) -> Result<Login, Fault> {
        let Credentials { username, password } = self.ask(provider).await?;
        Ok(Login { username: username.or_else(|| in_url.username.clone()), password: Some(password) })
    }

    fn ask(&self, provider: &CredentialsProvider) -> PendingLogin {
        let mut latest = lock(&self.0);
        latest.take_if(|(asked, answer)| answer.peek().is_some() || asked.elapsed() >= GIVEN_UP_AFTER);
        let callback = provider.callback.clone();
        let call = move || {
            callback().map_err(|error| {
                Fault::Misconfigured(format!("the credentials callback failed: {error}").replace(char::is_control, " "))
            })
        };
        latest.get_or_insert_with(|| (Instant::now(), aside(call).boxed().shared())).1.clone()
    }
}
