#!/usr/bin/env bash
# Compares Berth's allocator with PyTorch's. The first run downloads about 550 MB.
# Usage: compare.sh traces TRACE... | stress | c-library TRACE...   (each takes --help)
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
tools=$("$root/third_party/offline/install.sh" torch_peer)
packages=$(echo "$tools"/torch_peer/lib/python*/site-packages)
(cd "$root" && BERTH_TORCH_PEER_DIR=$packages ./bazelw build //bench/allocator/torch:compare)
exec "$root/bazel-bin/bench/allocator/torch/compare" "$@"
