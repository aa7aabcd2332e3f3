//! What the log says when clients may be counted as their proxy: the setting to add, as the app would spell it.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use super::address::is_private;
use super::forwarding::{CLOUDFLARE, CLOUDFRONT, FLY, FORWARDED, FORWARDED_FOR, REAL_IP};
use crate::http::request::Request;

/// The language of the program that uses the core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// `trusted_proxies: Some(TrustedProxies::private())`
    Rust,
    /// `trusted_proxies="private"`
    Python,
    /// `trustedProxies: 'private'`
    JavaScript,
    /// `trustedProxies = TrustedProxies.Networks(listOf("private"))`
    Kotlin,
}

const LANGUAGES: [Language; 4] = [Language::Rust, Language::Python, Language::JavaScript, Language::Kotlin];
static LANGUAGE: AtomicU8 = AtomicU8::new(Language::Rust as u8);

/// Makes log lines spell settings as `language` does.
pub fn set_language(language: Language) {
    LANGUAGE.store(language as u8, Relaxed);
}

/// Logs, once, that a forwarding header was not believed. It is an error if the user has set nothing, and
/// otherwise only a warning, since any client can send such a header.
pub(crate) fn report_unbelieved(request: &Request<'_>, peer: Option<IpAddr>, is_configured: bool) {
    static HAS_REPORTED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    if !is_first(&HAS_REPORTED[usize::from(is_configured)]) {
        return;
    }
    let cure = ProxySettings::new(request, peer);
    let (code, yaml) = (cure.in_code(LANGUAGES[usize::from(LANGUAGE.load(Relaxed))]), cure.in_yaml());
    let message = format!(
        "a request has a forwarding header that is not believed, so the clients of a proxy would share one limit. \
         If the app is behind {}, set {code} (in a config file, ratewell: {{{yaml}}}). For several proxies in a row, \
         give their number. If there is no proxy, give 0",
        cure.proxy
    );
    if is_configured { tracing::warn!("{message}") } else { tracing::error!("{message}") }
}

/// Logs, once, that a request's forwarding headers contradict each other.
pub(crate) fn report_forgery() {
    static HAS_REPORTED: AtomicBool = AtomicBool::new(false);
    if is_first(&HAS_REPORTED) {
        let setting = match LANGUAGES[usize::from(LANGUAGE.load(Relaxed))] {
            Language::Rust | Language::Python => "client_ip_header",
            Language::JavaScript | Language::Kotlin => "clientIpHeader",
        };
        tracing::warn!(
            "a request's X-Forwarded-For disagrees with its X-Real-IP or its peer, so one is forged, and it counts as \
             ip:unknown. If honest clients meet this, set {setting} to the one header that your proxy writes"
        );
    }
}

fn is_first(flag: &AtomicBool) -> bool {
    !flag.load(Relaxed) && !flag.swap(true, Relaxed)
}

/// The settings that fit a request's headers. No text of the client's is in them.
struct ProxySettings {
    proxy: &'static str,
    /// `None` is `private`.
    hops: Option<u8>,
    header: Option<&'static str>,
}

impl ProxySettings {
    fn new(request: &Request<'_>, peer: Option<IpAddr>) -> Self {
        let hops = peer.is_some_and(|peer| !is_private(peer)).then_some(1);
        let (proxy, header) = match () {
            () if request.has(CLOUDFLARE) => ("Cloudflare", Some("CF-Connecting-IP")),
            () if request.has(CLOUDFRONT) => ("CloudFront", Some("CloudFront-Viewer-Address")),
            () if request.has(FLY) => ("Fly's proxy", Some("Fly-Client-IP")),
            () if peer.is_some_and(is_google_front_end) => {
                return Self { proxy: "Google Cloud's load balancer", hops: Some(2), header: None };
            }
            () if request.has(FORWARDED_FOR) || !(request.has(REAL_IP) || request.has(FORWARDED)) => ("a proxy", None),
            () if request.has(REAL_IP) => ("a proxy", Some("X-Real-IP")),
            () => ("a proxy", Some("Forwarded")),
        };
        Self { proxy, hops, header }
    }

