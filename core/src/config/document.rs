//! The shape of a config file. The JSON Schema is made from these types, comments included.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use regex::{Captures, Regex};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_ignored::Path;
use serde_saphyr::{Spanned, UserMessageFormatter};

#[cfg(feature = "schema")]
use super::forms::*;
use super::mapping::{ConfigValue, ValueReader};
use super::scope::Origin;
use super::value::{Located, Scalar, Words, block_or_empty, list_or_empty, present_items};
use crate::base::error::{Error, Result};
use crate::policy::rate::parse_rates;

type List = Spanned<Words>;

/// Declares a block whose fields are all optional, each with the type that the schema shows for it.
macro_rules! block {
    ($(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty as $shown:literal,)* }) => {
        #[derive(Default, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        $(#[$meta])*
        pub(crate) struct $name {
            $($(#[$field_meta])* #[serde(default)] #[cfg_attr(feature = "schema", schemars(with = $shown))] pub(super) $field: Option<$type>,)*
        }

        impl $name {
            pub(super) const FIELDS: &[&str] = &[$(stringify!($field)),*];
        }
    };
}

block! {
    /// Ratewell's config. It may be a go-zoox API Gateway's, whose other keys are ignored.
    #[cfg_attr(feature = "schema", schemars(title = "Ratewell config"))]
    Document {
        /// The Redis to count in. Without it, counters stay on this host. Its values may have ${VAR}.
        #[serde(deserialize_with = "block_or_empty")]
        cache: Cache as "Option<Cache>",
        /// Stripped from a request's path before routes are matched.
        baseuri: Scalar as "Option<String>",
        /// The policy, or stack of policies, for requests that match no route.
        #[serde(alias = "rate-limit", alias = "ratelimit", alias = "rateLimit")]
        rate_limit: RateLimit as "Option<Either<Either<Rate, PolicyBlock>, Vec<Either<Rate, PolicyBlock>>>>",
        /// It belongs under rate_limit, and is read here only to say so.
        #[serde(alias = "max")]
        #[cfg_attr(feature = "schema", schemars(skip))]
        limit: IgnoredAny as "Option<Whole>",
        /// Paths with policies of their own.
        #[serde(deserialize_with = "list_or_empty")]
        routes: Vec<Option<RouteBlock>> as "Option<Vec<RouteBlock>>",
        /// Ratewell's own settings.
        #[serde(deserialize_with = "block_or_empty")]
        ratewell: Settings as "Option<Settings>",
    }
}

block! {
    Cache {
        /// A redis://, rediss://, unix://, redis+cluster:// or redis+sentinel:// URL. It replaces host and port.
        url: Scalar as "Option<String>",
        /// The Redis server's name or address.
        host: Scalar as "Option<String>",
        /// 6379 by default.
        port: Scalar as "Option<Either<Whole, Variable>>",
        /// The ACL user.
        username: Scalar as "Option<String>",
        /// The password.
        password: Scalar as "Option<Either<String, u64>>",
        /// The database's number.
        db: Scalar as "Option<Either<Whole, Variable>>",
        /// What every key starts with; "ratewell:" by default.
        prefix: Scalar as "Option<String>",
        /// The longest that a request waits for Redis; 0.25 s by default.
        timeout: Scalar as "Option<Seconds>",
    }
}

block! {
    RouteBlock {
        /// Names the route's counters and metrics. The path does if there is no name.
        name: Scalar as "Option<String>",
        /// A prefix of whole segments, which may have parameters such as {id} and wildcards; or a regex.
        path: Scalar as "Option<String>",
        /// How to read the path; prefix by default.
        path_type: Scalar as "Option<PathTypeWord>",
        /// The HTTP methods that the route is for. Others get the next matching rule.
        methods: List as "Option<Either<Vec<String>, String>>",
        /// It belongs under rate_limit, and is read here only to say so.
        #[cfg_attr(feature = "schema", schemars(skip))]
        exempt: Scalar as "Option<Flag>",
        /// What a request costs, for the policies that do not say.
        cost: Scalar as "Option<Whole>",
        /// Clients that are not limited here, for the policies that do not say.
        exempt_networks: List as "Option<Either<Vec<String>, String>>",
        /// The longest that a request is held, for the leaky buckets that do not say.
        max_delay: Scalar as "Option<Seconds>",
        /// The route's policy, or stack of policies, in place of the global one.
        #[serde(alias = "rate-limit", alias = "ratelimit", alias = "rateLimit")]
        rate_limit: RateLimit as "Option<Either<Either<Rate, PolicyBlock>, Vec<Either<Rate, PolicyBlock>>>>",
    }
}

block! {
    #[serde(deny_unknown_fields)]
    PolicyBlock {
        /// The policy is off unless this is true.
        enable: Scalar as "Option<Flag>",
        /// Lifts all limits from the route. It needs no other field.
        exempt: Scalar as "Option<Flag>",
        /// Names the policy's counters. Policies of one name, algorithm and window share them.
        name: Scalar as "Option<String>",
        /// token-bucket by default.
        algorithm: Scalar as "Option<AlgorithmWord>",
        /// How many in a window, or at once. A route inherits the global one.
        limit: Scalar as "Option<Whole>",
        /// Seconds or a duration such as 1m; for a calendar, day, week or month. A route inherits the global one.
        window: Scalar as "Option<Seconds>",
        /// For concurrent: how long a slot outlives a holder that has died; 30 s by default.
        lease: Scalar as "Option<Seconds>",
        /// A token bucket's capacity; the limit by default.
        burst: Scalar as "Option<Whole>",
        /// Ends a fixed window on the local clock's round times.
        align: Scalar as "Option<Flag>",
        /// The zone of an aligned or calendar window, such as Asia/Seoul; the system's by default.
        timezone: Scalar as "Option<String>",
        /// What tells clients apart; ip by default.
        key_type: Scalar as "Option<KeyTypeWord>",
        /// The header's name, for key_type header.
        key_header: Scalar as "Option<String>",
        /// For a key that the request carries: how many keys' worth one address may use; 10 by default. false lifts it.
        address_ceiling: Scalar as "Option<Either<Whole, Flag>>",
        /// The body of a 429.
        message: Scalar as "Option<String>",
        /// Headers to add to a 429.
        headers: BTreeMap<String, Option<Scalar>> as "Option<BTreeMap<String, Either<String, Either<f64, bool>>>>",
        /// The HTTP methods that the policy is for.
        methods: List as "Option<Either<Vec<String>, String>>",
        /// What a request costs; 1 by default.
        cost: Scalar as "Option<Whole>",
        /// Clients that the policy does not limit, such as 10.0.0.0/8.
        exempt_networks: List as "Option<Either<Vec<String>, String>>",
        /// Makes a leaky bucket hold each request for its turn, and refuse one that would wait longer.
        max_delay: Scalar as "Option<Seconds>",
        /// Which requests count; all by default.
        count: Scalar as "Option<CountWord>",
        /// With count failures: the statuses that are refunded, such as 204, 2xx or 200-399.
        success: List as "Option<Either<Vec<Statuses>, Statuses>>",
        /// Locks a key out for this long once it goes over.
        block_for: Scalar as "Option<Seconds>",
        /// Counts and reports what the policy would refuse, and refuses nothing.
        shadow: Scalar as "Option<Flag>",
        /// Lets each process take a busy key's units from Redis in batches. For a fixed window or a calendar.
        prefetch: Scalar as "Option<Flag>",
    }
}

block! {
    #[serde(deny_unknown_fields)]
    Settings {
        /// Whose forwarding headers are believed: private, networks, unix, or a number of hops. By default, nobody's.
        trusted_proxies: List as "Option<Either<Vec<String>, Either<u64, String>>>",
        /// The header with the client's address, in place of X-Forwarded-For and X-Real-IP.
        client_ip_header: Scalar as "Option<String>",
        /// How many bits of an IPv6 address make one client; 64 by default.
        ipv6_prefix: Scalar as "Option<Whole>",
        /// What happens while Redis is down; local by default.
        on_store_error: Scalar as "Option<OnStoreErrorWord>",
        /// Which headers describe the limit; x-ratelimit by default.
        header_style: Scalar as "Option<HeaderStyleWord>",
        /// Whether `top` shows the app's keys as it gave them, which stores the text of the busy ones; false by default.
        show_keys: Scalar as "Option<Flag>",
    }
}

impl Located for PolicyBlock {
    fn line(&self) -> u64 {
        let fields = [&self.enable, &self.exempt, &self.name, &self.algorithm, &self.limit, &self.window];
        fields.into_iter().flatten().map(Located::line).min().unwrap_or(0)
    }
}

/// One block, a rate string, or a list of those.
#[derive(Default)]
pub(crate) struct RateLimit {
    pub items: Vec<PolicyBlock>,
    pub is_list: bool,
}

impl<'de> Deserialize<'de> for RateLimit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for RateLimit {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a rate such as 100/minute, a block of fields such as enable, limit and window, or a list")
    }

    /// A rate is a fixed window, as the same text is in code.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        let blocks = parse_rates(text).map_err(E::custom)?.into_iter().map(|(limit, window)| PolicyBlock {
            enable: Some(Scalar::implied(true)),
            algorithm: Some(Scalar::implied("fixed-window")),
            limit: Some(Scalar::implied(limit)),
            window: Some(Scalar::implied(window.as_secs_f64())),
            ..PolicyBlock::default()
        });
        Ok(Self { items: blocks.collect(), is_list: false })
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self, A::Error> {
        Ok(Self { items: vec![PolicyBlock::deserialize(MapAccessDeserializer::new(fields))?], is_list: false })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        let entries: Vec<Self> = present_items(items)?;
        Ok(Self { items: entries.into_iter().flat_map(|entry| entry.items).collect(), is_list: true })
    }
}

