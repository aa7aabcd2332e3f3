//! Configs as people write them, and as they get them wrong.

use std::path::Path;
use std::time::SystemTime;

use ratewell::{ConfigValue, Gate, GateOptions, GateSource, Overrides, Policy};
use serde_json::json;

use crate::gate::{admitted, gate_on, get, rule};
use crate::support::{Redis, clock, config_error, eventually, secs};

const CLEAN: &str =
    "rate_limit:\n  enable: true\n  algorithm: fixed-window\n  key_type: apikey\n  limit: 100\n  window: 60\n";

fn from_bytes(bytes: &[u8]) -> ratewell::Result<Gate> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Gate::from_file(&file)
}

#[test]
fn what_people_type_means_the_same() {
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        CLEAN.replace("fixed-window", "Fixed_Window").replace("apikey", "API-Key"),
        CLEAN.replace("100", "\"100\"").replace("60", "1m").replace("true", "yes"),
        CLEAN.replace("100", "100.0").replace("60", "'60 seconds'").replace("true", "On"),
        CLEAN.replace("rate_limit", "rate-limit"),
        CLEAN.replace("60", "minute") + "  methods: ALL\nroutes: {}\ncache: []\nratewell: ''\n---\n",
        CLEAN.replace(' ', "\u{a0}"),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        format!(
            "---\n{CLEAN}  burst:\n  headers:\n  message: ''\ncache:\nratewell: {{}}\nroutes:\n  -\n  - path: /a\n    rate_limit:\n...\n"
        ),
        format!(
            "shared: &shared\n{}rate_limit:\n  <<: *shared\n  limit: 100\n",
            CLEAN.replace("rate_limit:\n", "").replace("100", "1")
        ),
        format!(
            "port: 8080\nbackend: {{service: [1, .inf]}}\ncache: {{engine: memory, host: ''}}\nroutes: [{{path: '(', path_type: regex}}]\n{CLEAN}"
        ),
    ];
    for bytes in texts.iter().map(String::as_bytes).chain([&*utf16]) {
        let context = String::from_utf8_lossy(bytes);
        let gate = from_bytes(bytes).unwrap_or_else(|error| panic!("{error} in {context}"));
        let with_key = |key| {
            gate.check(&get("/").header("X-API-Key", key)).decision().map(|it| (it.remaining(), it.reset_after()))
        };
        assert_eq!([with_key("a"), with_key("b")], [Some((99, secs(60))); 2], "{context}");
        assert_eq!(gate.warnings(), [""; 0], "{context}");
    }
}

#[test]
fn the_gateways_leniencies_each_warn() {
    let leniencies = [
        (CLEAN.replace("100", "0"), "line 5: rate_limit: this policy is skipped, as its limit", 200),
        (CLEAN.replace("60", "-1"), "line 6: rate_limit: this policy is skipped, as its window", 200),
        (CLEAN.replace("  enable: true\n", "") + "routes: [{path: /a, rate_limit: 1/s}]", "no `enable: true`", 200),
        (CLEAN.replace("fixed-window", "magic") + "  burst: 7", "using token-bucket", 7),
        (CLEAN.replace("apikey", "cookie"), "using ip", 100),
        (CLEAN.replace("apikey", "header"), "no key_header", 100),
        (
            CLEAN.to_owned() + "routes: [{path: '/{a}', rate_limit: 1/s}, {path: /:b, rate_limit: 2/s}]",
            "never applies",
            100,
        ),
        (
            CLEAN.to_owned()
                + "routes: [{path: /, rate_limit: {enable: true, limit: 3}}, {path: /, rate_limit: {enable: true}}]",
            "never applies",
            3,
        ),
        (CLEAN.to_owned() + "  methods: [POTS]", "POTS is not", 200),
        (CLEAN.to_owned() + "routes: [{path: /, exempt: true}]", "takes no part", 100),
        (
            CLEAN.to_owned() + "routes: [{path: /, methods: POST, rate_limit: {enable: y, methods: GET}}]",
            "exclude",
            100,
        ),
        (CLEAN.to_owned() + "baseuri: /api\nroutes: [{path: /api/a, rate_limit: {enable: y}}]", "baseuri", 100),
        ("rate_limit: {enable: false}".to_owned(), "nothing is limited", 200),
        ("rate_limit: 0/minute".to_owned(), "this policy is skipped", 200),
    ];
    for (yaml, warning, expected) in leniencies {
        let gate = gate_on(&yaml, &clock());
        assert!(gate.warnings()[0].contains(warning), "{:?}", gate.warnings());
        assert_eq!(admitted(&gate, &get("/")), expected, "{yaml}");
    }
}

