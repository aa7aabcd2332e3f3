//! Who a request is counted as.

use ratewell::{Gate, KeyBy, Overrides, PeerSource, Request, Selection, TrustedProxies, extract_key};

use crate::gate::{admitted, gate, get};
use crate::support::config_error;

const CLIENT: &str = "203.0.113.7";
const FORWARDED_FOR: &str = "X-Forwarded-For";
const REAL_IP: &str = "X-Real-IP";
const FROM_HEADER: PeerSource = PeerSource::Asgi { has_port: false };
const WITH_PORT: PeerSource = PeerSource::Asgi { has_port: true };

type Headers<'a> = &'a [(&'a str, &'a str)];

fn from<'a>(peer: &'a str, headers: Headers<'a>) -> Request<'a> {
    headers.iter().fold(get("/").peer(peer), |request, (name, value)| request.header(*name, *value))
}

/// The address that `request` is counted under, with these settings under `ratewell`.
fn address(settings: &str, request: &Request<'_>) -> String {
    let gate = gate(&format!("rate_limit: {{enable: true, limit: 1, window: 60}}\nratewell: {{{settings}}}"));
    gate.explain(request).unwrap().remove(0).key.unwrap().strip_prefix("ip:").unwrap().to_owned()
}

#[test]
fn by_default_no_header_is_believed() {
    for name in [FORWARDED_FOR, REAL_IP, "CF-Connecting-IP", "Fly-Client-IP"] {
        for peer in ["127.0.0.1", "10.0.0.1", CLIENT] {
            for source in [PeerSource::Socket, PeerSource::Resolved, WITH_PORT, FROM_HEADER] {
                assert_eq!(address("", &from(peer, &[(name, "192.0.2.1")]).peer_source(source)), peer);
            }
        }
        assert_eq!(address("", &Request::new("GET", "/").header(name, "192.0.2.1")), "unknown");
    }
}

/// Its row in the manual, its peer, what it appends to `X-Forwarded-For`, and the header that it sets.
type Platform<'a> = (&'a str, &'a str, Option<&'a str>, Option<(&'a str, &'a str)>);

const PLATFORMS: [Platform<'_>; 9] = [
    ("nginx, Caddy, Traefik, a Kubernetes ingress", "127.0.0.1", Some(CLIENT), None),
    ("nginx that sets only `X-Real-IP`", "127.0.0.1", None, Some((REAL_IP, CLIENT))),
    ("AWS ALB, Heroku", "10.1.2.3", Some(CLIENT), None),
    ("Google Cloud's load balancer", "35.191.4.4", Some("203.0.113.7,198.51.100.1"), None),
    ("Fly", "172.16.0.2", Some("203.0.113.7, 198.51.100.1"), Some(("Fly-Client-IP", CLIENT))),
    ("Render", "10.1.2.3", Some("203.0.113.7, 198.51.100.1, 10.9.9.9"), None),
    ("Cloudflare", "198.51.100.1", Some(CLIENT), Some(("CF-Connecting-IP", CLIENT))),
    ("CloudFront", "198.51.100.1", Some(CLIENT), Some(("CloudFront-Viewer-Address", "203.0.113.7:46532"))),
    ("A proxy that sets RFC 7239's `Forwarded`", "10.1.2.3", None, Some(("Forwarded", "for=203.0.113.7;proto=https"))),
];

#[test]
fn the_manuals_setting_finds_the_client_on_each_platform() {
    let manual = include_str!("../../../docs/reference/identity.md");
    for (platform, peer, appended, own_header) in PLATFORMS {
        let row = manual.lines().find_map(|line| line.strip_prefix(&format!("| {platform} |"))).expect(platform);
        let cells = ["trusted_proxies", "client_ip_header"].into_iter().zip(row.split('|'));
        let given = cells.filter_map(|(name, cell)| Some(format!("{name}: {}", cell.split('`').nth(1)?)));
        let settings = given.collect::<Vec<_>>().join(", ");
        for claimed in [None, Some("192.0.2.1"), Some("10.0.0.9"), Some("\", nonsense")] {
            let chain = [claimed, appended].into_iter().flatten().collect::<Vec<_>>().join(", ");
            let headers: Vec<_> = [(FORWARDED_FOR, &*chain)].into_iter().chain(own_header).collect();
            assert_eq!(address(&settings, &from(peer, &headers)), CLIENT, "{platform}: {chain}");
            // The same under a server that trusts everybody.
            if let Some(leftmost) = chain.split(',').next().filter(|entry| !entry.is_empty()) {
                let request = from(leftmost, &headers).peer_source(FROM_HEADER);
                assert_eq!(address(&settings, &request), CLIENT, "{platform}, trusting everybody: {chain}");
            }
        }
    }
}

