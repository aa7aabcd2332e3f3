//! A duration is refused, or is a number that spaces and capitals do not change.
#![no_main]

use ratewell::Policy;
use ratewell::bridge::parse_seconds;
use ratewell::parse_duration;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(seconds) = parse_seconds("window", text) else { return };
    assert!(seconds.is_finite());
    assert_eq!(
        parse_seconds("window", &format!(" {}\t", text.to_ascii_uppercase().replace('M', "m"))).unwrap(),
        seconds
    );
    let _ = parse_duration("window", text).and_then(|window| Policy::token_bucket(1, window));
});
