//! The fields of an application: their rules and their defaults.

use serde_json::json;

use super::input::{COUNT, Fields, POSITIVE, Rule, SHORT, nullable, strict};
use super::patterns;
use super::resources::default_limits;
use super::row::{Columns, Row, row};

/// Stored in columns of the same name.
pub const COLUMNS: &[Fields] = &[
    strict("git_repository static_image preview_url_template", SHORT),
    strict("git_branch git_commit_sha", Rule::Shaped(patterns::branch)),
    strict("build_pack", Rule::OneOf(&["nixpacks", "railpack", "static", "dockerfile", "dockercompose"])),
    nullable("docker_registry_image_name", Rule::Shaped(patterns::image)),
    nullable("docker_registry_image_tag", Rule::Shaped(|tag| patterns::word(tag.trim_start_matches('_')))),
    nullable(
        "install_command build_command start_command
         docker_compose_custom_start_command docker_compose_custom_build_command",
        Rule::Shaped(|text| patterns::command(text) && text.chars().count() <= 1000),
    ),
    nullable(
        "custom_docker_run_options",
        Rule::Shaped(|text| patterns::command(text) && text.chars().count() <= 2000),
    ),
    strict("ports_exposes", Rule::Shaped(patterns::ports)),
    nullable("ports_mappings", Rule::Shaped(patterns::port_mappings)),
    nullable(
        "base_directory publish_directory dockerfile_location docker_compose_location",
        Rule::Shaped(patterns::path),
    ),
    strict("health_check_enabled is_http_basic_auth_enabled", Rule::Boolean),
    strict("health_check_type", Rule::OneOf(&["http", "cmd"])),
    nullable("health_check_command", Rule::Shaped(patterns::health_command)),
    strict("health_check_path", Rule::Shaped(patterns::health_path)),
    nullable("health_check_port", Rule::Integer(1, 65535)),
    strict("health_check_host", Rule::Shaped(patterns::word)),
    strict("health_check_method", Rule::OneOf(&["GET", "HEAD", "POST", "OPTIONS"])),
    strict("health_check_scheme", Rule::OneOf(&["http", "https"])),
    strict("health_check_interval health_check_timeout health_check_retries", POSITIVE),
    strict("health_check_return_code health_check_start_period max_restart_count", COUNT),
    strict("redirect", Rule::OneOf(&["www", "non-www", "both"])),
    nullable("noindex_domains", Rule::List),
    nullable(
        "custom_network_aliases health_check_response_text custom_labels watch_paths custom_nginx_configuration
         post_deployment_command post_deployment_command_container pre_deployment_command
         pre_deployment_command_container manual_webhook_secret_github manual_webhook_secret_gitlab
         manual_webhook_secret_bitbucket manual_webhook_secret_gitea http_basic_auth_username
         http_basic_auth_password",
        Rule::Text,
    ),
];

const SWITCHES_ON: &str = "is_auto_deploy_enabled is_force_https_enabled is_container_label_escape_enabled
    is_git_submodules_enabled is_git_lfs_enabled is_git_shallow_clone_enabled inject_build_args_to_dockerfile
    is_gzip_enabled is_stripprefix_enabled";

const SWITCHES_OFF: &str = "is_static is_spa is_preview_deployments_enabled use_build_secrets
    connect_to_docker_network is_preserve_repository_enabled disable_build_cache include_source_commit_in_build
    is_env_sorting_enabled is_pr_deployments_public_enabled is_raw_compose_deployment_enabled
    is_log_drain_enabled is_gpu_enabled is_consistent_container_name_enabled";

/// Written at the top level, read under `settings`.
pub const SETTINGS: &[Fields] = &[
    strict(SWITCHES_ON, Rule::Boolean),
    strict(SWITCHES_OFF, Rule::Boolean),
    nullable("stop_grace_period", Rule::Integer(1, 3600)),
    strict("docker_images_to_keep", Rule::Integer(0, 100)),
    nullable("gpu_driver gpu_count gpu_device_ids gpu_options custom_internal_name", Rule::Text),
];

/// Stored under another name, or not at all.
pub const INDIRECT: &[Fields] = &[
    nullable("domains", Rule::Text),
    nullable("docker_compose_domains", Rule::List),
    strict("use_build_server force_domain_override", Rule::Boolean),
];

pub const CREATE_ONLY: &[Fields] = &[
    nullable("type private_key_uuid github_app_uuid dockerfile docker_compose_raw", Rule::Text),
    strict("autogenerate_domain", Rule::Boolean),
];

pub const UPDATE_ONLY: &[Fields] = &[nullable("dockerfile_target_build", Rule::Shaped(patterns::word))];

/// An update regenerates the proxy labels only if it carries one of these.
pub const RELABELLING: &str = "domains noindex_domains is_http_basic_auth_enabled http_basic_auth_username
    http_basic_auth_password is_gzip_enabled is_stripprefix_enabled";

pub const SECRETS: &str = "custom_labels dockerfile docker_compose docker_compose_raw private_key_id
    http_basic_auth_password manual_webhook_secret_github manual_webhook_secret_gitlab
    manual_webhook_secret_bitbucket manual_webhook_secret_gitea";

pub fn default_columns() -> Row {
    let mut columns = row(json!({
        "fqdn": null, "source_id": null, "source_type": null, "private_key_id": null, "dockerfile": null,
        "docker_compose": null, "docker_compose_raw": null, "docker_compose_domains": null,
        "base_directory": "/", "git_commit_sha": "HEAD", "redirect": "both", "static_image": "nginx:alpine",
        "health_check_enabled": false, "health_check_type": "http", "health_check_path": "/",
        "health_check_host": "localhost", "health_check_method": "GET", "health_check_scheme": "http",
        "health_check_return_code": 200, "health_check_interval": 5, "health_check_timeout": 5,
        "health_check_retries": 10, "health_check_start_period": 5, "is_http_basic_auth_enabled": false,
    }));
    for forge in ["github", "gitlab", "bitbucket", "gitea"] {
        columns.set(&format!("manual_webhook_secret_{forge}"), crate::sandbox::ids::random_text(40));
    }
    columns.extend(default_limits());
    columns
}

pub fn default_settings() -> Row {
    let mut settings = row(json!({ "is_build_server_enabled": false, "docker_images_to_keep": 2 }));
    for (names, value) in [(SWITCHES_ON, true), (SWITCHES_OFF, false)] {
        names.split_ascii_whitespace().for_each(|name| settings.set(name, value));
    }
    settings
}
