//! The ownership mark of an organization or a person, which is an entry of its metadata.
//!
//! Metadata is read one object at a time. So that a plan costs no request for each tenant, a record
//! notes the mark that its object was last seen to bear, and that object's mark is not read again.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::api::{Api, ORGS, Receipt, Service, USERS};
use super::identity::unmarked;
use super::listing::{List, Style};
use crate::kinds::zitadel::{MARKED, Marked};
use crate::model::{
    Claim, Condition, Error, Has, KindDef, Mark, Notes, Object, Probe, Update, Values, Write,
};

const KEY: &str = "orgform";
const ROOM: usize = 500;

/// A kind of object that has metadata.
pub struct Bearer {
    service: Service,
    list: &'static str,
    set: &'static str,
    id: &'static str,
}

pub const ORGANIZATION: Bearer = Bearer {
    service: ORGS,
    list: "ListOrganizationMetadata",
    set: "SetOrganizationMetadata",
    id: "organizationId",
};
pub const PERSON: Bearer =
    Bearer { service: USERS, list: "ListUserMetadata", set: "SetUserMetadata", id: "userId" };

#[derive(Deserialize)]
struct Entry {
    key: String,
    #[serde(default)]
    value: String,
}

/// The `metadata` of a request that writes the mark.
pub fn entries(mark: &Mark) -> Json {
    json!([{"key": KEY, "value": STANDARD.encode(mark.text(ROOM))}])
}

/// The notes of an object that bears the mark.
pub fn noted<K: KindDef + Has<Marked>>(mark: &Mark) -> Notes<K> {
    Values::new().with(MARKED.mark, mark.text(ROOM))
}

impl Bearer {
    /// An object without a mark is ours only by its id, and is then unfinished.
    pub async fn object<K: KindDef + Has<Marked>>(
        &self,
        api: &Api,
        probe: &Probe<K>,
        id: &str,
        fields: Values<K>,
    ) -> Result<Object<K>, Error> {
        let record =
            probe.record.as_ref().filter(|_| probe.recorded_id().is_some_and(|it| it.as_str() == id));
        let text = match record.and_then(|record| record.notes.get(MARKED.mark)) {
            Some(noted) if noted == probe.mark.text(ROOM) => noted.to_owned(),
            _ => self.read(api, id).await?,
        };
        let mut object = unmarked(probe, id, fields);
        match probe.mark.claim(Some(&text)) {
            Claim::Unmarked => {
                object.condition = Condition::Unfinished("it has no ownership mark yet".to_owned());
            }
            claim => object.claim = claim,
        }
        object.notes = Notes::new().with(MARKED.mark, text);
        Ok(object)
    }

    pub async fn read(&self, api: &Api, id: &str) -> Result<String, Error> {
        let list =
            List { service: self.service, method: self.list, style: Style::New("metadata"), order: "" };
        let filter = json!({"keyFilter": {"key": KEY}});
        let entries: Vec<Entry> = api.list(&list, json!({ self.id: id }), vec![filter]).await?;
        let Some(entry) = entries.iter().find(|entry| entry.key == KEY) else { return Ok(String::new()) };
        let bytes = STANDARD.decode(&entry.value).map_err(|_| list.malformed())?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Gives the notes to record.
    pub async fn mark<K: KindDef + Has<Marked>>(
        &self,
        api: &Api,
        id: &str,
        mark: &Mark,
    ) -> Result<Notes<K>, Error> {
        api.call::<Receipt>(self.service, self.set, &json!({self.id: id, "metadata": entries(mark)})).await?;
        Ok(noted(mark))
    }

    /// The same, unless the object bears the mark already.
    pub async fn keep_marked<K: KindDef + Has<Marked>>(
        &self,
        api: &Api,
        write: &Write<K>,
        update: &Update<K>,
    ) -> Result<Notes<K>, Error> {
        if update.live.notes == noted(&write.mark) {
            return Ok(Values::new());
        }
        self.mark(api, write.id()?.as_str(), &write.mark).await
    }
}
