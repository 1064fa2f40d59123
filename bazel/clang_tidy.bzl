"""Runs clang-tidy as one action a source file, so that Bazel caches the verdicts."""

load("@rules_cc//cc:find_cc_toolchain.bzl", "find_cc_toolchain", "use_cc_toolchain")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

def _get_flags(context, toolchain):
    # The standard library is the one that the build uses.
    directories = toolchain.built_in_include_directories
    return (
        ["-xc++", "-std=c++23", "-Wthread-safety", "-Wno-c23-extensions", "-nostdinc++"] +
        ["--sysroot=" + (toolchain.sysroot or "/")] +
        ["-isystem" + path for path in directories if "c++" in path] +
        ["-D" + define for define in context.defines.to_list() + context.local_defines.to_list()] +
        ["-I" + path for path in context.includes.to_list()] +
        ["-iquote" + path for path in context.quote_includes.to_list()] +
        ["-isystem" + path for path in context.system_includes.to_list()] +
        ["-isystem" + path for path in context.external_includes.to_list()]
    )

def _clang_tidy_impl(target, ctx):
    if CcInfo not in target or not ctx.rule.kind.startswith("cc_"):
        return []
    context = target[CcInfo].compilation_context
    files = getattr(ctx.rule.files, "srcs", [])
    toolchain = find_cc_toolchain(ctx)
    embedded = getattr(ctx.rule.files, "additional_compiler_inputs", [])
    stamps = []
    for source in [file for file in files if file.is_source and file.extension == "cc"]:
        stamp = ctx.actions.declare_file("%s.tidy/%s.ok" % (target.label.name, source.basename))
        ctx.actions.run_shell(
            command = 'stamp=$1; shift; log=$(clang-tidy-22 "$@" 2>&1) && touch "$stamp" || { echo "$log"; exit 1; }',
            arguments = [stamp.path, "--quiet", "--config-file=" + ctx.file._config.path, source.path, "--"] + _get_flags(context, toolchain),
            inputs = depset(
                [source, ctx.file._config] + embedded,
                transitive = [context.headers, toolchain.all_files],
            ),
            outputs = [stamp],
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
            use_default_shell_env = True,
        )
        stamps.append(stamp)
    return [OutputGroupInfo(clang_tidy = depset(stamps))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {"_config": attr.label(default = "//:.clang-tidy", allow_single_file = True)},
    toolchains = use_cc_toolchain(),
)
