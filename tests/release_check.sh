#!/usr/bin/env bash
# Builds the release, and tries the archive and the wheel outside the checkout.
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
tools=$("$root/third_party/offline/install.sh" build)
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT

"$root/release/build.sh" "$scratch/dist"
mkdir "$scratch/some where"
cd "$scratch/some where"
tar --strip-components=1 -xzf ../dist/berth-*.tar.gz

# The commands of its README, with nothing from this shell. The loader logs what they open.
# shellcheck disable=SC2016
sed -n '/^```sh$/,/^```$/{//!p}' README.md |
  env -i PATH=/usr/bin:/bin LD_DEBUG=files LD_DEBUG_OUTPUT="$scratch/loader" bash -e
for library in libonnxruntime.so.1 libberth.so; do
  if ! grep -qF "calling init: $PWD/lib/$library" "$scratch"/loader.*; then
    echo "The archive's own $library was not used." >&2
    exit 1
  fi
done

# They run on glibc 2.28 with no libstdc++, and name no directory of this machine to search.
if readelf --dynamic bin/berth lib/libberth.so | grep -E 'libstdc|R(UN)?PATH'; then
  echo "The archive depends on the libraries or directories above." >&2
  exit 1
fi
mkdir ../old_system
ln -s "$tools"/gcc-*/lib/libgcc_s.so.1 /usr/lib/x86_64-linux-gnu/libz.so.1 ../old_system
glibc=$(echo "$tools"/gcc-*/*/sysroot/lib64)
"$glibc/ld-linux-x86-64.so.2" --inhibit-cache --library-path "$glibc:../old_system" \
  bin/berth replay examples/two_streams.trace >/dev/null
if objdump --dynamic-syms bin/berth lib/libberth.so | grep -E 'GCC_([89]|[0-9]{2})\.'; then
  echo "The symbols above are newer than the libgcc_s of manylinux_2_28." >&2
  exit 1
fi

# 4 GiB of comments, gzipped, are refused within a 2 GiB cap.
head -c 64M /dev/zero | tr '\0' '#' | gzip >member.gz
for _ in {1..64}; do cat member.gz; done >bomb.trace.gz
status=0
(ulimit -v $((2 << 20)) && bin/berth replay bomb.trace.gz) 2>refusal || status=$?
grep '512.00 MiB' refusal
((status == 2))

python3 -m zipfile --extract ../dist/berth-*.whl site
version=$(env -i BERTH_CONF=backend:host PYTHONPATH=site /usr/bin/python3 -c \
  'import berth; berth.free(berth.allocate(1)); print(berth.__version__)')
grep -x "    version = \"$version\"," "$root/MODULE.bazel"
[[ $(bin/berth --version) == "berth $version" ]]
echo "The release works."
