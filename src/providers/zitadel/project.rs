//! Projects.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::api::{Api, PROJECTS};
use super::failure::Failure;
use super::lifecycle::{Managed, chosen_id, is_candidate, located, unmarked};
use super::listing::{List, Row, Style, if_one};
use crate::model::kinds::zitadel::PROJECT;
use crate::model::{Description, Error, Memo, Observation, Probe, Update, Write, Written};

/// Without it, ZITADEL gives a token to a user of any organization in the instance.
const ACCESS: &str = "access_required";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    pub project_id: String,
    organization_id: String,
    pub name: String,
    #[serde(default)]
    project_access_required: bool,
    /// Set on the further row that each of a project's grants gets.
    pub granted_organization_id: Option<String>,
}

impl Row for Project {
    const LIST: List = List {
        service: PROJECTS,
        method: "ListProjects",
        style: Style::New("projects"),
        order: "PROJECT_FIELD_NAME_CREATION_DATE",
    };

    fn holder(&self) -> &str {
        &self.organization_id
    }

    fn filters(orgs: &[&str]) -> Vec<Json> {
        if_one(orgs, |org| json!({"organizationIdFilter": {"organizationId": org}}))
    }
}

pub struct Projects;

#[async_trait]
impl Managed for Projects {
    fn kind(&self) -> &'static Description {
        &PROJECT
    }

    async fn read(&self, api: &Api, _: &Memo, probes: &[Probe]) -> Result<Vec<Observation>, Error> {
        let projects = api.index::<Project>(probes, "org").await?;
        let observe = |probe: &Probe| {
            let own = projects.of(probe).filter(|project| project.granted_organization_id.is_none());
            let found = own.filter(|project| is_candidate(probe, &project.project_id, "name", &project.name));
            Observation::of(found.map(|project| {
                let fields = located(probe).with("name", project.name.as_str());
                unmarked(probe, &project.project_id, fields.with(ACCESS, project.project_access_required))
            }))
        };
        Ok(probes.iter().map(observe).collect())
    }

    async fn create(&self, api: &Api, write: &Write) -> Result<Written, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Created {
            project_id: String,
        }
        let request = json!({"organizationId": write.fields.text("org")?, "projectId": chosen_id(write)?,
                             "name": write.fields.text("name")?, "projectRoleAssertion": true,
                             "projectAccessRequired": write.fields.flag(ACCESS)});
        let created: Created = api.create(PROJECTS, "CreateProject", &request).await?;
        Ok(Written::id(created.project_id))
    }

    async fn update(&self, api: &Api, write: &Write, update: &Update) -> Result<Written, Error> {
        if !update.changed.is_empty() {
            let request = json!({"projectId": write.id()?, "name": write.fields.text("name")?,
                                 "projectAccessRequired": write.fields.flag(ACCESS)});
            api.update(PROJECTS, "UpdateProject", &request).await?;
        }
        Ok(Written::default())
    }

    async fn delete(&self, api: &Api, write: &Write) -> Result<(), Failure> {
        api.delete(PROJECTS, "DeleteProject", &json!({"projectId": write.id()?})).await
    }
}
