//! A rate string is refused, or makes policies that work and that read back as themselves. What stands beside
//! a rate does not change it.
#![no_main]

use ratewell::{IntoPolicies, Limiter, Policy};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for policy in text.into_policies().unwrap_or_default() {
        let shown = policy.to_string();
        let again = shown.trim_start_matches("fixed-window ").into_policies().unwrap();
        assert_eq!(again[0].to_string(), shown);
        Limiter::new(policy).unwrap();
    }
    if let (Ok(once), Ok(twice)) = (text.into_policies(), format!("{text};{text}").into_policies()) {
        let shown = |policies: &[Policy]| policies.iter().map(Policy::to_string).collect::<Vec<_>>();
        assert_eq!(shown(&twice), [shown(&once), shown(&once)].concat());
    }
});
