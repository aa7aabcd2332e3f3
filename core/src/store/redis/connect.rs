//! From an endpoint to the redis crate's clients and connections.

use futures_util::future::select_ok;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::sentinel::{SentinelClientBuilder, SentinelServerType};
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, RedisResult, TlsMode,
};

use super::endpoint::{Address, Endpoint, Topology};
use crate::base::error::{Error, Result};

pub(super) struct Connector {
    pub endpoint: Endpoint,
    #[cfg(feature = "tls")]
    certificates: Option<redis::TlsCertificates>,
}

impl Connector {
    /// Reads the certificates and checks the settings, without connecting.
    pub(super) fn new(endpoint: Endpoint) -> Result<Self> {
        if endpoint.login.username.is_some() && endpoint.login.password.is_none() {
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
        let connector = Self {
            #[cfg(feature = "tls")]
            certificates: endpoint.tls.as_ref().map(tls::load).transpose()?,
            endpoint,
        };
        let anywhere = Address { host: "localhost".to_owned(), port: 1 };
        connector
            .client_at(&anywhere)
            .map_err(|error| Error::config(format!("the Redis TLS files cannot be used: {error}")))?;
        Ok(connector)
    }

    pub(super) fn client_at(&self, address: &Address) -> RedisResult<Client> {
        self.client(self.address(address))
    }

    /// The server of an endpoint that has one: the only one, or the master that the sentinels name.
    pub(super) async fn find_master(&self) -> RedisResult<Client> {
        match &self.endpoint.topology {
            Topology::Single(address) => self.client_at(address),
            Topology::Cluster(seeds) => self.client_at(&seeds[0]),
            Topology::Unix(path) => self.client(ConnectionAddr::Unix(path.into())),
            Topology::Sentinel { sentinels, master } => {
                // Asked all at once, so that a frozen sentinel holds nothing up.
                let (found, _) =
                    select_ok(sentinels.iter().map(|sentinel| Box::pin(self.ask_sentinel(sentinel, master)))).await?;
                self.client(found.get_connection_info().addr().clone())
            }
        }
    }

    async fn ask_sentinel(&self, sentinel: &Address, master: &str) -> RedisResult<Client> {
        let Endpoint { login, sentinel_login, tls, .. } = &self.endpoint;
        let mut builder = SentinelClientBuilder::new([self.address(sentinel)], master, SentinelServerType::Master)?;
        type Setter = fn(SentinelClientBuilder, String) -> SentinelClientBuilder;
        let logins: [(_, Setter); 4] = [
            (&login.username, SentinelClientBuilder::set_client_to_redis_username),
            (&login.password, SentinelClientBuilder::set_client_to_redis_password),
            (&sentinel_login.username, SentinelClientBuilder::set_client_to_sentinel_username),
            (&sentinel_login.password, SentinelClientBuilder::set_client_to_sentinel_password),
        ];
        for (value, set) in logins {
            if let Some(value) = value {
                builder = set(builder, value.clone());
            }
        }
        if let Some(tls) = tls {
            builder = builder.set_client_to_redis_tls_mode(if tls.is_unverified {
                TlsMode::Insecure
            } else {
                TlsMode::Secure
            });
        }
        #[cfg(feature = "tls")]
        if let Some(certificates) = &self.certificates {
            builder = builder
                .set_client_to_redis_certificates(certificates.clone())
                .set_client_to_sentinel_certificates(certificates.clone());
        }
        builder.build()?.async_get_client().await
    }

    fn address(&self, Address { host, port }: &Address) -> ConnectionAddr {
        match &self.endpoint.tls {
            Some(tls) => ConnectionAddr::TcpTls {
                host: host.clone(),
                port: *port,
                insecure: tls.is_unverified,
                tls_params: None,
            },
            None => ConnectionAddr::Tcp(host.clone(), *port),
        }
    }

    fn client(&self, address: ConnectionAddr) -> RedisResult<Client> {
        let Endpoint { login, db, .. } = &self.endpoint;
        let mut settings = RedisConnectionInfo::default().set_db(db.unwrap_or(0).into()).set_skip_set_lib_name();
        if let Some(username) = &login.username {
            settings = settings.set_username(username);
        }
        if let Some(password) = &login.password {
            settings = settings.set_password(password);
        }
        let info = address
            .into_connection_info()?
            .set_redis_settings(settings)
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        #[cfg(feature = "tls")]
        if let Some(certificates) = &self.certificates {
            return Client::build_with_tls(info, certificates.clone());
        }
        Client::open(info)
    }
}

/// A connection with no timeouts of its own: the call's one deadline covers it.
pub(super) async fn open(client: &Client) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(None)
        .set_pipeline_buffer_size(4096);
    client.get_multiplexed_async_connection_with_config(&config).await
}

#[cfg(feature = "tls")]
mod tls {
    use redis::{ClientTlsConfig, TlsCertificates};

    use crate::store::redis::endpoint::Tls;
    use crate::{Error, Result};

    pub(super) fn load(tls: &Tls) -> Result<TlsCertificates> {
        // rustls panics without a provider. One that the app has installed stays.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let read = |option: &str, path: &Option<String>| {
            let read = path.as_ref().map(std::fs::read).transpose();
            read.map_err(|error| Error::config(format!("the Redis URL's {option} cannot be read: {error}")))
        };
        let client_tls = match (read("ssl_certfile", &tls.certfile)?, read("ssl_keyfile", &tls.keyfile)?) {
            (Some(client_cert), key) => {
                Some(ClientTlsConfig { client_key: key.unwrap_or_else(|| client_cert.clone()), client_cert })
            }
            (None, Some(_)) => return Err(Error::config("the Redis URL has an ssl_keyfile but no ssl_certfile")),
            (None, None) => None,
        };
        Ok(TlsCertificates { client_tls, root_cert: read("ssl_ca_certs", &tls.ca_certs)? })
    }
}