#[test]
fn private_may_stand_in_a_list_and_a_named_header_implies_it() {
    let through_a_cdn = from("10.0.0.1", &[(FORWARDED_FOR, "192.0.2.1, 203.0.113.7, 198.51.100.9")]);
    assert_eq!(address("trusted_proxies: [Private, 198.51.100.0/24]", &through_a_cdn), CLIENT);
    let named = |settings, peer| address(settings, &from(peer, &[("True-Client-IP", CLIENT)]));
    assert_eq!(named("client_ip_header: True-Client-IP", "10.0.0.1"), CLIENT);
    assert_eq!(named("client_ip_header: True-Client-IP", "192.0.2.1"), "192.0.2.1");
    assert_eq!(named("client_ip_header: True-Client-IP, trusted_proxies: 10.1.0.0/16", "10.0.0.1"), "10.0.0.1");
}

#[test]
fn x_real_ip_must_name_the_client_or_a_trusted_hop() {
    let cases = [
        ("private", CLIENT, CLIENT, CLIENT),
        ("private", CLIENT, "10.0.0.2", CLIENT),
        ("private", "192.0.2.1", CLIENT, "unknown"),
        ("private", "203.0.113.7, 192.0.2.1", CLIENT, "unknown"),
        ("private", CLIENT, "nonsense", "unknown"),
        ("private", "nonsense", CLIENT, CLIENT),
        ("10.0.0.1", "192.0.2.1", "10.0.0.2", "unknown"),
        ("1", "192.0.2.1", CLIENT, "unknown"),
        ("2", "203.0.113.7, 198.51.100.9", "198.51.100.9", CLIENT),
    ];
    for (trusted, chain, real, expected) in cases {
        let headers = [(FORWARDED_FOR, chain), (REAL_IP, real)];
        assert_eq!(
            address(&format!("trusted_proxies: {trusted}"), &from("10.0.0.1", &headers)),
            expected,
            "{headers:?}"
        );
    }
}

#[test]
fn an_asgi_server_that_trusts_everybody_lets_no_client_choose() {
    // The header, the scope's client as uvicorn makes it of that, and who is counted.
    let cases = [
        ("192.0.2.1, 203.0.113.7", "192.0.2.1", FROM_HEADER, CLIENT),
        ("192.0.2.1, 203.0.113.7, 10.0.0.2", "192.0.2.1", FROM_HEADER, CLIENT),
        ("nonsense, 203.0.113.7", "nonsense", FROM_HEADER, CLIENT),
        ("\u{a0}192.0.2.1, 203.0.113.7", "192.0.2.1", FROM_HEADER, CLIENT),
        ("2001:db8::1%é, 203.0.113.7", "2001:db8::1%Ã©", FROM_HEADER, CLIENT),
        ("203.0.113.7:5000", CLIENT, WITH_PORT, CLIENT),
        ("192.0.2.1:5000, 203.0.113.7", "192.0.2.1", WITH_PORT, "unknown"),
        ("192.0.2.1 :5_0, 203.0.113.7", "192.0.2.1 ", WITH_PORT, "unknown"),
        ("[2001:db8::1]:5000, 203.0.113.7", "2001:db8::1", WITH_PORT, "unknown"),
        ("10.0.0.2, 203.0.113.7, 10.0.0.2", "10.0.0.2", FROM_HEADER, "unknown"),
        (", 203.0.113.7", "10.0.0.1", WITH_PORT, "unknown"),
    ];
    for (chain, peer, source, expected) in cases {
        assert_eq!(address("", &from(peer, &[(FORWARDED_FOR, chain)]).peer_source(source)), expected, "{chain}");
    }
    let passed_through = [(FORWARDED_FOR, "203.0.113.7, 192.0.2.1"), (REAL_IP, CLIENT)];
    assert_eq!(address("", &from(CLIENT, &passed_through).peer_source(FROM_HEADER)), "unknown");
}

#[test]
fn nor_does_one_that_trusts_fewer() {
    let counted = |chain, peer, source| address("", &from(peer, &[(FORWARDED_FOR, chain)]).peer_source(source));
    assert_eq!(counted("203.0.113.7, 192.0.2.1", CLIENT, WITH_PORT), CLIENT);
    assert_eq!(counted("203.0.113.7:5000, 192.0.2.1", CLIENT, WITH_PORT), "unknown");
    assert_eq!(counted("192.0.2.1, 10.7.7.7", "10.7.7.7", FROM_HEADER), "10.7.7.7");
}

#[test]
fn settings_go_on_from_a_peer_that_the_framework_resolved() {
    let headers = [(FORWARDED_FOR, "192.0.2.1, 203.0.113.7, 198.51.100.9, 10.0.0.2"), ("CF-Connecting-IP", CLIENT)];
    for source in [PeerSource::Resolved, FROM_HEADER] {
        let request = from("198.51.100.9", &headers).peer_source(source);
        assert_eq!(address("", &request), "198.51.100.9");
        for settings in ["trusted_proxies: 198.51.100.0/24", "trusted_proxies: 3", "client_ip_header: CF-Connecting-IP"]
        {
            assert_eq!(address(settings, &request), CLIENT, "{settings}");
        }
    }
}

