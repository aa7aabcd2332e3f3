//! A gate's rules as plain values.

use std::time::Duration;

use crate::http::gate::Gate;
use crate::http::gate::response::HeaderStyle;
use crate::http::gate::rules::{Route, Rules};
use crate::limit::outage::OnStoreError;
use crate::policy::fields::KeyBy;
use crate::store::counter::Counter;

/// The rules of a gate, from [`Gate::describe`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RulesSummary {
    /// The policies for requests that no route decides on.
    pub global: Vec<PolicySummary>,
    /// In the config's order.
    pub routes: Vec<RouteSummary>,
    /// A config's `baseuri`, or else empty.
    pub base_path: String,
    /// What has been set for finding a client's address, each by its name and as a config spells it.
    pub client_settings: Vec<(&'static str, String)>,
    /// The same for all the settings of the `ratewell` block, also those that have their defaults.
    pub settings: Vec<(&'static str, String)>,
}

/// One route of a config.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RouteSummary {
    /// Its `name`, or else its path.
    pub name: String,
    /// A prefix, or a regex.
    pub path: String,
    /// Which of the two the path is.
    pub is_regex: bool,
    /// The methods that it decides on. Empty stands for all.
    pub methods: Vec<String>,
    /// Empty if the route is exempt.
    pub policies: Vec<PolicySummary>,
}

/// One policy in force.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PolicySummary {
    /// What decisions and metrics call it.
    pub name: String,
    /// The id of its counter, with which its keys in Redis end.
    pub counter: String,
    /// As a config spells it, such as `token-bucket`.
    pub algorithm: &'static str,
    /// The units for each window.
    pub limit: u64,
    /// For a calendar, the usual length of its unit.
    pub window: Duration,
    /// The most that can be in use at once: a token bucket's burst, and otherwise the limit.
    pub capacity: u64,
    /// The units that a request takes.
    pub cost: u64,
    /// What tells its clients apart.
    pub key_by: KeyBy,
    /// The methods that it is for. Empty stands for all.
    pub methods: Vec<String>,
    /// Whether it only counts.
    pub shadow: bool,
    /// The whole policy in a few words, such as `fixed-window 5/minute, blocks for 1h`.
    pub summary: String,
}

impl Gate {
    /// The rules in force.
    ///
    /// ```
    /// let rules = ratewell::Gate::new("10/second; 1000/day")?.describe();
    /// assert_eq!(rules.global[1].summary, "fixed-window 1000/day");
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    pub fn describe(&self) -> RulesSummary {
        let rules = self.rules();
        RulesSummary {
            global: rules.global.iter().map(|counter| PolicySummary::of(counter)).collect(),
            routes: rules.routes.iter().map(RouteSummary::of).collect(),
            base_path: rules.router.base.clone(),
            client_settings: rules.client_ip.settings(),
            settings: settings(&rules),
        }
    }
}

impl RouteSummary {
    fn of(route: &Route) -> Self {
        let policies: Vec<_> = route.stack.iter().map(|counter| PolicySummary::of(counter)).collect();
        let mut methods = route.methods.names();
        if !policies.is_empty() && policies.iter().all(|policy| !policy.methods.is_empty()) {
            methods = policies.iter().flat_map(|policy| policy.methods.clone()).collect();
            methods.sort();
            methods.dedup();
        }
        let (path, is_regex) = (route.pattern.as_str().to_owned(), route.pattern.is_regex());
        Self { name: route.name.clone(), path, is_regex, methods, policies }
    }
}

impl PolicySummary {
    pub(super) fn of(counter: &Counter) -> Self {
        let (policy, quota) = (&counter.policy, counter.quota());
        Self {
            name: counter.label.to_string(),
            counter: counter.id.to_string(),
            algorithm: quota.algorithm.name(),
            limit: quota.limit,
            window: Duration::from_micros(quota.window),
            capacity: quota.capacity,
            cost: policy.cost,
            key_by: policy.key_by.clone().filter(|_| !counter.is_ceiling()).unwrap_or_default(),
            methods: policy.methods.names(),
            shadow: policy.shadow,
            summary: policy.to_string(),
        }
    }
}

fn settings(rules: &Rules) -> Vec<(&'static str, String)> {
    fn word<T: PartialEq>(words: &[(&str, T)], value: T) -> String {
        words.iter().filter(|(_, meaning)| *meaning == value).map(|(word, _)| *word).collect()
    }
    let given = rules.client_ip.settings();
    let or_none = |name| (name, given.iter().find(|(it, _)| *it == name).map_or("none", |(_, value)| value).to_owned());
    vec![
        or_none("trusted_proxies"),
        or_none("client_ip_header"),
        ("ipv6_prefix", rules.client_ip.ipv6_prefix.to_string()),
        ("on_store_error", word(&OnStoreError::WORDS, rules.engine.on_store_error)),
        ("header_style", word(&HeaderStyle::WORDS, rules.header_style)),
        ("show_keys", rules.show_keys.to_string()),
    ]
}
