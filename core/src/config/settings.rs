//! The `ratewell` and `cache` blocks.

use super::document::{Cache, Settings};
use super::environment::expand;
use super::scope::Scope;
use super::value::{Located, Scalar, Words, number};
use crate::base::error::Result;
use crate::base::range;
use crate::base::text::choose;
use crate::http::client::client_ip::ClientIp;
use crate::http::client::proxies::TrustedProxies;
use crate::http::gate::options::GateOptions;
use crate::limit::outage::OnStoreError;
use crate::store::handle::Store;
use crate::store::local::default;

/// The block's settings under those given in code.
pub(super) fn merged(scope: &Scope<'_>, block: Option<&Settings>, code: &GateOptions) -> Result<GateOptions> {
    let Some(block) = block else { return Ok(code.clone()) };
    let trusted_proxies = scope.read(&block.trusted_proxies, |words| trusted_proxies(&words.value))?;
    let client_ip_header = scope.read(&block.client_ip_header, |name| {
        ClientIp::new(None, Some(name.text()), None).map(|_| name.text().to_owned())
    })?;
    let ipv6_prefix = scope.read(&block.ipv6_prefix, |bits| {
        let bits = range::whole("ipv6_prefix", 0, number("ipv6_prefix", bits.text().trim().trim_start_matches('/'))?)?;
        ClientIp::new(None, None, Some(bits)).map(|_| bits)
    })?;
    let on_store_error =
        scope.read(&block.on_store_error, |word| choose("on_store_error", word.text(), OnStoreError::GATE_WORDS))?;
    let header_style = scope.read(&block.header_style, |word| word.text().parse())?;
    let show_keys = scope.read(&block.show_keys, |flag| flag.flag("show_keys"))?;
    let code = code.clone();
    Ok(GateOptions {
        trusted_proxies: code.trusted_proxies.or(trusted_proxies),
        client_ip_header: code.client_ip_header.or(client_ip_header),
        ipv6_prefix: code.ipv6_prefix.or(ipv6_prefix),
        on_store_error: code.on_store_error.or(on_store_error),
        header_style: code.header_style.or(header_style),
        show_keys: code.show_keys.or(show_keys),
        ..code
    })
}

fn trusted_proxies(words: &Words) -> Result<TrustedProxies> {
    match (words.is_list, &*words.items) {
        (false, [word]) if let Ok(hops) = word.parse() => TrustedProxies::hops(hops),
        _ => TrustedProxies::networks(&words.items),
    }
}

/// The stores of earlier loads. A reload keeps them, and with them the usage and the connections.
#[derive(Default)]
pub(super) struct Stores {
    #[cfg(feature = "redis")]
    redis: Option<(redis::Identity, Store)>,
}

impl Stores {
    pub(super) fn store_for(
        &mut self,
        scope: &Scope<'_>,
        cache: Option<&Cache>,
        options: &GateOptions,
    ) -> Result<Store> {
        if let Some(store) = &options.store {
            return Ok(store.clone());
        }
        let Some(cache) = cache else { return Ok(default::store()) };
        let cache = &with_variables(scope, cache)?;
        if let Cache { url: None, host: None, port, password, db, .. } = cache
            && let Some(field) = [port, password, db].into_iter().flatten().next()
        {
            scope.warn(field.line(), "there is no url or host, so Redis is not used");
        }
        match [&cache.url, &cache.host].into_iter().flatten().find(|field| !field.is_blank()) {
            None => Ok(default::store()),
            #[cfg(feature = "redis")]
            Some(location) => {
                let identity = redis::identity(scope, cache, location)?;
                if let Some((_, store)) = self.redis.as_ref().filter(|(known, _)| *known == identity) {
                    return Ok(store.clone());
                }
                let store = redis::open(identity.clone()).map_err(|error| scope.error(location.line(), error))?;
                Ok(self.redis.insert((identity, store)).1.clone())
            }
            #[cfg(not(feature = "redis"))]
            Some(location) => Err(scope.error(location.line(), "Redis needs Ratewell's `redis` feature")),
        }
    }
}

fn with_variables(scope: &Scope<'_>, cache: &Cache) -> Result<Cache> {
    let read = |field| scope.read(field, |value: &Scalar| expand(value.text()).map(|text| value.with_text(text)));
    Ok(Cache {
        url: read(&cache.url)?,
        host: read(&cache.host)?,
        port: read(&cache.port)?,
        username: read(&cache.username)?,
        password: read(&cache.password)?,
        db: read(&cache.db)?,
        prefix: read(&cache.prefix)?,
        timeout: read(&cache.timeout)?,
    })
}

#[cfg(feature = "redis")]
mod redis {
    use std::time::Duration;

    use super::{Cache, Located, Scalar, Scope};
    use crate::base::error::{Error, Result};
    use crate::store::handle::Store;
    use crate::store::redis::endpoint::{Address, Endpoint, Topology};
    use crate::store::redis::{RedisOptions, RedisStore};

    /// An endpoint, a prefix and a timeout.
    pub(super) type Identity = (Endpoint, String, Duration);

    /// The other fields fill in what a URL leaves out.
    pub(super) fn identity(scope: &Scope<'_>, cache: &Cache, location: &Scalar) -> Result<Identity> {
        let port =
            scope.read(&cache.port, |port| small(port, "port"))?.flatten().filter(|&port| port != 0).unwrap_or(6379);
        let is_url = location.text().contains("://") || cache.url.as_ref().is_some_and(|url| !url.is_blank());
        let endpoint = match is_url {
            true => Endpoint::parse(location.text()),
            false => Address::parse(location.text(), port)
                .map(|address| Endpoint::new(Topology::Single(address)))
                .map_err(|_| Error::config("host must be a name or an address, with a port at most")),
        };
        let mut endpoint = endpoint.map_err(|error| scope.error(location.line(), error))?;
        if let (Some(field), Topology::Single(address)) = (&cache.port, &endpoint.topology)
            && !field.is_blank()
            && address.port != port
        {
            scope.warn(field.line(), format_args!("port is ignored, as the address means port {}", address.port));
        }
        let text = |field: &Option<Scalar>| {
            field.as_ref().map(|field| field.text().to_owned()).filter(|text| !text.is_empty())
        };
        endpoint.login.username = endpoint.login.username.or_else(|| text(&cache.username));
        endpoint.login.password = endpoint.login.password.or_else(|| text(&cache.password));
        endpoint.db = endpoint.db.or(scope.read(&cache.db, |db| small(db, "db"))?.flatten());
        let defaults = RedisOptions::default();
        let timeout = scope.read(&cache.timeout, |timeout| timeout.duration("timeout"))?;
        Ok((endpoint, text(&cache.prefix).unwrap_or(defaults.prefix), timeout.unwrap_or(defaults.timeout)))
    }

    pub(super) fn open((endpoint, prefix, timeout): Identity) -> Result<Store> {
        RedisStore::at(endpoint, RedisOptions { prefix, timeout, ..RedisOptions::default() }).map(Store::from)
    }

    fn small<T: TryFrom<u64>>(field: &Scalar, name: &str) -> Result<Option<T>> {
        if field.is_blank() {
            return Ok(None);
        }
        let number = field.whole(name, 0)?;
        T::try_from(number).map(Some).map_err(|_| Error::config(format!("{name} {number} is too large")))
    }
}
