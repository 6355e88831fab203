#!/usr/bin/env bash
# Pushes builds to a real registry, and lints the templates of the worked AWS organization.
set -euo pipefail
source "$(dirname "$0")/install.bash"

from_debian registry docker-registry
from_pypi cfn-lint cfn-lint==1.64.0

# W3002 says only that a local path must be packaged, which orgform does. The stack policy is no template.
templates=$(find "$root/fixtures/aws-organization/stacks" -name '*.yaml' ! -name keep-logs.yaml)
env -i AWS_EC2_METADATA_DISABLED=true "$judges/cfn-lint/bin/cfn-lint" --region eu-west-1 --ignore-checks W3002 --template $templates
echo "ok      cfn-lint passes $(wc -l <<<"$templates") templates"

REGISTRY=$judges/registry/usr/bin/docker-registry python3 "$conformance/builds.py" "$@"
