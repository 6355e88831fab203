//! Whether the edge has a certificate for a proxied name. The free one covers only one label below its zone.

use serde::Deserialize;

use super::client::{Client, PAGE};
use super::zone::Zone;
use crate::kinds::cloudflare::{DNS_RECORD, DnsRecordKind, IN_ZONE};
use crate::model::{Block, Error, Fault, Memo, Values};

#[derive(Deserialize)]
struct Pack {
    hosts: Vec<String>,
    status: String,
}

/// The record's name, if it is proxied and lies deeper than the free certificate reaches.
pub fn deep_name(record: &Values<DnsRecordKind>) -> Option<&str> {
    let (name, zone) = record.get(DNS_RECORD.name).zip(record.get(IN_ZONE.zone))?;
    (record.flag(DNS_RECORD.proxied) && name.split('.').count() > zone.split('.').count() + 1).then_some(name)
}

impl Client {
    /// A zone that does not exist yet has no certificates.
    pub async fn lacks_certificate(
        &self,
        memo: &Memo,
        zone: Option<&Zone>,
        name: &str,
    ) -> Result<Option<Block>, Error> {
        let wildcard = format!("*.{}", name.split_once('.').unwrap_or_default().1);
        let reason =
            format!("no certificate covers {name}, since the free one reaches only one label below a zone");
        let hint = format!("use a name with one label, or order an advanced certificate for {wildcard}");
        let Some(zone) = zone else { return Ok(Some(Block::new(reason, hint))) };
        let path = zone.path("ssl/certificate_packs");
        let packs = match memo.once(format!("cloudflare {path}"), self.list::<Pack>(&path, PAGE)).await {
            Err(error) if error.fault == Fault::Refused => {
                let reason = format!("{name} needs an advanced certificate, and the zone's cannot be listed");
                return Ok(Some(Block::new(reason, "give the token SSL and Certificates Read")));
            }
            packs => packs?,
        };
        let mut hosts = packs.iter().filter(|pack| pack.status == "active").flat_map(|pack| &pack.hosts);
        Ok((!hosts.any(|host| *host == name || *host == wildcard)).then(|| Block::new(reason, hint)))
    }
}
