//! Where something is in AWS, and as whom it is reached.

use crate::kinds::Scope;
use crate::model::{Has, KindDef, Resource, Values, group};

group! {
    pub const PLACE: InAccount;
    fields { region: String, role: String, account: String, }
}

group! {
    pub const NAMED: Named;
    fields { name: String, }
}

#[derive(Clone, PartialEq)]
pub struct Place {
    pub region: Option<String>,
    pub role: Option<String>,
    pub account: Option<String>,
}

impl Place {
    pub fn of(scope: &Scope) -> Self {
        let aws = scope.aws.as_ref();
        Self {
            region: aws.and_then(|aws| Some(aws.region.as_ref()?.to_string())),
            role: aws.and_then(|aws| Some(aws.role.as_ref()?.to_string())),
            account: aws.and_then(|aws| Some(aws.account.as_ref()?.to_string())),
        }
    }

    pub fn put<K: KindDef + Has<InAccount>>(&self, resource: Resource<K>) -> Resource<K> {
        let Self { region, role, account } = self.clone();
        resource.field(PLACE.region, region).field(PLACE.role, role).field(PLACE.account, account)
    }

    pub fn values(self) -> Values<InAccount> {
        Values::new()
            .with(PLACE.region, self.region)
            .with(PLACE.role, self.role)
            .with(PLACE.account, self.account)
    }
}
