#include "berth/memory/planner/csv.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "berth/base/file.h"
#include "berth/base/status_macros.h"
#include "berth/memory/planner/csv_gaps.h"
#include "berth/memory/planner/csv_header.h"
#include "berth/memory/planner/csv_number.h"

namespace berth::planner {
namespace {

using enum Column;

// The current row of a reader, by column.
class Row {
 public:
  Row(const CsvHeader& header, const RowReader& reader) : header_(header), reader_(reader) {}

  // Empty if the header has no such column.
  std::string_view GetCell(Column column) const {
    const size_t index = header_.FindCell(column).value_or(reader_.cells().size());
    return index < reader_.cells().size() ? std::string_view(reader_.cells()[index]) : "";
  }

  absl::StatusOr<Buffer> ParseBuffer() const {
    const size_t width = header_.reader.cells().size();
    if (reader_.cells().size() > width) {
      return reader_.MakeError(reader_.cells().size(), " cells under a header of ", width);
    }
    if (reader_.cells().size() == 1) {
      return reader_.MakeError("expected a buffer, found only ", QuoteCell(reader_.cells()[0]));
    }
    if (GetCell(kId).empty()) return reader_.MakeError("id is missing");
    BERTH_ASSIGN_OR_RETURN(const int64_t lower, ParseNumber(kLower, "lower"));
    BERTH_ASSIGN_OR_RETURN(const int64_t upper, ParseUpper(lower));
    BERTH_ASSIGN_OR_RETURN(const int64_t size, ParseNumber(kSize, "size"));
    BERTH_ASSIGN_OR_RETURN(const int64_t alignment,
                           GetCell(kAlignment).empty() ? 1 : ParseNumber(kAlignment, "alignment"));
    if (size < 0) return reader_.MakeError("size ", size, " is negative");
    if (alignment < 1) return reader_.MakeError("alignment ", alignment, " is not positive");
    return Buffer{lower, upper, static_cast<uint64_t>(size), static_cast<uint64_t>(alignment)};
  }

  bool HasConstraints() const {
    return !GetCell(kOffset).empty() || !GetCell(kHint).empty() || !GetCell(kGaps).empty();
  }

  absl::StatusOr<Constraints> ParseConstraints(const Buffer& buffer) const {
    Constraints constraints;
    if (!GetCell(kOffset).empty()) {
      BERTH_ASSIGN_OR_RETURN(const int64_t offset, ParseNumber(kOffset, "offset"));
      if (offset < 0) {
        return reader_.MakeError("offset ", offset,
                                 " is negative; leave the cell empty to let the planner choose");
      }
      constraints.fixed_offset = offset;
    }
    if (!GetCell(kHint).empty()) {
      BERTH_ASSIGN_OR_RETURN(const int64_t hint, ParseNumber(kHint, "hint"));
      if (hint >= 0) constraints.hint = hint;  // MiniMalloc writes -1 for no hint.
    }
    absl::StatusOr<std::vector<Gap>> gaps = ParseGaps(GetCell(kGaps), header_.inclusive_end);
    if (!gaps.ok()) return reader_.MakeError(gaps.status().message());
    constraints.gaps = *std::move(gaps);
    if (const absl::Status status = CheckConstraints(buffer, constraints); !status.ok()) {
      return reader_.MakeError(status.message());
    }
    return constraints;
  }

 private:
  absl::StatusOr<int64_t> ParseNumber(Column column, std::string_view name) const {
    const std::string_view cell = GetCell(column);
    if (cell.empty()) return reader_.MakeError(name, " is missing");
    // Where semicolons separate cells, a comma is the decimal mark.
    absl::StatusOr<int64_t> number = ParseWholeNumber(cell, reader_.separator() != ';');
    if (number.ok()) return number;
    return reader_.MakeError(name, " is ", QuoteCell(cell), "; ", number.status().message());
  }

  // The exclusive end of the lifetime that starts at `lower`.
  absl::StatusOr<int64_t> ParseUpper(int64_t lower) const {
    if (header_.inclusive_end) {
      BERTH_ASSIGN_OR_RETURN(const int64_t end, ParseNumber(kUpper, "end"));
      if (end < lower) return reader_.MakeError("end ", end, " is before the start, ", lower);
      if (end == INT64_MAX) return reader_.MakeError("end must be less than ", end);
      return end + 1;
    }
    BERTH_ASSIGN_OR_RETURN(const int64_t upper, ParseNumber(kUpper, "upper"));
    if (lower < upper) return upper;
    return reader_.MakeError("lower ", lower, " is not below upper ", upper,
                             "; a buffer is live during [lower, upper)");
  }

