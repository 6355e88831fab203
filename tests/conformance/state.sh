#!/usr/bin/env bash
# Checks shared state against SeaweedFS, a real S3-compatible server, on loopback.
set -euo pipefail
source "$(dirname "$0")/install.bash"

from_conda_forge seaweedfs seaweedfs=4.18

python3 "$conformance/state.py" "$judges/seaweedfs"
