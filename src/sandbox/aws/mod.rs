//! AWS: CloudFormation, ECR, ECS, SSM, STS, IAM, Organizations and S3 behind one address.
//!
//! The signature's credential scope picks the service and region. Signatures are not checked.

mod cfn;
mod control;
mod ecr;
mod ecs;
mod identity;
mod organization;
mod s3;
mod ssm;
mod wire;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::control::Knobs;
use self::wire::{Answer, Credential, Fault, Form, Protocol};
use super::exchange::{Context, Reply, Request};
use super::seed::{AWS_ACCOUNT, Seed};

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Aws {
    /// Everything seeded so far, to plant in each region when it is first used.
    seeded: Seed,
    /// By `account/region`.
    regions: BTreeMap<String, Region>,
    identity: identity::Identity,
    /// Bucket names are global.
    s3: s3::S3,
    #[serde(default)]
    organization: organization::Organization,
    knobs: Knobs,
}

/// One region of one account.
#[derive(Default, Clone, Serialize, Deserialize)]
struct Place {
    account: String,
    region: String,
}

impl Place {
    fn arn(&self, service: &str, resource: &str) -> String {
        format!("arn:aws:{service}:{}:{}:{resource}", self.region, self.account)
    }
}

#[derive(Default, Clone, Serialize, Deserialize)]
struct Region {
    place: Place,
    /// Oldest first, deleted ones included.
    stacks: Vec<cfn::Stack>,
    /// The actual properties of what stacks have made, by type and physical id.
    live: BTreeMap<String, Value>,
    ecr: ecr::Ecr,
    ecs: ecs::Ecs,
    ssm: ssm::Ssm,
}

impl Region {
    fn plant(&mut self, seed: &Seed) {
        seed.ecr_images.iter().for_each(|image| self.ecr.plant(image));
        seed.ecr_repositories
            .iter()
            .for_each(|name| _ = self.ecr.repositories.entry(name.clone()).or_default());
        seed.ssm_parameters.iter().for_each(|name| self.ssm.plant(name));
    }
}

/// All that work in one region can touch.
struct Cloud<'a> {
    region: &'a mut Region,
    s3: &'a mut s3::S3,
    organization: &'a mut organization::Organization,
    knobs: &'a mut Knobs,
    context: Context,
}

impl Aws {
    pub fn claims(request: &Request) -> bool {
        Credential::of(request).is_some()
    }

    /// The operation's name, such as `DescribeStacks` or `PutObject`.
    pub fn action(request: &Request) -> Option<String> {
        match Protocol::of(request) {
            Protocol::Query => Form::of(request).owned("Action"),
            Protocol::Json => Some(request.header("x-amz-target")?.rsplit_once('.')?.1.to_owned()),
            Protocol::Rest => s3::action(request).map(str::to_owned),
        }
    }

    pub fn is_write(request: &Request) -> bool {
        let reads = ["Describe", "Get", "List", "Head", "BatchGet", "Assume", "Detect"];
        Self::action(request).is_some_and(|action| !reads.iter().any(|verb| action.starts_with(verb)))
    }

    /// An injected fault. 429 stands for throttling and 403 for expired credentials, each of which
    /// has its own status on AWS.
    pub fn error(request: &Request, status: u16) -> Reply {
        let protocol = Protocol::of(request);
        protocol.failure(&match (status, protocol) {
            (429, Protocol::Query) => Fault::new("Throttling", "Rate exceeded"),
            (429, Protocol::Json) => Fault::new("ThrottlingException", "Rate exceeded"),
            (429, Protocol::Rest) => Fault::new("SlowDown", "Please reduce your request rate.").status(503),
            (403, _) => protocol.expired(),
            (401, _) => {
                Fault::new("InvalidClientTokenId", "The security token included in the request is invalid.")
                    .status(403)
            }
            (503, _) => Fault::new("ServiceUnavailable", "Service is unavailable").status(status),
            (500.., _) => Fault::new("InternalFailure", "An internal error occurred").status(status),
            _ => Fault::invalid("The request was refused").status(status),
        })
    }

