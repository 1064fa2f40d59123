#!/usr/bin/env bash
# Fuzzes parsers with libFuzzer under ASan and UBSan, one after another, and stops at a finding.
# Usage: run.sh SECONDS_EACH [trace|pickle|config|csv|model]...   (all of them by default)
# What it learns and finds is kept for the next run, in fuzz/ in the tools folder.
set -euo pipefail

declare -A targets=(
  [trace]=trace/trace_fuzzer
  [pickle]=trace/pickle_fuzzer
  [config]=memory/config_fuzzer
  [csv]=memory/planner/csv_fuzzer
  [model]=model_args/model_fuzzer
)
seconds=${1:?usage: run.sh SECONDS_EACH [PARSER]...}
shift
(($#)) || set -- "${!targets[@]}"

cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../.."
work=$(third_party/offline/install.sh fuzz)/fuzz
options=(
  --config=asan --nobuild_tests_only --platform_suffix=fuzz --symlink_prefix=bazel-fuzz-
  --extra_toolchains=@rules_cc//toolchains:clang
  "--linkopt=-fsanitize=fuzzer" "--linkopt=-fsanitize-link-c++-runtime"
  "--per_file_copt=^//.*@-fsanitize=fuzzer-no-link,-w"
  "--per_file_copt=^external/.*@-O0" # Optimising protobuf takes longer than a short run.
)

for parser; do
  target=${targets[$parser]:?unknown parser}
  ./bazelw build "${options[@]}" "//${target%/*}:${target##*/}"
  corpus=$work/$parser
  mkdir -p "$corpus"
  if [[ $parser == model ]]; then # Binary mutates far better than text.
    protoc --encode=berth.proto.CompiledModel proto/model.proto \
      <tests/fuzz/seeds/model.txtpb >"$corpus/binary-seed"
  fi
  cp tests/fuzz/seeds/"$parser".* "$corpus"
  "bazel-fuzz-bin/$target" -max_total_time="$seconds" -timeout=10 -rss_limit_mb=2048 \
    -print_final_stats=1 -artifact_prefix="$work/$parser-" "$corpus"
done
