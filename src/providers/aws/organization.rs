//! An organization's trusted services, policy types, root access and delegated administrators.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_iam::types::FeatureType;
use aws_sdk_organizations::types::{PolicyType, PolicyTypeStatus, Root};

use super::failure::{Call, Failure, incomplete};
use super::pages::all_pages;
use super::session::{Aws, Session};
use crate::kinds::aws::{DELEGATED_ADMIN, DelegatedAdminKind, FEATURE, FeatureKind};
use crate::model::{
    Block, Claim, Cleared, Error, Fault, Memo, Notes, Object, Observation, Op, Probe, RemoteId, Single,
    Values, Write, Written,
};

const NO_ORGANIZATION: &str = "AWSOrganizationsNotInUse";
const ENABLING: Duration = Duration::from_secs(300);
const ROOT_FEATURES: [FeatureType; 2] = [FeatureType::RootCredentialsManagement, FeatureType::RootSessions];

/// Nothing where the account is in no organization.
fn in_organization<T>(reply: Result<T, Failure>) -> Result<Option<T>, Error> {
    match reply {
        Err(failure) if failure.is(NO_ORGANIZATION) => Ok(None),
        reply => Ok(Some(reply?)),
    }
}

/// `done` is the refusal that means that it is so already.
fn settled<T>(reply: Result<T, Failure>, done: &str) -> Result<(), Error> {
    match reply {
        Err(failure) if failure.is("ConcurrentModification") => {
            Err(Error::from(failure).with_fault(Fault::Unknown).hint("run the command again"))
        }
        Err(failure) if done.is_empty() || !failure.is(done) => Err(failure.into()),
        _ => Ok(()),
    }
}

async fn root(session: &Session) -> Result<Option<Root>, Error> {
    const ACTION: &str = "organizations:ListRoots";
    let page = |token| async move {
        let reply = session.organizations().list_roots().set_next_token(token).send().await;
        reply.map(|page| (page.roots, page.next_token))
    };
    let roots = in_organization(all_pages(ACTION, page).await)?;
    roots.map(|roots| roots.into_iter().next().ok_or_else(|| incomplete(ACTION))).transpose()
}

fn has_policies(root: &Root, kind: &str) -> bool {
    let mut all = root.policy_types().iter();
    all.any(|it| {
        it.r#type().is_some_and(|own| own.as_str() == kind) && it.status == Some(PolicyTypeStatus::Enabled)
    })
}

async fn trusted_services(session: &Session) -> Result<Vec<String>, Error> {
    let page = |token| async move {
        let request =
            session.organizations().list_aws_service_access_for_organization().set_next_token(token);
        request.send().await.map(|page| (page.enabled_service_principals, page.next_token))
    };
    let all = in_organization(all_pages("organizations:ListAWSServiceAccessForOrganization", page).await)?;
    Ok(all.into_iter().flatten().filter_map(|it| it.service_principal).collect())
}

async fn root_features(session: &Session) -> Result<Vec<FeatureType>, Error> {
    match session.iam().list_organizations_features().send().await.named("iam:ListOrganizationsFeatures") {
        Err(failure) if failure.is("ServiceAccessNotEnabled") => Ok(Vec::new()),
        reply => Ok(reply?.enabled_features.unwrap_or_default()),
    }
}

async fn set_root_access(session: &Session, on: bool) -> Result<(), Error> {
    let (iam, enabled) = (session.iam(), root_features(session).await?);
    for feature in ROOT_FEATURES.iter().filter(|feature| enabled.contains(feature) != on) {
        match (*feature == FeatureType::RootSessions, on) {
            (false, true) => drop(
                iam.enable_organizations_root_credentials_management()
                    .send()
                    .await
                    .named("iam:EnableOrganizationsRootCredentialsManagement")?,
            ),
            (false, false) => drop(
                iam.disable_organizations_root_credentials_management()
                    .send()
                    .await
                    .named("iam:DisableOrganizationsRootCredentialsManagement")?,
            ),
            (true, true) => drop(
                iam.enable_organizations_root_sessions()
                    .send()
                    .await
                    .named("iam:EnableOrganizationsRootSessions")?,
            ),
            (true, false) => drop(
                iam.disable_organizations_root_sessions()
                    .send()
                    .await
                    .named("iam:DisableOrganizationsRootSessions")?,
            ),
        }
    }
    Ok(())
}

fn no_organization(session: &Session) -> Block {
    Block::new(
        format!("account {} is in no organization", session.account),
        "make one, with an `AWS::Organizations::Organization` in a stack of the platform for example",
    )
}

pub struct Features(pub Arc<Aws>);

#[async_trait]
impl Single for Features {
    type Kind = FeatureKind;

    async fn read(&self, memo: &Memo, probe: &Probe<FeatureKind>) -> Result<Observation<FeatureKind>, Error> {
        let (fields, session) = (&probe.fields, self.0.session(&probe.fields, None).await?);
        let root = memo.once(session.key("root"), root(&session)).await?;
        let Some(root) = root.as_ref() else {
            let block = (!fields.flag(FEATURE.awaits_organization)).then(|| no_organization(&session));
            return Ok(block.into_iter().fold(Observation::default(), Observation::unwritable));
        };
        let mut live = fields.clone();
        let exists = if let Some(service) = fields.get(FEATURE.service) {
            memo.once(session.key("trusted"), trusted_services(&session))
                .await?
                .iter()
                .any(|it| it == service)
        } else if let Some(kind) = fields.get(FEATURE.policy_type) {
            has_policies(root, kind)
        } else {
            let (wanted, enabled) =
                (fields.flag(FEATURE.central_root_access), root_features(&session).await?);
            let is_so = ROOT_FEATURES.iter().all(|feature| enabled.contains(feature) == wanted);
            live.insert(FEATURE.central_root_access, wanted == is_so);
            is_so || !wanted || probe.recorded_id().is_some()
        };
        let id = RemoteId::new(root.id().ok_or_else(|| incomplete("organizations:ListRoots"))?);
        let id = RemoteId::new(format!("{id}/{}", probe.address.name));
        Ok(Observation::of(exists.then(|| Object::new(id, Claim::Unmarkable, live))))
    }

