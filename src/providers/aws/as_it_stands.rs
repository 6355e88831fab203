//! Updates that start from a stack as it is, not as it is declared: other images, or a restart.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde_json::json;

use super::assets;
use super::cdk::publisher;
use super::cloudformation::{Body, Definition, Deployer, Live, Outcome, resources, template_text};
use super::images::unfit_for_lambda;
use super::restart::restart_services;
use super::s3::bucket_and_key;
use super::session::{Aws, Session};
use super::stack_fields::{self, template_parts, until_settled};
use crate::kinds::aws::template::{Flaw, Template, as_read_back};
use crate::kinds::aws::{ALL_CAPABILITIES, STACK, StackKind, TEMPLATE};
use crate::model::{Attachments, Block, Error, Fault, Notes, Value, Values, Written, sha256_hex};

const TASK_DEFINITION: &str = "AWS::ECS::TaskDefinition";

/// Sets the parameters among `fields` and nothing else, or with `restart` starts new tasks.
pub async fn update(
    aws: &Aws,
    deployer: &Deployer<'_>,
    fields: &BTreeSet<String>,
    restart: bool,
) -> Result<Written<StackKind>, Error> {
    let Deployer { session, write, .. } = *deployer;
    let id = write.id()?.as_str();
    if restart {
        settled(deployer, id).await?;
        return restart_services(session, id, write, deployer.limit).await.map(|()| Written::default());
    }
    let wanted: BTreeMap<&str, String> = (fields.iter())
        .filter_map(|field| Some((STACK.parameters.key_of(field)?, write.fields.named(field)?.expose_text())))
        .collect();
    if let Some(block) = unfit_for_lambda(aws, session, &write.fields).await {
        return Err(block.into());
    }
    assets::publish(aws, session, write, |key| wanted.values().any(|value| value == key)).await?;
    let before = settled(deployer, id).await?;
    let confirmed = stack_fields::is_confirmed(&before, &write.record.fields, Some(&write.record));
    let (live, written) = until_settled(write, || async {
        let live = settled(deployer, id).await?;
        let has = |(name, value): (&&str, &String)| live.parameters.get(*name) == Some(value);
        if live.standing.is_stable() && wanted.iter().all(has) {
            return Ok(Outcome::Deployed(live));
        }
        let mut definition = unchanged(aws, deployer, &live).await?;
        definition.fingerprint = Value::plain(sha256_hex(json!(wanted).to_string()));
        definition
            .parameters
            .extend(wanted.iter().map(|(name, value)| ((*name).to_owned(), Some(value.clone()))));
        // Whatever an earlier run started has ended by now. This withdraws what it was about to start.
        match deployer.resume(&definition).await? {
            Some(live) => Ok(Outcome::Deployed(live)),
            None => deployer.deploy(&definition, Some(&live)).await,
        }
    })
    .await?;
    let mut written = stack_fields::amended(written, &write.record, confirmed);
    written.notes.overlay(&task_definitions(session, &live, &write.fields).await);
    Ok(written)
}

pub async fn settled(deployer: &Deployer<'_>, id: &str) -> Result<Live, Error> {
    let gone =
        || Block::new("the stack is no longer there", "run `orgform apply`, which makes it anew").into();
    deployer.settle(id).await?.ok_or_else(gone)
}

async fn unchanged(aws: &Aws, deployer: &Deployer<'_>, live: &Live) -> Result<Definition, Error> {
    let Deployer { session, write, .. } = *deployer;
    let template = live_template(session, live).await?;
    // These put parameters' values into the template that CloudFormation would use again.
    let publishes_versions =
        template.has_transform() && template.tree.to_string().contains("AutoPublishAlias");
    if publishes_versions || template.tree["Transform"].to_string().contains("AWS::LanguageExtensions") {
        let template = faithful_template(session, live, &write.attachments).await?;
        let body = body(aws, session, &write.fields, &template).await?;
        return Ok(keeping(live, &write.fields, template, body));
    }
    Ok(keeping(live, &write.fields, template, Body::Previous))
}

