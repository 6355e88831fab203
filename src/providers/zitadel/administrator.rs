//! A user's administrator roles in an organization or on the instance.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};

use super::api::{Api, PERMISSIONS, Receipt};
use super::identity::{as_set, located, unmarked};
use super::listing::{List, Named, Row, Style};
use crate::kinds::zitadel::{ADMINISTRATOR, AdministratorKind};
use crate::model::{Error, Memo, Observation, Op, Probe, Single, Update, Values, Write, Written};

#[derive(Deserialize)]
struct Administrator {
    user: Named,
    #[serde(flatten)]
    resource: Resource,
    #[serde(default)]
    roles: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Resource {
    Instance(IgnoredAny),
    Organization(Named),
    Project(IgnoredAny),
    ProjectGrant(IgnoredAny),
}

impl Administrator {
    fn administers(&self, org: Option<&str>) -> bool {
        match &self.resource {
            Resource::Instance(_) => org.is_none(),
            Resource::Organization(own) => org == Some(&own.id),
            Resource::Project(_) | Resource::ProjectGrant(_) => false,
        }
    }
}

impl Row for Administrator {
    const LIST: List = List {
        service: PERMISSIONS,
        method: "ListAdministrators",
        style: Style::New("administrators"),
        order: "ADMINISTRATOR_FIELD_NAME_CREATION_DATE",
    };

    fn holder(&self) -> &str {
        &self.user.id
    }

    fn filters(users: &[&str]) -> Vec<Json> {
        vec![json!({"inUserIdsFilter": {"ids": users}})]
    }
}

pub async fn instance_roles(api: &Api, user: &str) -> Result<Vec<String>, Error> {
    let filters = Administrator::filters(&[user]);
    let seats: Vec<Administrator> = api.list(&Administrator::LIST, json!({}), filters).await?;
    Ok(seats
        .into_iter()
        .filter(|seat| seat.administers(None) && seat.user.id == user)
        .flat_map(|seat| seat.roles)
        .collect())
}

/// The administrators of an organization, by their ids.
pub async fn of_org(api: &Api, org: &str) -> Result<Vec<(String, Vec<String>)>, Error> {
    let filters = vec![json!({"resource": {"organizationId": org}})];
    let seats: Vec<Administrator> = api.list(&Administrator::LIST, json!({}), filters).await?;
    Ok(seats
        .into_iter()
        .filter(|seat| seat.administers(Some(org)))
        .map(|seat| (seat.user.id, seat.roles))
        .collect())
}

fn id(fields: &Values<AdministratorKind>) -> Result<String, Error> {
    Ok(format!(
        "{}/{}",
        fields.need(ADMINISTRATOR.user)?,
        fields.get(ADMINISTRATOR.org).unwrap_or("instance")
    ))
}

fn seat(fields: &Values<AdministratorKind>) -> Result<Json, Error> {
    let resource =
        fields.get(ADMINISTRATOR.org).map_or(json!({"instance": true}), |org| json!({"organizationId": org}));
    Ok(json!({"userId": fields.need(ADMINISTRATOR.user)?, "resource": resource}))
}

fn with_roles(fields: &Values<AdministratorKind>) -> Result<Json, Error> {
    let mut request = seat(fields)?;
    request["roles"] = fields.list(ADMINISTRATOR.roles).into();
    Ok(request)
}

pub struct Administrators(pub Arc<Api>);

#[async_trait]
impl Single for Administrators {
    type Kind = AdministratorKind;

    async fn read_all(
        &self,
        _: &Memo,
        probes: &[Probe<AdministratorKind>],
    ) -> Result<Vec<Observation<AdministratorKind>>, Error> {
        let api = &*self.0;
        let seats = api.index::<Administrator, _>(probes, ADMINISTRATOR.user).await?;
        let observe = |probe: &Probe<AdministratorKind>| {
            let id = id(&probe.fields)?;
            let found = seats.of(probe).find(|seat| seat.administers(probe.fields.get(ADMINISTRATOR.org)));
            let fields = found.map(|seat| {
                located(probe).with(ADMINISTRATOR.roles, as_set(probe, ADMINISTRATOR.roles, &seat.roles))
            });
            Ok(Observation::of(fields.map(|fields| unmarked(probe, &id, fields))))
        };
        probes.iter().map(observe).collect()
    }

    async fn write(&self, write: &Write<AdministratorKind>) -> Result<Written<AdministratorKind>, Error> {
        match &write.op {
            Op::Create => Self::create(&self.0, write).await,
            Op::Update(update) => Self::update(&self.0, write, update).await,
            Op::Delete(_) => Self::delete(&self.0, write).await.map(|()| Written::default()),
        }
    }
}

impl Administrators {
    async fn create(
        api: &Api,
        write: &Write<AdministratorKind>,
    ) -> Result<Written<AdministratorKind>, Error> {
        api.create::<Receipt>(PERMISSIONS, "CreateAdministrator", &with_roles(&write.fields)?).await?;
        Ok(Written::id(id(&write.fields)?))
    }

    async fn update(
        api: &Api,
        write: &Write<AdministratorKind>,
        update: &Update<AdministratorKind>,
    ) -> Result<Written<AdministratorKind>, Error> {
        if update.changes(ADMINISTRATOR.roles) {
            api.update(PERMISSIONS, "UpdateAdministrator", &with_roles(&write.fields)?).await?;
        }
        Ok(Written::default())
    }

    async fn delete(api: &Api, write: &Write<AdministratorKind>) -> Result<(), Error> {
        api.delete(PERMISSIONS, "DeleteAdministrator", &seat(&write.fields)?).await
    }
}