#[test]
fn a_key_that_is_misspelled_or_misplaced_is_named_with_its_cure() {
    let route = |field: &str| json!({"routes": [{"path": "/a", "rate_limit": "1/s"}, {"path": "/b", field: "1"}]});
    for (mut config, expected) in [
        (route("limit"), "routes[1]: limit is ignored; it belongs under the route's rate_limit"),
        (route("Rate-Limits"), "routes[1]: Rate-Limits is ignored; if it is meant for Ratewell, write rate_limit"),
        (route("rate_limiting"), "write rate_limit"),
        (route("method"), "write methods"),
        (json!({"route": [{"path": "/a"}]}), "write routes"),
        (json!({"limit": 5}), "limit is ignored; it belongs under rate_limit"),
        (json!({"trustedProxies": 1}), "trustedProxies is ignored; the settings under ratewell are"),
        (json!({"shadow": true}), "shadow is ignored; it belongs under rate_limit"),
        (json!({"rules": []}), "write routes"),
        (route("rate"), "routes[1]: rate is ignored; a route has no such field"),
        (json!({"routes": [{"path": "POST /a", "rate_limit": "1/s"}]}), "is read as one path"),
        (json!({"cache": {"url": "redis://127.0.0.1", "port": 6380}}), "port is ignored"),
        (json!({"redis_url": "redis://:hunter2@db"}), "write cache"),
        (json!({"cache": {"uri": "redis://:hunter2@db"}}), "cache: uri is ignored; the fields here are url, host"),
        (json!({"cache": {"host": "127.0.0.1", "tls": true}}), "cache: tls is ignored"),
        (json!({"cache": {"host": "127.0.0.1", "password hunter": null}}), "cache: a key is ignored"),
        (json!({"cache": {"port": 6379}}), "no url or host, so Redis is not used"),
    ] {
        config["rate_limit"] = "5/minute".into();
        for gate in [Gate::from_yaml(&config.to_string()), from_value(config)] {
            let [warning] = &gate.unwrap().warnings()[..] else { panic!("{expected}") };
            assert!(warning.contains(expected) && !warning.contains("hunter"), "{warning}");
        }
    }
    let gateways = "version: v1\nport: 80\nhost: h\nlimits: &x {limit: 1}\ncache: {engine: redis, prefix: p}\nrate_limit: 1/s\n\
        routes: [{path: /a, host: h, post: 1, backend: {limit: 1}}]";
    assert_eq!(Gate::from_yaml(gateways).unwrap().warnings(), [""; 0]);
}

#[test]
fn routes_for_other_methods_both_apply_though_they_share_a_block() {
    let gate = Gate::from_yaml(
        "block: &block {enable: true, limit: 2, window: 60, methods: [GET, POST]}
routes:
  - {name: write, path: /a, methods: POST, rate_limit: *block}
  - {name: read, path: /a, methods: GET, rate_limit: *block}",
    );
    let gate = gate.unwrap();
    assert_eq!((admitted(&gate, &get("/a")), gate.warnings()), (2, vec![]));
}

