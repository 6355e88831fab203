//! Whom AWS takes the credentials for, and which of the declared roles they can assume.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::failure::Call;
use super::session::Aws;
use crate::kinds::aws::{InAccount, PLACE};
use crate::model::{Check, Error, Field, Resource, Values};

pub async fn examine(aws: &Aws, resources: &[&Resource]) -> Result<Vec<Check>, Error> {
    let declared = |field: Field<InAccount, String>| -> BTreeSet<String> {
        resources.iter().filter_map(|it| it.constants::<InAccount>().get(field).map(str::to_owned)).collect()
    };
    let region = declared(PLACE.region).pop_first().unwrap_or_else(|| aws.default_region().to_owned());
    let own = Values::<InAccount>::new().with(PLACE.region, region);
    let session = aws.session(&own, None).await?;
    let identity = session.sts().get_caller_identity().send().await.named("sts:GetCallerIdentity")?;
    let arn = identity.arn.unwrap_or_else(|| format!("account {}", session.account));
    let mut checks = vec![Check::passed(format!("the credentials are those of {arn}"))];

    let roles: Vec<Values<InAccount>> =
        declared(PLACE.role).into_iter().map(|role| own.clone().with(PLACE.role, role)).collect();
    let sessions = join_all(roles.iter().map(|role| aws.session(role, None))).await;
    let refusals: Vec<Check> = sessions.into_iter().filter_map(Result::err).map(Check::from).collect();
    if refusals.is_empty() && !roles.is_empty() {
        checks.push(Check::passed("they can assume every declared role"));
    }
    checks.extend(refusals);
    checks.push(Check::open(
        "their right to write is not proved, since it depends on each template",
        "compare their policies with the actions that `orgform kinds` lists, and with the stacks' resources",
    ));
    Ok(checks)
}
