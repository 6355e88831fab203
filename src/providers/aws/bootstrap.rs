//! The driver of CDK's bootstrap stack, which other projects and tools converge too.

use std::sync::Arc;

use async_trait::async_trait;

use super::cloudformation::{Definition, Deployer, Live, Outcome, Standing, describe};
use super::failure::{Call, incomplete};
use super::session::{Aws, Session};
use super::stack_fields::{self, is_confirmed, timeout, until_settled};
use crate::kinds::aws::{BootstrapKind, NAMED, STACK, StackKind};
use crate::model::{
    Block, Claim, Each, Error, Field, Memo, Observation, Op, Probe, Record, Single, Values, Write, Written,
};

/// The output in which the CDK's template gives its version.
const VERSION_OUTPUT: &str = "BootstrapVersion";

const BOUNDARY: &str = "InputPermissionsBoundary";
const VARIANT: &str = "BootstrapVariant";
const KEY: &str = "FileAssetsBucketKmsKeyId";
/// The fields that say what the stack is, as opposed to how it is reached.
const CONTENT: [Field<StackKind, Each<String>>; 4] =
    [STACK.sections, STACK.resources, STACK.parameters, STACK.tags];

pub struct Toolkits(pub Arc<Aws>);

/// The live version, if deploying the declared template would lower it.
fn newer(live: &Live, fields: &Values<StackKind>) -> Option<u32> {
    let version: u32 = live.outputs.get(VERSION_OUTPUT)?.parse().ok()?;
    (version > fields.get(STACK.version).unwrap_or(0)).then_some(version)
}

/// A parameter is ours to set if it is declared, and to reset if it was.
fn is_managed(name: &str, fields: &Values<StackKind>, record: Option<&Record<StackKind>>) -> bool {
    let field = STACK.parameters.at(name);
    fields.has(&field) || record.is_some_and(|record| record.fields.has(&field))
}

async fn observe(
    session: &Session,
    live: &Live,
    fields: &Values<StackKind>,
    record: Option<&Record<StackKind>>,
) -> Result<Observation<StackKind>, Error> {
    let mut observation = stack_fields::observe(session, live, Claim::Unmarkable, fields, record).await?;
    for object in &mut observation.objects {
        let others = |field: &str| {
            STACK.parameters.key_of(field).is_some_and(|name| !is_managed(name, fields, record))
        };
        object.fields = object.fields.only(|field| !others(field));
        object.hidden.retain(|field| !others(field));
        if let Some(version) = newer(live, fields) {
            object.fields = fields.clone();
            observation.warnings.push(format!(
                "{} has version {version}, which is newer than the declared template, so it is left as it is",
                live.name
            ));
        }
    }
    Ok(observation)
}

/// CloudFormation would find out only after it had made half of the stack.
async fn check_boundary(
    session: &Session,
    name: &str,
    mut observation: Observation<StackKind>,
) -> Result<Observation<StackKind>, Error> {
    let arn = format!("arn:{}:iam::{}:policy/{name}", session.partition(), session.account);
    match session.iam().get_policy().policy_arn(&arn).send().await.named("iam:GetPolicy") {
        Err(failure) if failure.is("NoSuchEntity") => {
            let reason =
                format!("the permissions boundary `{name}` does not exist in account {}", session.account);
            return Ok(observation.unwritable(Block::new(reason, format!("create the policy {arn}"))));
        }
        Err(failure) if failure.is_denied() => observation.warnings.push(format!(
            "without iam:GetPolicy, it is not known whether the permissions boundary `{name}` exists"
        )),
        reply => drop(reply?.policy.ok_or_else(|| incomplete("iam:GetPolicy"))?),
    }
    Ok(observation)
}

/// The bootstrap stack has a stack's fields, and is read and written as one.
#[async_trait]
impl Single for Toolkits {
    type Kind = BootstrapKind;

    async fn read(
        &self,
        memo: &Memo,
        probe: &Probe<BootstrapKind>,
    ) -> Result<Observation<BootstrapKind>, Error> {
        self.observe(memo, &probe.clone().recast()).await.map(Observation::recast)
    }