#[test]
fn errors_name_the_line_the_place_and_the_field() {
    let route = |fields: &str| {
        format!("routes:\n  - name: login\n    path: /login\n    rate_limit:\n      enable: true\n      {fields}\n")
    };
    let errors = [
        (route("limt: 5"), "line 6: routes[0].rate_limit.limt: unknown field `limt`"),
        (route("window: 5"), "line 5: routes[0] (\"login\").rate_limit: limit is missing"),
        (CLEAN.replace("100", "lots") + "ratewell: {proxies: 1}", "line 7: ratewell.proxies: unknown field"),
        (CLEAN.replace("100", "lots"), "line 5: rate_limit: limit must be a whole number"),
        (CLEAN.replace("100", "1,000"), "limit must be a whole number"),
        (CLEAN.replace("100", "1.000"), "limit must be a whole number"),
        (CLEAN.replace("100", "2.5"), "limit must be a whole number"),
        (CLEAN.replace("100", "true"), "limit must be a whole number"),
        (CLEAN.replace("100", "99999999999999999999999"), "10^12"),
        (CLEAN.replace("100", "[1]"), "line 5: rate_limit.limit: "),
        (CLEAN.replace("60", "soon"), "line 6: rate_limit: window must be"),
        (CLEAN.replace("60", &format!("-{}y", "9".repeat(300))), "window must be"),
        (CLEAN.replace("60", "1M"), "minutes or months"),
        ("\nroutes: {login: {path: /login}}".to_owned(), "routes: expected a list"),
        ("{windowMs: 60000, limit: 2}".to_owned(), "goes under rate_limit"),
        ("cache: redis://db".to_owned(), "cache: expected a block of fields"),
        (CLEAN.replace("60", ".nan"), "window must be"),
        (CLEAN.replace("true", "maybe"), "line 2: rate_limit: enable must be true or false"),
        (CLEAN.to_owned() + "  limit: 5", "duplicate"),
        (CLEAN.to_owned() + "  headers: {X-A: \"a\\nb\"}", "line 7: rate_limit: headers"),
        (CLEAN.to_owned() + "  max_delay: 1", "leaky-bucket"),
        (CLEAN.to_owned() + "  success: [200]", "count: failures"),
        (CLEAN.to_owned() + "  count: failures\n  success: [2xy]", "line 8: rate_limit: success"),
        (CLEAN.to_owned() + "  address_ceiling: 0", "line 7: rate_limit: address_ceiling"),
        (CLEAN.to_owned() + "  address_ceiling: many", "a whole number or false"),
        (CLEAN.to_owned() + "  lease: 30", "line 7: rate_limit: lease needs a concurrent"),
        (CLEAN.replace("fixed-window", "concurrent"), "line 6: rate_limit: a concurrent policy has no window"),
        (CLEAN.replace("fixed-window", "sliding-log").replace("100", "10001"), "at most 10,000"),
        (CLEAN.to_owned() + "  timezone: UTC", "align: true"),
        (CLEAN.to_owned() + "  exempt: true", "exempt is for a route"),
        (CLEAN.replace("fixed-window", "calendar"), "day, week, month"),
        ("\nrate_limit: 100/moment".to_owned(), "line 2: rate_limit: rate \"100/moment\""),
        ("rate_limit: 100".to_owned(), "a rate such as 100/minute"),
        (
            format!("{CLEAN}cache:\n  url: ${{RATEWELL_UNSET}}"),
            "line 8: cache: the environment variable RATEWELL_UNSET is not",
        ),
        (
            "rate_limit: [{enable: y, limit: 1, window: 1}, {enable: y, limit: 2, window: 1}]".to_owned(),
            "give each a name",
        ),
        ("routes: [{rate_limit: {exempt: true}}]".to_owned(), "path is missing"),
        (
            "routes: [{path: '(', path_type: regex, rate_limit: {exempt: true}}]".to_owned(),
            "not a valid regex: unclosed group",
        ),
        ("ratewell: {on_store_error: raise}".to_owned(), "local, allow, deny"),
        ("ratewell: {trusted_proxies: [nginx]}".to_owned(), "trusted_proxies: \"nginx\""),
        ("cache: {host: db, port: 70000}".to_owned(), "cache: port"),
        ("just words".to_owned(), "line 1: "),
        ("a: [".to_owned(), "line 1: "),
    ];
    for (yaml, expected) in errors {
        let message = config_error(Gate::from_yaml(&yaml));
        assert!(message.contains(expected), "{message}\nlacks {expected}");
    }
    assert!(config_error(from_bytes(b"a: 1\nmessage: \xe9")).contains("line 2: this is not UTF-8"));
    assert!(config_error(Gate::from_file("no-such.yaml")).contains("no-such.yaml: cannot be read"));
}

