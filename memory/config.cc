#include "berth/memory/config.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"

namespace berth {
namespace {

constexpr size_t kMaxTextBytes = 64 * kKiB;

template <class Number>
std::optional<Number> ParseNumber(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

// Each of these stores a value and returns null, or returns what it expected.
using Expected = const char*;

Expected ReadBool(std::string_view text, bool& value) {
  value = absl::EqualsIgnoreCase(text, "true") || text == "1";
  return value || absl::EqualsIgnoreCase(text, "false") || text == "0" ? nullptr : "True or False";
}

Expected ReadCount(std::string_view text, uint64_t& value) {
  const std::optional<uint64_t> number = ParseNumber<uint64_t>(text);
  value = number.value_or(0);
  return number ? nullptr : "a whole number";
}

Expected ReadMiB(std::string_view text, uint64_t& bytes) {
  if (ReadCount(text, bytes) || bytes > kUnlimited / kMiB)
    return "a whole number of MiB, with no unit";
  bytes *= kMiB;
  return nullptr;
}

Expected ReadSplitSize(std::string_view text, uint64_t& bytes) {
  if (const Expected expected = ReadMiB(text, bytes)) return expected;
  return bytes > 10 * kMiB ? nullptr : "more than 10 MiB";
}

Expected ReadShare(std::string_view text, double& value, bool strictly_inside) {
  value = ParseNumber<double>(text).value_or(-1);
  if (strictly_inside) return value > 0 && value < 1 ? nullptr : "a number above 0 and below 1";
  return value >= 0 && value <= 1 ? nullptr : "a number from 0 to 1";
}

Expected CheckBool(std::string_view text, ParsedConfig&) {
  bool unused;
  return ReadBool(text, unused);
}

Expected CheckCount(std::string_view text, ParsedConfig&) {
  uint64_t unused;
  return ReadCount(text, unused);
}

Expected CheckDivisions(std::string_view text, ParsedConfig&) {
  const auto is_power = [](std::string_view number) {
    return std::has_single_bit(ParseNumber<uint64_t>(number).value_or(0));
  };
  const auto is_band = [&](std::string_view band) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(band, absl::MaxSplits(':', 1));
    return (parts.first == ">" || is_power(parts.first)) &&
           (parts.second == "0" || is_power(parts.second));
  };
  const bool valid = text.starts_with('[')
                         ? std::ranges::all_of(std::vector<std::string_view>(absl::StrSplit(
                                                   text.substr(1), ',', absl::SkipEmpty())),
                                               is_band)
                         : is_power(text);
  return valid ? nullptr : "a power of two, or a list of them such as [256:1,>:4]";
}

Expected CheckNothing(std::string_view, ParsedConfig&) { return nullptr; }

void AddNotice(const std::string& notice, ParsedConfig& parsed) {
  if (!std::ranges::contains(parsed.notices, notice)) parsed.notices.push_back(notice);
}

Expected ReadBackend(std::string_view text, ParsedConfig& parsed) {
  if (text == "host" || text == "sim" || text == "cuda" || text == "ascend") {
    parsed.backend = text;
  } else if (text == "native" || text == "cudaMallocAsync") {
    AddNotice(absl::StrCat("backend:", text, " has no effect in Berth"), parsed);
  } else {
    return "host, sim, cuda or ascend";
  }
  return nullptr;
}

struct Key {
  std::string_view name;
  Expected (*read)(std::string_view value, ParsedConfig& parsed);
  bool has_effect = false;
};

template <auto kRead, auto kField>
constexpr Key Setting(std::string_view name) {
  return {name,
          [](std::string_view text, ParsedConfig& to) { return kRead(text, to.config.*kField); },
          true};
}

Expected ReadThreshold(std::string_view text, double& value) {
  return ReadShare(text, value, true);
}
Expected ReadFraction(std::string_view text, double& value) {
  return ReadShare(text, value, false);
}

using Config = AllocatorConfig;
constexpr Key kKeys[] = {
    {"backend", ReadBackend, true},
    Setting<ReadBool, &Config::expandable_segments>("expandable_segments"),
    Setting<ReadMiB, &Config::limit_bytes>("limit_mb"),
    Setting<ReadFraction, &Config::memory_fraction>("per_process_memory_fraction"),
    Setting<ReadThreshold, &Config::garbage_collection_threshold>("garbage_collection_threshold"),
    Setting<ReadSplitSize, &Config::max_split_bytes>("max_split_size_mb"),
    Setting<ReadSplitSize, &Config::max_non_split_rounding_bytes>("max_non_split_rounding_mb"),
    Setting<ReadMiB, &Config::max_pending_bytes>("max_pending_mb"),
    Setting<ReadBool, &Config::lifetime_prediction>("lifetime_prediction"),
    Setting<ReadCount, &Config::short_lived_up_to_bytes>("default_lc_threshold"),

    {"base_addr_aligned_kb", CheckCount},
    {"expandable_segments_reserve", CheckNothing},
    {"expandable_segments_reserve_by_class", CheckNothing},
    {"graph_capture_record_stream_reuse", CheckBool},
    {"large_segment_size_mb", CheckCount},
    {"multi_stream_lazy_reclaim", CheckBool},
    {"open_memory_optimize", CheckBool},
    {"page_size", CheckNothing},
    {"pin_memory_expandable_segments", CheckBool},
    {"pinned_free_catch_all", CheckBool},
    {"pinned_max_cached_size_mb", CheckCount},
    {"pinned_max_round_threshold_mb", CheckCount},
    {"pinned_mem_register", CheckBool},
    {"pinned_num_register_threads", CheckCount},
    {"pinned_reserve_segment_size_mb", CheckCount},
    {"pinned_use_background_threads", CheckBool},
    {"pinned_use_cuda_host_register", CheckBool},
    {"pinned_use_hip_host_register", CheckBool},
    {"release_lock_on_cudamalloc", CheckBool},
    {"release_lock_on_hipmalloc", CheckBool},
    {"release_lock_on_npumalloc", CheckBool},
    {"roundup_power2_divisions", CheckDivisions},
    {"segment_size_mb", CheckCount},
    {"throw_on_cudamalloc_oom", CheckBool},
    {"throw_on_npumalloc_oom", CheckBool},
};

constexpr std::string_view kLimitKeys[] = {"limit_mb", "per_process_memory_fraction"};

class Parser {
 public:
  Parser(std::string_view text, const AllocatorConfig& base) : text_(text), parsed_{base} {}

