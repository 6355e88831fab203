//! An organization as `title` and `auth`.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};

use super::api::Api;
use super::branding::{ACTIVE, INSTANCE_DEFAULT, Policy, in_both_themes};
use super::client::Application;
use super::listing::Row;
use super::login_policy::{self, PASSWORDS, is_on};
use super::metadata::PERSON;
use super::org::Directory;
use super::project::Project;
use super::role::{self, Role};
use super::{administrator, authorization, smtp, sso, user};
use crate::kinds::zitadel::{CLIENT, COLORS, DARK, IMAGES, MEMBERS, OWNER, PROJECT, SMTP, SSO, USER};
use crate::model::{Error, Mark, Memo, Values};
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
    draft.note(format!("any other users, grants, domains and login settings of `{title}`"));
    let mut reader = Reader { api: &api, memo: &memo, survey, org, draft };
    let projects = reader.projects().await?;
    reader.members(&projects).await?;
    reader.sign_in().await?;
    reader.branding().await?;
    reader.mail().await
}

struct Reader<'a> {
    api: &'a Api,
    memo: &'a Memo,
    survey: &'a Survey,
    org: &'a str,
    draft: &'a mut Draft,
}

/// By a project's id, its key under `auth.projects`. The first has none.
type Keys = BTreeMap<String, Option<String>>;

fn literals(texts: &[String]) -> Json {
    texts.iter().map(|text| literal(text)).collect()
}