    pub fn seed(&mut self, seed: &Seed) {
        let known = &mut self.seeded;
        // Planting only what is new keeps an image or parameter that was removed from coming back.
        let new = Seed {
            ecr_images: &seed.ecr_images - &known.ecr_images,
            ecr_repositories: &seed.ecr_repositories - &known.ecr_repositories,
            ssm_parameters: &seed.ssm_parameters - &known.ssm_parameters,
            ..Seed::default()
        };
        self.regions.values_mut().for_each(|region| region.plant(&new));
        known.ecr_images.extend(new.ecr_images);
        known.ecr_repositories.extend(new.ecr_repositories);
        self.organization.exists |= seed.aws_organization;
        known.ssm_parameters.extend(new.ssm_parameters);
        known.iam_policies.extend(seed.iam_policies.iter().cloned());
        known.aws_account = known.aws_account.take().or_else(|| seed.aws_account.clone());
        seed.s3_buckets.iter().for_each(|name| self.s3.create_bucket(name));
    }

    pub fn advance(&mut self, context: &Context) {
        for region in self.regions.values_mut() {
            region.ecs.advance(context.now);
            Cloud {
                region,
                s3: &mut self.s3,
                organization: &mut self.organization,
                knobs: &mut self.knobs,
                context: *context,
            }
            .advance();
        }
    }

    pub fn handle(&mut self, request: &Request, context: &Context) -> Reply {
        self.serve(request, context).unwrap_or_else(|fault| Protocol::of(request).failure(&fault))
    }

    fn serve(&mut self, request: &Request, context: &Context) -> Answer<Reply> {
        let credential = Credential::of(request).ok_or_else(|| {
            Fault::new("MissingAuthenticationToken", "Request is missing Authentication Token").status(403)
        })?;
        let protocol = Protocol::of(request);
        let caller = self.identity.caller(credential.key, self.home_account(), request, context.now)?;
        let action = Self::action(request).ok_or_else(|| Fault::unknown_action("this request"))?;
        if self.knobs.denied.contains(&action) || !caller.may(credential.service, &action) {
            return Err(caller.denied(protocol, &format!("{}:{action}", credential.service)));
        }
        let place = Place { account: caller.account.clone(), region: credential.region.to_owned() };
        let result = match (protocol, credential.service) {
            (Protocol::Rest, _) => {
                return self.s3.handle(&action, request, &caller.account, &mut self.knobs, context.now);
            }
            (Protocol::Json, service) => {
                let input = (request.json())
                    .ok_or_else(|| Fault::new("SerializationException", "The body is not JSON"))?;
                let Cloud { region, knobs, organization, .. } = self.cloud(place.clone(), context);
                match service {
                    "ecr" => region.ecr.handle(&action, &input, &place, knobs, context.now),
                    "organizations" => organization.handle(&action, &input, context),
                    "ecs" => region.ecs.handle(&action, &input, knobs, context),
                    _ => region.ssm.handle(&action, &input, &place, knobs, context.now),
                }
            }
            (_, "cloudformation") => self.cloud(place, context).handle(&action, &Form::of(request), &caller),
            (_, "sts") if !self.organization.is_open(&identity::account_asked(request), context.now) => {
                Err(caller.denied(protocol, "sts:AssumeRole"))
            }
            (_, "iam") if action.contains("Organizations") => self.organization.root_access(&action),
            (_, "sts") => self.identity.handle(&action, &Form::of(request), &caller, context.now),
            (_, "iam") if action == "GetPolicy" => {
                identity::policy(&Form::of(request), &self.seeded.iam_policies, &caller)
            }
            _ => Err(Fault::unknown_action(&action)),
        };
        Ok(protocol.success(&action, &result?))
    }

    fn home_account(&self) -> &str {
        self.seeded.aws_account.as_deref().unwrap_or(AWS_ACCOUNT)
    }

    fn cloud(&mut self, place: Place, context: &Context) -> Cloud<'_> {
        let region = self.regions.entry(format!("{}/{}", place.account, place.region)).or_insert_with(|| {
            let mut region = Region { place, ..Region::default() };
            region.plant(&self.seeded);
            region
        });
        Cloud {
            region,
            s3: &mut self.s3,
            organization: &mut self.organization,
            knobs: &mut self.knobs,
            context: *context,
        }
    }
}
