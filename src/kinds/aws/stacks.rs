//! Stacks: their templates, parameters and tags, checked against each other.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::exchange::Exchange;
use super::files::TemplateFile;
use super::template::INLINE_BYTES;
use super::{constraints, options, place};
use crate::declaration::{Entry, Text};
use crate::kinds::aws::{
    BOOTSTRAP, MARK_TAG, NAMED, Place, SECRET_WATCH, STACK, SecretWatchKind, Stack, StackKind, Stacked,
    TEMPLATE,
};
use crate::kinds::expand::{Consumer, Cx};
use crate::model::{Address, Diagnostic, Expr, Image, Key, Ref, Resource, Value, Values, sorted};

pub const TOOLKIT: &str = "CDKToolkit";
/// CloudFormation allows 50, and the mark is one.
const MOST_TAGS: usize = 49;

/// Defines `stacks.PATH.outputs.*` as the outputs of the stack whose address ends in `name`.
pub fn outputs(cx: &mut Cx<'_, '_>, path: &str, name: &str, file: &TemplateFile) {
    for (output, _) in file.template.outputs() {
        cx.define(format!("stacks.{path}.outputs.{output}"), output_of(cx, name, file, output));
    }
}

/// One output of the stack whose address ends in `name`.
pub fn output_of(cx: &Cx<'_, '_>, name: &str, file: &TemplateFile, output: &str) -> Ref {
    let reference = cx.address(&STACK, name).output(STACK.outputs.at(output));
    Ref { sensitive: super::no_echo::reveals(&file.template, output), ..reference }
}

pub fn from_template(cx: &mut Cx<'_, '_>, key: &str, entry: &Entry<Stack>, after: &[Address]) {
    let Some(file) = &entry.template else { return };
    let mut resource = cx.entry(&STACK, "stacks", key, entry);
    let name = match &entry.name {
        Some(name) => name.to_string(),
        None => {
            resource.sticky.push(NAMED.name.name().to_owned());
            format!("{}-{key}", cx.scope_name())
        }
    };
    if name.len() > 128 || !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        let message =
            format!("`{name}` cannot name a stack, which takes a letter first and 128 characters at most");
        cx.error(&entry.span, message, "give the stack a `name`");
    }
    if file.template.is_large() && entry.artifact_bucket.is_none() {
        let message = format!("{} is over {INLINE_BYTES} bytes, so it must go through S3", file.name);
        cx.error(&file.span, message, "name a bucket in `artifact_bucket`");
    }
    check_parameter_names(cx, &entry.parameters, &[file]);
    constraints::check_template(cx, file, &entry.capabilities);
    let capabilities = sorted(entry.capabilities.iter().map(|capability| capability.as_str()));
    let resource = resource.field(STACK.capabilities, capabilities).after(after.to_vec());
    add(cx, key, entry, Target { name: &name, place: place(cx, key, entry), file }, resource);
}

pub fn place(cx: &Cx<'_, '_>, key: &str, entry: &Stack) -> Place {
    let mut place = Place::of(cx.scope, cx.home);
    // The stack that makes an account cannot be in it.
    if place::comes_from(cx.scope, key) {
        let home = Place::of(cx.home, cx.home);
        place = Place { region: home.region.clone().or(place.region), ..home };
    }
    if let Some(role) = &entry.role {
        (place.role, place.referred_role) = (Some(role.to_string()), None);
    }
    Place { region: entry.region.as_ref().map(|region| region.to_string()).or(place.region), ..place }
}

pub struct Target<'a> {
    pub name: &'a str,
    pub place: Place,
    pub file: &'a TemplateFile,
}

