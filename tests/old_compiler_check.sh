#!/usr/bin/env bash
# Checks that an unsupported compiler or language standard is the first error that a user sees.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
third_party/offline/install.sh old_compiler >/dev/null

# expect_first_error MESSAGE COMMAND...
expect_first_error() {
  local output
  output=$("${@:2}" 2>&1) || true
  grep -m1 ' error: ' <<<"$output" | grep -F "$1" || {
    echo "Expected '$1' from ${*:2}, but got: $output" >&2
    exit 1
  }
}

expect_first_error 'Berth requires GCC 16' g++-12 -std=c++23 -fsyntax-only base/compiler_check.h
expect_first_error 'Berth requires C++23' ./bazelw build --cxxopt=-std=c++20 //base:bytes