  // Makes Parse skip every pair that is not a limit, valid or not, and give `notice` if there is
  // one.
  void SelectLimits(std::string notice) { skipped_pair_notice_ = std::move(notice); }

  absl::StatusOr<ParsedConfig> Parse() && {
    if (text_.size() > kMaxTextBytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("the allocator configuration is longer than ", FormatBytes(kMaxTextBytes)));
    }
    while (next_ < text_.size()) {
      const Token name = ReadUntil(":,");
      // Callers build the string by appending, so an empty pair is no fault.
      if (!name.text.empty() || At(':')) BERTH_RETURN_IF_ERROR(ReadPair(name));
      ++next_;
    }
    return std::move(parsed_);
  }

 private:
  struct Token {
    std::string text;  // Without whitespace.
    size_t position;
  };

  bool At(char c) const { return next_ < text_.size() && text_[next_] == c; }

  Token ReadUntil(std::string_view stops) {
    while (next_ < text_.size() && absl::ascii_isspace(text_[next_])) ++next_;
    Token token{"", next_};
    for (; next_ < text_.size() && !stops.contains(text_[next_]); ++next_) {
      if (!absl::ascii_isspace(text_[next_])) token.text += text_[next_];
    }
    return token;
  }

  static absl::Status Error(const Token& at, std::string_view problem) {
    return absl::InvalidArgumentError(
        absl::StrCat("allocator configuration, position ", at.position + 1, ": ", problem));
  }

  static std::string Quoted(const Token& token) {
    return absl::StrCat("\"", absl::CEscape(token.text.substr(0, 80)), "\"");
  }

