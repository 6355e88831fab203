//! STS, and the one IAM read.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::wire::{Answer, Fault, Form, Protocol, hash, iso};
use crate::sandbox::exchange::Request;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Identity {
    /// Assumed roles, by access key.
    sessions: BTreeMap<String, Caller>,
    /// Makes sessions shorter than was asked for.
    pub session_seconds: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Caller {
    pub account: String,
    arn: String,
    /// Only an assumed role expires.
    expires: Option<Timestamp>,
}

/// What version 31 of CDK's bootstrap template lets its deploy role ask of CloudFormation.
const CDK_DEPLOYS: &[&str] = &[
    "ContinueUpdateRollback",
    "CreateChangeSet",
    "CreateStack",
    "DeleteChangeSet",
    "DeleteStack",
    "DescribeChangeSet",
    "DescribeEvents",
    "DescribeStackEvents",
    "DescribeStacks",
    "ExecuteChangeSet",
    "GetTemplate",
    "RollbackStack",
    "UpdateStack",
    "UpdateTerminationProtection",
];

impl Caller {
    /// The one policy that is emulated is that of CDK's deploy role, which is known by its name.
    pub fn may(&self, service: &str, action: &str) -> bool {
        let deploys = self.arn.contains(":assumed-role/cdk-") && self.arn.contains("-deploy-role-");
        !deploys
            || match service {
                "cloudformation" => CDK_DEPLOYS.contains(&action),
                "s3" => ["Get", "Head", "List"].iter().any(|verb| action.starts_with(verb)),
                _ => ["GetCallerIdentity", "GetParameter", "GetParameters"].contains(&action),
            }
    }

    pub fn denied(&self, protocol: Protocol, permission: &str) -> Fault {
        let message = format!("User: {} is not authorized to perform: {permission}", self.arn);
        match protocol {
            Protocol::Json => Fault::new("AccessDeniedException", message),
            _ => Fault::new("AccessDenied", message).status(403),
        }
    }
}

impl Identity {
    pub fn caller(&self, key: &str, home: &str, request: &Request, now: Timestamp) -> Answer<Caller> {
        let Some(session) = self.sessions.get(key) else {
            let arn = format!("arn:aws:iam::{home}:user/sandbox");
            return Ok(Caller { account: home.to_owned(), arn, expires: None });
        };
        if request.header("x-amz-security-token").is_none() {
            let message = "The security token included in the request is invalid.";
            return Err(Fault::new("InvalidClientTokenId", message).status(403));
        }
        if session.expires.is_some_and(|expires| expires <= now) {
            return Err(Protocol::of(request).expired());
        }
        Ok(session.clone())
    }

    pub fn handle(&mut self, action: &str, form: &Form, caller: &Caller, now: Timestamp) -> Answer {
        match action {
            "GetCallerIdentity" => {
                Ok(json!({ "Account": caller.account, "Arn": caller.arn, "UserId": "AIDASANDBOX" }))
            }
            "AssumeRole" => self.assume(form, caller, now),
            _ => Err(Fault::unknown_action(action)),
        }
    }

    fn assume(&mut self, form: &Form, caller: &Caller, now: Timestamp) -> Answer {
        let (arn, session) = (form.require("RoleArn")?, form.require("RoleSessionName")?);
        let (account, role) = (arn.strip_prefix("arn:aws:iam::").and_then(|rest| rest.split_once(":role/")))
            .filter(|(account, _)| account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit()))
            .ok_or_else(|| Fault::invalid(format!("{arn} is invalid")))?;
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_+=,.@-".contains(c);
        if !(2..=64).contains(&session.len()) || !session.chars().all(allowed) {
            return Err(Fault::invalid("Value at 'roleSessionName' must match [\\w+=,.@-]{2,64}"));
        }
        let seconds: i64 = form.get("DurationSeconds").and_then(|text| text.parse().ok()).unwrap_or(3600);
        // One hour is the limit of a chained role, and of any role that was not given a longer one.
        if !(900..=3600).contains(&seconds) {
            return Err(Fault::invalid(
                "The requested DurationSeconds is below 900 or exceeds the MaxSessionDuration set for this role.",
            ));
        }
        let lifetime = SignedDuration::from_secs(self.session_seconds.unwrap_or(seconds));
        let expires = now.saturating_add(lifetime).unwrap_or(now);
        let key = format!("ASIA{account}{:04X}", self.sessions.len());
        let name = role.rsplit('/').next().unwrap_or(role);
        let arn = format!("arn:aws:sts::{account}:assumed-role/{name}/{session}");
        let result = json!({
            "AssumedRoleUser": { "Arn": arn, "AssumedRoleId": format!("AROASANDBOX:{session}") },
            "Credentials": {
                "AccessKeyId": key,
                "SecretAccessKey": hash(&key, 40),
                "SessionToken": hash(format!("{key}{}", caller.arn), 64),
                "Expiration": iso(expires),
            },
        });
        self.sessions.insert(key, Caller { account: account.to_owned(), arn, expires: Some(expires) });
        Ok(result)
    }
}

/// The account of the role that a request asks for, if any.
pub fn account_asked(request: &Request) -> String {
    Form::of(request).get("RoleArn").and_then(|arn| arn.split(':').nth(4)).unwrap_or_default().to_owned()
}

/// `known` holds names or ARNs, and each policy exists in every account.
pub fn policy(form: &Form, known: &BTreeSet<String>, caller: &Caller) -> Answer {
    let arn = form.require("PolicyArn")?;
    let (owner, path) = (arn.strip_prefix("arn:aws:iam::").and_then(|rest| rest.split_once(":policy/")))
        .ok_or_else(|| Fault::new("InvalidInput", format!("ARN {arn} is not valid.")))?;
    if owner != "aws" && owner != caller.account {
        return Err(caller.denied(Protocol::Query, "iam:GetPolicy"));
    }
    if owner != "aws" && !known.contains(path) && !known.contains(arn) {
        return Err(Fault::new("NoSuchEntity", format!("Policy {arn} was not found.")).status(404));
    }
    let name = path.rsplit('/').next();
    Ok(
        json!({ "Policy": { "PolicyName": name, "Arn": arn, "DefaultVersionId": "v1", "IsAttachable": true } }),
    )
}
