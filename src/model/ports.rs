//! The ports that a compose file publishes.

use std::ops::RangeInclusive;

/// TCP ports of a container that can be reached at the server's own addresses.
#[derive(Debug, Clone)]
pub struct Published(RangeInclusive<u16>);

impl Published {
    pub const ALL: Self = Self(1..=u16::MAX);

    /// Reads an entry such as `8080:80/tcp`, or the `target` and `protocol` of a long one. A port that a
    /// variable chooses could be any.
    pub fn of(entry: &str, protocol: Option<&str>) -> Option<Self> {
        let (ports, protocol) = entry.rsplit_once('/').unwrap_or((entry, protocol.unwrap_or("tcp")));
        let target = ports.rsplit(':').next().unwrap_or_default();
        let (first, last) = target.split_once('-').unwrap_or((target, target));
        let range = first.parse().ok().zip(last.parse().ok());
        (!protocol.eq_ignore_ascii_case("udp"))
            .then(|| range.map_or(Self::ALL, |(first, last)| Self(first..=last)))
    }

    /// Where no port is named, the proxy may pick any of the container's.
    pub fn exposes(&self, port: Option<u16>) -> bool {
        port.is_none_or(|port| self.0.contains(&port))
    }
}
