#!/usr/bin/env bash
# Builds the wheel, which holds libberth.so, and prints its path.
# Usage: build_wheel.sh [DIRECTORY]   The default is dist/.
set -euo pipefail

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
root=$(realpath "$here/../..")
out=$(realpath -m "${1:-$root/dist}")
tools=$("$root/third_party/offline/install.sh" build wheel)
(cd "$root" && ./bazelw build //integrations/c:libberth.so //base:version_header >&2)

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cp -r "$here/berth" "$here/pyproject.toml" "$stage"
cut -d'"' -f2 "$root/bazel-bin/base/version.h" >"$stage/berth/VERSION"
"$tools/bin/strip" -o "$stage/berth/libberth.so" "$root/bazel-bin/integrations/c/libberth.so"
install -D "$tools"/src/abseil-*/LICENSE "$stage/licenses/abseil.txt" # Both are in the library.
install -D "$tools"/src/protobuf-*/LICENSE "$stage/licenses/protobuf.txt"
"$tools/wheel/bin/pip" wheel -q --disable-pip-version-check --no-build-isolation --no-deps \
  --config-settings="--build-option=--plat-name=manylinux_2_28_x86_64" -w "$stage/dist" "$stage" >&2
# auditwheel reads the symbol versions that the library needs, and fails if they exceed the tag's.
"$tools/wheel/bin/auditwheel" repair --patcher none --only-plat --plat manylinux_2_28_x86_64 \
  -w "$stage/audited" "$stage"/dist/*.whl 2>"$stage/log" || { cat "$stage/log" >&2 && exit 1; }
install -D -m 644 -t "$out" "$stage"/dist/*.whl
echo "$out/$(basename "$stage"/dist/*.whl)"
