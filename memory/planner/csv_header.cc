#include "berth/memory/planner/csv_header.h"

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace berth::planner {
namespace {

constexpr std::string_view kSeparators = ",;\t";
constexpr int64_t kMaxTitleLines = 100;
constexpr size_t kRequiredColumnCount = std::to_underlying(Column::kAlignment);

struct ColumnNames {
  std::string_view primary;
  std::array<std::string_view, 2> aliases;
};

// Indexed by Column. An alias applies only if no cell has the primary name.
constexpr std::array<ColumnNames, kColumnCount> kColumnNames = {{{"id", {"buffer", "buffer_id"}},
                                                                 {"lower", {"start", "begin"}},
                                                                 {"upper", {"end"}},
                                                                 {"size"},
                                                                 {"alignment", {"align"}},
                                                                 {"offset"},
                                                                 {"hint"},
                                                                 {"gaps"}}};

// "Buffer ID" becomes "buffer_id", and "Size (bytes)" becomes "size".
std::string NormalizeName(std::string_view cell) {
  const std::string name = absl::StrReplaceAll(absl::AsciiStrToLower(cell), {{" ", "_"}});
  std::string_view stem = name;
  if (absl::ConsumeSuffix(&stem, "(bytes)") || absl::ConsumeSuffix(&stem, "_bytes")) {
    absl::ConsumeSuffix(&stem, "_");
  }
  return std::string(stem);
}

// A row that may be the header.
struct Candidate {
  explicit Candidate(const RowReader& row) : reader(row) {
    std::array<std::vector<size_t>, kColumnCount> alias_matches;
    for (size_t index = 0; index < row.cells().size(); ++index) {
      const std::string name = NormalizeName(row.cells()[index]);
      for (size_t column = 0; column < kColumnCount && !name.empty(); ++column) {
        const auto& [primary, aliases] = kColumnNames[column];
        // An exact name also takes precedence over one with a unit.
        if (absl::AsciiStrToLower(row.cells()[index]) == primary) {
          matches[column].push_back(index);
        } else if (name == primary || std::ranges::contains(aliases, name)) {
          alias_matches[column].push_back(index);
        }
      }
    }
    for (size_t column = 0; column < kColumnCount; ++column) {
      if (matches[column].empty()) matches[column] = alias_matches[column];
    }
  }

  size_t CountRequiredColumns() const {
    return std::ranges::count_if(std::span(matches).first(kRequiredColumnCount),
                                 [](const auto& indices) { return !indices.empty(); });
  }

  RowReader reader;
  std::array<std::vector<size_t>, kColumnCount> matches;  // Cell indices, by Column.
};

Candidate FindBestCandidate(std::string_view text) {
  Candidate best{RowReader(text, ',')};
  for (const char separator : kSeparators) {
    RowReader reader(text, separator);
    while (best.CountRequiredColumns() < kRequiredColumnCount && !reader.done() &&
           reader.line() < kMaxTitleLines && reader.ReadRow().ok()) {
      const Candidate candidate(reader);
      if (candidate.CountRequiredColumns() > best.CountRequiredColumns()) best = candidate;
    }
  }
  return best;
}

}  // namespace

absl::StatusOr<CsvHeader> FindHeader(std::string_view text) {
  const Candidate best = FindBestCandidate(text);
  if (best.CountRequiredColumns() == 0) {
    return absl::InvalidArgumentError("there is no header; expected the line id,lower,upper,size");
  }
  const std::vector<std::string>& cells = best.reader.cells();
  CsvHeader header = {.reader = best.reader};
  for (size_t column = 0; column < kColumnCount; ++column) {
    const std::string_view name = kColumnNames[column].primary;
    const std::vector<size_t>& matches = best.matches[column];
    if (matches.size() > 1) {
      return best.reader.MakeError("the header has two '", name,
                                   "' columns: ", QuoteCell(cells[matches[0]]), " and ",
                                   QuoteCell(cells[matches[1]]));
    }
    if (!matches.empty()) {
      header.cell_indices[column] = matches.front();
      header.inclusive_end |= NormalizeName(cells[matches.front()]) == "end";
    } else if (column < kRequiredColumnCount) {
      return best.reader.MakeError("the header has no '", name,
                                   "' column; it needs id, lower, upper and size");
    }
  }
  return header;
}

}  // namespace berth::planner
