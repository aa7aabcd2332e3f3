//! Which rule and which key a request gets, and why.

use super::describe::PolicySummary;
use crate::base::error::Result;
use crate::http::client::identity::Client;
use crate::http::gate::Gate;
use crate::http::gate::overrides::{GlobalRule, Overrides};
use crate::http::gate::rules::GLOBAL;
use crate::http::request::Request;
use crate::store::operation::Operations;

/// One policy that a request meets, or one route that exempts it. From [`Gate::explain`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The route's name, or `global`.
    pub rule: String,
    /// Why that rule applies, for a person to read.
    pub why_rule: String,
    /// `None` if the route is exempt.
    pub policy: Option<PolicySummary>,
    /// The key that the request counts under. `None` if the route or the client is exempt.
    pub key: Option<String>,
    /// Where the key comes from, for a person to read.
    pub why_key: String,
}

impl Gate {
    /// Which rules and keys `request` gets, and why. It charges nothing. Empty if no rule applies.
    ///
    /// ```
    /// use ratewell::{Gate, Request};
    ///
    /// let explained = Gate::new("100/minute")?.explain(&Request::new("GET", "/").peer("203.0.113.7"))?;
    /// assert_eq!(explained[0].key.as_deref(), Some("ip:203.0.113.7"));
    /// assert_eq!(explained[0].why_key, "the peer's address");
    /// # Ok::<(), ratewell::Error>(())
    /// ```
    ///
    /// # Errors
    /// Whatever a check of the request would fail with.
    pub fn explain(&self, request: &Request<'_>) -> Result<Vec<Explanation>> {
        let rules = self.rules();
        let mut exempt = Vec::new();
        let matches = rules.matches(request, &rules.global, |route| exempt.push(route));
        exempt.dedup();
        let mut operations = Operations::new();
        rules.add_takes(request, &Overrides::default(), GlobalRule::Applies, &mut operations)?;
        let about = |route: Option<usize>| {
            let (rule, why_rule) = match route.map(|index| &rules.routes[index]) {
                None => (GLOBAL.to_owned(), "no route decides on this path and method".to_owned()),
                Some(route) => (route.name.clone(), route.pattern.describe()),
            };
            Explanation { rule, why_rule, policy: None, key: None, why_key: String::new() }
        };
        let limited = matches.into_iter().map(|(route, counter)| {
            let own = operations.iter().find(|operation| operation.counter.fingerprint() == counter.fingerprint());
            Explanation {
                policy: Some(PolicySummary::of(counter)),
                key: own.map(|operation| operation.key.to_string()),
                why_key: Client::new(&rules.client_ip, request).describe_key(&counter.policy),
                ..about(route)
            }
        });
        Ok(exempt.into_iter().map(|route| about(Some(route))).chain(limited).collect())
    }
}
