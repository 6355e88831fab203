//! Running many orgs from pull requests.

mod adoption;
mod approvals;
mod canaries;
mod environments;
mod promotion;
mod reviews;
mod rollouts;
mod selection;
pub mod waves;

use crate::support::Project;

const PLATFORM: &str = "version: 1
name: demo
coolify: { url: 'https://coolify.demo.example' }
";

/// Each org extends `template.yaml`.
fn fleet(platform: &str, template: &str, orgs: &[&str]) -> Project {
    let names: Vec<String> = orgs.iter().map(|org| format!("orgs/{org}.yaml")).collect();
    let orgs = names.iter().map(|name| (name.as_str(), "extends: ../template.yaml\n"));
    Project::new(
        &[("platform.yaml", platform), ("template.yaml", template)]
            .into_iter()
            .chain(orgs)
            .collect::<Vec<_>>(),
    )
}
