#!/usr/bin/env bash
# Checks what Berth assumes of CUDA against an installed toolkit. Needs no GPU.
#   - ptxas assembles every PTX file.
#   - driver_api.h agrees with cuda.h, and the toolkit's stub library exports every symbol in it.
set -euo pipefail

cuda=${CUDA_HOME:-/usr/local/cuda}
if [[ ! -x $cuda/bin/ptxas ]]; then
  echo "There is no CUDA toolkit in $cuda. Install version 13, or set CUDA_HOME." >&2
  exit 1
fi
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
tools=$("$root/third_party/offline/install.sh" build)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

find "$root" -name '*.ptx' -print0 | while IFS= read -r -d '' file; do
  for architecture in sm_75 sm_90 sm_120; do
    "$cuda/bin/ptxas" --warning-as-error -arch="$architecture" -o "$scratch/kernel.cubin" "$file"
  done
done

ln -s "$root" "$scratch/berth"
"$tools/bin/g++" -std=c++23 -static-libstdc++ -I"$scratch" -I"$cuda/include" -o "$scratch/abi_check" "$root/runtime/cuda/abi_check.cc"
"$scratch/abi_check"

nm -D --format=just-symbols "$cuda/lib64/stubs/libcuda.so" >"$scratch/exported"
if grep -oP '^  X\(\K\w+' "$root/runtime/cuda/driver_api.h" | grep -vxFf "$scratch/exported"; then
  echo "The driver does not export the symbols above." >&2
  exit 1
fi
echo "The PTX assembles, and the driver declarations match the toolkit's."