#[test]
fn errors_do_not_show_passwords() {
    let configs = [
        "cache:\n  password: hunter2: x",
        "cache:\n  password: [hunter2]",
        "cache: redis://:hunter2@db",
        "cache: {url: 'redis:/:hunter2@db'}",
        "cache: {host: 'hunter2@db'}",
        "cache:\n  password: *hunter2",
        "cache:\n  password: !hunter2 {a: b}",
        "redis://:hunter2@db",
    ];
    for yaml in configs {
        let message = config_error(Gate::from_yaml(yaml));
        assert!(!message.contains("hunter2"), "{message}");
    }
}

fn from_value(json: serde_json::Value) -> ratewell::Result<Gate> {
    fn value(json: serde_json::Value) -> ConfigValue {
        match json {
            serde_json::Value::Null => ConfigValue::Null,
            serde_json::Value::String(text) => text.into(),
            serde_json::Value::Array(items) => ConfigValue::List(items.into_iter().map(value).collect()),
            serde_json::Value::Object(fields) => fields.into_iter().map(|(name, json)| (name, value(json))).collect(),
            scalar => scalar.to_string().into(),
        }
    }
    Gate::with_options(GateSource::Value(value(json)), GateOptions::default())
}

#[test]
fn a_mapping_means_what_the_file_does_and_keeps_its_text() {
    let message = "null\u{85}\u{2028}\u{a0}: *x";
    let policy = json!({"enable": true, "limit": 2, "window": "1m", "burst": null, "message": message, "methods": ["GET", null]});
    let routes = json!([null, {"path": "/a", "rate_limit": [policy]}]);
    let gate = from_value(json!({"routes": routes, "cache": {}, "ratewell": {"trusted_proxies": 1}, "other": [[{}]]}))
        .unwrap();
    assert_eq!(admitted(&gate, &get("/a")), 2);
    assert_eq!(gate.check(&get("/a")).body(), message);
    let errors = [
        (json!({"routes": [{"rate_limit": {"limt": 1}}]}), "routes[0].rate_limit.limt: unknown field `limt`"),
        (json!({"rate_limit": {"enable": true, "limit": [1]}}), "rate_limit.limit: invalid type"),
        (
            json!({"rate_limit": {"enable": true, "limit": 1.5, "window": 1}}),
            "rate_limit: limit must be a whole number",
        ),
        (json!({"routes": [["name", "/path"]]}), "routes[0]: expected a block"),
        (json!({"cache": "redis://:hunter2@db"}), "cache: expected a block"),
        (json!("redis://:hunter2@db"), "expected a block"),
    ];
    for (json, expected) in errors {
        let message = config_error(from_value(json));
        assert!(message.starts_with(expected) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn huge_files_and_alias_bombs_are_refused() {
    assert!(config_error(from_bytes(&vec![b'#'; (4 << 20) + 1])).contains("4 MiB"));
    let levels =
        (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 10].join(", ")));
    let bomb = format!("a0: &a0 x\n{}", levels.collect::<String>());
    assert!(config_error(Gate::from_yaml(&bomb)).contains("alias"));
    config_error(Gate::from_yaml(&format!("a: {}", "[".repeat(100_000))));
}

#[test]
fn regexes_that_are_huge_only_together_are_refused() {
    let route = |number| format!("- {{path: '^/{number}(a{{100}}){{100}}', path_type: regex, rate_limit: 1/s}}\n");
    let message = config_error(Gate::from_yaml(&format!("routes:\n{}", (0..5000).map(route).collect::<String>())));
    assert!(message.contains("compile to over 64 MiB"), "{message}");
}

#[test]
fn ten_thousand_routes_may_share_one_block() {
    let routes: String =
        (0..10_000).map(|route| format!("  - {{path: /r{route}, rate_limit: {{<<: *a, limit: 2}}}}\n")).collect();
    let gate =
        Gate::from_yaml(&format!("rate_limit: &a {{enable: true, limit: 5, window: 60}}\nroutes:\n{routes}")).unwrap();
    assert_eq!(rule(&gate, &get("/r9999/x")), "/r9999");
}

#[test]
fn sliding_aligned_and_calendar_windows() {
    let reset_after = |fields: &str| {
        let gate = gate_on(&format!("rate_limit: {{enable: true, limit: 5, {fields}}}"), &clock());
        gate.check(&get("/")).decision().unwrap().reset_after().as_secs()
    };
    // The clock stands at 08:00 UTC on 15 January.
    assert_eq!(reset_after("algorithm: sliding-window, window: 1m"), 120);
    assert_eq!(reset_after("algorithm: fixed-window, window: 1d, align: true, timezone: Asia/Seoul"), 7 * 3600);
    assert_eq!(reset_after("algorithm: calendar, window: month, timezone: UTC"), 16 * 86_400 + 16 * 3600);
}

#[test]
fn a_reload_keeps_the_usage_and_a_bad_file_keeps_the_rules() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, CLEAN.replace("100", "3")).unwrap();
    let gate = Gate::from_file(&file).unwrap();
    assert_eq!(admitted(&gate, &get("/")), 3);
    std::fs::write(&file, CLEAN.replace("100", "lots")).unwrap();
    config_error(gate.reload());
    assert_eq!(admitted(&gate, &get("/")), 0);
    std::fs::write(&file, CLEAN.replace("100", "5")).unwrap();
    gate.reload().unwrap();
    assert_eq!(admitted(&gate, &get("/")), 2);
    config_error(Gate::from_yaml(CLEAN).unwrap().reload());
}