    async fn write(&self, write: &Write<FeatureKind>) -> Result<Written<FeatureKind>, Error> {
        if matches!(write.op, Op::Delete(_)) {
            return Ok(Written::default());
        }
        let (fields, session) = (&write.fields, &*self.0.session(&write.fields, None).await?);
        let _turn = self.0.organization_turn.lock().await;
        let present = root(session).await?.ok_or_else(|| no_organization(session))?;
        let (client, id) =
            (session.organizations(), present.id().ok_or_else(|| incomplete("organizations:ListRoots"))?);
        if let Some(service) = fields.get(FEATURE.service) {
            let reply = client.enable_aws_service_access().service_principal(service).send().await;
            settled(reply.named("organizations:EnableAWSServiceAccess"), "")?;
        } else if let Some(kind) = fields.get(FEATURE.policy_type) {
            if !present.policy_types().iter().any(|it| it.r#type == Some(PolicyType::from(kind))) {
                let reply = client.enable_policy_type().root_id(id).policy_type(kind.into()).send().await;
                settled(reply.named("organizations:EnablePolicyType"), "PolicyTypeAlreadyEnabled")?;
            }
            let check = || async { Ok(root(session).await?.filter(|root| has_policies(root, kind))) };
            write.wait_for("the policy type", ENABLING, check).await?;
        } else {
            set_root_access(session, fields.flag(FEATURE.central_root_access)).await?;
        }
        Ok(Written::id(format!("{id}/{}", write.address.name)))
    }
}

pub struct DelegatedAdmins(pub Arc<Aws>);

async fn administrators(session: &Session, service: &str) -> Result<Vec<String>, Error> {
    let page = |token| async move {
        let request = session.organizations().list_delegated_administrators().service_principal(service);
        request
            .set_next_token(token)
            .send()
            .await
            .map(|page| (page.delegated_administrators, page.next_token))
    };
    let all = in_organization(all_pages("organizations:ListDelegatedAdministrators", page).await)?;
    Ok(all.into_iter().flatten().filter_map(|it| it.id).collect())
}

fn administrator(fields: &Values<DelegatedAdminKind>) -> Option<&str> {
    fields.get(DELEGATED_ADMIN.administrator)
}

#[async_trait]
impl Single for DelegatedAdmins {
    type Kind = DelegatedAdminKind;

    async fn read(
        &self,
        _: &Memo,
        probe: &Probe<DelegatedAdminKind>,
    ) -> Result<Observation<DelegatedAdminKind>, Error> {
        let (session, service) =
            (self.0.session(&probe.fields, None).await?, probe.fields.need(DELEGATED_ADMIN.service)?);
        let all = administrators(&session, service).await?;
        // The recorded one comes first, so that it is not left with its rights when another takes over.
        let recorded = probe
            .record
            .iter()
            .flat_map(|it| [administrator(&it.fields), it.notes.get(DELEGATED_ADMIN.incoming)]);
        let found = recorded
            .chain([administrator(&probe.fields)])
            .flatten()
            .find(|it| all.iter().any(|own| own == it));
        Ok(Observation::of(found.map(|account| {
            let fields = probe.fields.clone().with(DELEGATED_ADMIN.administrator, account);
            Object::new(RemoteId::new(service), Claim::Unmarkable, fields)
        })))
    }

    async fn write(&self, write: &Write<DelegatedAdminKind>) -> Result<Written<DelegatedAdminKind>, Error> {
        let (session, service) =
            (self.0.session(&write.fields, None).await?, write.fields.need(DELEGATED_ADMIN.service)?);
        let (client, declared) = (session.organizations(), administrator(&write.fields));
        let coming = declared.filter(|_| !matches!(write.op, Op::Delete(_)));
        let recorded =
            [administrator(&write.record.fields), write.record.notes.get(DELEGATED_ADMIN.incoming)];
        let _turn = self.0.organization_turn.lock().await;
        // Most services take only one.
        for account in recorded.into_iter().flatten().filter(|it| Some(*it) != coming) {
            let reply = client
                .deregister_delegated_administrator()
                .service_principal(service)
                .account_id(account)
                .send()
                .await;
            settled(reply.named("organizations:DeregisterDelegatedAdministrator"), "AccountNotRegistered")?;
        }
        let Some(account) = coming else { return Ok(Written::default()) };
        let notes = Notes::new().with(DELEGATED_ADMIN.incoming, account);
        write.checkpoint(Written { notes, ..Written::default() }).await?;
        let reply = client
            .register_delegated_administrator()
            .service_principal(service)
            .account_id(account)
            .send()
            .await;
        settled(reply.named("organizations:RegisterDelegatedAdministrator"), "AccountAlreadyRegistered")?;
        Ok(Written { notes: Notes::new().with(DELEGATED_ADMIN.incoming, Cleared), ..Written::id(service) })
    }
}
