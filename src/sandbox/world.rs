//! Everything that exists in the sandbox, and the links between vendors.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::aws::Aws;
use super::cloudflare::Cloudflare;
use super::coolify::Coolify;
use super::edge::{self, Edge, Pages};
use super::exchange::{Context, Reply, Request};
use super::issuer::Issuers;
use super::registry::Registry;
use super::seed::Seed;
use super::zitadel::Zitadel;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Cloudflare,
    Coolify,
    Zitadel,
    Aws,
    Registry,
    Issuer,
    /// The public side of the hosted apps, and whatever nothing else claims.
    Edge,
}

impl Provider {
    /// An error as this provider would word it.
    pub fn error(self, request: &Request, status: u16) -> Reply {
        match self {
            Self::Cloudflare => Cloudflare::error(request, status),
            Self::Coolify => Coolify::error(request, status),
            Self::Zitadel => Zitadel::error(request, status),
            Self::Aws => Aws::error(request, status),
            Self::Registry => Registry::error(status),
            Self::Issuer | Self::Edge => Reply::json(status, &json!({"message": "The request failed."})),
        }
    }
}

#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct World {
    cloudflare: Cloudflare,
    coolify: Coolify,
    zitadel: Zitadel,
    aws: Aws,
    #[serde(default)]
    pub registry: Registry,
    issuer: Issuers,
    pages: Pages,
    /// Whether the project leaves its DNS to Cloudflare, so that no host resolves before its zone exists.
    behind_cloudflare: bool,
}

impl World {
    pub fn seed(&mut self, seed: &Seed) {
        self.cloudflare.seed(seed);
        self.coolify.seed(seed);
        self.zitadel.seed(seed);
        self.aws.seed(seed);
        self.issuer.seed(seed);
        self.pages.seed(seed);
        self.behind_cloudflare |= seed.cloudflare_account.is_some();
    }

    pub fn advance(&mut self, context: &Context) {
        self.coolify.advance(context, &self.registry);
        self.cloudflare.set_connectors(self.coolify.running_values());
        self.cloudflare.advance(context);
        self.aws.advance(context);
    }

    pub fn provider(&self, request: &Request) -> Provider {
        let vendors = [
            // A bucket may have any name, so AWS's signature outranks the others' paths.
            (Provider::Aws, Aws::claims as fn(&Request) -> bool),
            (Provider::Cloudflare, Cloudflare::claims),
            (Provider::Coolify, Coolify::claims),
            (Provider::Zitadel, Zitadel::claims),
            (Provider::Registry, Registry::claims),
        ];
        match vendors.into_iter().find(|(_, claims)| request.is_for_loopback() && claims(request)) {
            Some((provider, _)) => provider,
            None if self.issuer.claims(request) => Provider::Issuer,
            None => Provider::Edge,
        }
    }

    pub fn is_write(&self, provider: Provider, request: &Request) -> bool {
        match provider {
            Provider::Cloudflare => Cloudflare::is_write(request),
            Provider::Coolify | Provider::Registry | Provider::Edge => !request.is_safe(),
            Provider::Zitadel => Zitadel::is_write(request),
            Provider::Aws => Aws::is_write(request),
            Provider::Issuer => self.issuer.is_write(request),
        }
    }

    pub fn handle(&mut self, provider: Provider, request: &Request, context: &Context) -> Reply {
        match provider {
            Provider::Cloudflare => self.cloudflare.handle(request, context),
            Provider::Coolify => self.coolify.handle(request, context),
            Provider::Zitadel => self.zitadel.handle(request, context, &|name| self.cloudflare.txt(name)),
            Provider::Aws => self.aws.handle(request, context),
            Provider::Registry => self.registry.handle(request),
            Provider::Issuer => {
                if self.issuer.is_hosted(request) && !request.is_for_loopback() {
                    match self.edge().reach(&request.host(), &request.path) {
                        Ok(app) => self.issuer.answers_from(request, app.store),
                        Err(refusal) => return refusal,
                    }
                }
                self.issuer.handle(request)
            }
            Provider::Edge if request.is_for_loopback() => edge::text(404, "no emulator has this route"),
            Provider::Edge => match self.edge().reach(&request.host(), &request.path) {
                Ok(app) => self.pages.serve(&app),
                Err(refusal) => refusal,
            },
        }
    }

    /// Carries out one of the actions that `docs/sandbox.md` lists.
    pub fn control(
        &mut self,
        provider: Provider,
        action: &str,
        body: &Value,
        context: &Context,
    ) -> Result<Value, String> {
        match provider {
            Provider::Cloudflare => self.cloudflare.control(parse(action, body)?, context),
            Provider::Coolify => self.coolify.control(parse(action, body)?),
            Provider::Zitadel => self.zitadel.control(parse(action, body)?, context),
            Provider::Aws => self.aws.control(action, body, context),
            Provider::Registry => Ok(self.registry.control(parse(action, body)?)),
            Provider::Issuer => self.issuer.control(parse(action, body)?),
            Provider::Edge => Ok(match parse(action, body)? {
                edge::Action::Serving { host, path } => {
                    self.edge().serving(&host, path.as_deref().unwrap_or("/"))
                }
                edge::Action::Visit(visit) => self.edge().visit(&visit),
                edge::Action::Spoil { image, after } => {
                    self.pages.spoiled.insert(image, after);
                    json!({})
                }
                edge::Action::Answer { name, status, text } => {
                    self.pages.force(name, status, text);
                    json!({})
                }
            }),
        }
    }

    pub fn edge(&self) -> Edge<'_> {
        Edge {
            pages: &self.pages,
            cloudflare: &self.cloudflare,
            coolify: &self.coolify,
            behind_cloudflare: self.behind_cloudflare,
        }
    }
}

/// The variant of an emulator's actions that has this name, with the body as its fields.
fn parse<Action: DeserializeOwned>(name: &str, body: &Value) -> Result<Action, String> {
    serde_json::from_value(json!({name: body})).map_err(|error| format!("the action `{name}`: {error}"))
}
