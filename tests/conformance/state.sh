#!/usr/bin/env bash
# Checks shared state against SeaweedFS, a real S3-compatible server, on loopback.
set -euo pipefail
source "$(dirname "$0")/install.bash"

from_conda_forge seaweedfs seaweedfs=4.18
from_pypi boto boto3==1.43.106

env -i PATH="$PATH" ORGFORM_BIN="$ORGFORM_BIN" AWS_EC2_METADATA_DISABLED=true \
  "$judges/boto/bin/python" "$conformance/operators.py"
python3 "$conformance/state.py" "$judges/seaweedfs"
