//! What a project expects to exist before its first apply, for the sandbox to start with.

use crate::declaration::{Body, Part, Reference, Text};
use crate::kinds::aws::{self, BUILD, FILE_ASSETS, FileAsset, IMAGE, PLACE, STACK};
use crate::kinds::coolify::tunnel_server;
use crate::kinds::issuer::{Issuer, KEY, KEY_ID, KEY_NAME, Request};
use crate::kinds::{Project, Scope};
use crate::model::{Desired, Resource, ScopeName};
use crate::sandbox::seed::{
    ANY, AWS_ACCOUNT, ID, ImageSeed, IssuerSeed, ListSeed, NAME, RouteSeed, Seed, literal,
};

pub fn seed(project: &Project, desired: &Desired) -> Seed {
    let platform = &project.platform;
    let mut seed = Seed {
        cloudflare_account: platform.cloudflare.as_ref().map(|cloudflare| cloudflare.account_id.to_string()),
        servers: platform.coolify.iter().filter_map(|coolify| coolify.server.as_deref().cloned()).collect(),
        zitadel_host: platform.zitadel.as_ref().map(|zitadel| zitadel.url.host()),
        // An instance that the platform deploys is new, and so has no provider.
        mail_provider: platform.zitadel.as_ref().is_some_and(|it| it.smtp.is_none())
            && !desired.hosted.contains_key("zitadel"),
        issuers: platform.issuers.iter().map(|(name, issuer)| service(desired, name, issuer)).collect(),
        aws_organization: !project
            .scopes
            .values()
            .flat_map(|it| it.stacks.values())
            .any(|it| aws::founds_organization(it)),
        ..Seed::default()
    };
    let pools =
        platform.coolify.iter().flat_map(|coolify| coolify.pools.values()).flat_map(|pool| &pool.servers);
    seed.servers.extend(tunnel_server(platform).into_iter().chain(pools).map(ToString::to_string));
    for scope in project.scopes.values() {
        add_coolify(&mut seed, desired, scope);
        add_aws(&mut seed, scope);
    }
    let mut in_lambda = Vec::new();
    for stack in desired.resources.values().filter(|it| it.field_of(&STACK, STACK.lambda_images).is_some()) {
        let names = stack.constants::<aws::StackKind>().list(STACK.lambda_images);
        let values = names.iter().filter_map(|name| stack.field_of(&STACK, STACK.parameters.at(name)));
        in_lambda.extend(values.flat_map(|value| value.refs()).map(|used| &used.address));
    }
    for resource in desired.resources.values() {
        if resource.address.kind.is(&IMAGE) {
            add_image(&mut seed, resource, in_lambda.contains(&&resource.address));
        } else if resource.address.kind.is(&BUILD) {
            let fields = resource.constants::<aws::BuildKind>();
            let expected = fields.get(BUILD.repository).filter(|_| !fields.flag(BUILD.awaits_repository));
            seed.ecr_repositories.extend(expected.map(str::to_owned));
        } else if resource.address.kind.is(&STACK) {
            add_assets(&mut seed, resource);
        }
    }
    seed
}

fn add_coolify(seed: &mut Seed, desired: &Desired, scope: &Scope) {
    let servers = (scope.apps.values().map(|app| &app.server))
        .chain(scope.services.values().map(|service| &service.server))
        .chain(scope.jobs.values().map(|job| &job.server))
        .chain(scope.databases.values().map(|database| &database.server))
        .chain([&scope.server]);
    for server in servers.flatten() {
        if !seed.servers.contains(server) {
            seed.servers.push(server.to_string());
        }
    }
    for git in scope.apps.values().filter_map(|app| app.git.as_ref()) {
        seed.github_apps.extend(git.github_app.as_deref().cloned());
        seed.deploy_keys.extend(git.deploy_key.as_deref().cloned());
    }
    let backups = scope.databases.values().filter_map(|database| database.declared_backup());
    seed.s3_storages.extend(backups.filter_map(|backup| backup.storage.as_deref().cloned()));
    for (key, app) in &scope.apps {
        let Some(text) = app.verify.as_ref().and_then(|verify| verify.contains.as_ref()) else { continue };
        let slug = if scope.name.is_platform() { String::new() } else { format!("{}-", scope.name) };
        let page = render(text, str::to_owned, |reference| {
            constant(desired, &scope.name, reference).unwrap_or_default()
        });
        seed.pages.insert(format!("{}-{slug}{key}", desired.platform), page);
    }
}

fn add_aws(seed: &mut Seed, scope: &Scope) {
    if let Some(aws) = &scope.aws {
        // Without a role, the account is that of the credentials themselves.
        let account = aws.written_account().filter(|_| aws.role.is_none()).map(str::to_owned);
        seed.aws_account = seed.aws_account.take().or(account);
        let boundary = aws.bootstrap.as_ref().and_then(|bootstrap| bootstrap.permissions_boundary.as_deref());
        seed.iam_policies.extend(boundary.cloned());
    }
    seed.ssm_parameters.extend(scope.secrets.values().filter_map(|secret| secret.ssm.as_deref().cloned()));
    for stack in scope.stacks.values() {
        seed.ssm_parameters.extend(stack.watch_secrets.iter().map(|name| name.to_string()));
        seed.s3_buckets.extend(stack.artifact_bucket.as_ref().and_then(Text::as_literal).map(str::to_owned));
    }
}