#[test]
fn forwarded_and_cloudfront_have_forms_of_their_own() {
    let cases = [
        ("Forwarded", r#"For="[2001:db8:cafe::17]:4711""#, "2001:db8:cafe::/64"),
        ("Forwarded", r#"for=192.0.2.1, proto=https; for="203.0.113.7:_port";by=10.0.0.1, for=10.0.0.2"#, CLIENT),
        ("Forwarded", r#"for="192.0.2.1, for=203.0.113.7"#, CLIENT),
        ("Forwarded", r#"for=203.0.113.7;host="a\",for=192.0.2.1;b""#, CLIENT),
        ("Forwarded", "for=203.0.113.7;host=a;for=192.0.2.1", "10.0.0.1"),
        ("Forwarded", "for=192.0.2.1, for=_hidden", "10.0.0.1"),
        ("CloudFront-Viewer-Address", "2001:db8:1:2:3:4:5:6:46532", "2001:db8:1:2::/64"),
        ("CloudFront-Viewer-Address", "2001:db8::2:3:4:5:443", "2001:db8::/64"),
    ];
    for (name, value, expected) in cases {
        assert_eq!(
            address(&format!("client_ip_header: {name}"), &from("10.0.0.1", &[(name, value)])),
            expected,
            "{value}"
        );
    }
}

#[test]
fn a_proxys_address_never_makes_its_clients_exempt() {
    let is_exempt = |settings: &str, request: &Request<'_>| {
        let policy = "{enable: true, limit: 1, window: 60, exempt_networks: [10.0.0.0/8, '::ffff:192.0.2.1']}";
        admitted(&gate(&format!("rate_limit: {policy}\nratewell: {{{settings}}}")), request) == 200
    };
    assert!(is_exempt("", &from("10.0.0.1", &[])) && is_exempt("", &from("192.0.2.1", &[])));
    let inside = [(FORWARDED_FOR, "10.7.7.7")];
    assert!(is_exempt("trusted_proxies: private", &from("10.0.0.1", &inside)));
    for source in [PeerSource::Socket, PeerSource::Resolved, FROM_HEADER] {
        assert!(is_exempt("", &from("10.7.7.7", &inside).peer_source(source)));
    }
    assert!(!is_exempt("", &from(CLIENT, &inside)));
    let unbelieved: [Headers<'_>; 5] = [
        &[(FORWARDED_FOR, CLIENT)],
        &[(REAL_IP, CLIENT)],
        &[("Forwarded", "for=203.0.113.7")],
        &[(FORWARDED_FOR, "10.0.0.1, 203.0.113.7")],
        &[(FORWARDED_FOR, "10.0.0.1"), (REAL_IP, CLIENT)],
    ];
    for headers in unbelieved {
        for settings in ["", "trusted_proxies: []", "client_ip_header: Fly-Client-IP"] {
            assert!(!is_exempt(settings, &from("10.0.0.1", headers)), "{settings} {headers:?}");
        }
    }
    assert!(!is_exempt("trusted_proxies: private", &from("10.0.0.1", &[(FORWARDED_FOR, "unknown, 10.0.0.2")])));
}

fn admitted_as(gate: &Gate, request: &Request<'_>, key: &str) -> usize {
    let overrides = Overrides { key: Some(key.into()), ..Overrides::default() };
    (0..10).filter(|_| gate.check_with(request, &overrides).unwrap().allowed()).count()
}

#[test]
fn the_apps_key_is_trimmed_and_replaces_no_explicit_ip_header_or_global() {
    for (key_type, second_user) in
        [("user", 2), ("apikey", 2), ("ip", 0), ("header, key_header: X-Tenant", 0), ("global", 0)]
    {
        let gate = gate(&format!("rate_limit: {{enable: true, limit: 2, window: 60, key_type: {key_type}}}"));
        let request = get("/").header("X-Tenant", "acme");
        assert_eq!(
            ["ann", " ann\n", "bob"].map(|key| admitted_as(&gate, &request, key)),
            [2, 0, second_user],
            "{key_type}"
        );
    }
}

#[test]
fn invented_keys_meet_the_ceiling_unless_the_address_is_the_whole_sites() {
    let admitted = |fields: &str, settings: &str, peer, headers: Headers<'_>| {
        let policy = format!("{{enable: true, limit: 1, window: 60, key_type: apikey, {fields}}}");
        let gate = gate(&format!("rate_limit: {policy}\nratewell: {{{settings}}}"));
        (0..50).filter(|key| gate.check(&from(peer, headers).header("X-API-Key", &key.to_string())).allowed()).count()
    };
    let ceilings = ["", "address_ceiling: 3", "address_ceiling: true", "address_ceiling: false"];
    assert_eq!(ceilings.map(|fields| admitted(fields, "", CLIENT, &[])), [10, 3, 10, 50]);
    let forwarded = [(FORWARDED_FOR, "192.0.2.1")];
    assert_eq!([CLIENT, "10.0.0.1"].map(|peer| admitted("", "", peer, &forwarded)), [10, 50]);
    assert_eq!(admitted("", "trusted_proxies: private", "10.0.0.1", &forwarded), 10);
    assert_eq!(admitted("", "trusted_proxies: private", "10.0.0.1", &[forwarded[0], (REAL_IP, CLIENT)]), 10);
}

#[test]
fn a_typed_key_finds_the_policies_that_count_it() {
    let gate = gate(
        "rate_limit:
  - {enable: true, limit: 9, window: 60, name: own}
  - {enable: true, limit: 9, window: 60, name: key, key_type: apikey}
  - {enable: true, limit: 9, window: 60, name: tenant, key_type: header, key_header: X-Tenant}
  - {enable: true, limit: 9, window: 60, name: all, key_type: global}",
    );
    let _ = gate.check(&from("2001:db8::1", &[("X-API-Key", "k:1"), ("X-Tenant", "acme")]));
    let _ = gate.check_with(&get("/"), &Overrides { key: Some("user:7".into()), ..Overrides::default() });
    let used = |key| {
        let usage = gate.usage(key, &Selection::default())?;
        let used = usage.iter().filter(|it| it.remaining() < 9 && it.limit() == 9);
        ratewell::Result::Ok(used.map(|it| it.policy().to_owned()).collect::<Vec<_>>().join(" "))
    };
    let keys = ["ip:2001:db8::2", "IP: 2001:db8::/64", "apikey:k:1", "header:x-tenant: acme", "global", "app:user:7"];
    assert_eq!(keys.map(|key| used(key).unwrap()), ["own", "own", "key", "tenant", "all", "own key"]);
    for (key, cause) in [("user:7", "put app: before it"), ("apikey: ", "no value"), ("ip:10.0.0", "not one client")] {
        assert!(config_error(used(key)).contains(cause), "{key}");
    }
}

#[test]
fn a_global_key_counts_everybody_together() {
    let gate = gate("rate_limit: {enable: true, limit: 3, window: 60, key_type: global}");
    assert_eq!([CLIENT, "192.0.2.1"].map(|peer| admitted(&gate, &from(peer, &[]))), [3, 0]);
}

#[test]
fn addresses_in_every_form() {
    let addresses = [
        ("[2001:db8::1]:443", "ip:2001:db8::/64"),
        ("[2001:db8::1]", "ip:2001:db8::/64"),
        ("fe80::1%eth0", "ip:fe80::/64"),
        ("64:ff9b::cb00:7107", "ip:203.0.113.7"),
        ("[::ffff:203.0.113.7]:80", "ip:203.0.113.7"),
        ("203.0.113.7, , 100.64.0.1,", "ip:203.0.113.7"),
        ("203.0.113.7:x", "ip:127.0.0.1"),
        ("203.0.113", "ip:127.0.0.1"),
    ];
    for (forwarded, key) in addresses {
        assert_eq!(
            extract_key(
                &get("/").peer("127.0.0.1").header("x-forwarded-for", forwarded),
                &KeyBy::Ip,
                Some(TrustedProxies::private())
            )
            .unwrap(),
            key,
            "{forwarded}"
        );
    }
}

#[test]
fn header_bytes_need_not_be_text() {
    let key = |value: &[u8]| {
        extract_key(&get("/").header("X-API-Key", value).header("X-Forwarded-For", value), &KeyBy::ApiKey, None)
            .unwrap()
    };
    assert_ne!(key(b"\xff"), key(b"\xfe"));
    assert_eq!(key(&vec![0xff; 1 << 20]).len(), "apikey:".len() + 32);
}

#[test]
fn the_client_ip_header_and_ipv6_prefix_are_settings() {
    let gate = gate(
        "rate_limit: {enable: true, limit: 1, window: 60}\nratewell: {client_ip_header: CF-Connecting-IP, ipv6_prefix: 48, trusted_proxies: unix}",
    );
    let from = |client, forged| {
        admitted(&gate, &Request::new("GET", "/").header("cf-connecting-ip", client).header("X-Forwarded-For", forged))
    };
    assert_eq!(
        [from("2001:db8:1:1::1", "8.8.8.8"), from("2001:db8:1:2::1", "8.8.4.4"), from("2001:db8:2::1", "8.8.8.8")],
        [1, 0, 1]
    );
}
