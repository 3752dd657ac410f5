#!/usr/bin/env bash
# Prepares the tests' Python tools under target/test-tools/, and the packages that their jobs install offline.
set -euo pipefail

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)"
tools=$root/target/test-tools
wanted=$(cat "$root"/tests/requirements*.txt "${BASH_SOURCE[0]}" | cksum)

if [[ $(cat "$tools/venv/.ready" 2>/dev/null) != "$wanted" ]]; then
    echo "python.sh: installing the test tools" >&2
    python3 -m venv "$tools/venv"
    "$tools/venv/bin/pip" install --quiet --requirement "$root/tests/requirements.txt"
    "$tools/venv/bin/pip" download --quiet --dest "$tools/wheels" ipykernel nbclient pip scikit-learn setuptools wheel
    echo "$wanted" >"$tools/venv/.ready"
fi

# PyPI's PyTorch brings gigabytes of CUDA libraries; this build has none.
if [[ ! -e $tools/torch/.ready ]] && command -v micromamba >/dev/null; then
    echo "python.sh: installing PyTorch" >&2
    micromamba create --yes --quiet --prefix "$tools/torch" --override-channels --channel conda-forge \
        python=3.12 numpy 'pytorch=*=cpu_generic*'
    touch "$tools/torch/.ready"
fi