/// A definition with the stack's present parameters and tags.
pub fn keeping(live: &Live, fields: &Values<StackKind>, template: Template, body: Body) -> Definition {
    let tag = |(key, value): (&String, &String)| {
        let sent = fields.get(STACK.tags.at(key));
        let sent = sent.filter(|sent| !sent.is_ascii() && as_read_back(sent) == as_read_back(value));
        (key.clone(), sent.unwrap_or(value).to_owned())
    };
    Definition {
        name: live.name.clone(),
        fingerprint: Value::plain(sha256_hex(&template.body)),
        template,
        body,
        parameters: live.parameters.keys().map(|name| (name.clone(), None)).collect(),
        tags: live.tags.iter().filter(|(key, _)| !key.starts_with("aws:")).map(tag).collect(),
        // The stack runs under these already, and its template gains no resource that needs them.
        capabilities: ALL_CAPABILITIES.map(str::to_owned).into(),
        role: None,
        rollback: None,
        topics: None,
        imports: Vec::new(),
        import_existing: false,
    }
}

fn unreadable(flaw: &Flaw) -> Error {
    Error::of(Fault::Refused, format!("the stack's live template cannot be read: {}", flaw.message))
}

/// Fit to be compared, and not to be sent.
pub async fn live_template(session: &Session, live: &Live) -> Result<Template, Error> {
    Template::parse_live(&template_text(session, &live.id).await?).map_err(|flaw| unreadable(&flaw))
}

/// Whether the two differ at most in the characters that CloudFormation loses.
pub fn are_alike(one: &Template, other: &Template) -> bool {
    template_parts(&one.fields) == template_parts(&other.fields)
}

/// The live template, fit to be sent again. A `?` in it may stand for a lost character, so then
/// the declared file must vouch for it.
pub async fn faithful_template(
    session: &Session,
    live: &Live,
    declared: &Attachments,
) -> Result<Template, Error> {
    let text = template_text(session, &live.id).await?;
    let template = Template::parse_live(&text).map_err(|flaw| unreadable(&flaw))?;
    if !text.contains('?') {
        return Ok(template);
    }
    let file = declared.get(TEMPLATE).and_then(|bytes| Template::parse(str::from_utf8(bytes).ok()?).ok());
    file.filter(|file| are_alike(file, &template)).ok_or_else(|| {
        let reason = "the live template has a `?`, which may stand for a character that CloudFormation does \
            not give back, and the declared template differs from it";
        Block::new(reason, "check out the template that the stack runs, then run the command again").into()
    })
}

/// The bucket through which the template must go, if it is too large to send inline.
pub fn bucket_for(
    session: &Session,
    fields: &Values<StackKind>,
    template: &Template,
) -> Result<Option<String>, Error> {
    let asset = fields.get(STACK.template_url).map(|url| session.fill(url));
    let of_assets = asset.as_deref().and_then(bucket_and_key).map(|(bucket, _)| bucket);
    match fields.get(STACK.artifact_bucket).or(of_assets) {
        _ if !template.is_large() => Ok(None),
        Some(bucket) => Ok(Some(bucket.to_owned())),
        None => Err(Block::new(
            "the template is too large to send inline",
            "name a bucket in `artifact_bucket`, and apply that",
        )
        .into()),
    }
}

pub async fn body(
    aws: &Aws,
    session: &Session,
    fields: &Values<StackKind>,
    template: &Template,
) -> Result<Body, Error> {
    let Some(bucket) = bucket_for(session, fields, template)? else { return Ok(Body::Inline) };
    let (session, text) = (publisher(aws, session, fields).await?, template.body.clone());
    let key = format!("orgform/{}.template", sha256_hex(&text));
    aws.publish(&session, fields, &bucket, &key, async { Ok(Bytes::from_owner(text)) }).await?;
    Ok(Body::Url(aws.object_url(&session, &bucket, &key)))
}

/// The note that lists the stack's task definitions. They are only for the record, so a read that
/// fails leaves the list empty.
pub async fn task_definitions(
    session: &Session,
    live: &Live,
    fields: &Values<StackKind>,
) -> Notes<StackKind> {
    let mut declared = fields.under(STACK.resources).map(|(_, resource)| resource.expose_text());
    let listed = match declared.any(|resource| resource.starts_with(TASK_DEFINITION)) {
        true => resources(session, &live.id).await.unwrap_or_default(),
        false => Vec::new(),
    };
    let definitions = listed.into_iter().filter(|each| each.kind == TASK_DEFINITION);
    let arns: BTreeSet<String> = definitions.filter_map(|each| each.id).collect();
    Values::new().with(STACK.task_definitions, Vec::from_iter(arns))
}
