//! No URL panics, and no password shows in an error or a description. A store connects only when it is used.
#![no_main]

use ratewell::RedisStore;

/// Made at run time, so that the fuzzer does not find it among the program's strings.
fn secret() -> String {
    format!("s{}", std::process::id() as u64 * 1_000_003 + 7_654_321_987)
}

fn shown(url: &str) -> String {
    RedisStore::new(url).map_or_else(|error| error.to_string(), |store| format!("{store:?}"))
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    shown(text);
    let secret = secret();
    if text.contains(&secret) {
        return;
    }
    // Whatever a password holds, once it is escaped it changes nothing else.
    if text.len() <= 2000 {
        let escaped: String = text.bytes().map(|byte| format!("%{byte:02X}")).collect();
        assert_eq!(shown(&format!("redis://user:x{escaped}@127.0.0.1/3")), shown("redis://user:x@127.0.0.1/3"));
    }
    for scheme in ["redis", "redis+cluster", "redis+sentinel"] {
        let path = if scheme.ends_with("sentinel") { "/main" } else { "" };
        for password in [format!("{secret}{text}"), format!("{text}{secret}")] {
            assert!(!shown(&format!("{scheme}://user:{password}@127.0.0.1{path}")).contains(&secret));
            assert!(!shown(&format!("{scheme}://127.0.0.1{path}?password={password}")).contains(&secret));
        }
    }
});
