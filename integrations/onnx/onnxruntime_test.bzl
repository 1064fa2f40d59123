"""Tests that run against both ends of the supported range of ONNX Runtime versions."""

load("//bazel:defs.bzl", "berth_test")

def _oldest_library_test_impl(ctx):
    executable = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = executable, target_file = ctx.executable.test)
    library = ctx.file._library
    runfiles = ctx.runfiles([library]).merge(ctx.attr.test[DefaultInfo].default_runfiles)
    environment = ctx.attr.test[RunEnvironmentInfo].environment
    return [
        DefaultInfo(executable = executable, runfiles = runfiles),
        RunEnvironmentInfo(environment | {"BERTH_ONNXRUNTIME_LIBRARY": library.short_path}),
    ]

_oldest_library_test = rule(
    doc = "Runs the binary of `test` against the oldest supported ONNX Runtime.",
    implementation = _oldest_library_test_impl,
    attrs = {
        "test": attr.label(mandatory = True, executable = True, cfg = "target"),
        "_library": attr.label(default = "@onnxruntime_oldest//:library", allow_single_file = True),
    },
    test = True,
)

def onnxruntime_test(name, **kwargs):
    """A berth_test, and NAME_oldest, which runs the same binary against the oldest library."""
    berth_test(name = name, **kwargs)
    _oldest_library_test(name = name + "_oldest", test = name)
