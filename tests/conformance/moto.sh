#!/usr/bin/env bash
# Runs orgform against moto, for the parts of AWS that MiniStack lacks.
set -euo pipefail
source "$(dirname "$0")/install.bash"

from_pypi moto 'moto[server]==5.2.7'

env -i AWS_EC2_METADATA_DISABLED=true ORGFORM_BIN="$ORGFORM_BIN" "$judges/moto/bin/python" "$conformance/moto_aws.py"