/// Adds `resource` with all that `entry` declares, which overrides the fields that it already has.
pub fn add(
    cx: &mut Cx<'_, '_>,
    key: &str,
    entry: &Entry<Stack>,
    target: Target<'_>,
    resource: Resource<StackKind>,
) {
    let Target { name, place, file } = target;
    let account = place.account_name();
    let whereabouts = [Some(name), account.as_deref(), place.region.as_deref()];
    cx.claim("stack", &whereabouts.into_iter().flatten().collect::<Vec<_>>().join(" in "), &entry.span);

    let consumer = Consumer::new("stacks", key, entry);
    let timeout = entry.timeout.as_ref().and_then(|limit| SignedDuration::try_from(limit.value).ok());
    let mut resource = with_template(place.put(resource), file)
        .field(NAMED.name, name)
        .field(STACK.timeout, timeout.map(|limit| format!("{limit:#}")));
    options::set(cx, &mut resource, entry, file);
    if let Some(protected) = entry.termination_protection {
        resource = resource.field(STACK.termination_protection, protected);
    }
    set_tags(cx, &mut resource, &entry.tags);
    set_parameters(cx, &mut resource, &entry.parameters, file, Some(&consumer));
    set_defaults(cx, &mut resource, file);
    cx.all.shared(|exchange: &mut Exchange, _| exchange.note(&resource, &file.template));

    if !entry.watch_secrets.is_empty() {
        let address = cx.address(&SECRET_WATCH, &resource.address.name);
        let names = sorted(entry.watch_secrets.iter().map(|name| name.as_str()));
        let watch = Resource::new(address, format!("stacks.{key}.watch_secrets"), &entry.span)
            .formerly(resource.renamed_from.as_ref().map(|old| old.name.clone()))
            .within(SECRET_WATCH.stack, &resource.address)
            .with_all(&Values::<SecretWatchKind>::new().with(SECRET_WATCH.names, names))
            .field(SECRET_WATCH.timeout, resource.get(STACK.timeout).cloned());
        cx.add(place.put(watch));
    }
    cx.add(resource);
}

pub fn bootstrap(cx: &mut Cx<'_, '_>) {
    let Some(bootstrap) = cx.scope.aws.as_ref().and_then(|aws| aws.bootstrap.as_ref()) else { return };
    let file = &bootstrap.template;
    let resource = Resource::new(cx.address(&BOOTSTRAP, TOOLKIT), "aws.bootstrap", &file.span);
    let version = file.template.tree["Resources"]["CdkBootstrapVersion"]["Properties"]["Value"].as_str();
    let version = version.and_then(|version| version.parse::<u32>().ok());
    if version.is_none() {
        let message =
            format!("{} has no `CdkBootstrapVersion`, so it is not a bootstrap template", file.name);
        cx.error(&file.span, message, "save the output of `cdk bootstrap --show-template` there");
    }
    let mut resource = with_template(Place::of(cx.scope, cx.home).put(resource), file)
        .field(NAMED.name, TOOLKIT)
        .field(STACK.version, version);
    let mut parameters = bootstrap.parameters.clone();
    if let Some(boundary) = &bootstrap.permissions_boundary {
        parameters.insert("InputPermissionsBoundary".to_owned(), Text::literal(boundary, &boundary.span));
    }
    if file.template.is_large() {
        let message =
            format!("{} is over {INLINE_BYTES} bytes, and there is no bucket yet to take it", file.name);
        cx.error(&file.span, message, "save it as YAML, without comments");
    }
    if !file.package.is_empty() {
        let message = format!("{} names local files, and there is no bucket yet to take them", file.name);
        cx.error(&file.span, message, "save the output of `cdk bootstrap --show-template` there");
    }
    check_parameter_names(cx, &parameters, &[file]);
    set_parameters(cx, &mut resource, &parameters, file, None);
    set_tags(cx, &mut resource, &bootstrap.tags);
    cx.add(resource);
}

fn with_template<K: Stacked>(mut resource: Resource<K>, file: &TemplateFile) -> Resource<K> {
    resource.attachments.insert(TEMPLATE.to_owned(), file.template.body.clone());
    resource.with_all(&file.template.fields)
}