fn add_image(seed: &mut Seed, resource: &Resource, is_for_one_platform: bool) {
    let fields = resource.constants::<aws::ImageKind>();
    let text = |field| fields.get(field).map(str::to_owned);
    seed.ecr_images.extend(text(IMAGE.repository).map(|repository| ImageSeed {
        repository,
        tag: text(IMAGE.wanted_tag),
        digest: text(IMAGE.wanted_digest),
        is_for_one_platform,
    }));
}

/// What bootstrapping and publishing would have made for a CDK stack.
fn add_assets(seed: &mut Seed, resource: &Resource) {
    let fields = resource.constants::<aws::StackKind>();
    let text = |field| fields.get(field).map(str::to_owned);
    if fields.has(STACK.bootstrapped_by) {
        return;
    }
    let role = fields.get(PLACE.role).and_then(|role| role.split(':').nth(4)).map(str::to_owned);
    let account =
        text(STACK.cdk_account).or(role).or(seed.aws_account.clone()).unwrap_or(AWS_ACCOUNT.to_owned());
    let region = fields.get(PLACE.region).unwrap_or("us-east-1");
    let fill = |name: &str| name.replace("${AWS::AccountId}", &account).replace("${AWS::Region}", region);
    let files = resource.attachments.get(FILE_ASSETS).and_then(|listed| serde_json::from_slice(listed).ok());
    let files: Vec<FileAsset> = files.unwrap_or_default();
    let images = fields.get(STACK.images).unwrap_or_default();
    seed.ssm_parameters.extend(text(STACK.bootstrap_parameter));
    seed.s3_buckets.extend(files.iter().filter_map(|file| file.bucket.as_deref()).map(fill));
    seed.ecr_images.extend(images.into_iter().map(|image| ImageSeed {
        repository: fill(&image.repository),
        tag: Some(image.tag),
        digest: None,
        is_for_one_platform: true,
    }));
}

fn service(desired: &Desired, name: &str, issuer: &Issuer) -> IssuerSeed {
    let home = ScopeName::platform();
    let url = render(&issuer.url, literal, |reference| {
        constant(desired, &home, reference).map_or_else(|| ANY.to_owned(), |text| literal(&text))
    });
    let (host, base) = match url.trim_end_matches('/').split_once("://") {
        Some((_, rest)) => {
            let (host, base) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            (Some(host.to_ascii_lowercase()).filter(|host| !host.contains(ANY)), base)
        }
        None => (None, ANY),
    };
    let route = |request: &Request, body: Option<&Body>| RouteSeed {
        method: request.method.as_str().to_owned(),
        path: format!("{base}{}", pattern(&request.path)),
        body: body.map(|body| body.to_json(&mut |text| pattern(text).into())),
    };
    let declared = format!("keys.{name}");
    let mut keys =
        desired.resources.values().filter(|key| key.address.kind.is(&KEY) && key.declared == declared);
    let mint = &issuer.mint;
    IssuerSeed {
        name: name.to_owned(),
        host,
        hosted: keys.any(|key| key.field_of(&KEY, KEY.health).is_some()),
        headers: issuer.headers.keys().cloned().collect(),
        mint: route(&mint.request, mint.body.as_ref()),
        update: issuer.update.as_ref().map(|update| route(&update.request, update.body.as_ref())),
        revoke: route(&issuer.revoke.request, issuer.revoke.body.as_ref()),
        list: issuer.list.as_ref().map(|list| ListSeed {
            route: route(&list.request, None),
            items: list.items.to_string(),
            id: list.id.to_string(),
            name: list.name.to_string(),
            next: list.next.as_ref().map(|next| next.to_string()),
        }),
        secret: mint.secret.as_ref().map(|secret| secret.to_string()),
        id: mint.id.as_ref().map(|id| id.to_string()),
        outputs: mint.outputs.iter().map(|(name, pointer)| (name.clone(), pointer.to_string())).collect(),
    }
}

fn pattern(text: &Text) -> String {
    render(text, literal, |reference| match reference.path.join(".").as_str() {
        KEY_ID => ID.to_owned(),
        KEY_NAME => NAME.to_owned(),
        _ => ANY.to_owned(),
    })
}

/// The reference's text, if it follows from the files alone.
fn constant(desired: &Desired, scope: &ScopeName, reference: &Reference) -> Option<String> {
    let path = reference.path.join(".");
    let output = match path.strip_prefix("platform.") {
        Some(path) => desired.outputs.get(&ScopeName::platform())?.get(path),
        None => desired.outputs.get(scope)?.get(&path),
    };
    Some(output?.constant()?.expose_text())
}

fn render(text: &Text, quote: fn(&str) -> String, resolve: impl Fn(&Reference) -> String) -> String {
    let part = |part: &Part| match part {
        Part::Literal(written) => quote(written),
        Part::Reference(reference) => resolve(reference),
    };
    text.parts.iter().map(part).collect()
}
