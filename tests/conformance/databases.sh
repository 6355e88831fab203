#!/usr/bin/env bash
# Runs the commands that orgform hands to Coolify against real databases and a real S3 server, on loopback.
set -euo pipefail
source "$(dirname "$0")/install.bash"

from_conda_forge postgresql postgresql=18.6
from_conda_forge mysql mysql-server=9.6.0 mysql-client=9.6.0
from_conda_forge mongodb mongodb=7.0.34 mongo-tools=100.13.0
from_npm mongosh mongosh@2.12.0
from_debian mariadb mariadb-server mariadb-client
from_debian busybox busybox
from_conda_forge seaweedfs seaweedfs=4.18
from_pypi boto boto3==1.43.106

failed=0
for script in postgres.py databases.py; do
  echo "-- $script"
  env -i PATH="$PATH" ORGFORM_BIN="$ORGFORM_BIN" AWS_EC2_METADATA_DISABLED=true \
    "$judges/boto/bin/python" "$conformance/$script" || failed=1
done
exit "$failed"
