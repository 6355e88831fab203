//! A zone's settings, each of which takes a request of its own.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::client::Client;
use super::zone::Zone;
use crate::kinds::cloudflare::{IN_ZONE, ZONE_SETTING, ZoneSettingKind};
use crate::model::{
    Block, Claim, Error, Memo, Object, Observation, Op, Probe, RemoteId, Single, Write, Written,
};

/// Each setting's name in the files, with Cloudflare's.
pub const NAMES: [(&str, &str); 4] = [
    ("ssl", "ssl"),
    ("min_tls", "min_tls_version"),
    ("always_https", "always_use_https"),
    ("hsts", "security_header"),
];
const HSTS: &str = "strict_transport_security";

#[derive(Deserialize)]
pub struct Live {
    value: Json,
    editable: Option<bool>,
}

impl Live {
    /// As the field `value` spells it.
    pub fn text(&self) -> Option<String> {
        match &self.value {
            Json::String(text) => Some(text.clone()),
            header if header[HSTS]["enabled"].as_bool()? => {
                Some(format!("{}s", header[HSTS]["max_age"].as_u64()?))
            }
            _ => Some("off".to_owned()),
        }
    }
}

fn path(zone: &Zone, name: &str) -> Result<String, Error> {
    let found = NAMES.iter().find(|(ours, _)| *ours == name);
    let (_, theirs) = found.ok_or_else(|| Error::new(format!("a zone has no setting `{name}`")))?;
    Ok(zone.path(&format!("settings/{theirs}")))
}

impl Client {
    pub async fn setting(&self, zone: &Zone, name: &str) -> Result<Live, Error> {
        self.get(&path(zone, name)?).await?.result()
    }
}

pub struct ZoneSettings(pub Arc<Client>);

#[async_trait]
impl Single for ZoneSettings {
    type Kind = ZoneSettingKind;

    async fn read(
        &self,
        memo: &Memo,
        probe: &Probe<ZoneSettingKind>,
    ) -> Result<Observation<ZoneSettingKind>, Error> {
        let Some(zone) = self.0.zone_of(memo, &probe.fields, probe.record.as_ref()).await? else {
            return Ok(Observation::default());
        };
        let name = probe.fields.need(ZONE_SETTING.setting)?;
        let live = self.0.setting(&zone, name).await?;
        let fields = probe.fields.clone().with(ZONE_SETTING.value, live.text());
        let object = Object::new(RemoteId::new(format!("{}/{name}", zone.name)), Claim::Unmarkable, fields);
        let observation = Observation::of([Object { notes: zone.notes(), ..object }]);
        if live.editable == Some(false) && live.text().as_deref() != probe.fields.get(ZONE_SETTING.value) {
            let reason =
                format!("the plan of {} does not let `{name}` be changed", probe.fields.need(IN_ZONE.zone)?);
            return Ok(
                observation.unwritable(Block::new(reason, "remove it from `zone`, or upgrade the zone"))
            );
        }
        Ok(observation)
    }

    async fn write(&self, write: &Write<ZoneSettingKind>) -> Result<Written<ZoneSettingKind>, Error> {
        let Some(zone) = self.0.zone_for(write).await?.filter(|_| !matches!(write.op, Op::Delete(_))) else {
            return Ok(Written::default());
        };
        let (name, wanted) =
            (write.fields.need(ZONE_SETTING.setting)?, write.fields.need(ZONE_SETTING.value)?);
        let mut value = json!(wanted);
        if name == "hsts" {
            // What someone has set besides the age, such as preloading, stays.
            let mut header =
                self.0.setting(&zone, name).await?.value[HSTS].as_object().cloned().unwrap_or_default();
            let age = wanted.trim_end_matches('s').parse::<u64>().ok();
            header.extend([
                ("enabled".to_owned(), json!(age.is_some())),
                ("max_age".to_owned(), json!(age.unwrap_or(0))),
            ]);
            value = json!({ HSTS: header });
        }
        self.0.patch(&path(&zone, name)?, &json!({ "value": value })).await?.confirmed()?;
        Ok(zone.written(format!("{}/{name}", zone.name)))
    }
}