    async fn write(&self, write: &Write<BootstrapKind>) -> Result<Written<BootstrapKind>, Error> {
        self.converge(&write.clone().recast()).await.map(Written::recast)
    }
}

impl Toolkits {
    async fn observe(&self, memo: &Memo, probe: &Probe<StackKind>) -> Result<Observation<StackKind>, Error> {
        let (fields, record) = (&probe.fields, probe.record.as_ref());
        let Some(session) = self.0.session_to_read(probe).await? else { return Ok(Observation::default()) };
        let live = memo.once(session.key("toolkit"), describe(&session, fields.need(NAMED.name)?)).await?;
        let live = live.as_ref().as_ref().filter(|live| live.standing != Standing::Shell);
        let observation = match live {
            Some(live) => observe(&session, live, fields, record).await?,
            None => Observation::default(),
        };
        match fields.get(STACK.parameters.at(BOUNDARY)).filter(|name| !name.is_empty()) {
            Some(name) if probe.declared && !live.is_some_and(|live| is_confirmed(live, fields, record)) => {
                check_boundary(&session, name, observation).await
            }
            _ => Ok(observation),
        }
    }

    async fn converge(&self, write: &Write<StackKind>) -> Result<Written<StackKind>, Error> {
        if matches!(write.op, Op::Delete(_)) {
            return Ok(Written::default());
        }
        let session = self.0.session_to_write(write).await?;
        let deployer = Deployer { session: &session, write, limit: timeout(write.fields.get(STACK.timeout)) };
        let attempt = || async {
            let live = deployer.settle(write.fields.need(NAMED.name)?).await?;
            match live {
                Some(live) if !needs_update(&session, &live, write).await? => Ok(Outcome::Deployed(live)),
                live => deployer.deploy(&definition(write, live.as_ref())?, live.as_ref()).await,
            }
        };
        Ok(until_settled(write, || Box::pin(attempt())).await?.1)
    }
}

/// Asked anew before each try, since the run that got in first has most likely done the same work.
async fn needs_update(session: &Session, live: &Live, write: &Write<StackKind>) -> Result<bool, Error> {
    if !live.standing.is_stable() {
        return Ok(true);
    }
    let observation = observe(session, live, &write.fields, Some(&write.record)).await?;
    Ok(observation.objects.iter().any(|object| {
        let mut fields = object.fields.iter().chain(write.fields.iter()).map(|(field, _)| field);
        fields.any(|field| {
            CONTENT.iter().any(|family| family.holds(field))
                && object.fields.named(field) != write.fields.named(field)
        })
    }))
}

fn definition(write: &Write<StackKind>, live: Option<&Live>) -> Result<Definition, Error> {
    let mut definition = stack_fields::definition(write)?;
    definition.capabilities = vec!["CAPABILITY_NAMED_IAM".to_owned()];
    let existing = live.filter(|live| !matches!(live.standing, Standing::Shell | Standing::Stillborn));
    // The bucket is retained, so it outlives a failed create or a deleted stack.
    definition.import_existing = existing.is_none();
    for (name, parameter) in &definition.template.parameters {
        let present = existing.and_then(|live| live.parameters.get(name));
        match (name.as_str(), present) {
            _ if is_managed(name, &write.fields, Some(&write.record)) => {}
            (VARIANT, Some(variant)) if parameter.default.as_ref() != Some(variant) => {
                let reason =
                    format!("the account was bootstrapped with another variant of the template, `{variant}`");
                return Err(
                    Block::new(reason, format!("to replace it, set `{VARIANT}` under `parameters`")).into()
                );
            }
            // Such as the trusted accounts, which someone else may have set.
            (_, Some(_)) => drop(definition.parameters.insert(name.clone(), None)),
            // The template's own default would make a KMS key, which the CDK CLI avoids too.
            (KEY, None) => {
                drop(definition.parameters.insert(name.clone(), Some("AWS_MANAGED_KEY".to_owned())))
            }
            (_, None) => {}
        }
    }
    Ok(definition)
}
