#include "berth/cli/command_line.h"

#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <new>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "berth/base/bytes.h"
#include "berth/base/version.h"
#include "berth/cli/summary.h"

namespace berth::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

std::optional<uint64_t> ParseCount(std::string_view text) {
  uint64_t count = 0;
  return absl::SimpleAtoi(text, &count) ? std::optional(count) : std::nullopt;
}

std::optional<double> ParseNumber(std::string_view text) {
  double number = 0;
  return absl::SimpleAtod(text, &number) && std::isfinite(number) ? std::optional(number)
                                                                  : std::nullopt;
}

std::optional<uint64_t> ParseSize(std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"kib", kKiB}, {"mib", kMiB}, {"gib", kGiB}, {"tib", kGiB * 1024}, {"kb", 1e3}, {"mb", 1e6},
      {"gb", 1e9},   {"tb", 1e12},  {"b", 1}};
  const std::string lower = absl::AsciiStrToLower(text);
  for (const auto& [unit, bytes] : kUnits) {
    if (std::string_view digits = lower; absl::ConsumeSuffix(&digits, unit)) {
      const double size = ParseNumber(digits).value_or(-1) * bytes;
      return size >= 0 && size < 0x1p64 ? std::optional<uint64_t>(size) : std::nullopt;
    }
  }
  return ParseCount(text);
}

// Adds one flag to a command, by the type of its value.
struct FlagBinder {
  CLI::Option* operator()(bool* value) const { return app.add_flag(flag.names, *value, flag.help); }
  CLI::Option* operator()(uint64_t* value) const {
    return Parsed(value, ParseCount, "a whole number, zero or more")
        ->default_str(*value == 0 ? "" : absl::StrCat(*value));
  }
  CLI::Option* operator()(double* value) const {
    return Parsed(value, ParseNumber, "a number")
        ->default_str(*value == 0 ? "" : absl::StrCat(*value));
  }
  CLI::Option* operator()(ByteSize* value) const {
    return Parsed(&value->bytes, ParseSize, "a size such as 4096, 512MiB or 16GiB")
        ->default_str(value->bytes ? FormatBytes(*value->bytes) : "");
  }
  CLI::Option* operator()(std::string* value) const {
    return app.add_option(flag.names, *value, flag.help)->default_str(*value);
  }
  CLI::Option* operator()(std::vector<std::string>* values) const {
    // An option takes one value each time it appears, so that it cannot swallow a positional.
    CLI::Option* option = app.add_option(flag.names, *values, flag.help);
    return option->allow_extra_args(option->get_positional())
        ->default_str(absl::StrJoin(*values, ","));
  }

  template <class Value, class Parser>
  CLI::Option* Parsed(Value* value, Parser parse, const char* expected) const {
    const auto store = [=, names = flag.names](const std::string& text) {
      const auto parsed = parse(text);
      if (!parsed) {
        throw CLI::ValidationError(names, absl::StrCat("'", text, "' is not ", expected));
      }
      *value = *parsed;
    };
    return app.add_option_function<std::string>(flag.names, store, flag.help);
  }

  CLI::App& app;
  const Flag& flag;
};

void Describe(CLI::App& app, const Command& command) {
  app.footer(command.details);
  for (const Flag& flag : command.flags) {
    CLI::Option* option = std::visit(FlagBinder{app, flag}, flag.value);
    option->type_name(option->get_positional() ? "" : flag.value_name);
    option->required(flag.required || option->get_positional());
  }
}

// Returns the exit status if there is nothing left to run.
std::optional<int> Parse(CLI::App& app, std::span<const char* const> arguments) {
  app.get_formatter()->column_width(34);
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
}

int ExitStatus(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kOk:
      return 0;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kPermissionDenied:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kDataLoss:
    case absl::StatusCode::kUnimplemented:
      return kBadInput;
    default:
      return kFailed;
  }
}

// `bazel run` starts a program in a folder of its own, but relative paths mean the user's.
absl::Status EnterUsersFolder() {
  const char* const folder = std::getenv("BUILD_WORKING_DIRECTORY");
  if (folder == nullptr || chdir(folder) == 0) return absl::OkStatus();
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot enter ", folder));
}

int Run(const std::string& name, const Command& command) {
  std::signal(SIGXFSZ, SIG_IGN);  // Past `ulimit -f` a write then fails, and its draft is removed.
  absl::Status status = EnterUsersFolder();
  try {
    if (status.ok()) status = command.run();
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("the host is out of memory");
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout)) {
    status.Update(absl::UnavailableError("cannot write to standard output"));
  }
  if (!status.ok()) {
    std::cerr << name << ": ";
    for (const std::string_view line : absl::StrSplit(status.message(), '\n')) {
      std::cerr << Printable(line) << '\n';
    }
  }
  return ExitStatus(status.code());
}

}  // namespace

int RunCommand(const Command& command, std::span<const char* const> arguments) {
  CLI::App app(command.summary, command.name);
  Describe(app, command);
  if (const std::optional<int> status = Parse(app, arguments)) return *status;
  return Run(command.name, command);
}

int RunSubcommand(const std::string& program, const std::string& summary,
                  std::span<const Command> commands, std::span<const char* const> arguments) {
  CLI::App app(summary, program);
  app.require_subcommand(0, 1);
  app.set_version_flag("--version", program + " " BERTH_VERSION);
  for (const Command& command : commands) {
    Describe(*app.add_subcommand(command.name, command.summary), command);
  }
  app.footer(absl::StrCat("'", program, " SUBCOMMAND --help' describes each one.\n",
                          "Exit status: 0 success, 1 the job failed, 2 bad usage or input."));
  if (const std::optional<int> status = Parse(app, arguments)) return *status;
  for (const Command& command : commands) {
    if (app.got_subcommand(command.name)) return Run(program + " " + command.name, command);
  }
  std::cerr << app.help();
  return kBadInput;
}

}  // namespace berth::cli
