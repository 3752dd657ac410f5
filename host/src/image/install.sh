#!/usr/bin/env bash
# Builds a project's Python environment into an image, at /opt/farfit, with the entry script that jobs use.
set -euo pipefail

# The project is removed again within this step, so no layer holds it.
cp -R "$(dirname "$0")/.." /tmp/project
# shellcheck disable=SC1091
. /tmp/project/.farfit/variables.sh

if [[ -z $FARFIT_CONDA_FILE ]] && ! command -v python3 >/dev/null; then
  apt-get update
  DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates python3 python3-venv
  rm -rf /var/lib/apt/lists/*
fi

cd /tmp/project
# shellcheck disable=SC2016
FARFIT_CACHE_DIR=/opt/farfit-cache PIP_NO_CACHE_DIR=1 UV_NO_CACHE=1 bash .farfit/run.sh \
  bash -c 'for made in /opt/farfit-cache/envs/*/.ready; do [[ ! -e $made ]] || ln -s "${made%/*}" /opt/farfit; done'
cd /
rm -rf /tmp/project /opt/farfit-cache/packages
