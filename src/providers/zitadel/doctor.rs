//! What reads can show of an instance and of the credential's user.

use serde_json::json;

use super::administrator::instance_roles;
use super::api::Api;
use super::domain::needs_proof;
use super::smtp::why_no_mail;
use super::version::{OLDEST, is_supported};
use crate::model::{Check, Error, Memo};
use crate::redact::excerpt;

const OWNER: &str = "IAM_OWNER";

pub async fn examine(api: &Api) -> Result<Vec<Check>, Error> {
    if let Some(block) = api.missing_credential() {
        return Err(block.into());
    }
    let version = api.version().await?;
    let accepted = Check::passed("the credential is accepted, and has `iam.read`");
    Ok(vec![
        check_version(&excerpt(&version)),
        accepted,
        check_role(api).await,
        check_domains(api).await,
        check_mail(api).await,
    ])
}

async fn check_mail(api: &Api) -> Check {
    match why_no_mail(api, &Memo::default()).await {
        Ok(None) => Check::passed("a mail provider is active"),
        Ok(Some(block)) => Check::open(block.reason, block.hint),
        Err(error) => error.into(),
    }
}

async fn check_domains(api: &Api) -> Check {
    match needs_proof(api, json!({"instance": true})).await {
        Ok(true) => Check::passed("an organization must prove that a domain is its own"),
        Ok(false) => Error::new(
            "the instance verifies domains without proof, so an ORG_OWNER can claim any, which renames other tenants' users",
        )
        .hint("turn on organization domain verification in the instance's domain settings (`validateOrgDomains`)")
        .into(),
        Err(error) => error.into(),
    }
}

fn check_version(version: &str) -> Check {
    match is_supported(version) {
        Ok(true) => Check::passed(format!("version {version} is supported")),
        Ok(false) => {
            Check::open("the instance gives no version", format!("check that it is {OLDEST} or later"))
        }
        Err(error) => error.into(),
    }
}

/// A key file names its user. The v2 services have no call that tells whose a token is.
async fn check_role(api: &Api) -> Check {
    let Some(user) = api.user() else {
        return Check::open(
            "its right to write is not proved, since a token does not name its user",
            format!("check that the user has {OWNER} on the instance, or use ZITADEL_KEY_FILE, which does"),
        );
    };
    match instance_roles(api, user).await {
        Ok(roles) if roles.iter().any(|role| role == OWNER) => {
            Check::passed(format!("its user has {OWNER}, which allows every write"))
        }
        // An instance may define roles of its own, so another name proves no lack.
        Ok(roles) => Check::open(
            format!("its user lacks {OWNER}, and has on the instance: [{}]", excerpt(&roles.join(", "))),
            format!("give it {OWNER} before an apply"),
        ),
        Err(error) => error.into(),
    }
}
