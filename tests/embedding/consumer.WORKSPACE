"""A project that embeds Berth, without bzlmod."""

load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")

git_repository(
    name = "berth",
    commit = "BERTH_COMMIT",
    remote = "BERTH_URL",
)

load("@berth//third_party:deps.bzl", "berth_deps")

berth_deps()

load("@com_google_protobuf//:protobuf_deps.bzl", "protobuf_deps")

protobuf_deps()

load("@bazel_features//:deps.bzl", "bazel_features_deps")

bazel_features_deps()

load("@rules_cc//cc:extensions.bzl", "compatibility_proxy_repo")

compatibility_proxy_repo()
