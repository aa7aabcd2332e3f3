//! From an address to a connection that is logged in.
//!
//! Each step gets the whole of `patience`: a distant server that answers every one of them is not down.

use std::time::Duration;

use redis::Cmd;

use super::conversation::Conversation;
use super::credentials::{CredentialsProvider, LatestLogin};
use super::patience::within;
use super::tcp;
use super::wire::Wire;
use crate::base::error::{Error, Result};
use crate::base::per_process::PerProcess;
use crate::store::redis::endpoint::{Address, Endpoint, Login, Topology};
use crate::store::redis::fault::Fault;

/// A credentials callback may have a service of its own to ask.
const CALLBACK_PATIENCE: Duration = Duration::from_secs(2);

/// All that a store needs in order to connect. Forked processes share it.
pub struct Connector {
    pub endpoint: Endpoint,
    credentials: Option<CredentialsProvider>,
    latest_login: PerProcess<LatestLogin>,
    #[cfg(feature = "tls")]
    trust: Option<std::sync::Arc<super::tls::Trust>>,
}

impl Connector {
    /// Reads the certificates and checks the settings, without connecting.
    pub fn new(endpoint: Endpoint, credentials: Option<CredentialsProvider>) -> Result<Self> {
        if endpoint.login.username.is_some() && endpoint.login.password.is_none() && credentials.is_none() {
            return Err(Error::config(
                "the Redis login has a user but no password; a password alone is written redis://:password@host",
            ));
        }
        if matches!(endpoint.topology, Topology::Cluster(_)) && endpoint.db.is_some_and(|db| db != 0) {
            return Err(Error::config("a Redis cluster has only database 0"));
        }
        #[cfg(not(feature = "tls"))]
        if endpoint.tls.is_some() {
            return Err(Error::config("rediss:// needs Ratewell's `tls` feature"));
        }
        #[cfg(feature = "tls")]
        let trust = endpoint.tls.as_ref().map(|tls| super::tls::Trust::new(tls, endpoint.addresses())).transpose()?;
        Ok(Self {
            #[cfg(feature = "tls")]
            trust: trust.map(Into::into),
            endpoint,
            credentials,
            latest_login: PerProcess::new(),
        })
    }

    pub async fn connect(&self, address: &Address, patience: Duration) -> Result<Conversation, Fault> {
        let conversation = self.dial(address, patience).await?;
        greet(conversation, &self.login(patience).await?, self.endpoint.db, patience).await
    }

    #[cfg(unix)]
    pub async fn connect_unix(&self, path: &str, patience: Duration) -> Result<Conversation, Fault> {
        let stream = within(patience, async { Ok(tokio::net::UnixStream::connect(path).await?.into_std()?) }).await?;
        let conversation = Conversation::open(stream.into(), Wire::default(), patience).await?;
        greet(conversation, &self.login(patience).await?, self.endpoint.db, patience).await
    }

    #[cfg(not(unix))]
    pub async fn connect_unix(&self, _path: &str, _patience: Duration) -> Result<Conversation, Fault> {
        Err(Fault::Misconfigured("this system has no Unix sockets".to_owned()))
    }

    pub async fn connect_sentinel(&self, address: &Address, patience: Duration) -> Result<Conversation, Fault> {
        greet(self.dial(address, patience).await?, &self.endpoint.sentinel_login, None, patience).await
    }

    /// Has a new login sent now and then, if credentials come from a callback: some hosts close a connection when
    /// its token expires. Until a new login works, the old one stays.
    pub async fn keep_logged_in(&self, send: impl Fn(Cmd)) {
        let Some(provider) = &self.credentials else { return };
        loop {
            tokio::time::sleep(provider.interval).await;
            if let Ok(login) = self.login(provider.interval).await {
                send(redis::cmd("AUTH").arg(login.username).arg(login.password).take());
            }
        }
    }

    async fn login(&self, patience: Duration) -> Result<Login, Fault> {
        let in_url = &self.endpoint.login;
        let Some(provider) = &self.credentials else { return Ok(in_url.clone()) };
        let answer = async { Ok(self.latest_login.get_or_init(LatestLogin::default).login(provider, in_url).await) };
        let late = |_| Fault::down("the credentials callback did not return in time");
        within(patience.max(CALLBACK_PATIENCE), answer).await.map_err(late)?
    }

    async fn dial(&self, address: &Address, patience: Duration) -> Result<Conversation, Fault> {
        let addresses = within(patience, tcp::resolve(address, self.endpoint.family)).await?;
        let socket = within(patience, tcp::connect(addresses)).await?;
        #[cfg(feature = "tls")]
        if let Some(trust) = self.trust.clone() {
            let host = address.host.clone();
            let session = super::aside::aside(move || trust.session_with(&host)).await?;
            return Conversation::open(socket, Wire::through(session), patience).await;
        }
        Conversation::open(socket, Wire::default(), patience).await
    }
}

/// Logs in and selects the database.
async fn greet(
    mut server: Conversation,
    login: &Login,
    db: Option<u32>,
    patience: Duration,
) -> Result<Conversation, Fault> {
    if let Some(password) = &login.password {
        let mut answer = server.ask::<()>(redis::cmd("AUTH").arg(&login.username).arg(password).take(), patience).await;
        // Redis had no users before version 6, yet hosts hand out URLs with one for it.
        if matches!(&answer, Err(Fault::Declined(why)) if why.contains("wrong number of arguments")) {
            answer = server.ask(redis::cmd("AUTH").arg(password).take(), patience).await;
        }
        answer.map_err(|fault| fault.in_login("authentication failed, so check the user and password"))?;
    }
    if let Some(db) = db.filter(|&db| db != 0) {
        let answer = server.ask::<()>(redis::cmd("SELECT").arg(db).take(), patience).await;
        answer.map_err(|fault| fault.in_login("it refuses to switch database"))?;
    }
    Ok(server)
}