  const CsvHeader& header_;
  const RowReader& reader_;
};

absl::Status CheckDistinct(std::span<const std::string> ids, std::span<const int64_t> lines) {
  absl::flat_hash_map<std::string_view, int64_t> line_of_id;
  line_of_id.reserve(ids.size());
  for (size_t row = 0; row < ids.size(); ++row) {
    if (const auto [first, added] = line_of_id.emplace(ids[row], lines[row]); !added) {
      return MakeLineError(lines[row], "id ", QuoteCell(ids[row]), " was already used on line ",
                           first->second);
    }
  }
  return absl::OkStatus();
}

// A column with no name is listed only if it `has_values`.
std::vector<std::string> ListIgnoredColumns(const CsvHeader& header,
                                            std::span<const uint8_t> has_values) {
  std::vector<std::string> columns;
  for (size_t index = 0; index < has_values.size(); ++index) {
    if (std::ranges::contains(header.cell_indices, std::optional(index))) continue;
    if (const std::string& name = header.reader.cells()[index]; !name.empty()) {
      columns.push_back(QuoteCell(name));
    } else if (has_values[index] != 0) {
      columns.push_back(absl::StrCat("column ", index + 1, " (unnamed)"));
    }
  }
  return columns;
}

void AppendId(const std::string& id, std::string& text) {
  if (id.find_first_of(",\"\r\n") == std::string::npos) {
    text += id;
  } else {
    absl::StrAppend(&text, "\"", absl::StrReplaceAll(id, {{"\"", "\"\""}}), "\"");
  }
}

}  // namespace

absl::StatusOr<BufferTable> ParseCsv(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.contains('\0')) {
    return absl::InvalidArgumentError("this is not UTF-8 text; save it as CSV in UTF-8");
  }
  BERTH_ASSIGN_OR_RETURN(const CsvHeader header, FindHeader(text));

  BufferTable table;
  Problem& problem = table.problem;
  std::vector<int64_t> lines;
  std::vector<uint8_t> has_values(header.reader.cells().size());
  uint64_t sum_of_sizes = 0;
  uint64_t gap_count = 0;
  for (RowReader reader = header.reader; !reader.done();) {
    BERTH_RETURN_IF_ERROR(reader.ReadRow());
    if (reader.cells().empty()) continue;
    if (table.ids.size() == kMaxBuffers) {
      return reader.MakeError("more than ", kMaxBuffers, " buffers");
    }
    const Row row(header, reader);
    BERTH_ASSIGN_OR_RETURN(problem.buffers.emplace_back(), row.ParseBuffer());
    const Buffer& buffer = problem.buffers.back();
    const std::string& id = table.ids.emplace_back(row.GetCell(kId));
    lines.push_back(reader.line());
    if (table.ids.size() > 2 && buffer.size == sum_of_sizes &&
        absl::AsciiStrToLower(id) == "total") {
      return reader.MakeError(QuoteCell(id),
                              " looks like a row of sums; remove it, or rename the buffer");
    }
    sum_of_sizes += buffer.size;
    for (size_t index = 0; index < reader.cells().size(); ++index) {
      if (!reader.cells()[index].empty()) has_values[index] = 1;
    }
    if (!row.HasConstraints()) continue;
    problem.constraints.resize(problem.buffers.size());
    BERTH_ASSIGN_OR_RETURN(problem.constraints.back(), row.ParseConstraints(buffer));
    gap_count += problem.constraints.back().gaps.size();
    if (gap_count > kMaxGaps) return reader.MakeError("more than ", kMaxGaps, " gaps");
  }
  if (!problem.constraints.empty()) problem.constraints.resize(problem.buffers.size());
  BERTH_RETURN_IF_ERROR(CheckDistinct(table.ids, lines));
  table.ignored_columns = ListIgnoredColumns(header, has_values);
  return table;
}

absl::StatusOr<BufferTable> ReadCsv(const std::filesystem::path& path) {
  BERTH_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxCsvBytes));
  absl::StatusOr<BufferTable> table = ParseCsv(text);
  if (table.ok()) return table;
  return absl::InvalidArgumentError(absl::StrCat(path.string(), ": ", table.status().message()));
}

std::string FormatCsv(const BufferTable& table, std::span<const uint64_t> offsets) {
  const std::vector<Buffer>& buffers = table.problem.buffers;
  const std::vector<Constraints>& constraints = table.problem.constraints;
  const bool has_alignments =
      std::ranges::any_of(buffers, [](const Buffer& buffer) { return buffer.alignment != 1; });
  const bool has_hints = CountHints(table.problem) > 0;
  const bool has_gaps =
      std::ranges::any_of(constraints, [](const auto& entry) { return !entry.gaps.empty(); });
  std::string text = absl::StrCat("id,lower,upper,size,", has_alignments ? "alignment," : "",
                                  has_hints ? "hint," : "", has_gaps ? "gaps," : "", "offset\n");
  for (size_t index = 0; index < buffers.size(); ++index) {
    AppendId(table.ids[index], text);
    const Buffer& buffer = buffers[index];
    absl::StrAppend(&text, ",", buffer.lower, ",", buffer.upper, ",", buffer.size, ",");
    if (has_alignments) absl::StrAppend(&text, buffer.alignment, ",");
    if (has_hints) {
      const std::optional<uint64_t>& hint = constraints[index].hint;
      absl::StrAppend(&text, hint ? static_cast<int64_t>(*hint) : -1, ",");
    }
    if (has_gaps) absl::StrAppend(&text, FormatGaps(constraints[index].gaps), ",");
    absl::StrAppend(&text, offsets[index], "\n");
  }
  return text;
}

}  // namespace berth::planner
