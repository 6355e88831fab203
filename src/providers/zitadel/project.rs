//! Projects.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::api::{Api, PROJECTS};
use super::identity::{chosen_id, is_candidate, located, unmarked};
use super::listing::{List, Row, Style, if_one};
use crate::kinds::zitadel::{PROJECT, ProjectKind};
use crate::model::{Error, Memo, Observation, Op, Probe, Single, Update, Write, Written};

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

pub struct Projects(pub Arc<Api>);

#[async_trait]
impl Single for Projects {
    type Kind = ProjectKind;

    async fn read_all(
        &self,
        _: &Memo,
        probes: &[Probe<ProjectKind>],
    ) -> Result<Vec<Observation<ProjectKind>>, Error> {
        let api = &*self.0;
        let projects = api.index::<Project, _>(probes, PROJECT.org).await?;
        let observe = |probe: &Probe<ProjectKind>| {
            let own = projects.of(probe).filter(|project| project.granted_organization_id.is_none());
            let found =
                own.filter(|project| is_candidate(probe, &project.project_id, PROJECT.name, &project.name));
            Observation::of(found.map(|project| {
                let fields = located(probe).with(PROJECT.name, project.name.as_str());
                unmarked(
                    probe,
                    &project.project_id,
                    fields.with(PROJECT.access_required, project.project_access_required),
                )
            }))
        };
        Ok(probes.iter().map(observe).collect())
    }

    async fn write(&self, write: &Write<ProjectKind>) -> Result<Written<ProjectKind>, Error> {
        match &write.op {
            Op::Create => Self::create(&self.0, write).await,
            Op::Update(update) => Self::update(&self.0, write, update).await,
            Op::Delete(_) => Self::delete(&self.0, write).await.map(|()| Written::default()),
        }
    }
}

impl Projects {
    async fn create(api: &Api, write: &Write<ProjectKind>) -> Result<Written<ProjectKind>, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Created {
            project_id: String,
        }
        let request = json!({"organizationId": write.fields.need(PROJECT.org)?, "projectId": chosen_id(write)?,
                             "name": write.fields.need(PROJECT.name)?, "projectRoleAssertion": true,
                             "projectAccessRequired": write.fields.flag(PROJECT.access_required)});
        let created: Created = api.create(PROJECTS, "CreateProject", &request).await?;
        Ok(Written::id(created.project_id))
    }

    async fn update(
        api: &Api,
        write: &Write<ProjectKind>,
        update: &Update<ProjectKind>,
    ) -> Result<Written<ProjectKind>, Error> {
        if !update.changed.is_empty() {
            let request = json!({"projectId": write.id()?, "name": write.fields.need(PROJECT.name)?,
                                 "projectAccessRequired": write.fields.flag(PROJECT.access_required)});
            api.update(PROJECTS, "UpdateProject", &request).await?;
        }
        Ok(Written::default())
    }

    async fn delete(api: &Api, write: &Write<ProjectKind>) -> Result<(), Error> {
        api.delete(PROJECTS, "DeleteProject", &json!({"projectId": write.id()?})).await
    }
}
