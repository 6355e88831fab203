//! `aws.organization`: the settings of an organization that CloudFormation has no resource for.

use std::collections::BTreeSet;

use crate::declaration::prelude::*;
use crate::kinds::aws::{InAccount, PLACE, Place, STACK};
use crate::kinds::expand::Cx;
use crate::model::{Address, Docs, End, Resource, Span, Writes, kind};

/// Central root access works only while IAM has trusted access.
const IAM: &str = "iam.amazonaws.com";

records! {
    pub struct Organization with span {
        /// The services that may act in every account, such as `cloudtrail.amazonaws.com`.
        pub trusted_services: Vec<Located<Principal>>,
        /// The kinds of policy that can be attached, such as `SERVICE_CONTROL_POLICY`.
        pub policy_types: Vec<Located<PolicyType>>,
        /// For each service, the member account that administers it.
        pub delegated_admins: BTreeMap<String, Text>,
        /// Whether the management account manages the members' root credentials.
        pub central_root_access: Option<bool>,
    }
}

impl Rules for Organization {
    fn check_fields(fields: &mut Fields) {
        fields.keys::<Principal>("delegated_admins");
    }

    fn check_values(&mut self, cx: &mut Context) {
        self.delegated_admins.values().for_each(|account| super::section::check_account(account, cx));
    }
}

#[derive(Clone, Debug)]
pub struct Principal(String);

impl Scalar for Principal {
    const WANTED: &'static str = "a service's principal, such as `cloudtrail.amazonaws.com`";

    fn parse(text: &str) -> Option<Self> {
        let is_host = text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c));
        (is_host && text.contains('.') && text.len() <= 128).then(|| Self(text.to_owned()))
    }
}

#[derive(Clone, Debug)]
pub struct PolicyType(String);

impl Scalar for PolicyType {
    const WANTED: &'static str = "a type of policy, such as `SERVICE_CONTROL_POLICY`";

    fn parse(text: &str) -> Option<Self> {
        let is_word = text.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        (is_word && text.contains('_') && text.len() <= 64).then(|| Self(text.to_owned()))
    }
}

kind! {
    /// It has one of `service`, `policy_type` and `central_root_access`.
    pub const FEATURE: FeatureKind = "aws.organization_feature" {
        docs: Docs {
            summary: "A trusted service, a type of policy, or central root access",
            example: "policy_types.TAG_POLICY",
            permissions: "`organizations:` ListAWSServiceAccessForOrganization, EnableAWSServiceAccess, ListRoots, \
                EnablePolicyType; for root access, `iam:ListOrganizationsFeatures` and `iam:*OrganizationsRoot*`",
        },
        end: End::Kept("turning it off would detach policies, or stop a service, in every account"),
        writes: Writes::UNIQUE,
    }
    shares PLACE: InAccount { region => [Uncompared], role => [Unreadable], account => [Unreadable], }
    fields {
        service: String,
        policy_type: String,
        central_root_access: bool,
        /// A declared stack makes the organization, and this step waits for it.
        awaits_organization: bool => [Uncompared],
    }
}

kind! {
    pub const DELEGATED_ADMIN: DelegatedAdminKind = "aws.delegated_admin" {
        docs: Docs {
            summary: "The member account that administers a service for the organization",
            example: "cloudtrail.amazonaws.com",
            permissions: "`organizations:` ListDelegatedAdministrators, RegisterDelegatedAdministrator, \
                DeregisterDelegatedAdministrator",
        },
        writes: Writes::UNIQUE,
    }
    shares PLACE: InAccount { region => [Uncompared], role => [Unreadable], account => [Unreadable], }
    fields { service: String, administrator: String, }
    notes {
        /// The account that an unfinished update may have registered.
        incoming: String,
    }
}

/// Adds the resources, and gives those that the platform's other stacks wait for.
pub fn resources(cx: &mut Cx<'_, '_>) -> Vec<Address> {
    let Some(declared) = cx.scope.aws.as_ref().and_then(|aws| aws.organization.as_ref()) else {
        return Vec::new();
    };
    if !cx.scope.name.is_platform() {
        cx.error(&declared.span, "only the platform has an `aws.organization`", "move it to platform.yaml");
        return Vec::new();
    }
    let founders = cx.scope.stacks.iter().filter(|(_, stack)| super::accounts::founds_organization(stack));
    let founders: Vec<Address> = founders.map(|(key, _)| cx.address(&STACK, key).into()).collect();
    let place = Place::of(cx.scope, cx.home);
    let feature = |name: String, span: &Span| {
        (place.put(Resource::new(cx.address(&FEATURE, &name), format!("aws.organization.{name}"), span)))
            .optional(FEATURE.awaits_organization, (!founders.is_empty()).then_some(true))
            .after(founders.clone())
    };
    let trust = |service: &str| format!("trusted_services.{service}");
    let mut services = BTreeSet::from_iter(declared.trusted_services.iter().map(|it| it.value.0.as_str()));
    services.extend(declared.delegated_admins.keys().map(String::as_str));
    services.extend(declared.central_root_access.filter(|on| *on).map(|_| IAM));
    let types = BTreeSet::from_iter(declared.policy_types.iter().map(|it| it.value.0.as_str()));

    let mut features = Vec::from_iter(
        services.iter().map(|it| feature(trust(it), &declared.span).field(FEATURE.service, *it)),
    );
    features.extend(
        types
            .iter()
            .map(|it| feature(format!("policy_types.{it}"), &declared.span).field(FEATURE.policy_type, *it)),
    );
    features.extend(declared.central_root_access.map(|on| {
        (feature("central_root_access".to_owned(), &declared.span).field(FEATURE.central_root_access, on))
            .after(on.then(|| cx.address(&FEATURE, trust(IAM))))
    }));
    for (service, account) in &declared.delegated_admins {
        let name = format!("aws.organization.delegated_admins.{service}");
        let admin = (place.put(Resource::new(cx.address(&DELEGATED_ADMIN, service), name, &account.span)))
            .field(DELEGATED_ADMIN.service, service.as_str())
            .field(DELEGATED_ADMIN.administrator, cx.plain_text(account, None))
            .after([cx.address(&FEATURE, trust(service))]);
        cx.add(admin);
    }
    let addresses = features.iter().map(|it| it.address.clone()).collect();
    features.into_iter().for_each(|it| cx.add(it));
    addresses
}