#[test]
fn a_plan_is_made_afresh_for_the_store_that_a_reload_brings() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let redis = Redis::start();
    std::fs::write(&file, CLEAN).unwrap();
    let gate = Gate::from_file(&file).unwrap();
    let check = || {
        let plan = gate.plan("2/hour").unwrap();
        gate.check_with(&get("/"), &Overrides { plan: Some(&plan), ..Overrides::default() }).unwrap().allowed()
    };
    assert_eq!([(); 3].map(|()| check()), [true, true, false]);
    std::fs::write(&file, format!("{CLEAN}cache: {{url: '{}'}}", redis.url)).unwrap();
    gate.reload().unwrap();
    assert_eq!([(); 3].map(|()| check()), [true, true, false]);
}

fn watching(path: &Path) -> Gate {
    let options = GateOptions { watch: true, ..GateOptions::default() };
    Gate::with_options(GateSource::File(path.to_owned()), options).unwrap()
}

fn await_rule(gate: &Gate, name: &str) {
    eventually(|| rule(gate, &get("/")) == name);
}

#[test]
fn a_watched_file_is_followed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, CLEAN).unwrap();
    let gate = watching(file.path());
    std::fs::write(&file, CLEAN.to_owned() + "  name: renamed").unwrap();
    file.as_file().set_modified(SystemTime::now() - secs(5)).unwrap();
    await_rule(&gate, "renamed");
}

