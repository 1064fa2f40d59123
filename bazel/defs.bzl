"""The C++ rules with Berth's conventions."""

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

def berth_library(name, srcs = [], copts = [], deps = [], **kwargs):
    """A library whose headers are included as berth/PACKAGE/HEADER.

    With --define=berth_unity=true its sources are compiled as one file, so the names that are local
    to each must differ.

    Args:
      name: As for cc_library.
      srcs: Files of this package.
      copts: As for cc_library.
      deps: As for cc_library.
      **kwargs: Passed to cc_library.
    """
    sources = [file for file in srcs if file.endswith(".cc")]
    if len(sources) > 1:
        unity = name + "_unity.cc"
        paths = [native.package_name() + "/" + file for file in sources]
        native.genrule(
            name = name + "_unity",
            outs = [unity],
            cmd = """printf '#include "%s"\\n' {} >$@""".format(" ".join(paths)),
            tags = ["manual"],
        )
        is_unity = Label("//bazel:unity")
        headers = [file for file in srcs if file not in sources]
        srcs = select({is_unity: headers + [unity], "//conditions:default": srcs})
        kwargs["additional_compiler_inputs"] = kwargs.get("additional_compiler_inputs", []) + select(
            {is_unity: sources, "//conditions:default": []},
        )
    cc_library(
        name = name,
        srcs = srcs,
        copts = ["-include", "berth/base/compiler_check.h"] + copts,
        include_prefix = "berth/" + native.package_name(),
        deps = deps + [Label("//base:compiler_check")],
        **kwargs
    )

def berth_test(name, srcs = None, deps = [], size = "medium", **kwargs):
    """A googletest binary, built from NAME.cc unless srcs says otherwise."""
    cc_test(
        name = name,
        srcs = srcs or [name + ".cc"],
        deps = deps + [Label("//base:status_matchers"), Label("@googletest//:gtest_main")],
        size = size,
        **kwargs
    )
