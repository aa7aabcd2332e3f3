//! Nothing after a route's prefix escapes its rule, and only paths under an exempt route go unlimited.
#![no_main]

use std::sync::LazyLock;

use ratewell::{Gate, PathCase, Request};

// A cost that never fits, so that no state builds up between runs.
const CONFIG: &str = "
rate_limit: {enable: true, limit: 1000000000000, window: 1}
routes:
  - {path: /login, rate_limit: {enable: true, limit: 1, cost: 2}}
  - {path: /café/İ, rate_limit: {enable: true}}
  - {path: '^/item/[0-9]+$', path_type: regex, rate_limit: {enable: true}}
  - {path: /open, rate_limit: {exempt: true}}
";
static GATE: LazyLock<Gate> = LazyLock::new(|| Gate::from_yaml(CONFIG).unwrap());

libfuzzer_sys::fuzz_target!(|path: &str| {
    let login = format!("/login/{path}");
    for case in [PathCase::Sensitive, PathCase::Insensitive, PathCase::Either] {
        let plain = |path| Request::new("GET", path).path_case(case);
        assert!(!GATE.check(&plain(&login)).allowed() && !GATE.check(&plain(&login).encoded_path()).allowed());
        let is_open = path.split('/').find(|segment| !segment.is_empty()).is_some_and(|it| it.to_lowercase() == "open");
        for request in [plain(path), plain(path).encoded_path()] {
            assert!(GATE.check(&request).decision().is_some() || is_open);
        }
    }
});