    fn in_code(&self, language: Language) -> String {
        let trusted = match (language, self.hops) {
            (Language::Rust, None) => "trusted_proxies: Some(TrustedProxies::private())".to_owned(),
            (Language::Rust, Some(hops)) => format!("trusted_proxies: Some(TrustedProxies::hops({hops})?)"),
            (Language::Python, None) => "trusted_proxies=\"private\"".to_owned(),
            (Language::Python, Some(hops)) => format!("trusted_proxies={hops}"),
            (Language::JavaScript, None) => "trustedProxies: 'private'".to_owned(),
            (Language::JavaScript, Some(hops)) => format!("trustedProxies: {hops}"),
            (Language::Kotlin, None) => "trustedProxies = TrustedProxies.Networks(listOf(\"private\"))".to_owned(),
            (Language::Kotlin, Some(hops)) => format!("trustedProxies = TrustedProxies.Hops({hops})"),
        };
        match (language, self.header) {
            (_, None) => trusted,
            (Language::Rust, Some(name)) => format!("{trusted}, client_ip_header: Some(\"{name}\".into())"),
            (Language::Python, Some(name)) => format!("{trusted}, client_ip_header=\"{name}\""),
            (Language::JavaScript, Some(name)) => format!("{trusted}, clientIpHeader: '{name}'"),
            (Language::Kotlin, Some(name)) => format!("{trusted}, clientIpHeader = \"{name}\""),
        }
    }

    fn in_yaml(&self) -> String {
        let trusted = self.hops.map_or_else(|| "private".to_owned(), |hops| hops.to_string());
        let header = self.header.map(|name| format!(", client_ip_header: {name}")).unwrap_or_default();
        format!("trusted_proxies: {trusted}{header}")
    }
}

/// 35.191.0.0/16 and 130.211.0.0/22, from which Google's load balancers connect.
fn is_google_front_end(address: IpAddr) -> bool {
    matches!(address, IpAddr::V4(v4) if matches!(v4.octets(), [35, 191, ..] | [130, 211, 0..4, _]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cure(peer: &str, headers: &[&str]) -> ProxySettings {
        let request = headers.iter().fold(Request::new("GET", "/"), |request, name| request.header(*name, "x"));
        ProxySettings::new(&request, peer.parse().ok())
    }

    #[test]
    fn the_cure_fits_the_headers() {
        let cures: [(_, &[_], _); 8] = [
            ("10.0.0.1", &[FORWARDED_FOR, REAL_IP], "private"),
            ("unix", &[FORWARDED_FOR], "private"),
            ("198.51.100.9", &[FORWARDED_FOR], "1"),
            ("35.191.4.4", &[FORWARDED_FOR], "2"),
            ("127.0.0.1", &[REAL_IP], "private, client_ip_header: X-Real-IP"),
            ("127.0.0.1", &[FORWARDED], "private, client_ip_header: Forwarded"),
            ("172.16.0.2", &[FORWARDED_FOR, FLY], "private, client_ip_header: Fly-Client-IP"),
            ("198.51.100.9", &[FORWARDED_FOR, CLOUDFLARE], "1, client_ip_header: CF-Connecting-IP"),
        ];
        for (peer, headers, expected) in cures {
            assert_eq!(cure(peer, headers).in_yaml(), format!("trusted_proxies: {expected}"));
        }
    }

    #[test]
    fn each_language_has_its_own_spelling() {
        assert_eq!(
            LANGUAGES.map(|language| cure("10.0.0.1", &[FLY]).in_code(language)),
            [
                r#"trusted_proxies: Some(TrustedProxies::private()), client_ip_header: Some("Fly-Client-IP".into())"#,
                r#"trusted_proxies="private", client_ip_header="Fly-Client-IP""#,
                "trustedProxies: 'private', clientIpHeader: 'Fly-Client-IP'",
                r#"trustedProxies = TrustedProxies.Networks(listOf("private")), clientIpHeader = "Fly-Client-IP""#,
            ]
        );
    }
}
