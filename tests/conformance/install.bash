# Installs judges under target/judges/. Each function takes a folder's name and pinned packages, and
# keeps a finished install of the same pins. Source it with `set -e`, so that a failed install ends the run.

conformance=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$conformance/../.." && pwd)
judges=$root/target/judges
export ORGFORM_BIN=${ORGFORM_BIN:-$root/target/debug/orgform}

install_with() {
  local installer=$1 prefix=$judges/$2
  shift 2
  # A venv and a conda prefix both stop working when they are moved, so the path counts as a pin.
  if [[ $(cat "$prefix/pins" 2>/dev/null) != "$prefix $*" ]]; then
    echo "Installing $*"
    rm -rf "$prefix"
    mkdir -p "$judges"
    "$installer" "$prefix" "$@"
    echo "$prefix $*" >"$prefix/pins"
  fi
}

pip_into() {
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

conda_into() {
  micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

npm_into() {
  mkdir "$1"
  npm install --save-exact --ignore-scripts --no-audit --no-fund --no-update-notifier --prefix "$@"
}

# The packages are only unpacked, with those of their dependencies that the system lacks. That needs no root.
debian_into() {
  mkdir -p "$1/apt/lists/partial" "$1/apt/archives/partial"
  local apt=(apt-get -qq -o "Dir::State::lists=$1/apt/lists" -o "Dir::Cache=$1/apt" -o Debug::NoLocking=1
    -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --reinstall --no-install-recommends "${@:2}"
  for package in "$1"/apt/archives/*.deb; do dpkg --extract "$package" "$1"; done
  rm -r "$1/apt"
}

from_pypi() { install_with pip_into "$@"; }
from_conda_forge() { install_with conda_into "$@"; }
from_npm() { install_with npm_into "$@"; }
from_debian() { install_with debian_into "$@"; }
