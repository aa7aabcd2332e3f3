//! What the blocks under one `rate_limit` mean.

use super::document::{PolicyBlock, RateLimit, RouteBlock};
use super::scope::Scope;
use super::value::{Located, Scalar};
use super::words::{ALGORITHMS, COUNTS};
use crate::algorithm::Algorithm;
use crate::base::error::{Error, Result};
use crate::base::range;
use crate::base::text::{choose, quote};
use crate::policy::definition::Policy;
use crate::policy::duration::parse_seconds;
use crate::policy::fields::KeyBy;

/// What a route's blocks fall back on.
#[derive(Clone, Copy)]
pub(super) struct Defaults<'a> {
    pub route: &'a RouteBlock,
    /// The global block, if there is just one.
    pub global: Option<&'a PolicyBlock>,
}

/// `None` if it makes its route exempt, and no policies if no block is in force.
pub(super) fn read(
    scope: &Scope<'_>,
    rate_limit: Option<&RateLimit>,
    defaults: Option<Defaults<'_>>,
) -> Result<Option<Vec<Policy>>> {
    let mut policies = Vec::new();
    let Some(rate_limit) = rate_limit else { return Ok(Some(policies)) };
    for (index, block) in rate_limit.items.iter().enumerate() {
        let scope =
            &scope.within(if rate_limit.is_list { format!("rate_limit[{index}]") } else { "rate_limit".to_owned() });
        let line = block.line();
        let enable = scope.read(&block.enable, |enable| enable.flag("enable"))?;
        if scope.read(&block.exempt, |exempt| exempt.flag("exempt"))? == Some(true) && enable != Some(false) {
            if defaults.is_none() || rate_limit.items.len() > 1 {
                return Err(scope.error(line, "exempt is for a route, and must be its only policy"));
            }
            return Ok(None);
        }
        match enable {
            Some(true) => policies.extend(Reader { scope, block, defaults, line }.policy()?),
            None if block.has_substance() => scope.warn(line, "this policy is off, as it has no `enable: true`"),
            _ => {}
        }
    }
    Ok(Some(policies))
}

impl PolicyBlock {
    fn has_substance(&self) -> bool {
        [&self.limit, &self.window, &self.algorithm, &self.key_type, &self.burst, &self.shadow]
            .iter()
            .any(|field| field.is_some())
    }
}

/// A number, or a flag for whether there is one at all.
fn address_ceiling(policy: Policy, field: &Scalar) -> Result<Policy> {
    const NAME: &str = "address_ceiling";
    match (field.number(NAME), field.flag(NAME)) {
        (Ok(_), _) => policy.address_ceiling(Some(field.whole(NAME, 1)?)),
        (_, Ok(true)) => Ok(policy),
        (_, Ok(false)) => policy.address_ceiling(None),
        _ => Err(Error::config(format!("{NAME} must be a whole number or false, not {}", quote(field.text())))),
    }
}

struct Reader<'a> {
    scope: &'a Scope<'a>,
    block: &'a PolicyBlock,
    defaults: Option<Defaults<'a>>,
    line: u64,
}

