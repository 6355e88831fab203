//! The stacks of a CDK app, each a resource named `KEY.STACK`.

use super::files::CdkStack;
use super::stacks::{self, TOOLKIT, Target};
use crate::declaration::Entry;
use crate::kinds::aws::{
    ALL_CAPABILITIES, BOOTSTRAP, FILE_ASSETS, IMAGE_RECIPES, Place, STACK, Stack, StackKind,
};
use crate::kinds::expand::Cx;
use crate::model::{Address, Diagnostic, Expr, Resource, Stored, sorted};

fn all(entry: &Stack) -> impl Iterator<Item = &CdkStack> {
    entry.cdk.iter().filter_map(|app| app.stacks.as_ref().ok()).flatten()
}

fn picked(entry: &Stack) -> impl Iterator<Item = &CdkStack> {
    all(entry).filter(|stack| entry.only.is_empty() || entry.only.iter().any(|name| stack.is_called(name)))
}

/// The resources that an entry of `stacks` stands for.
fn addresses(cx: &Cx<'_, '_>, key: &str, entry: &Stack) -> Vec<Address> {
    let names: Vec<_> =
        picked(entry).map(|stack| cx.address(&STACK, format!("{key}.{}", stack.id)).into()).collect();
    if names.is_empty() { vec![cx.address(&STACK, key).into()] } else { names }
}

pub fn outputs(cx: &mut Cx<'_, '_>, key: &str, entry: &Stack) {
    if let Some(block) = entry.cdk.as_ref().and_then(|app| app.stacks.as_ref().err()) {
        cx.define(format!("stacks.{key}.*"), Expr::Unavailable { block: block.clone(), sensitive: false });
    }
    for stack in picked(entry) {
        for called in [stack.name(), &stack.id] {
            stacks::outputs(cx, &format!("{key}.{called}"), &format!("{key}.{}", stack.id), &stack.template);
        }
    }
}

pub fn resources(cx: &mut Cx<'_, '_>, key: &str, entry: &Entry<Stack>, after: &[Address]) {
    let Some(app) = &entry.cdk else { return };
    if let Err(block) = &app.stacks {
        let keys = [Some(key), entry.renamed_from.as_ref().map(|old| old.as_str())];
        let stand_in = Resource::new(cx.address(&STACK, key), format!("stacks.{key}"), &entry.span)
            .field(STACK.unusable, Stored((block.reason.clone(), block.hint.clone())))
            .field(STACK.keys, keys.into_iter().flatten().collect::<Vec<_>>());
        return cx.add(stand_in);
    }
    for name in entry.only.iter().filter(|name| !all(entry).any(|stack| stack.is_called(name))) {
        let known: Vec<_> = all(entry).map(|stack| stack.path.as_str()).collect();
        let error =
            Diagnostic::error(format!("{} has no stack `{}`", app.folder.name, name.value)).at(&name.span);
        cx.report(error.hint(format!("it has {}", known.join(", "))).suggest(name, known));
    }
    let files: Vec<_> = picked(entry).map(|stack| &stack.template).collect();
    stacks::check_parameter_names(cx, &entry.parameters, &files);
    for stack in picked(entry) {
        let mut place = stacks::place(cx, key, entry);
        place.region = stack.region.clone().or(place.region);
        let first = picked(entry).filter(|other| stack.dependencies.contains(&other.id));
        let toolkit = toolkit(cx, &place);
        let resource = Resource::new(
            cx.address(&STACK, format!("{key}.{}", stack.id)),
            format!("stacks.{key}"),
            &entry.span,
        )
        .formerly(entry.renamed_from.as_ref().map(|old| format!("{}.{}", old.value, stack.id)))
        .field(STACK.bootstrapped_by, toolkit.as_ref().map(Address::to_string))
        .after(toolkit)
        .after(after.to_vec())
        .after(first.map(|other| cx.address(&STACK, format!("{key}.{}", other.id))));
        let target = Target { name: stack.name(), place, file: &stack.template };
        stacks::add(cx, key, entry, target, from_manifest(resource, stack));
    }
}

/// The declared bootstrap stack that serves `place`: the scope's own, or else the platform's.
fn toolkit(cx: &mut Cx<'_, '_>, place: &Place) -> Option<Address> {
    let serving = |cx: &Cx<'_, '_>| {
        cx.scope.aws.as_ref()?.bootstrap.as_ref()?;
        Place::of(cx.scope, cx.home).is(place).then(|| cx.address(&BOOTSTRAP, TOOLKIT).into())
    };
    serving(cx).or_else(|| serving(&cx.at_home()))
}

fn from_manifest(mut resource: Resource<StackKind>, stack: &CdkStack) -> Resource<StackKind> {
    let properties = stack.properties.clone();
    for (key, value) in properties.parameters {
        resource.set(STACK.parameters.at(key), value);
    }
    for (key, value) in properties.tags {
        resource.set(STACK.tags.at(key), value);
    }
    let files = serde_json::to_vec(&stack.files).unwrap_or_default();
    resource.attachments.insert(FILE_ASSETS.to_owned(), files.into());
    let recipes = serde_json::to_vec(&stack.recipes).unwrap_or_default();
    resource.attachments.insert(IMAGE_RECIPES.to_owned(), recipes.into());
    resource
        .field(STACK.capabilities, sorted(ALL_CAPABILITIES))
        .field(STACK.termination_protection, properties.termination_protection.then_some(true))
        .field(STACK.cdk_account, stack.account.clone())
        .field(STACK.deploy_role, properties.assume_role_arn)
        .field(STACK.execution_role, properties.cloud_formation_execution_role_arn)
        .field(STACK.bootstrap_version, properties.requires_bootstrap_stack_version)
        .field(STACK.bootstrap_parameter, properties.bootstrap_stack_version_ssm_parameter)
        .field(STACK.images, (!stack.images.is_empty()).then(|| Stored(stack.images.clone())))
        .field(
            STACK.template_url,
            properties.stack_template_asset_object_url.filter(|_| stack.template.template.is_large()),
        )
}

/// The stacks that the entry names in `after`.
pub fn predecessors(cx: &mut Cx<'_, '_>, entry: &Stack) -> Vec<Address> {
    let mut stacks = Vec::new();
    for key in &entry.after {
        match cx.scope.stacks.get(key.as_str()) {
            Some(other) => stacks.extend(addresses(cx, key, other)),
            None if cx.scope.is_broken(&format!("stacks.{}", key.value)) => {}
            None => cx.report(
                Diagnostic::error(format!("there is no stack `{}` to wait for", key.value))
                    .at(&key.span)
                    .hint("`after` takes keys of `stacks` in the same scope")
                    .suggest(key, cx.scope.stacks.keys()),
            ),
        }
    }
    stacks
}
