//! A rate string is refused, or makes policies that work and that read back as themselves.
#![no_main]

use ratewell::{IntoPolicies, Limiter};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for policy in text.into_policies().unwrap_or_default() {
        let shown = policy.to_string();
        let again = shown.trim_start_matches("fixed-window ").into_policies().unwrap();
        assert_eq!(again[0].to_string(), shown);
        Limiter::new(policy).unwrap();
    }
});