impl Document {
    /// Whether some policy says that it is on or off.
    pub(super) fn has_enable(&self) -> bool {
        let of_routes = self.routes.iter().flatten().flatten().filter_map(|route| route.rate_limit.as_ref());
        self.rate_limit.iter().chain(of_routes).flat_map(|blocks| &blocks.items).any(|block| block.enable.is_some())
    }

    /// `ignored` hears of each key that is no field.
    pub(super) fn parse(text: &str, origin: Origin<'_>, ignored: impl FnMut(Path<'_>)) -> Result<Self> {
        // The parser's other budgets stop an alias bomb. These would stop a long list of routes that share one block.
        let mut budget = serde_saphyr::Budget::default();
        budget.enforce_alias_anchor_ratio = false;
        budget.max_merge_keys = budget.max_aliases;
        // A snippet of the file could show a password.
        let options = serde_saphyr::options! { with_snippet: false, budget: Some(budget) };
        let text = with_plain_spaces(text.trim_end().strip_suffix("\n---").unwrap_or(text));
        let mut track = serde_path_to_error::Track::new();
        let document = serde_saphyr::with_deserializer_from_str_with_options(&text, options, |deserializer| {
            serde_ignored::deserialize::<_, _, Option<Self>>(
                serde_path_to_error::Deserializer::new(deserializer, &mut track),
                ignored,
            )
        });
        document.map(Option::unwrap_or_default).map_err(|error| {
            let line = error.location().map_or(0, |location| location.line());
            Error::config(origin.describe(line, &place_of(&track.path()), problem_of(&error)))
        })
    }

    pub(super) fn of_value(value: &ConfigValue, mut ignored: impl FnMut(Path<'_>)) -> Result<Self> {
        let reader = serde_ignored::Deserializer::new(ValueReader(value), &mut ignored);
        let document = serde_path_to_error::deserialize::<_, Option<Self>>(reader);
        document.map(Option::unwrap_or_default).map_err(|error| {
            Error::config(Origin::Mapping.describe(
                0,
                &place_of(error.path()),
                one_short_line(&error.inner().to_string()),
            ))
        })
    }
}

/// Text pasted from a web page has no-break spaces, which YAML takes for letters. In a line's
/// indentation and after its key, they can only mean spaces.
fn with_plain_spaces(text: &str) -> Cow<'_, str> {
    if !text.contains('\u{a0}') {
        return Cow::Borrowed(text);
    }
    let structure = Regex::new(r"(?m)^[-\u{a0} ]*(?:[\w<-]+:[\u{a0} ]*)?").expect("a valid regex");
    structure.replace_all(text, |found: &Captures<'_>| found[0].replace('\u{a0}', " "))
}

/// The path without the steps that `Spanned` adds to it.
fn place_of(path: &serde_path_to_error::Path) -> String {
    path.to_string().replace(".value", "").replace(".?", "").trim_matches(['.', '?']).escape_debug().to_string()
}

fn problem_of(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::MessageFormatter;
    let problem = one_short_line(&UserMessageFormatter.format_message(error.original_error()));
    match error.budget_breach() {
        Some(_) => format!("the YAML is too deep, or its aliases expand too far ({problem})"),
        None => problem,
    }
}

fn one_short_line(problem: &str) -> String {
    problem[..problem.floor_char_boundary(500)].replace(char::is_control, " ")
}
