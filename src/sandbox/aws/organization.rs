//! One organization, whose management account is the caller's own, and its accounts.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::wire::{Answer, Fault, field};
use crate::sandbox::exchange::Context;

const ROOT: &str = "r-sand";
const IAM: &str = "iam.amazonaws.com";

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Organization {
    pub exists: bool,
    /// When each account's role can first be assumed.
    pub accounts: BTreeMap<String, Timestamp>,
    pub closed: BTreeSet<String>,
    services: BTreeSet<String>,
    /// When each is enabled.
    policy_types: BTreeMap<String, Timestamp>,
    /// By service. Most services take only one.
    administrators: BTreeMap<String, String>,
    root_features: BTreeSet<String>,
}

impl Organization {
    pub fn is_open(&self, account: &str, now: Timestamp) -> bool {
        !self.closed.contains(account) && self.accounts.get(account).is_none_or(|from| *from <= now)
    }

    /// Why a resource of this type cannot be made yet.
    pub fn refusal(&self, kind: &str, properties: &Value, now: Timestamp) -> Option<&'static str> {
        let is_enabled = |name: &Value| {
            self.policy_types.get(name.as_str().unwrap_or_default()).is_some_and(|at| *at <= now)
        };
        match kind {
            "AWS::Organizations::Organization" => None,
            _ if kind.starts_with("AWS::Organizations::") && !self.exists => {
                Some("Your account is not a member of an organization.")
            }
            "AWS::Organizations::Policy" if !is_enabled(&properties["Type"]) => {
                Some("This operation can be performed only for enabled policy types.")
            }
            "AWS::CloudTrail::Trail"
                if properties["IsOrganizationTrail"] == "true"
                    && !self.services.contains("cloudtrail.amazonaws.com") =>
            {
                Some("Your organization hasn't enabled CloudTrail service access.")
            }
            _ => None,
        }
    }

    pub fn handle(&mut self, action: &str, input: &Value, context: &Context) -> Answer {
        if !self.exists {
            return Err(Fault::new(
                "AWSOrganizationsNotInUseException",
                "Your account is not a member of an organization.",
            ));
        }
        let service = || field(input, "ServicePrincipal").map(str::to_owned);
        match action {
            "ListRoots" => {
                let status = |at: &Timestamp| if *at <= context.now { "ENABLED" } else { "PENDING_ENABLE" };
                let types =
                    self.policy_types.iter().map(|(name, at)| json!({ "Type": name, "Status": status(at) }));
                return Ok(
                    json!({ "Roots": [{ "Id": ROOT, "Name": "Root", "PolicyTypes": Value::from_iter(types) }] }),
                );
            }
            "ListAWSServiceAccessForOrganization" => {
                let all = self.services.iter().map(|name| json!({ "ServicePrincipal": name }));
                return Ok(json!({ "EnabledServicePrincipals": Value::from_iter(all) }));
            }
            "ListDelegatedAdministrators" => {
                let all = self.administrators.get(&service()?).map(|id| json!({ "Id": id }));
                return Ok(json!({ "DelegatedAdministrators": Value::from_iter(all) }));
            }
            "EnableAWSServiceAccess" => drop(self.services.insert(service()?)),
            "DisableAWSServiceAccess" => drop(self.services.remove(&service()?)),
            "EnablePolicyType" if field(input, "RootId")? != ROOT => {
                return Err(Fault::new("RootNotFoundException", "You specified a root that doesn't exist."));
            }
            "EnablePolicyType" => {
                let name = field(input, "PolicyType")?;
                if self.policy_types.contains_key(name) {
                    return Err(Fault::new(
                        "PolicyTypeAlreadyEnabledException",
                        "The specified policy type is already enabled.",
                    ));
                }
                self.policy_types.insert(name.to_owned(), context.after(1));
            }
            "RegisterDelegatedAdministrator" => self.register(service()?, field(input, "AccountId")?)?,
            "DeregisterDelegatedAdministrator" => {
                if self.administrators.get(&service()?).map(String::as_str)
                    != Some(field(input, "AccountId")?)
                {
                    return Err(Fault::new(
                        "AccountNotRegisteredException",
                        "The account is not a delegated administrator.",
                    ));
                }
                self.administrators.remove(&service()?);
            }
            _ => return Err(Fault::unknown_action(action)),
        }
        Ok(json!({}))
    }

    fn register(&mut self, service: String, account: &str) -> Answer<()> {
        let violation = |why: &str| Err(Fault::new("ConstraintViolationException", why));
        match self.administrators.get(&service) {
            Some(own) if own == account => Err(Fault::new(
                "AccountAlreadyRegisteredException",
                "The account is already a delegated administrator.",
            )),
            Some(_) => violation("You have exceeded the allowed number of delegated administrators."),
            None if !self.services.contains(&service) => violation("You must enable service access first."),
            None => {
                self.administrators.insert(service, account.to_owned());
                Ok(())
            }
        }
    }

    /// IAM's calls about the members' root users.
    pub fn root_access(&mut self, action: &str) -> Answer {
        if !self.services.contains(IAM) {
            return Err(Fault::new(
                "ServiceAccessNotEnabledException",
                "Trusted access for IAM is not enabled.",
            ));
        }
        match action.split_once("Organizations") {
            Some(("List", "Features")) => {}
            Some(("Enable", feature)) => drop(self.root_features.insert(feature.to_owned())),
            Some(("Disable", feature)) => drop(self.root_features.remove(feature)),
            _ => return Err(Fault::unknown_action(action)),
        }
        Ok(json!({ "OrganizationId": "o-sandbox000", "EnabledFeatures": self.root_features }))
    }
}