/// Each given parameter must belong to at least one of the templates.
pub fn check_parameter_names(cx: &mut Cx<'_, '_>, given: &BTreeMap<String, Text>, files: &[&TemplateFile]) {
    let known = || files.iter().flat_map(|file| file.template.parameters.keys());
    let holder = match files {
        [file] => &file.name,
        _ => "the CDK app",
    };
    for (name, text) in given.iter().filter(|(name, _)| !known().any(|known| known == *name)) {
        let error = Diagnostic::error(format!("{holder} has no parameter `{name}`")).at(&text.span);
        cx.report(error.hint("remove it, or add it to the template's `Parameters`").suggest(name, known()));
    }
}

fn set_parameters(
    cx: &mut Cx<'_, '_>,
    resource: &mut Resource<impl Stacked>,
    given: &BTreeMap<String, Text>,
    file: &TemplateFile,
    consumer: Option<&Consumer>,
) {
    for (name, text) in given {
        let Some(parameter) = file.template.parameters.get(name) else { continue };
        let value = match consumer {
            Some(consumer) if parameter.no_echo => cx.secret_text(text, consumer),
            _ => cx.plain_text(text, consumer),
        };
        if let Some(known) = value.constant() {
            constraints::check_parameter(cx, file, name, &known.expose_text(), &text.span);
        }
        let value = if parameter.no_echo { concealed(value) } else { value };
        let from_images = text.references().any(|reference| match reference.path.as_slice() {
            [root, section, ..] if root == "platform" => section == "images",
            path => path.first().is_some_and(|root| root == "images"),
        });
        // An image's repository may be another stack's output.
        let spelt = value.eval(&|_| Ok(Value::plain("registry.test/name"))).map(|value| value.expose_text());
        if !value.is_sensitive() && (from_images || spelt.is_ok_and(|text| Image::is_reference(name, &text)))
        {
            resource.code.insert(STACK.parameters.at(name).into());
        }
        resource.set(STACK.parameters.at(name), value);
    }
}

/// Defaults are fields too, so that a parameter which someone sets by hand shows as drift.
fn set_defaults(cx: &mut Cx<'_, '_>, resource: &mut Resource<StackKind>, file: &TemplateFile) {
    for (name, parameter) in file.template.parameters.iter().filter(|(_, parameter)| !parameter.internal) {
        let field = STACK.parameters.at(name);
        match &parameter.default {
            _ if resource.get(&field).is_some() => {}
            Some(default) => {
                if !parameter.no_echo && Image::is_reference(name, default) {
                    resource.code.insert(field.name().to_owned());
                }
                constraints::check_parameter(cx, file, name, default, &resource.span);
                resource.implied.push(field.name().to_owned());
                resource.set(field, Value::derived(default.as_str(), parameter.no_echo));
            }
            None => cx.error(
                &resource.span,
                format!("the parameter `{name}` of {} has no value and no default", file.name),
                "set it under `parameters`",
            ),
        }
    }
}

/// What a template marks `NoEcho` is not shown, wherever it came from.
fn concealed(value: Expr) -> Expr {
    match value.constant() {
        Some(known) => Value::secret(known.expose_text()).into(),
        None => Expr::Concat(vec![value, Value::derived("", true).into()]),
    }
}

fn set_tags(cx: &mut Cx<'_, '_>, resource: &mut Resource<impl Stacked>, tags: &BTreeMap<String, Text>) {
    for (key, text) in tags {
        let value = cx.plain_text(text, None);
        let known = value.constant().map(|value| value.expose_text().chars().count());
        if key == MARK_TAG || key.starts_with("aws:") {
            cx.error(&text.span, format!("the tag `{key}` is reserved"), "give it another key");
        } else if !(1..=128).contains(&key.chars().count()) || known > Some(256) {
            cx.error(&text.span, "a tag's key takes 1 to 128 characters, and its value 256", "shorten it");
        }
        resource.set(STACK.tags.at(key), (known != Some(0)).then_some(value));
    }
    if resource.fields.keys().filter(|field| STACK.tags.holds(field)).count() > MOST_TAGS {
        cx.error(&resource.span, format!("a stack takes at most {MOST_TAGS} tags"), "remove some");
    }
}
