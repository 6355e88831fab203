//! People's accounts, and what they share with machine users.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use async_trait::async_trait;
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::api::{Api, USERS};
use super::failure::Failure;
use super::invite;
use super::lifecycle::{Managed, chosen_id, known_ids};
use super::listing::{List, Named, Style};
use super::metadata::{self, PERSON};
use crate::model::kinds::zitadel::USER;
use crate::model::{
    Claim, Condition, Description, Error, Fields, Memo, Object, Observation, Probe, Update, Write, Written,
};

pub const LIST: List =
    List { service: USERS, method: "ListUsers", style: Style::Old, order: "USER_FIELD_NAME_CREATION_DATE" };
const NAMES: [(&str, &str); 2] = [("given_name", "givenName"), ("family_name", "familyName")];
const SAME_ACCOUNT: &str = "the account keeps its password and passkeys; for another person, first remove \
                            `auth.owner` and apply, which deletes it";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    pub user_id: String,
    #[serde(default)]
    pub username: String,
    pub details: Details,
    #[serde(default)]
    pub human: Json,
    #[serde(default)]
    pub machine: Json,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    pub resource_owner: String,
}

/// An instance may hold any number of its tenants' own users, so people are never all listed.
pub async fn by_ids(api: &Api, ids: BTreeSet<&str>) -> Result<HashMap<String, User>, Error> {
    if ids.is_empty() {
        return Ok(HashMap::new());
    }
    let users: Vec<User> =
        api.list(&LIST, json!({}), vec![json!({"inUserIdsQuery": {"userIds": ids}})]).await?;
    Ok(users.into_iter().map(|user| (user.user_id.clone(), user)).collect())
}

/// `request` holds the username, and `human` or `machine`.
pub async fn create(api: &Api, write: &Write, mut request: Json) -> Result<Written, Error> {
    request["organizationId"] = write.fields.text("org")?.into();
    request["userId"] = chosen_id(write)?.into();
    let created: Named = api.create(USERS, "CreateUser", &request).await?;
    Ok(Written::id(created.id))
}

pub async fn delete(api: &Api, write: &Write) -> Result<(), Failure> {
    api.delete(USERS, "DeleteUser", &json!({"userId": write.id()?})).await
}

/// A name that is not declared is the person's own to choose.
async fn object(api: &Api, probe: &Probe, user: &User) -> Result<Object, Error> {
    let declared = NAMES.iter().filter(|(field, _)| probe.fields.get(field).is_some());
    let fields = declared
        .fold(Fields::new().with("org", user.details.resource_owner.as_str()), |fields, (field, name)| {
            fields.with(*field, user.human["profile"][name].as_str())
        });
    let mut object = PERSON.object(api, probe, &user.user_id, fields).await?;
    // Only state can tell an owner who changed address from an earlier owner, so a mark alone does not.
    let email = user.human["email"]["email"].as_str().unwrap_or_default();
    let is_same_person = known_ids(probe).any(|id| id == user.user_id)
        || email.eq_ignore_ascii_case(probe.fields.text("email")?);
    if !is_same_person && matches!(object.claim, Claim::Ours { .. }) {
        object.claim = Claim::Unmarked;
    }
    let is_unsure = probe.record.as_ref().is_some_and(|record| record.unsure.contains("email"));
    if is_unsure && !email.eq_ignore_ascii_case(probe.fields.text("email")?) {
        object.condition = Condition::Unfinished("a change of its email was cut short".to_owned());
    }
    Ok(object)
}

