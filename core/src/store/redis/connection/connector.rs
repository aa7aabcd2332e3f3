//! From an address to a connection that is logged in.
//!
//! Each step gets the whole of `patience`: a distant server that answers every one of them is not down.

use std::sync::Arc;
use std::time::Duration;

use redis::Cmd;

use super::credentials::{CredentialsProvider, LatestAnswer};
use super::direct::{Peer, Recipe};
use super::multiplexed::{Channel, Multiplexed};
use super::patience::within;
use super::spares::Spares;
use super::tcp;
use crate::base::error::{Error, Result};
use crate::store::redis::endpoint::{Address, Endpoint, Login, Topology};
use crate::store::redis::fault::Fault;

/// A credentials callback may have a service of its own to ask.
const CALLBACK_PATIENCE: Duration = Duration::from_secs(2);

/// All that a store needs in order to connect. Forked processes share it.
pub struct Access {
    pub endpoint: Endpoint,
    credentials: Option<CredentialsProvider>,
    #[cfg(feature = "tls")]
    trust: Option<Arc<super::tls::Trust>>,
}

impl Access {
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
            trust: trust.map(Arc::new),
            endpoint,
            credentials,
        })
    }
}

/// A connection to a server that holds counters.
pub struct Connection {
    pub multiplexed: Multiplexed,
    pub recipe: Recipe,
}

pub struct Connector {
    access: Arc<Access>,
    latest_answer: LatestAnswer,
}

impl Connector {
    pub fn new(access: Arc<Access>) -> Self {
        Self { access, latest_answer: LatestAnswer::default() }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.access.endpoint
    }

    pub async fn connect(&self, address: &Address, patience: Duration) -> Result<Connection, Fault> {
        let (multiplexed, peer) = self.dial(address, patience).await?;
        let login = self.login(patience).await?;
        let greeting = greet(&multiplexed.channel, &login, self.endpoint().db, patience).await?;
        Ok(Connection { multiplexed, recipe: Recipe { peer, greeting } })
    }

    #[cfg(unix)]
    pub async fn connect_unix(&self, path: &str, patience: Duration) -> Result<Connection, Fault> {
        let stream = within(patience, async { Ok(tokio::net::UnixStream::connect(path).await?) }).await?;
        let multiplexed = Multiplexed::over(stream).await?;
        let login = self.login(patience).await?;
        let greeting = greet(&multiplexed.channel, &login, self.endpoint().db, patience).await?;
        Ok(Connection { multiplexed, recipe: Recipe { peer: Peer::Unix(path.to_owned()), greeting } })
    }

    #[cfg(not(unix))]
    pub async fn connect_unix(&self, _path: &str, _patience: Duration) -> Result<Connection, Fault> {
        Err(Fault::Misconfigured("this system has no Unix sockets".to_owned()))
    }

    pub async fn connect_sentinel(&self, address: &Address, patience: Duration) -> Result<Multiplexed, Fault> {
        let (multiplexed, _) = self.dial(address, patience).await?;
        greet(&multiplexed.channel, &self.endpoint().sentinel_login, None, patience).await?;
        Ok(multiplexed)
    }

    /// Logs in again now and then, if credentials come from a callback: some hosts close a connection when
    /// its token expires. Until a new login works, the old one stays.
    pub async fn keep_logged_in(&self, channel: Channel, recipe: Recipe, spares: &Spares) {
        let Some(provider) = &self.access.credentials else { return };
        loop {
            tokio::time::sleep(provider.interval).await;
            if let Ok(login) = self.login(provider.interval).await
                && let Ok(greeting) = greet(&channel, &login, self.endpoint().db, provider.interval).await
            {
                spares.follow(Some(Recipe { greeting, ..recipe.clone() }));
            }
        }
    }

    async fn login(&self, patience: Duration) -> Result<Login, Fault> {
        let in_url = &self.endpoint().login;
        let Some(provider) = &self.access.credentials else { return Ok(in_url.clone()) };
        let answer = async { Ok(self.latest_answer.login(provider, in_url).await) };
        let late = |_| Fault::down("the credentials callback did not return in time");
        within(patience.max(CALLBACK_PATIENCE), answer).await.map_err(late)?
    }

    async fn dial(&self, address: &Address, patience: Duration) -> Result<(Multiplexed, Peer), Fault> {
        let addresses = within(patience, tcp::resolve(address, self.endpoint().family)).await?;
        let stream = within(patience, tcp::connect(addresses)).await?;
        let reached = stream.peer_addr()?;
        #[cfg(feature = "tls")]
        if let Some(trust) = self.access.trust.clone() {
            let host = address.host.clone();
            let handshake = super::io_thread::aside(move || trust.handshake_with(&host)).await?;
            let stream = within(patience, handshake.clone().over(stream)).await?;
            return Ok((Multiplexed::over(stream).await?, Peer::Tls(reached, handshake)));
        }
        Ok((Multiplexed::over(stream).await?, Peer::Tcp(reached)))
    }
}

/// Logs in and selects the database. Returns the commands that did it.
async fn greet(channel: &Channel, login: &Login, db: Option<u32>, patience: Duration) -> Result<Vec<Cmd>, Fault> {
    let mut greeting = Vec::new();
    if let Some(password) = &login.password {
        let mut auth = redis::cmd("AUTH").arg(&login.username).arg(password).take();
        let mut answer = channel.ask::<()>(auth.clone(), patience).await;
        // Redis had no users before version 6, yet hosts hand out URLs with one for it.
        if matches!(&answer, Err(Fault::Declined(why)) if why.contains("wrong number of arguments")) {
            auth = redis::cmd("AUTH").arg(password).take();
            answer = channel.ask(auth.clone(), patience).await;
        }
        answer.map_err(|fault| fault.in_login("authentication failed, so check the user and password"))?;
        greeting.push(auth);
    }
    if let Some(db) = db.filter(|&db| db != 0) {
        let select = redis::cmd("SELECT").arg(db).take();
        let answer = channel.ask::<()>(select.clone(), patience).await;
        answer.map_err(|fault| fault.in_login("it refuses to switch database"))?;
        greeting.push(select);
    }
    Ok(greeting)
}