  absl::Status ReadPair(const Token& name) {
    if (skipped_pair_notice_ && !std::ranges::contains(kLimitKeys, name.text)) {
      ReadUntil(",");
      AddNotice(*skipped_pair_notice_, parsed_);
      return absl::OkStatus();
    }
    if (!At(':')) return Error(name, absl::StrCat("expected key:value, found ", Quoted(name)));
    const Key* const key = std::ranges::find(kKeys, name.text, &Key::name);
    if (key == std::end(kKeys)) return Error(name, absl::StrCat("unknown key ", Quoted(name)));
    ++next_;
    Token value = ReadUntil(",[");
    if (At('[')) {
      value.text += ReadUntil("]").text;
      if (!At(']')) return Error(value, "the list has no closing bracket");
      const Token rest = ReadUntil(",");
      if (rest.text != "]") return Error(rest, "expected a comma after the list");
    }
    const Expected expected = value.text.empty() ? "a value" : key->read(value.text, parsed_);
    if (expected != nullptr) {
      return Error(value, absl::StrCat(key->name, " needs ", expected, ", not ", Quoted(value)));
    }
    if (!key->has_effect) AddNotice(absl::StrCat(key->name, " has no effect in Berth"), parsed_);
    return absl::OkStatus();
  }

  const std::string_view text_;
  size_t next_ = 0;
  ParsedConfig parsed_;
  std::optional<std::string> skipped_pair_notice_;
};

struct EnvironmentVariable {
  const char* name;
  const char* value;
};

std::optional<EnvironmentVariable> FindFirstVariable(std::initializer_list<const char*> names) {
  for (const char* const name : names) {
    if (const char* const value = std::getenv(name)) return EnvironmentVariable{name, value};
  }
  return std::nullopt;
}

// Records `name` as the source of the settings, or of the error.
absl::StatusOr<ParsedConfig> ParseVariable(const char* name, Parser parser) {
  absl::StatusOr<ParsedConfig> parsed = std::move(parser).Parse();
  if (!parsed.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(name, ": ", parsed.status().message()));
  }
  parsed->variable = name;
  return parsed;
}

}  // namespace

absl::Status Validate(const AllocatorConfig& config) {
  for (const auto& [name, value] :
       {std::pair("memory_fraction", config.memory_fraction),
        std::pair("garbage_collection_threshold", config.garbage_collection_threshold)}) {
    if (value >= 0 && value <= 1) continue;
    return absl::InvalidArgumentError(absl::StrCat(name, " must be between 0 and 1, got ", value));
  }
  if (config.max_split_bytes <= kMiB) {
    return absl::InvalidArgumentError(
        absl::StrCat("max_split_bytes must be more than 1 MiB, got ", config.max_split_bytes));
  }
  return absl::OkStatus();
}

absl::StatusOr<ParsedConfig> ParseConfig(std::string_view text, const AllocatorConfig& base) {
  return Parser(text, base).Parse();
}

absl::StatusOr<ParsedConfig> ConfigFromEnvironment() {
  const auto own = FindFirstVariable({"BERTH_CONF"});
  const auto pytorch = FindFirstVariable({"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF",
                                          "PYTORCH_NPU_ALLOC_CONF", "PYTORCH_ALLOC_CONF"});
  ParsedConfig inherited;
  if (pytorch) {
    Parser parser(pytorch->value, {});
    // The other keys tune PyTorch's allocator, but a limit protects whoever shares the device.
    if (own) {
      parser.SelectLimits(absl::StrCat(own->name, " is set, so only the memory limit of ",
                                       pytorch->name, " applies"));
    }
    BERTH_ASSIGN_OR_RETURN(inherited, ParseVariable(pytorch->name, std::move(parser)));
  }
  if (!own) return inherited;
  BERTH_ASSIGN_OR_RETURN(ParsedConfig parsed,
                         ParseVariable(own->name, Parser(own->value, inherited.config)));
  for (const std::string& notice : inherited.notices) AddNotice(notice, parsed);
  return parsed;
}

}  // namespace berth