async fn observe(api: &Api, known: &HashMap<String, User>, probe: &Probe) -> Result<Observation, Error> {
    let mut namesakes: Vec<User> = Vec::new();
    let mut found: BTreeMap<&String, &User> =
        known_ids(probe).filter_map(|id| known.get_key_value(&id)).collect();
    let same_email =
        probe.record.as_ref().is_some_and(|record| record.fields.get("email") == probe.fields.get("email"));
    if found.is_empty() || !same_email {
        let in_org = json!({"organizationIdQuery": {"organizationId": probe.fields.text("org")?}});
        let method = "TEXT_QUERY_METHOD_EQUALS_IGNORE_CASE";
        for alike in [
            json!({"emailQuery": {"emailAddress": probe.fields.text("email")?, "method": method}}),
            json!({"userNameQuery": {"userName": probe.fields.text("username")?, "method": method}}),
        ] {
            namesakes.extend(api.list(&LIST, json!({}), vec![in_org.clone(), alike]).await?);
        }
    }
    found.extend(namesakes.iter().filter(|user| user.machine.is_null()).map(|user| (&user.user_id, user)));
    let mut seen = Observation::default();
    if probe.recorded_id().is_some_and(|id| known.contains_key(id.as_str())) && !same_email {
        seen.warnings.push(SAME_ACCOUNT.to_owned());
    }
    for user in found.into_values() {
        seen.objects.push(object(api, probe, user).await?);
    }
    Ok(seen)
}

fn declared_names(fields: &Fields) -> Json {
    NAMES.iter().filter_map(|(field, name)| Some((*name, fields.optional_text(field)?))).collect()
}

/// Someone who has signed up is asked to verify the new address. Anyone else is invited there.
async fn change_email(api: &Api, write: &Write) -> Result<(), Error> {
    let (id, email) = (write.id()?.as_str(), write.fields.text("email")?);
    let users = by_ids(api, BTreeSet::from([id])).await?;
    let has_signed_up = users.get(id).is_some_and(|user| user.human["email"]["isVerified"] == true);
    let code = if has_signed_up { "sendCode" } else { "returnCode" };
    api.update(USERS, "UpdateUser", &json!({"userId": id, "human": {"email": {"email": email, code: {}}}}))
        .await?;
    if has_signed_up { Ok(()) } else { invite::send(api, id).await }
}

pub struct Users;

#[async_trait]
impl Managed for Users {
    fn kind(&self) -> &'static Description {
        &USER
    }

    async fn read(&self, api: &Api, _: &Memo, probes: &[Probe]) -> Result<Vec<Observation>, Error> {
        let ids: Vec<String> = probes.iter().flat_map(known_ids).collect();
        let known = by_ids(api, ids.iter().map(String::as_str).collect()).await?;
        try_join_all(probes.iter().map(|probe| observe(api, &known, probe))).await
    }

    async fn create(&self, api: &Api, write: &Write) -> Result<Written, Error> {
        let email = write.fields.text("email")?;
        // ZITADEL demands both names.
        let given = write.fields.optional_text("given_name").or(email.split('@').next());
        let family = write.fields.optional_text("family_name").unwrap_or("Owner");
        // Asking for the code keeps ZITADEL from mailing it. Accepting the invitation verifies the address.
        let human = json!({"profile": {"givenName": given, "familyName": family},
                           "email": {"email": email, "returnCode": {}}});
        let request = json!({"username": write.fields.text("username")?, "human": human,
                             "metadata": metadata::entries(&write.mark)});
        Ok(Written { notes: metadata::noted(&write.mark), ..create(api, write, request).await? })
    }

    async fn update(&self, api: &Api, write: &Write, update: &Update) -> Result<Written, Error> {
        // The record of an account that is adopted or recovered has the declared address already.
        let is_new = write.record.fields.get("email") != write.fields.get("email");
        if update.changed.contains("email") && (is_new || update.live.condition != Condition::Sound) {
            change_email(api, write).await?;
        }
        if NAMES.iter().any(|(field, _)| update.changed.contains(*field) && write.fields.get(field).is_some())
        {
            let request = json!({"userId": write.id()?, "human": {"profile": declared_names(&write.fields)}});
            api.update(USERS, "UpdateUser", &request).await?;
        }
        Ok(Written { notes: PERSON.keep_marked(api, write, update).await?, ..Written::default() })
    }

    async fn delete(&self, api: &Api, write: &Write) -> Result<(), Failure> {
        delete(api, write).await
    }
}