impl Reader<'_> {
    fn key(&self, section: &[&str], name: &str) -> String {
        self.survey.key(name, |key| self.draft.has(&[section, &[key]].concat()))
    }

    async fn projects(&mut self) -> Result<Keys, Error> {
        let org = self.org;
        let mut projects: Vec<Project> =
            self.api.list(&Project::LIST, json!({}), Project::filters(&[org])).await?;
        projects.retain(|each| {
            each.holder() == org && each.granted_organization_id.is_none() && each.name != BUILT_IN
        });
        let ours = format!("{}-{}", self.survey.platform, self.survey.slug);
        projects.sort_by_key(|project| project.name != ours);
        let mut keys = Keys::new();
        for project in projects {
            let key = (!keys.is_empty()).then(|| self.key(&["auth", "projects"], &project.name));
            self.project(&project.project_id, key.as_deref()).await?;
            keys.insert(project.project_id, key);
        }
        Ok(keys)
    }

    async fn project(&mut self, id: &str, key: Option<&str>) -> Result<(), Error> {
        let place = key.map_or(vec!["auth"], |key| vec!["auth", "projects", key]);
        let prefix = key.map(|key| format!("projects.{key}.")).unwrap_or_default();
        if key.is_some() {
            self.draft.put(&place, Map::new());
        }
        self.draft.adopt(&PROJECT, prefix.strip_suffix('.').unwrap_or("main"), id);
        let roles: Vec<Role> = self.api.list(&role::LIST, json!({ "projectId": id }), Vec::new()).await?;
        self.draft.put(
            &[&place[..], &["roles"]].concat(),
            literals(&Vec::from_iter(roles.into_iter().map(|it| it.key))),
        );

        let section = [&place[..], &["clients"]].concat();
        let clients: Vec<Application> =
            self.api.list(&Application::LIST, json!({}), Application::filters(&[id])).await?;
        for client in clients.iter().filter(|client| client.holder() == id) {
            let fields = client.object(&self.survey.probe(Values::new())).fields;
            let name = fields.need(CLIENT.name)?;
            let Some(kind) = fields.get(CLIENT.kind).filter(|kind| TYPES.contains(kind)) else {
                self.draft
                    .note(format!("the ZITADEL application `{name}`: no client `type` signs in as it does"));
                continue;
            };
            let mut entry = Map::new();
            put(&mut entry, &["type"], kind);
            for list in [CLIENT.redirect_uris, CLIENT.post_logout_redirect_uris] {
                put(&mut entry, &[list.name()], literals(&fields.list(list)));
            }
            let own = key.and_then(|key| {
                name.strip_prefix(&format!("{}-{}-{key}-", self.survey.platform, self.survey.slug))
            });
            let key = self.key(&section, own.unwrap_or(name));
            self.draft.put(&[&section[..], &[&key]].concat(), entry);
            self.draft.adopt(&CLIENT, &format!("{prefix}{key}"), &client.application_id);
        }
        Ok(())
    }

    /// Its administrators. Its other users may be thousands, and are the tenant's own to manage.
    async fn members(&mut self, projects: &Keys) -> Result<(), Error> {
        let seats = administrator::of_org(self.api, self.org).await?;
        let users = user::by_ids(self.api, seats.iter().map(|(id, _)| id.as_str()).collect()).await?;
        let mut emails = Vec::new();
        for (id, mut roles) in seats {
            let own = users.get(&id).filter(|user| user.details.resource_owner == self.org);
            let Some(email) =
                own.and_then(|user| user.human["email"]["email"].as_str()).map(str::to_lowercase)
            else {
                continue;
            };
            if emails.contains(&email) {
                continue;
            }
            let mut entry = Map::new();
            put(&mut entry, &["email"], literal(&email));
            for (project, held) in authorization::of_user(self.api, &id, self.org).await? {
                match projects.get(&project) {
                    Some(Some(key)) => put(&mut entry, &["projects", key], literals(&held)),
                    Some(None) => roles.extend(held),
                    None => {}
                }
            }
            put(&mut entry, &["roles"], literals(&roles));
            // One whom orgform made goes back under the name in their mark.
            let mark = PERSON.read(self.api, &id).await?;
            let marked =
                Mark::owner_in(&mark).and_then(|owner| owner.splitn(3, '/').nth(2)).unwrap_or_default();
            let name = match marked {
                _ if self.survey.is_anothers(Some(&mark)) => continue,
                _ if marked == OWNER || marked.starts_with(MEMBERS) => marked.to_owned(),
                _ => format!(
                    "{MEMBERS}{}",
                    self.key(&["auth", "members"], email.split('@').next().unwrap_or_default())
                ),
            };
            self.draft.put(&Vec::from_iter(["auth"].into_iter().chain(name.split('.'))), entry);
            self.draft.adopt(&USER, &name, &id);
            emails.push(email);
        }
        Ok(())
    }

    async fn sign_in(&mut self) -> Result<(), Error> {
        let policy = login_policy::own(self.api, self.memo, self.org).await?;
        let Some(policy) = policy.as_ref() else { return Ok(()) };
        // Registration is closed unless the file opens it, which an organization's own choice must survive.
        if is_on(policy, "allowRegister") {
            self.draft.put(&["auth", "login", "register"], true);
        }
        let mut names = Vec::new();
        for provider in sso::providers(self.api, self.memo, self.org).await?.iter() {
            let fields = provider.fields(&self.survey.probe(Values::new()));
            let (name, kind) = (&provider.name, fields.need(SSO.kind)?);
            let is_expressible =
                kind != "other" && (kind != "entra" || fields.has(SSO.tenant)) && !name.is_empty();
            // Adopting a provider offers it, which must not bring back one that was taken off the page.
            if !is_expressible
                || !provider.is_offered(policy)
                || !is_on(policy, "allowExternalIdp")
                || names.contains(name)
            {
                self.draft
                    .note(format!("the identity provider `{name}` ({}), which stays as it is", provider.id));
                continue;
            }
            names.push(name.clone());
            let (key, mut entry) = (self.key(&["auth", "sso"], name), Map::new());
            for field in [SSO.kind, SSO.name, SSO.issuer, SSO.tenant, SSO.client_id] {
                put(&mut entry, &[field.name()], fields.get(field).map(literal));
            }
            put(&mut entry, &["scopes"], literals(&fields.list(SSO.scopes)));
            for switch in [SSO.auto_create, SSO.auto_link] {
                put(&mut entry, &[switch.name()], fields.flag(switch).then_some(true));
            }
            if let Some(xml) = provider.metadata() {
                let file = format!("sso/{}-{key}.xml", self.survey.slug);
                put(&mut entry, &["metadata"], format!("../{file}"));
                self.draft.files.insert(file, String::from_utf8_lossy(&xml).into_owned());
            } else {
                put(&mut entry, &["client_secret"], format!("${{secrets.sso-{key}}}"));
                self.draft.put(&["secrets", &format!("sso-{key}")], Map::new());
            }
            self.draft.put(&["auth", "sso", &key], entry);
            self.draft.adopt(&SSO, &key, &provider.id);
        }
        if !is_on(policy, PASSWORDS) && !names.is_empty() {
            self.draft.put(&["auth", "login", "passwords"], false);
        }
        Ok(())
    }

    async fn branding(&mut self) -> Result<(), Error> {
        let active = Policy::fetch(self.api, self.org, ACTIVE).await?;
        if !active.is_own() {
            return Ok(());
        }
        let (default, mut entry) = (Policy::fetch(self.api, self.org, INSTANCE_DEFAULT).await?, Map::new());
        for name in in_both_themes(&COLORS) {
            let color = active.color(&name).filter(|color| default.color(&name).as_ref() != Some(color));
            match name.strip_suffix(DARK) {
                Some(name) => put(&mut entry, &["dark", &format!("{name}_color")], color),
                None => put(&mut entry, &[&format!("{name}_color")], color),
            }
        }
        self.draft.put(&["auth", "branding"], entry);
        if in_both_themes(&IMAGES).iter().any(|name| active.image(name).is_some()) {
            self.draft
                .note("the images of `auth.branding`, which stay as they are until you name their files");
        }
        Ok(())
    }

    async fn mail(&mut self) -> Result<(), Error> {
        let all = smtp::providers(self.api, self.memo).await?;
        let fields = all
            .iter()
            .find(|it| it.is_active() && !it.is_marked())
            .map(smtp::Provider::fields)
            .unwrap_or_default();
        if let Some((host, from)) = fields.get(SMTP.host).zip(fields.get(SMTP.from)) {
            let name = fields.get(SMTP.from_name).unwrap_or_default();
            let tls = if fields.flag(SMTP.tls) { "" } else { ", tls: false" };
            let login = if fields.has(SMTP.user) { ", with its `user` and `password`" } else { "" };
            let (host, from) = (json!(host), json!(format!("{name} <{from}>")));
            self.draft.note(format!(
                "the instance's mail provider; to manage it, give the platform `zitadel.smtp: {{ host: {host}, from: {from}{tls} }}`{login}"
            ));
        }
        Ok(())
    }
}
