//! The global rule and the routes, each with counters of its own.

use std::collections::HashMap;

use super::document::{Document, RouteBlock};
use super::policy::{self, Defaults};
use super::scope::Scope;
use super::value::Located;
use super::words::PATH_TYPES;
use crate::base::error::Result;
use crate::base::text::{choose, quote};
use crate::http::gate::rules::{GLOBAL, Route};
use crate::http::routing::route::Pattern;
use crate::limit::stack::{Draft, Stack};
use crate::policy::definition::Policy;
use crate::policy::fields::Methods;

/// For all the regexes and patterns of a config. A few characters can compile to megabytes.
const MOST_COMPILED_MEBIBYTES: usize = 64;

pub(super) fn read(top: &Scope<'_>, document: &Document, base: &str) -> Result<(Stack, Vec<Route>)> {
    let global_policies = policy::read(top, document.rate_limit.as_ref(), None)?.unwrap_or_default();
    let global = document.rate_limit.as_ref().filter(|blocks| blocks.items.len() == 1).map(|blocks| &blocks.items[0]);

    let (mut routes, mut stacks, mut compiled_bytes) = (Vec::new(), Vec::new(), 0);
    let mut decided = HashMap::<_, Vec<Methods>>::new();
    for (index, block) in
        document.routes.iter().flatten().enumerate().filter_map(|(index, block)| Some((index, block.as_ref()?)))
    {
        let name = block.name.as_ref().filter(|name| !name.is_blank()).map(|name| name.text().trim());
        let mut scope = top.within(format_args!("routes[{index}]"));
        if let Some(known_as) = name.or(block.path.as_ref().map(|path| path.text())) {
            scope.place += &format!(" ({})", quote(known_as));
        }
        let policies = match policy::read(&scope, block.rate_limit.as_ref(), Some(Defaults { route: block, global }))? {
            Some(policies) if policies.is_empty() => {
                warn_of_idle_fields(&scope, block);
                continue;
            }
            policies => policies.unwrap_or_default(),
        };
        let route = route(&scope, block, name, &policies)?;
        let line = block.path.as_ref().map_or(0, Located::line);
        compiled_bytes += route.pattern.compiled_bytes();
        if compiled_bytes > MOST_COMPILED_MEBIBYTES << 20 {
            let problem = format!(
                "the paths up to this one compile to over {MOST_COMPILED_MEBIBYTES} MiB; use fewer regexes, or fewer \
                 counted repeats such as {{100}}"
            );
            return Err(scope.error(line, problem));
        }
        if policies.iter().any(|policy| !policy.methods.overlaps(&route.methods)) {
            scope.warn(line, "a policy never applies, as the route's methods exclude all of its own");
        }
        if !base.is_empty()
            && route.pattern.as_str().strip_prefix(base).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        {
            scope.warn(line, "the path starts with baseuri, which is stripped before routes are matched");
        }
        if !route.pattern.is_regex() && [" /", ",/"].iter().any(|sign| route.pattern.as_str().contains(sign)) {
            scope.warn(line, "the path is read as one path; methods have a field, and each path needs a route");
        }
        let earlier = decided.entry(route.pattern.meaning()).or_default();
        if let Some(methods) = decides_for(&route, &policies) {
            if earlier.contains(&methods) {
                scope.warn(line, "this route never applies, as an earlier one has the same path and methods");
                continue;
            }
            earlier.push(methods);
        }
        routes.push(route);
        stacks.push(policies);
    }
    if global_policies.is_empty() && stacks.iter().all(Vec::is_empty) {
        top.warn(0, "no rate_limit is enabled, so nothing is limited");
    }

    let rules = routes.iter().map(|route| Some((&*route.name, route.pattern.as_str()))).chain([Some((GLOBAL, ""))]);
    let drafts = rules.zip(stacks.into_iter().chain([global_policies]));
    let stacks =
        Draft::finish_all(drafts.map(|(rule, policies)| Draft { rule, policies, ..Draft::default() }).collect());
    let mut stacks = stacks.map_err(|error| top.error(0, error))?;
    let global = stacks.pop().unwrap_or_default();
    Ok((global, routes.into_iter().zip(stacks).map(|(route, stack)| Route { stack, ..route }).collect()))
}

/// For a route with no policy in force, whose own fields then do nothing.
fn warn_of_idle_fields(scope: &Scope<'_>, block: &RouteBlock) {
    let scalars = [&block.exempt, &block.cost, &block.max_delay].into_iter().flatten().map(Located::line);
    if let Some(line) = scalars.chain(block.exempt_networks.as_ref().map(Located::line)).min() {
        scope.warn(line, "this route takes no part, as its rate_limit has neither `enable: true` nor `exempt: true`");
    }
}

/// The route, as yet without its stack.
fn route(scope: &Scope<'_>, block: &RouteBlock, name: Option<&str>, policies: &[Policy]) -> Result<Route> {
    let first_block = block.rate_limit.as_ref().and_then(|blocks| blocks.items.first());
    let line = first_block.map_or(0, Located::line);
    let path =
        block.path.as_ref().filter(|path| !path.is_blank()).ok_or_else(|| scope.error(line, "path is missing"))?;
    let is_regex = scope.read(&block.path_type, |word| match word.is_blank() {
        true => Ok(false),
        false => choose("path_type", word.text(), &PATH_TYPES),
    })?;
    let read = if is_regex == Some(true) { Pattern::regex } else { Pattern::path };
    let pattern = read(path.text().trim()).map_err(|error| scope.error(path.line(), error))?;
    if let Some(max_delay) = &block.max_delay
        && policies.iter().all(|policy| policy.max_delay.is_none())
    {
        return Err(scope.error(max_delay.line(), "max_delay needs a leaky-bucket"));
    }
    // An exempt block has no policy to carry its methods.
    let exempt_block = first_block.filter(|_| policies.is_empty());
    let methods =
        exempt_block.map(|block| &block.methods).filter(|methods| methods.is_some()).unwrap_or(&block.methods);
    let methods = scope.read(methods, |methods| Methods::parse(&methods.value.items))?.unwrap_or_default();
    Ok(Route { name: name.unwrap_or(pattern.as_str()).to_owned(), pattern, methods, stack: Stack::new() })
}

/// The methods for which the route has the last word, if that is plain to see.
fn decides_for(route: &Route, policies: &[Policy]) -> Option<Methods> {
    let methods = policies.first().map_or(&route.methods, |first| &first.methods);
    let is_plain = (route.methods.is_all() || route.methods == *methods)
        && policies.iter().all(|policy| !policy.shadow && policy.methods == *methods);
    is_plain.then(|| methods.clone())
}
