workspace(name = "berth")

load("//third_party:deps.bzl", "berth_deps")

berth_deps()

load("//third_party:onnx.bzl", "onnxruntime_oldest_repository")

onnxruntime_oldest_repository(name = "onnxruntime_oldest")

load("@com_google_protobuf//:protobuf_deps.bzl", "protobuf_deps")

protobuf_deps()

load("@bazel_features//:deps.bzl", "bazel_features_deps")

bazel_features_deps()

load("@rules_cc//cc:extensions.bzl", "compatibility_proxy_repo")

compatibility_proxy_repo()
