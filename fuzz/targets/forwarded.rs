//! No text of a client's changes who a proxy says that it is: not before the proxy's element, nor quoted in it.
#![no_main]

use ratewell::{Gate, Request};

fn key(name: &str, value: &[u8]) -> String {
    let gate = Gate::from_yaml(&format!("rate_limit: 1/s\nratewell: {{client_ip_header: {name}}}")).unwrap();
    gate.explain(&Request::new("GET", "/").peer("10.0.0.1").header(name, value)).unwrap().remove(0).key.unwrap()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    key("Forwarded", bytes);
    key("CloudFront-Viewer-Address", bytes);
    assert_eq!(key("Forwarded", &[bytes, b", for=8.8.8.8"].concat()), "ip:8.8.8.8");
    let host = bytes.escape_ascii();
    assert_eq!(key("Forwarded", format!("for=8.8.8.8;host=\"{host}\"").as_bytes()), "ip:8.8.8.8");
    assert_eq!(key("CloudFront-Viewer-Address", &[bytes, b",8.8.8.8:443"].concat()), "ip:8.8.8.8");
});
