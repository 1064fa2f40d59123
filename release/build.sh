#!/usr/bin/env bash
# Builds the release archive and the Python wheel, and prints their paths.
# Usage: build.sh [DIRECTORY]   The default is dist/.
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
out=$(realpath -m "${1:-$root/dist}")
cd "$root"
tools=$(third_party/offline/install.sh build onnx)

./bazelw build //cli:berth //integrations/c:libberth.so >&2
name=$(bazel-bin/cli/berth --version | tr ' ' -)-linux-$(uname -m)
onnxruntime=$tools/onnxruntime-release

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
stage=$scratch/$name

# add FILE PATH: puts a file that is not a program at PATH in the archive.
add() { install -D -m 644 "$1" "$stage/$2"; }

install -Ds -t "$stage/bin" bazel-bin/cli/berth
install -Ds -t "$stage/lib" bazel-bin/integrations/c/libberth.so
add integrations/c/berth.h include/berth/integrations/c/berth.h
add release/README.md README.md
for file in examples/{c/allocate.c,tiny_net/{model.onnx,data/*},two_streams.trace,buffers.csv}; do
  add "$file" "$file"
done

# The command looks for ONNX Runtime in the lib directory beside its own.
install -t "$stage/lib" "$onnxruntime/lib/libonnxruntime.so.1"
add "$onnxruntime/LICENSE" lib/licenses/onnxruntime.txt
add "$onnxruntime/ThirdPartyNotices.txt" lib/licenses/onnxruntime-third-party.txt

# These are compiled in.
add "$tools"/src/abseil-*/LICENSE lib/licenses/abseil.txt
add "$tools"/src/protobuf-*/LICENSE lib/licenses/protobuf.txt
add "$tools"/onnx-packages/onnx-*/licenses/LICENSE lib/licenses/onnx.txt
add /usr/share/doc/libcli11-dev/copyright lib/licenses/cli11.txt
add /usr/share/doc/nlohmann-json3-dev/copyright lib/licenses/nlohmann-json.txt

tar -C "$scratch" --sort=name --owner=0 --group=0 --numeric-owner -czf "$stage.tar.gz" "$name"
wheel=$(integrations/python/build_wheel.sh "$out")
mv "$stage.tar.gz" "$out/$name.partial"
mv "$out/$name.partial" "$out/$name.tar.gz"
printf '%s\n' "$out/$name.tar.gz" "$wheel"
