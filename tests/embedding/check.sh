#!/usr/bin/env bash
# Builds and runs a project outside the checkout that depends on Berth by a git URL.
# Usage: check.sh [bzlmod] [workspace]   The default is both.
#   bzlmod     With Berth's own flags and Debian's libraries.
#   workspace  With WORKSPACE, and conda-forge's recent libraries. Then builds the rest of Berth's
#              libraries and its command against those.
set -euo pipefail

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
root=$(realpath "$here/../..")
tools=$("$root/third_party/offline/install.sh" build onnx latest)
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT

fail() {
  echo "embedding: $*" >&2
  exit 1
}

# Commits the working tree to a repository of its own, so that uncommitted edits are checked too.
publish_berth() {
  local git=(git --git-dir="$scratch/berth.git" -c user.name=check -c user.email=check@invalid)
  "${git[@]}" init --quiet --bare
  "${git[@]}" -C "$root" --work-tree=. add --all
  url=file://$scratch/berth.git
  commit=$("${git[@]}" commit-tree -m Berth "$("${git[@]}" write-tree)")
  "${git[@]}" update-ref HEAD "$commit"
}

point_at_berth() { sed -e "s|BERTH_URL|$url|" -e "s|BERTH_COMMIT|$commit|" "$here/$1"; }

# With Berth's own flags, abseil and protobuf come from the main build's cache.
set_up_bzlmod() {
  point_at_berth consumer.MODULE.bazel >MODULE.bazel
  cp "$root/.bazelrc" .
  echo 'build --per_file_copt=^//.*,^external/berth.*@-O0,-U_FORTIFY_SOURCE' >>.bazelrc
  echo 'build --define=berth_unity=true' >>.bazelrc
}

# This one also shows that C++23 is the only compiler flag that Berth needs.
set_up_workspace() {
  point_at_berth consumer.WORKSPACE >WORKSPACE
  cat >.bazelrc <<'END'
common --noenable_bzlmod --enable_workspace
build --cxxopt=-std=c++23 --host_cxxopt=-std=c++23 --incompatible_strict_action_env
build --define=berth_unity=true
END
  startup_options=(--bazelrc="$tools/latest.bazelrc")
}

check_other_libraries() {
  bazel test --noshow_progress --test_output=errors -- \
    @berth//{cli:berth,integrations/c:libberth.so,examples:all,examples/c:all,proto/...}
}

check() (
  echo "--- $1"
  mkdir "$scratch/$1"
  cd "$scratch/$1"
  cp "$here/consumer.BUILD" BUILD.bazel
  cp "$here"/{devices_test.cc,increment.txtpb} "$root/examples/custom_kernel.cc" .
  local startup_options=()
  "set_up_$1"

  local output=$scratch/$1.out
  bazel() { "$tools/bin/bazel" --output_base="$output" "${startup_options[@]}" "$@"; }
  trap 'bazel shutdown' EXIT
  bazel test --noshow_progress --test_output=errors //...
  bazel-bin/custom_kernel

  local built
  built=$(bazel cquery --noshow_progress 'deps(//...)')
  grep -q 'berth.*//executor:executor' <<<"$built" || fail "the query did not find the executor"
  ! grep -E 'onnx|//cli[:/]|cli11' <<<"$built" || fail "an embedder should not build these"
  ! find "$output/external" -maxdepth 1 -printf '%P\n' | grep onnx || fail "ONNX was fetched"
  [[ $1 == bzlmod ]] || check_other_libraries
)

publish_berth
(($#)) || set -- bzlmod workspace
for mode; do
  [[ $mode == bzlmod || $mode == workspace ]] || fail "no mode '$mode': give bzlmod or workspace"
  check "$mode"
done
