//! The ports that a container publishes on its server.

use std::net::IpAddr;
use std::ops::RangeInclusive;

type Ports = RangeInclusive<u16>;

#[derive(Debug, Clone)]
pub struct Published {
    container: Ports,
    /// `None` where Docker or a variable chooses.
    server: Option<Ports>,
    /// `None` is all of the server's addresses.
    address: Option<IpAddr>,
    is_udp: bool,
}

fn ports(text: &str) -> Option<Ports> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?)
}

impl Published {
    /// What a container on the server's own network may listen on.
    pub const ALL: Self = Self { container: 1..=u16::MAX, server: None, address: None, is_udp: false };

    /// Reads an entry such as `127.0.0.1:8080:80/tcp`. A container's port that a variable chooses could be any.
    pub fn of(entry: &str, protocol: Option<&str>) -> Self {
        let (entry, protocol) = entry.rsplit_once('/').unwrap_or((entry, protocol.unwrap_or("tcp")));
        let mut parts = entry.rsplitn(3, ':');
        let container = parts.next().and_then(ports).unwrap_or(Self::ALL.container);
        // Given a range for one port, Docker takes any that is free.
        let server = parts.next().and_then(ports).filter(|it| *it.start() > 0 && it.len() <= container.len());
        let address =
            parts.next().and_then(|address| address.trim_matches(['[', ']']).parse::<IpAddr>().ok());
        let address = address.filter(|address| !address.is_unspecified());
        Self { container, server, address, is_udp: protocol.eq_ignore_ascii_case("udp") }
    }

    /// Where no port is named, the proxy may pick any of the container's.
    pub fn exposes(&self, port: Option<u16>) -> bool {
        !self.is_udp && port.is_none_or(|port| self.container.contains(&port))
    }

    /// The first port of the server that both want.
    pub fn clash(&self, other: &Self) -> Option<u16> {
        let (ours, theirs) = self.server.as_ref().zip(other.server.as_ref())?;
        let first = *ours.start().max(theirs.start());
        let meet = self.address.zip(other.address).is_none_or(|(ours, theirs)| ours == theirs);
        (meet && self.is_udp == other.is_udp && ours.contains(&first) && theirs.contains(&first))
            .then_some(first)
    }
}
