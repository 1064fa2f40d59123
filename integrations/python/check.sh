#!/usr/bin/env bash
# Builds the wheel, installs it with pip outside the checkout, and tests it there beside PyTorch.
set -euo pipefail

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
tools=$("$here/../../third_party/offline/install.sh" build torch)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

wheel=$("$here/build_wheel.sh" "$scratch")
"$tools/torch/bin/python" -m pip install -q --disable-pip-version-check --target "$scratch/site" "$wheel"
cp "$here"/tests/*.{py,cc} "$scratch"
cd "$scratch"
export ORT_DISABLE_TELEMETRY=1
for test in test_*.py; do  # Each in a process of its own, since that has one back end.
  PATH=$tools/bin:$PATH PYTHONPATH=$scratch/site "$tools/torch/bin/python" -m unittest "$test"
done
