//! Any forwarded text gives a canonical key, and nothing left of the client or from a stranger changes it.
#![no_main]

use ratewell::{KeyBy, Request, extract_key};

fn key(peer: &str, forwarded: &[u8]) -> String {
    extract_key(&Request::new("GET", "/").peer(peer).header("X-Forwarded-For", forwarded), &KeyBy::Ip, None).unwrap()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let found = key("10.0.0.1", bytes);
    let address = found.strip_prefix("ip:").unwrap().trim_end_matches("/64");
    address.parse::<std::net::IpAddr>().unwrap();
    assert!(key(address, b"") == found || address == "64:ff9b::");
    assert_eq!(key("10.0.0.1", &[bytes, b",8.8.8.8"].concat()), "ip:8.8.8.8");
    assert_eq!(key("8.8.8.8", bytes), "ip:8.8.8.8");
    key(&String::from_utf8_lossy(bytes), b"");
});
