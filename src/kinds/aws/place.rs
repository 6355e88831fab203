//! Where something is in AWS, and as whom it is reached.

use super::fields::STACK;
use crate::declaration::{Reference, Text};
use crate::kinds::Scope;
use crate::kinds::expand::{Cx, compose, reported};
use crate::model::{At, Expr, Has, KindDef, Resource, ScopeName, Values, group};

group! {
    /// The referred fields come from a stack's outputs, so a read waits for them. That role is assumed from `role`.
    pub const PLACE: InAccount;
    fields { region: String, role: String, account: String, referred_role: String, referred_account: String, }
}

group! {
    pub const NAMED: Named;
    fields { name: String, }
}

#[derive(Clone)]
pub struct Place {
    pub region: Option<String>,
    pub role: Option<String>,
    pub account: Option<String>,
    pub referred_role: Option<Expr>,
    pub referred_account: Option<Expr>,
}

/// The scope, the key and the output in `${stacks.KEY.outputs.NAME}`, which may be the platform's.
fn output_in<'r>(reference: &'r Reference, own: &ScopeName) -> Option<(ScopeName, &'r str, &'r str)> {
    match Vec::from_iter(reference.path.iter().map(String::as_str))[..] {
        ["stacks", key, "outputs", name] => Some((own.clone(), key, name)),
        ["platform", "stacks", key, "outputs", name] => Some((ScopeName::platform(), key, name)),
        _ => None,
    }
}

fn texts(scope: &Scope) -> [Option<&Text>; 2] {
    scope.aws.as_ref().map_or([None; 2], |aws| [aws.role.as_ref(), aws.account.as_ref()])
}

/// Whether the scope's account or role is an output of its own stack `key`.
pub fn comes_from(scope: &Scope, key: &str) -> bool {
    let references = texts(scope).into_iter().flatten().flat_map(Text::references);
    references.filter_map(|it| output_in(it, &scope.name)).any(|(of, own, _)| of == scope.name && own == key)
}

pub fn check(cx: &mut Cx<'_, '_>) {
    let (scope, is_referred) = (cx.scope, |text: &&Text| text.as_literal().is_none());
    let [role, account] = texts(scope).map(|text| text.filter(is_referred));
    for reference in role.into_iter().chain(account).flat_map(Text::references) {
        if scope.name.is_platform() {
            let hint = "write the platform's own out; an org's may come from a stack";
            cx.error(&reference.span, "the platform's account and role cannot refer to anything", hint);
        } else if output_in(reference, &scope.name).is_some() {
            cx.resolve(reference, None);
        } else {
            let message = "an account or a role can refer only to an output of a stack with a `template`";
            cx.error(&reference.span, message, "write it as `${stacks.KEY.outputs.NAME}`");
        }
    }
    if let Some(account) = account.filter(|_| role.is_none() && !scope.name.is_platform()) {
        let hint =
            "add `role: arn:aws:iam::ID:role/OrganizationAccountAccessRole`, with the same reference for ID";
        cx.error(&account.span, "an account that a stack makes is reached through a role in it", hint);
    }
}

impl Place {
    /// It resolves no reference, so it can be asked before the outputs are defined.
    pub fn of(scope: &Scope, home: &Scope) -> Self {
        let literal = |text: Option<&Text>| text?.as_literal().map(str::to_owned);
        let output = |reference: &Reference| match output_in(reference, &scope.name) {
            Some((of, key, name)) if !scope.name.is_platform() => {
                At::new(&of, &STACK, key).output(STACK.outputs.at(name)).into()
            }
            _ => reported(),
        };
        let referred =
            |text: Option<&Text>| text.filter(|it| it.as_literal().is_none()).map(|it| compose(it, output));
        let [role, account] = texts(scope);
        let [platforms_role, _] = texts(home);
        Self {
            region: scope.aws.as_ref().and_then(|aws| Some(aws.region.as_ref()?.to_string())),
            role: literal(role.filter(|it| it.as_literal().is_some()).or(role.and(platforms_role))),
            account: literal(account),
            referred_role: referred(role),
            referred_account: referred(account),
        }
    }

    /// What tells its account from others, as far as the files do.
    pub fn account_name(&self) -> Option<String> {
        let referred = self.referred_role.as_ref().map(|role| role.expose_shape().to_string());
        let of_role = self.role.as_ref().and_then(|role| role.split(':').nth(4)).map(str::to_owned);
        referred.or(of_role).or(self.account.clone())
    }

    pub fn is(&self, other: &Self) -> bool {
        let parts = |it: &Self| (it.region.clone(), it.role.clone(), it.account.clone(), it.account_name());
        parts(self) == parts(other)
    }

    pub fn put<K: KindDef + Has<InAccount>>(&self, resource: Resource<K>) -> Resource<K> {
        let Self { region, role, account, referred_role, referred_account } = self.clone();
        (resource.field(PLACE.region, region).field(PLACE.role, role).field(PLACE.account, account))
            .optional(PLACE.referred_role, referred_role)
            .optional(PLACE.referred_account, referred_account)
    }

    pub fn values(self) -> Values<InAccount> {
        Values::new()
            .with(PLACE.region, self.region)
            .with(PLACE.role, self.role)
            .with(PLACE.account, self.account)
    }
}
