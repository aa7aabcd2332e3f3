//! No text of a client's changes who a proxy says that it is: not before the proxy's element, nor quoted in it.
#![no_main]

use std::net::IpAddr;
use std::sync::LazyLock;

use ratewell::{Gate, Request};

const HEADERS: [&str; 2] = ["Forwarded", "CloudFront-Viewer-Address"];
static GATES: LazyLock<[Gate; 2]> = LazyLock::new(|| {
    HEADERS.map(|name| Gate::from_yaml(&format!("rate_limit: 1/s\nratewell: {{client_ip_header: {name}}}")).unwrap())
});

fn key(header: usize, value: &[u8]) -> String {
    let request = Request::new("GET", "/").peer("10.0.0.1").header(HEADERS[header], value);
    GATES[header].explain(&request).unwrap().remove(0).key.unwrap()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (forwarded, cloudfront) = (|value: &[u8]| key(0, value), |value: &[u8]| key(1, value));
    for found in [forwarded(bytes), cloudfront(bytes)] {
        found.strip_prefix("ip:").unwrap().trim_end_matches("/64").parse::<IpAddr>().unwrap();
    }
    assert_eq!(forwarded(&[bytes, b", for=8.8.8.8"].concat()), "ip:8.8.8.8");
    let host = bytes.escape_ascii();
    assert_eq!(forwarded(format!("for=8.8.8.8;host=\"{host}\"").as_bytes()), "ip:8.8.8.8");
    assert_eq!(forwarded(format!("host=\"{host}\";for=\"8.8.8.8:80\"").as_bytes()), "ip:8.8.8.8");
    assert_eq!(cloudfront(&[bytes, b",8.8.8.8:443"].concat()), "ip:8.8.8.8");
});
