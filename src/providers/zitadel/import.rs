//! An organization as `title` and `auth`.

use serde_json::{Map, json};

use super::api::Api;
use super::client::Application;
use super::listing::Row;
use super::login_policy::invites_registration;
use super::org::Directory;
use super::project::Project;
use super::role::{self, Role};
use crate::kinds::zitadel::{CLIENT, PROJECT};
use crate::model::{Error, Memo, Values};
use crate::providers::Settings;
use crate::providers::import::{Draft, Survey, literal, put};

/// The project that runs the instance's own console and APIs.
const BUILT_IN: &str = "ZITADEL";
const TYPES: &[&str] = &["web", "spa", "native", "api"];

pub async fn read(settings: &Settings, survey: &Survey, title: &str, draft: &mut Draft) -> Result<(), Error> {
    let (api, memo) = (Api::new(settings)?, Memo::default());
    if let Some(block) = api.missing_credential() {
        return Err(Error::new(block.reason).hint(block.hint));
    }
    api.check_access(&memo).await?;
    let directory = Directory::whole(&api, &memo).await?;
    let (org, title) = directory.named(title).ok_or_else(|| {
        Error::new(format!("ZITADEL has no organization named `{title}`"))
            .hint("give the name that its console shows")
    })?;
    draft.put(&["title"], literal(title));
    draft.put(&["auth"], Map::new());
    // Registration is closed unless the file opens it, which an organization's own choice must survive.
    if invites_registration(&api, org).await? {
        draft.put(&["auth", "login", "register"], true);
    }
    draft.note(format!("any users, grants, domains and other login settings of `{title}`"));

    let mut projects: Vec<Project> = api.list(&Project::LIST, json!({}), Project::filters(&[org])).await?;
    projects.retain(|each| {
        each.holder() == org && each.granted_organization_id.is_none() && each.name != BUILT_IN
    });
    let ours = format!("{}-{}", survey.platform, survey.slug);
    projects.sort_by_key(|project| project.name != ours);
    let Some((project, others)) = projects.split_first() else { return Ok(()) };
    draft
        .notes
        .extend(others.iter().map(|other| format!("the ZITADEL project `{}`: an org has one", other.name)));
    let project = project.project_id.as_str();
    draft.adopt(&PROJECT, "main", project);

    let roles: Vec<Role> = api.list(&role::LIST, json!({ "projectId": project }), Vec::new()).await?;
    draft.put(&["auth", "roles"], roles.into_iter().map(|role| role.key).collect::<Vec<_>>());

    let clients: Vec<Application> =
        api.list(&Application::LIST, json!({}), Application::filters(&[project])).await?;
    for client in clients.iter().filter(|client| client.holder() == project) {
        let fields = client.object(&survey.probe(Values::new())).fields;
        let name = fields.need(CLIENT.name)?;
        let Some(kind) = fields.get(CLIENT.kind).filter(|kind| TYPES.contains(kind)) else {
            draft.note(format!("the ZITADEL application `{name}`: no client `type` signs in as it does"));
            continue;
        };
        let mut entry = Map::new();
        put(&mut entry, &["type"], kind);
        for list in [CLIENT.redirect_uris, CLIENT.post_logout_redirect_uris] {
            let uris = fields.list(list);
            put(&mut entry, &[list.name()], uris.iter().map(|uri| literal(uri)).collect::<Vec<_>>());
        }
        let key = survey.key(name, |key| draft.has(&["auth", "clients", key]));
        draft.put(&["auth", "clients", &key], entry);
        draft.adopt(&CLIENT, &key, &client.application_id);
    }
    Ok(())
}
