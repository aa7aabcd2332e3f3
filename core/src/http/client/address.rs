//! IP addresses as servers and proxies write them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Whether no client on the internet can have `address`.
pub(crate) fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            v4.is_loopback() || v4.is_private() || v4.is_link_local() || matches!(v4.octets(), [100, 64..128, ..])
        }
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local(),
    }
}

/// An address without its port, brackets or zone. IPv6 that embeds IPv4 is that IPv4.
pub(crate) fn parse_address(text: &str) -> Option<IpAddr> {
    let text = text.trim_ascii();
    if let Ok(address) = text.parse::<Ipv4Addr>() {
        return Some(address.into());
    }
    let host = match (text.strip_prefix('['), text.split_once(':')) {
        (Some(bracketed), _) => {
            bracketed.split_once(']').filter(|(_, rest)| rest.is_empty() || rest.starts_with(':'))?.0
        }
        (None, Some((host, port))) if !port.contains(':') => {
            // RFC 7239 lets a proxy hide the port behind a name that starts with an underscore.
            let is_port = port.parse::<u16>().is_ok() || port.starts_with('_');
            return host.parse().ok().filter(|_| is_port).map(IpAddr::V4);
        }
        (None, _) => text,
    };
    let address: Ipv6Addr = host.split('%').next()?.parse().ok()?;
    Some(match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => Ipv4Addr::from_bits(address.to_bits() as u32).into(),
        _ => address.to_canonical(),
    })
}
