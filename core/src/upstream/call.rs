//! One call to a provider, over all the times that it is sent: its key, its cost, and how long it may still wait.

use std::sync::Arc;
use std::time::Duration;

use super::client::{Upstream, Warning};
use super::dialect::Unit;
use super::keys::{self, MOST_KEYS, Route};
use super::request::{self, Body};
use crate::base::clock::Micros;
use crate::base::error::{Error, Result};
use crate::base::range;
use crate::base::text::{letters, quote};
use crate::limit::hold::guard::Hold;
use crate::limit::limiter::Limiter;
use crate::limit::queue::options::WaitOptions;
use crate::limit::queue::waiter::Wait;
use crate::policy::cost::Cost;
use crate::policy::key::Key;

/// A request that a transport is about to send.
#[derive(Debug)]
pub struct Outgoing<'a, H> {
    /// It has the host and the path, and may have a credential.
    pub url: &'a str,
    /// Pairs of a name and a value.
    pub headers: H,
    /// Empty if it is a stream.
    pub body: &'a [u8],
    /// In place of the default key.
    pub key: Option<&'a str>,
    /// In place of the estimate.
    pub cost: Option<Cost>,
}

#[derive(Clone)]
pub(super) struct Call {
    pub upstream: Upstream,
    pub route: Route,
    /// For each [`Unit`]. Those in tokens are all 0, or none is.
    pub costs: [u64; 4],
    /// The same, and those under the app's own limit, by their counters' labels.
    pub by_label: Arc<Cost>,
    pub options: WaitOptions,
    pub retries_left: u32,
}

impl Call {
    pub(super) fn new(upstream: &Upstream, route: Route, cost: &Cost, options: WaitOptions) -> Result<Self> {
        let shared = &*upstream.0;
        let (mut stated, mut by_label) = ([None; 4], Vec::new());
        let unit_named = |name: &str| Unit::ALL.iter().position(|unit| letters(unit.name()).eq(letters(name)));
        match cost {
            Cost::Default => {}
            Cost::Each(tokens) => stated[Unit::Tokens as usize] = Some(range::units("cost", 0, *tokens)?),
            Cost::ByPolicy(named) => {
                for (name, units) in named {
                    match unit_named(name) {
                        Some(unit) => stated[unit] = Some(range::units("cost", 0, *units)?),
                        None if shared.given.iter().any(|it| *it.label == **name) => {
                            by_label.push((name.clone(), *units))
                        }
                        None => return Err(unknown_cost(name)),
                    }
                }
            }
        }
        let [requests, tokens, input, output] = stated;
        let tokens = tokens.or(input.or(output).map(|_| input.unwrap_or(0) + output.unwrap_or(0)));
        let input = input.or(tokens.map(|tokens| tokens.saturating_sub(output.unwrap_or(0))));
        let stated = [requests, tokens, input, tokens.map(|_| output.unwrap_or(0))];
        let given = shared.given.iter().filter_map(|it| Some((it.label.to_string(), stated[unit_named(&it.label)?]?)));
        by_label.extend(given);
        for (label, units) in &mut by_label {
            // A call that is larger than the app's own limit takes all of that.
            let policy = shared.given.iter().find(|it| *it.label == **label);
            *units = policy.map_or(*units, |it| it.quota().capacity.max(1).min(*units));
        }

        // A cost of 0 would pass a provider that has nothing left.
        let mut costs = stated.map(|units| units.map_or(0, |units| units.clamp(1, u32::MAX.into())));
        costs[0] = costs[0].max(1);
        let own = shared.counters.allowances.iter().zip(costs).filter(|(_, units)| *units > 1);
        by_label.extend(own.map(|(counter, units)| (counter.label.to_string(), units)));
        let options = options.timeout(options.timeout.or(shared.options.timeout));
        let (by_label, retries_left) = (Arc::new(Cost::ByPolicy(by_label)), shared.options.retries);
        Ok(Self { upstream: upstream.clone(), route, costs, by_label, options, retries_left })
    }

    pub(super) fn of_request<H: IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>>(
        upstream: &Upstream,
        Outgoing { url, headers, body, key, cost }: Outgoing<'_, H>,
        options: WaitOptions,
    ) -> Result<Self> {
        let (host, path, query) = parts_of(url);
        let body = if key.is_some() && cost.is_some() { Body::default() } else { Body::read(body) };
        let base = key.map(keys::given).or_else(|| {
            let credentials = request::credentials(headers, query);
            upstream.keys().make(&host, &credentials, body.model.as_deref(), upstream.now())
        });
        let base = base.unwrap_or_else(|| {
            let cure = "further ones share their host's limit. If credentials change with each call, give it a `key`";
            upstream.warn(Warning::ManyKeys, format_args!("{MOST_KEYS} keys are in use, so {cure}"));
            keys::shortened(&host, 64)
        });
        Self::new(upstream, Route::new(base, Some(path)), &cost.unwrap_or(body.cost), options)
    }

    pub(super) fn limiter(&self) -> &Limiter {
        &self.upstream.0.limiters[usize::from(self.costs[Unit::Tokens as usize] > 0)]
    }

    /// The key that it is to wait for now.
    pub(super) fn key(&self) -> String {
        self.upstream.keys().current(&self.route, self.upstream.now())
    }

    pub(super) fn begin_hold(&self, key: &str) -> Result<Wait<Hold>> {
        let (shared, name) = (&*self.upstream.0, self.upstream.name());
        let key = if shared.given.is_empty() {
            Key::from(key)
        } else {
            let whose =
                if shared.options.limits_each_key { format!("{name}/{}", self.route.base) } else { name.to_owned() };
            let keys = self.limiter().stack.iter().map(|counter| {
                let is_given = shared.given.iter().any(|given| Arc::ptr_eq(given, counter));
                (counter.label.to_string(), if is_given { whose.clone() } else { key.to_owned() })
            });
            Key::ByPolicy(keys.collect())
        };
        self.limiter().begin_turn(&key, &self.by_label, &self.options)
    }

    /// The timeout is for all its waits together.
    pub(super) fn after_waiting(self, waited: Micros) -> Self {
        let left = self.options.timeout.map(|timeout| timeout.saturating_sub(Duration::from_micros(waited)));
        Self { options: self.options.timeout(left), ..self }
    }
}

fn unknown_cost(name: &str) -> Error {
    let units = Unit::ALL.map(Unit::name).join(", ");
    Error::config(format!("cost names {}, which is none of {units}, nor a policy of the limit", quote(name)))
}

/// The host, the path and the query. The host has its port unless that is the usual one, and never a user or a password.
fn parts_of(url: &str) -> (String, &str, &str) {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let rest = rest.split('#').next().unwrap_or_default();
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let host = authority.rsplit('@').next().unwrap_or_default();
    let usual_port = if scheme.eq_ignore_ascii_case("https") { ":443" } else { ":80" };
    (host.strip_suffix(usual_port).unwrap_or(host).to_ascii_lowercase(), path, query)
}
