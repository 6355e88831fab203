//! `claim_domain`: the domain, the TXT record that proves it, and ZITADEL's check of that record.

use super::tenant::{Tenant, companion};
use crate::kinds::cloudflare::{DNS_RECORD, ZONE, in_zone, own_zone};
use crate::model::{Docs, Writes, group, kind};

group! {
    pub const CLAIMED: Claimed;
    fields { org: String, domain: String, }
}

kind! {
    pub const DOMAIN: DomainKind = "zitadel.domain" {
        docs: Docs {
            summary: "The scope's domain, added to its organization",
            example: "acme.example",
            permissions: "`org.read`, `org.write`",
        },
        writes: Writes::UNIQUE,
    }
    shares CLAIMED: Claimed { org => [Locates, Replaces], domain => [Locates, Replaces, MovesOutputs], }
    outputs {
        /// It is empty where the instance asks for no proof.
        challenge: String,
    }
}

kind! {
    pub const DOMAIN_VERIFICATION: DomainVerificationKind = "zitadel.domain_verification" {
        docs: Docs {
            summary: "ZITADEL's check that the domain is the organization's",
            example: "acme.example",
            permissions: "`org.read`, `org.write`",
        },
        writes: Writes::UNIQUE,
    }
    shares CLAIMED: Claimed { org => [Locates], domain => [Locates], }
    fields {
        /// The id of the `zitadel.domain`.
        claim: String => [Locates],
        challenge: String => [Unreadable],
    }
}

impl Tenant<'_, '_, '_> {
    pub fn domain(&mut self) {
        let Some(domain) = self.cx.scope.domain.as_ref().filter(|_| self.auth.claim_domain) else { return };
        let claim = (self.resource(&DOMAIN, domain, "auth.claim_domain", &self.auth.span))
            .within(CLAIMED.org, &self.org)
            .field(CLAIMED.domain, domain.as_str());
        let challenge = claim.output(DOMAIN.challenge);
        let mut verification = companion(&DOMAIN_VERIFICATION, &claim)
            .within(DOMAIN_VERIFICATION.claim, &claim.address)
            .field(CLAIMED.org, self.org.id())
            .field(CLAIMED.domain, domain.as_str())
            .field(DOMAIN_VERIFICATION.challenge, challenge.clone());
        // Where the instance asks for no challenge, the content is empty and no record is made.
        if let Some(zone) = own_zone(self.cx) {
            let name = format!("_zitadel-challenge.{}", domain.as_str());
            let record = self.resource(&DNS_RECORD, &format!("{name}/TXT"), &claim.declared, &claim.span);
            let record = record
                .field(DNS_RECORD.name, name)
                .field(DNS_RECORD.kind, "TXT")
                .field(DNS_RECORD.content, challenge);
            verification.gates.push(zone.output(ZONE.active));
            verification = verification.after([self.add(in_zone(record, &zone))]);
        }
        self.add(claim);
        self.add(verification);
    }
}
