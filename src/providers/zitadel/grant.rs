//! Grants of a project to another organization.
//!
//! A role that leaves a grant must also leave the users who were given it. The v2 update only hides it,
//! and it comes back when ZITADEL next takes another role from that user. The v1 update removes it from
//! all users at once, but it too brings hidden roles back, and some releases skip a role that follows
//! another withdrawn one. So a grant is narrowed through v1, and what is left is withdrawn user by user.

use std::collections::BTreeSet;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::api::{Api, PROJECTS, Receipt};
use super::authorization::beyond;
use super::failure::{Cause, Failure, allowing};
use super::lifecycle::{Managed, as_set, located, unmarked};
use super::listing::{Index, List, Row, Style};
use crate::http::{Method, escape};
use crate::model::kinds::zitadel::GRANT;
use crate::model::{
    Condition, Description, Error, Fields, Loss, Memo, Observation, Probe, Update, Write, Written,
};

/// The note of the roles that the grant had when no user was seen to hold more. Customers may be many,
/// so they are listed only where the grant has changed since.
const CHECKED: &str = "checked_roles";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Grant {
    project_id: String,
    /// The project's owner.
    organization_id: String,
    granted_organization_id: String,
    #[serde(default)]
    granted_role_keys: Vec<String>,
}

impl Row for Grant {
    const LIST: List = List {
        service: PROJECTS,
        method: "ListProjectGrants",
        style: Style::New("projectGrants"),
        order: "PROJECT_GRANT_FIELD_NAME_CREATION_DATE",
    };

    fn holder(&self) -> &str {
        &self.project_id
    }

    fn filters(projects: &[&str]) -> Vec<Json> {
        vec![json!({"inProjectIdsFilter": {"ids": projects}})]
    }
}

fn id(fields: &Fields) -> Result<String, Error> {
    Ok(format!("{}/{}", fields.text("project")?, fields.text("org")?))
}

fn parties(fields: &Fields) -> Result<Json, Error> {
    Ok(json!({"projectId": fields.text("project")?, "grantedOrganizationId": fields.text("org")?}))
}

fn with_roles(fields: &Fields) -> Result<Json, Error> {
    let mut request = parties(fields)?;
    request["roleKeys"] = fields.texts("roles")?.into();
    Ok(request)
}

fn checked(roles: &[String]) -> Fields {
    Fields::new().with(CHECKED, Json::from_iter(BTreeSet::from_iter(roles.iter().cloned())))
}

async fn observe(api: &Api, grants: &Index<Grant>, probe: &Probe) -> Result<Observation, Error> {
    let (id, org) = (id(&probe.fields)?, probe.fields.text("org")?);
    let Some(grant) = grants.of(probe).find(|grant| grant.granted_organization_id == org) else {
        return Ok(Observation::default());
    };
    let live = &grant.granted_role_keys;
    let mut object = unmarked(probe, &id, located(probe).with("roles", as_set(probe, "roles", live)));
    let wanted = probe.fields.texts("roles")?;
    let withdrawn = live.iter().filter(|role| !wanted.contains(role));
    object.losses =
        withdrawn.map(|role| Loss::of("roles", format!("which customers have `{role}`"))).collect();
    let is_checked = probe.record.as_ref().is_some_and(|record| {
        record.unsure.is_empty() && record.notes.get(CHECKED) == checked(live).get(CHECKED)
    });
    if probe.declared && !is_checked {
        let excess = beyond(api, &grant.project_id, org, live).await?;
        let kept: BTreeSet<String> =
            excess.iter().flat_map(|each| &each.roles).map(|role| format!("`{role}`")).collect();
        if kept.is_empty() {
            object.notes = checked(live);
        } else {
            let kept = Vec::from_iter(kept).join(", ");
            object.condition = Condition::Unfinished(format!("customers still have {kept}"));
        }
    }
    Ok(Observation::of([object]))
}

/// Sets the grant's roles through v1, which knows a grant by an id that v2 does not show.
async fn narrow(api: &Api, fields: &Fields) -> Result<(), Error> {
    #[derive(Deserialize)]
    struct Found {
        result: Vec<Numbered>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Numbered {
        grant_id: String,
        granted_org_id: String,
    }
    let (project, org) = (fields.text("project")?, fields.text("org")?);
    let gone = || Error::new("the grant is no longer there").hint("run the command again");
    let grants: Vec<Grant> = api.list(&Grant::LIST, json!({}), Grant::filters(&[project])).await?;
    let owner = &grants.iter().find(|grant| grant.project_id == project).ok_or_else(gone)?.organization_id;
    let path = format!("/projects/{}/grants", escape(project));
    let Found { result } =
        api.manage(owner, Method::POST, &format!("{path}/_search"), Some(&json!({}))).await?;
    let grant = result.iter().find(|grant| grant.granted_org_id == org).ok_or_else(gone)?;
    let (path, roles) =
        (format!("{path}/{}", escape(&grant.grant_id)), json!({"roleKeys": fields.texts("roles")?}));
    Ok(allowing(Cause::Unchanged, api.manage(owner, Method::PUT, &path, Some(&roles)).await)?)
}

pub struct Grants;

#[async_trait]
impl Managed for Grants {
    fn kind(&self) -> &'static Description {
        &GRANT
    }

    async fn read(&self, api: &Api, _: &Memo, probes: &[Probe]) -> Result<Vec<Observation>, Error> {
        let grants = api.index::<Grant>(probes, "project").await?;
        try_join_all(probes.iter().map(|probe| observe(api, &grants, probe))).await
    }

    async fn create(&self, api: &Api, write: &Write) -> Result<Written, Error> {
        api.create::<Receipt>(PROJECTS, "CreateProjectGrant", &with_roles(&write.fields)?).await?;
        Ok(Written { notes: checked(&write.fields.texts("roles")?), ..Written::id(id(&write.fields)?) })
    }

    async fn update(&self, api: &Api, write: &Write, update: &Update) -> Result<Written, Error> {
        let (fields, roles) = (&write.fields, write.fields.texts("roles")?);
        if update.live.fields.texts("roles")?.iter().any(|role| !roles.contains(role)) {
            narrow(api, fields).await?;
        } else if update.changed.contains("roles") {
            api.update(PROJECTS, "UpdateProjectGrant", &with_roles(fields)?).await?;
        }
        for excess in beyond(api, fields.text("project")?, fields.text("org")?, &roles).await? {
            excess.withdraw(api).await?;
        }
        Ok(Written { notes: checked(&roles), ..Written::default() })
    }

    async fn delete(&self, api: &Api, write: &Write) -> Result<(), Failure> {
        api.delete(PROJECTS, "DeleteProjectGrant", &parties(&write.fields)?).await
    }
}