impl Reader<'_> {
    /// `None` if the gateway's rules say to skip it.
    fn policy(&self) -> Result<Option<Policy>> {
        let Self { scope, block, .. } = *self;
        let Some(mut policy) = self.quota()? else { return Ok(None) };
        let route = self.defaults.map(|defaults| defaults.route);
        let is_leaky = policy.quota.algorithm == Algorithm::LeakyBucket;

        policy = self
            .apply(policy, block.burst.as_ref(), |policy, burst| policy.burst(range::burst(burst.number("burst")?)?))?;
        policy = self.apply(policy, block.name.as_ref(), |policy, name| policy.named(name.text().trim()))?;
        policy = self.apply(policy, block.message.as_ref(), |policy, message| Ok(policy.message(message.text())))?;
        policy =
            self.apply(policy, block.shadow.as_ref(), |policy, shadow| Ok(policy.shadow(shadow.flag("shadow")?)))?;
        policy =
            self.apply(policy, block.block_for.as_ref(), |policy, span| policy.block_for(span.duration("block_for")?))?;
        policy = self.apply(policy, block.prefetch.as_ref(), |policy, prefetch| {
            if prefetch.flag("prefetch")? { policy.prefetch() } else { Ok(policy) }
        })?;
        policy = self.apply(policy, block.lease.as_ref(), |policy, lease| policy.lease(lease.duration("lease")?))?;
        policy = self.apply(policy, block.address_ceiling.as_ref(), address_ceiling)?;
        let cost = block.cost.as_ref().or(route.and_then(|route| route.cost.as_ref()));
        policy = self.apply(policy, cost, |policy, cost| policy.cost(cost.whole("cost", 0)?))?;
        let methods = block.methods.as_ref().or(route.and_then(|route| route.methods.as_ref()));
        policy = self.apply(policy, methods, |policy, methods| policy.methods(&methods.value.items))?;
        let networks = block.exempt_networks.as_ref().or(route.and_then(|route| route.exempt_networks.as_ref()));
        policy = self.apply(policy, networks, |policy, networks| policy.exempt_networks(&networks.value.items))?;
        let max_delay =
            block.max_delay.as_ref().or(route.filter(|_| is_leaky).and_then(|route| route.max_delay.as_ref()));
        policy = self.apply(policy, max_delay, |policy, longest| policy.max_delay(longest.duration("max_delay")?))?;
        for (name, value) in block.headers.iter().flatten() {
            let added = policy.headers([(name, value.as_ref().map_or("", Scalar::text))]);
            policy = added.map_err(|error| scope.error(value.as_ref().map_or(self.line, Located::line), error))?;
        }
        policy = self.counting(policy)?;
        policy.key_by = self.key_by()?;
        if let Some((methods, method)) = methods.zip(policy.methods.unusual()) {
            scope.warn(methods.line(), format_args!("{method} is not a standard HTTP method"));
        }
        if policy.cost > policy.quota.capacity {
            scope.warn(self.line, format_args!("a cost of {} never fits, so every request is refused", policy.cost));
        }
        Ok(Some(policy))
    }

    fn apply<F: Located>(
        &self,
        policy: Policy,
        field: Option<&F>,
        apply: impl FnOnce(Policy, &F) -> Result<Policy>,
    ) -> Result<Policy> {
        match field {
            Some(field) => apply(policy, field).map_err(|error| self.scope.error(field.line(), error)),
            None => Ok(policy),
        }
    }

    fn quota(&self) -> Result<Option<Policy>> {
        let Self { scope, block, .. } = *self;
        let limit = self.required("limit", |block| &block.limit)?;
        let at = |field: &Scalar| {
            let line = field.line();
            move |error| scope.error(line, error)
        };
        let algorithm = block.algorithm.as_ref().filter(|word| !word.is_blank()).map_or(ALGORITHMS[0].1, |word| {
            choose("algorithm", word.text(), &ALGORITHMS).unwrap_or_else(|error| {
                scope.warn(word.line(), format_args!("{error}; using token-bucket"));
                ALGORITHMS[0].1
            })
        });
        let window = match (algorithm, &block.window) {
            (Some(Algorithm::Concurrent), Some(window)) => {
                return Err(scope.error(window.line(), "a concurrent policy has no window; its slots have a lease"));
            }
            (Some(Algorithm::Concurrent), None) => None,
            _ => Some(self.required("window", |block| &block.window)?),
        };
        let count = limit.number("limit").map_err(at(limit))?;
        let seconds = window
            .filter(|_| algorithm.is_some())
            .map(|window| parse_seconds("window", window.text()).map_err(at(window)));
        let seconds = seconds.transpose()?;
        let is_empty_window = seconds.is_some_and(|seconds| seconds <= 0.0);
        if let Some((name, field)) = (count <= 0.0)
            .then_some(("limit", limit))
            .or(window.filter(|_| is_empty_window).map(|window| ("window", window)))
        {
            scope.warn(field.line(), format_args!("this policy is skipped, as its {name} is not above 0"));
            return Ok(None);
        }
        let count = range::whole("limit", 1, count).map_err(at(limit))?;
        let policy = match (algorithm.zip(seconds), window) {
            (Some((algorithm, seconds)), _) => {
                range::seconds("window", seconds).and_then(|window| Policy::new(algorithm, count, window))
            }
            (None, Some(unit)) => unit.text().parse().and_then(|unit| Policy::calendar(count, unit, None)),
            (None, None) => Policy::concurrent(count),
        };
        let policy = policy.map_err(at(window.unwrap_or(limit)))?;

        let timezone = block.timezone.as_ref().filter(|zone| !zone.is_blank());
        match (scope.read(&block.align, |align| align.flag("align"))?.unwrap_or(false) || algorithm.is_none(), timezone)
        {
            (true, _) => policy
                .align(timezone.map(Scalar::text))
                .map(Some)
                .map_err(at(timezone.or(block.align.as_ref()).or(window).unwrap_or(limit))),
            (false, Some(zone)) if block.align.is_none() => {
                Err(scope.error(zone.line(), "timezone needs `align: true`, or the calendar algorithm"))
            }
            (false, _) => Ok(Some(policy)),
        }
    }

    /// The block's own field, or else the global block's.
    fn required(&self, name: &str, field: impl Fn(&PolicyBlock) -> &Option<Scalar>) -> Result<&Scalar> {
        let inherited = self.defaults.and_then(|defaults| defaults.global).and_then(|global| field(global).as_ref());
        field(self.block).as_ref().or(inherited).ok_or_else(|| {
            let hint = if self.defaults.is_some() { ", and there is no single global one to inherit" } else { "" };
            self.scope.error(self.line, format_args!("{name} is missing{hint}"))
        })
    }

    fn key_by(&self) -> Result<Option<KeyBy>> {
        let Self { scope, block, .. } = *self;
        let header = block.key_header.as_ref().filter(|header| !header.is_blank());
        let Some(key_type) = block.key_type.as_ref().filter(|word| !word.is_blank()) else {
            if let Some(header) = header {
                scope.warn(header.line(), "key_header is ignored without `key_type: header`");
            }
            return Ok(None);
        };
        match choose("key_type", key_type.text(), &KeyBy::WORDS) {
            Ok(KeyBy::Header(_)) if header.is_none() => {
                scope.warn(key_type.line(), "key_type header has no key_header; using ip")
            }
            Ok(KeyBy::Header(_)) => {
                return scope.read(&block.key_header, |header| KeyBy::parse("header", Some(header.text())));
            }
            Ok(other) => return Ok(Some(other)),
            Err(error) => scope.warn(key_type.line(), format_args!("{error}; using ip")),
        }
        Ok(Some(KeyBy::Ip))
    }

    fn counting(&self, policy: Policy) -> Result<Policy> {
        let Self { scope, block, .. } = *self;
        let failures_only = scope.read(&block.count, |count| choose("count", count.text(), &COUNTS))?;
        match (failures_only.unwrap_or(false), &block.success) {
            (true, None) => policy.count_failures([]),
            (true, Some(success)) => {
                self.apply(policy, Some(success), |policy, success| policy.success(&success.value.items))
            }
            (false, Some(success)) => Err(scope.error(success.line(), "success needs `count: failures`")),
            (false, None) => Ok(policy),
        }
    }
}
