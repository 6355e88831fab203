//! New tasks for a stack's ECS services.

use std::time::Duration;

use aws_sdk_ecs::types::DeploymentRolloutState;
use futures::future::join_all;

use super::cloudformation::{NESTED_STACK, resources};
use super::failure::{Call, incomplete};
use super::session::{Arn, Session};
use crate::model::{Error, Owner, Write};

/// Gives every ECS service of the stack, and of the stacks within it, new tasks, and waits for them.
pub async fn restart_services<K: Owner>(
    session: &Session,
    stack: &str,
    write: &Write<K>,
    limit: Duration,
) -> Result<(), Error> {
    let (mut stacks, mut services) = (vec![stack.to_owned()], Vec::new());
    while let Some(stack) = stacks.pop() {
        for resource in resources(session, &stack).await? {
            match resource.kind.as_str() {
                NESTED_STACK => stacks.extend(resource.id),
                "AWS::ECS::Service" => services.extend(resource.id),
                _ => {}
            }
        }
    }
    if services.is_empty() {
        write.journal.note("the stack has no ECS service to restart");
    }
    let ecs = session.operator().ecs();
    join_all(services.iter().map(|service| restart(&ecs, service, write, limit))).await.into_iter().collect()
}

async fn restart<K: Owner>(
    ecs: &aws_sdk_ecs::Client,
    arn: &str,
    write: &Write<K>,
    limit: Duration,
) -> Result<(), Error> {
    let path: Vec<_> = Arn::parse(arn).map_or(arn, |arn| arn.resource).split('/').collect();
    let (cluster, name) = match path[..] {
        [_, cluster, name] => (Some(cluster.to_owned()), name),
        _ => (None, arn),
    };
    let request = ecs.update_service().set_cluster(cluster.clone()).service(arn).force_new_deployment(true);
    let service = request.send().await.named("ecs:UpdateService")?.service;
    let ours = (service.iter().flat_map(|service| service.deployments()))
        .find(|deployment| deployment.status() == Some("PRIMARY") && deployment.id.is_some())
        .ok_or_else(|| incomplete("ecs:UpdateService"))?;
    let failed = |why: &str| {
        Error::new(format!("the restart of the ECS service {name} failed: {why}"))
            .hint("see why its tasks stopped, then apply again")
    };
    let check = || async {
        let request = ecs.describe_services().set_cluster(cluster.clone()).services(arn);
        let reply = request.send().await.named("ecs:DescribeServices")?;
        let deployments = match reply.services().first() {
            None if reply.failures().is_empty() => return Err(incomplete("ecs:DescribeServices")),
            // A service that was deleted is still described for a while.
            Some(service) if service.status() != Some("INACTIVE") => service.deployments(),
            _ => return Err(failed("it is gone")),
        };
        let Some(deployment) = deployments.iter().find(|deployment| deployment.id == ours.id) else {
            // A read may lag behind the update, so only a later deployment proves that ours is over.
            let overtaken = deployments.iter().any(|other| other.created_at > ours.created_at);
            return if overtaken { Err(failed("another deployment took its place")) } else { Ok(None) };
        };
        match deployment.rollout_state() {
            Some(DeploymentRolloutState::Failed) => {
                Err(failed(deployment.rollout_state_reason().unwrap_or_default()))
            }
            Some(state) => Ok((*state == DeploymentRolloutState::Completed).then_some(())),
            // Only rolling deployments have a state, and not those behind a Classic Load Balancer.
            None => {
                let wanted = deployment.desired_count.max(ours.desired_count.min(1));
                Ok((deployments.len() == 1 && deployment.running_count >= wanted).then_some(()))
            }
        }
    };
    write.wait_for(&format!("the ECS service {name} to restart"), limit, check).await
}