#[cfg(unix)]
#[test]
fn a_watched_link_is_followed_to_a_file_of_the_same_time_and_length() {
    let folder = tempfile::tempdir().unwrap();
    let deploy = |name: &str| {
        let (file, link) = (folder.path().join(name), folder.path().join("next"));
        std::fs::write(&file, format!("{CLEAN}  name: {name}")).unwrap();
        std::fs::File::open(&file).unwrap().set_modified(SystemTime::UNIX_EPOCH + secs(1)).unwrap();
        std::os::unix::fs::symlink(file, &link).unwrap();
        std::fs::rename(link, folder.path().join("current")).unwrap();
    };
    deploy("old");
    let gate = watching(&folder.path().join("current"));
    deploy("new");
    await_rule(&gate, "new");
}

#[test]
fn a_blank_port_or_database_is_the_default() {
    let gate = Gate::from_yaml("rate_limit: 1/s\ncache: {host: 127.0.0.1, port: '', db: ''}").unwrap();
    assert_eq!(format!("{:?}", gate.store()), "RedisStore(redis://127.0.0.1:6379)");
}

#[test]
fn variables_are_read_under_cache() {
    let store =
        |cache: &str| format!("{:?}", Gate::from_yaml(&format!("rate_limit: 1/s\ncache:\n  {cache}")).unwrap().store());
    assert_eq!(
        store("host: ${RATEWELL_UNSET:-127.0.0.1}\n  port: ${RATEWELL_UNSET:-7}"),
        "RedisStore(redis://127.0.0.1:7)"
    );
    assert!(!store("url: ${RATEWELL_UNSET:-}").contains("Redis"));
}

#[test]
fn a_rate_is_an_enabled_fixed_window() {
    let gate = gate_on(
        "rate_limit: 3/minute
routes:
  - {path: /two, rate_limit: '100/second; 4/day'}
  - {path: /list, rate_limit: [100r/s, {enable: true, limit: 5, window: 1h}]}
  - {path: /inherits, rate_limit: {enable: true, limit: 6}}",
        &clock(),
    );
    assert_eq!(["/", "/two", "/list", "/inherits"].map(|path| admitted(&gate, &get(path))), [3, 4, 5, 6]);
    assert_eq!(gate.check(&get("/")).decision().unwrap().retry_after(), Some(secs(60)));
    assert_eq!(gate.warnings(), [""; 0]);
}

#[test]
fn a_config_with_neither_a_rate_nor_an_enable_is_refused() {
    let configs = [
        "",
        "# to do\n",
        "---\n",
        "{}",
        "rate_limit:",
        "rate_limit: ''",
        "rate_limit: {limit: 5, window: 60}",
        "rate_limits: 5/s",
    ];
    for yaml in configs {
        assert!(config_error(from_bytes(yaml.as_bytes())).contains("limits nothing"), "{yaml}");
    }
    assert!(config_error(from_value(json!({}))).contains("limits nothing"));
}

#[test]
fn slots_logs_and_status_classes_read_as_in_code() {
    let shown = |fields: &str| {
        let yaml =
            format!("rate_limit: 9/minute\nroutes: [{{path: /, rate_limit: {{enable: true, limit: 4, {fields}}}}}]");
        gate_on(&yaml, &clock()).explain(&get("/")).unwrap().remove(0).policy.unwrap().summary
    };
    let slots = Policy::concurrent(4).unwrap();
    assert_eq!(shown("algorithm: concurrent"), slots.to_string());
    assert_eq!(shown("algorithm: Concurrent, lease: 2m"), slots.lease(secs(120)).unwrap().to_string());
    assert_eq!(shown("algorithm: sliding_log"), Policy::sliding_log(4, secs(60)).unwrap().to_string());

    let gate = gate_on(&(CLEAN.replace("100", "1") + "  count: failures\n  success: [2xx, 304, 401-403]"), &clock());
    let is_admitted = |status| {
        let request = get("/").header("X-API-Key", "k");
        let verdict = gate.check(&request);
        verdict.settle(status, None).unwrap();
        verdict.allowed()
    };
    assert_eq!([200, 299, 304, 402, 404, 200].map(is_admitted), [true, true, true, true, true, false]);
}
