//! Any forwarded text gives a canonical key, and nothing left of the client or from a stranger changes it.
#![no_main]

use ratewell::{KeyBy, PeerSource, Request, TrustedProxies, extract_key};

fn key(peer: &str, forwarded: &[u8]) -> String {
    let request = Request::new("GET", "/").peer(peer).header("X-Forwarded-For", forwarded);
    extract_key(&request, &KeyBy::Ip, Some(TrustedProxies::private())).unwrap()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let found = key("10.0.0.1", bytes);
    let address = found.strip_prefix("ip:").unwrap().trim_end_matches("/64");
    address.parse::<std::net::IpAddr>().unwrap();
    assert!(key(address, b"") == found || address == "64:ff9b::");
    assert_eq!(key("10.0.0.1", &[bytes, b",8.8.8.8"].concat()), "ip:8.8.8.8");
    assert_eq!(key("8.8.8.8", bytes), "ip:8.8.8.8");
    key(&String::from_utf8_lossy(bytes), b"");

    // An ASGI server that trusts everybody makes the leftmost entry the peer, decoded as Latin-1.
    let chain = [bytes, b",8.8.8.8"].concat();
    let leftmost: String = bytes.iter().take_while(|&&byte| byte != b',').map(|&byte| char::from(byte)).collect();
    let request = Request::new("GET", "/").peer(leftmost.trim()).header("X-Forwarded-For", &chain);
    let found = extract_key(&request.peer_source(PeerSource::Asgi { has_port: false }), &KeyBy::Ip, None).unwrap();
    assert!(found == "ip:8.8.8.8" || found == "ip:unknown");
});
