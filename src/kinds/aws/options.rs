//! What a stack has beside its template and parameters: packaged files, imports, and CloudFormation's safeguards.

use serde_json::Value as Json;

use super::files::TemplateFile;
use super::package::BUCKET_PARAMETER;
use super::{accounts, constraints};
use crate::declaration::Text;
use crate::declaration::files::LocalFile;
use crate::kinds::aws::template::Template;
use crate::kinds::aws::{FILE_ASSETS, STACK, Stack, StackKind};
use crate::kinds::expand::Cx;
use crate::model::{Diagnostic, Expr, Resource, Span};

const MOST_ARNS: usize = 5;
const MOST_IMPORTS: usize = 200;
const LONGEST_POLICY: usize = 16_384;
const LONGEST_WINDOW_MINUTES: u64 = 180;

pub fn set(cx: &mut Cx<'_, '_>, resource: &mut Resource<StackKind>, entry: &Stack, file: &TemplateFile) {
    let bucket = entry.artifact_bucket.as_ref().map(|text| cx.plain_text(text, None));
    resource.set(STACK.artifact_bucket, bucket.clone());
    set_package(cx, resource, entry, file, bucket);
    set_imports(cx, resource, entry, file);
    if let Some(role) = &entry.service_role {
        resource.set(STACK.service_role, arn(cx, role, "iam"));
    }
    if let Some(policy) = entry.stack_policy.as_ref().and_then(|file| policy(cx, file)) {
        resource.set(STACK.policy, policy);
    }
    let lists =
        [(STACK.notify, &entry.notify, "sns"), (STACK.rollback_alarms, &entry.rollback_alarms, "cloudwatch")];
    for (field, texts, service) in lists.into_iter().filter(|(_, texts, _)| !texts.is_empty()) {
        if let Some(extra) = texts.get(MOST_ARNS) {
            cx.error(
                &extra.span,
                format!("CloudFormation takes at most {MOST_ARNS} of these"),
                "remove some",
            );
        }
        resource.set(field, Vec::from_iter(texts.iter().map(|text| arn(cx, text, service))));
    }
    if let Some(window) = &entry.rollback_window {
        let minutes = window.as_secs().div_ceil(60);
        if minutes > LONGEST_WINDOW_MINUTES {
            cx.error(&window.span, "CloudFormation watches alarms for at most 3 hours", "shorten it");
        }
        resource.set(STACK.rollback_minutes, (minutes > 0).then_some(minutes));
    }
    let images = file.template.resources().filter_map(|(_, resource)| match resource["Type"].as_str()? {
        "AWS::Lambda::Function" => resource["Properties"]["Code"]["ImageUri"]["Ref"].as_str(),
        "AWS::Serverless::Function" => resource["Properties"]["ImageUri"]["Ref"].as_str(),
        _ => None,
    });
    let in_lambda = Vec::from_iter(images.filter(|name| file.template.parameters.contains_key(*name)));
    if !in_lambda.is_empty() {
        resource.set(STACK.lambda_images, in_lambda);
    }
}

fn arn(cx: &mut Cx<'_, '_>, text: &Text, service: &str) -> Expr {
    if text.as_literal().is_some_and(|it| !it.starts_with("arn:") || it.split(':').nth(2) != Some(service)) {
        cx.error(
            &text.span,
            format!("this must be an ARN that starts like `arn:aws:{service}:`"),
            "give the whole ARN",
        );
    }
    cx.plain_text(text, None)
}

/// As one line of JSON with its keys in order, which is how the live one is compared.
fn policy(cx: &mut Cx<'_, '_>, file: &LocalFile) -> Option<String> {
    let mut tree =
        file.source().and_then(|source| Template::data(&source)).map_err(|error| cx.report(*error)).ok()?;
    tree.sort_all_objects();
    let text = tree.to_string();
    if !matches!(tree["Statement"], Json::Array(_) | Json::Object(_)) {
        cx.error(
            &file.span,
            format!("{} is not a stack policy", file.name),
            "a policy has a list `Statement`",
        );
    } else if text.len() > LONGEST_POLICY {
        cx.error(&file.span, format!("a stack policy takes {LONGEST_POLICY} bytes at most"), "shorten it");
    }
    Some(text)
}

fn set_package(
    cx: &mut Cx<'_, '_>,
    resource: &mut Resource<StackKind>,
    entry: &Stack,
    file: &TemplateFile,
    bucket: Option<Expr>,
) {
    let mut makes_accounts = accounts::check_retained(cx, file);
    for nested in &file.package.nested {
        let nested = TemplateFile { span: file.span.clone(), ..nested.clone() };
        constraints::check_template(cx, &nested, &entry.capabilities);
        makes_accounts |= accounts::check_retained(cx, &nested);
    }
    if makes_accounts {
        resource.set(STACK.makes_accounts, true);
    }
    if file.package.is_empty() {
        return;
    }
    if bucket.is_none() {
        let message = format!("{} names local files, which must go through S3", file.name);
        cx.error(&file.span, message, "name a bucket in `artifact_bucket`");
    }
    resource.set(STACK.parameters.at(BUCKET_PARAMETER), bucket);
    for (name, key) in &file.package.code {
        let value = key.clone().map(Expr::plain).unwrap_or_else(|block| {
            cx.report(Diagnostic::warning(&block.reason).at(&file.span).hint(&block.hint));
            Expr::Unavailable { block, sensitive: false }
        });
        resource.set(STACK.parameters.at(name), value);
        resource.code.insert(STACK.parameters.at(name).into());
    }
    let assets = serde_json::to_vec(&file.package.assets).unwrap_or_default();
    resource.attachments.insert(FILE_ASSETS.to_owned(), assets.into());
}

fn set_imports(cx: &mut Cx<'_, '_>, resource: &mut Resource<StackKind>, entry: &Stack, file: &TemplateFile) {
    if entry.import.len() > MOST_IMPORTS {
        cx.error(
            &resource.span,
            format!("CloudFormation imports at most {MOST_IMPORTS} resources at once"),
            "import them in turns",
        );
    }
    if !entry.import.is_empty() {
        resource.set(STACK.import_ids, Vec::from_iter(entry.import.keys().map(String::as_str)));
    }
    for (name, identifier) in &entry.import {
        let span: &Span = identifier.values().next().map_or(&file.span, |text| &text.span);
        let declared = &file.template.tree["Resources"][name];
        if declared.is_null() {
            let error = Diagnostic::error(format!("{} has no resource `{name}`", file.name)).at(span);
            let known = Vec::from_iter(file.template.resources().map(|(name, _)| name));
            cx.report(error.hint("the keys of `import` are logical ids").suggest(name, known));
        } else if identifier.is_empty() {
            cx.error(
                span,
                format!("nothing says which resource `{name}` is"),
                "write it like `{ BucketName: NAME }`",
            );
        } else if declared["DeletionPolicy"] != "Retain" {
            let message = format!("`{name}` is imported, so the end of its stack must not delete it");
            cx.error(span, message, format!("give it `DeletionPolicy: Retain` in {}", file.name));
        }
        for (key, text) in identifier {
            resource.set(STACK.import.at(format!("{name}.{key}")), cx.plain_text(text, None));
        }
    }
}
