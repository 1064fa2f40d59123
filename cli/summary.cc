#include "berth/cli/summary.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <format>
#include <type_traits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "nlohmann/json.hpp"

namespace berth::cli {
namespace {

size_t Width(const std::string& utf8) {
  return std::ranges::count_if(utf8, [](char c) { return (c & 0xC0) != 0x80; });
}

bool IsFigure(const std::string& cell) {
  return cell.empty() || cell == "-" || absl::ascii_isdigit(cell[0]);
}

}  // namespace

Flag JsonFlag(bool* json) { return {"--json", "", "Print one JSON object", json}; }

std::string Printable(std::string_view text) {
  std::string printable(text);
  std::ranges::replace_if(printable, absl::ascii_iscntrl, '?');
  return printable;
}

void PrintNotice(std::string_view text) {
  std::fputs(std::format("note: {}\n", text).c_str(), stderr);
}

std::string FormatTable(const std::vector<std::vector<std::string>>& rows) {
  struct Column {
    size_t width = 0;
    bool figures = true;
  };
  std::vector<Column> columns;
  for (const auto& row : rows) {
    columns.resize(std::max(columns.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      columns[i].width = std::max(columns[i].width, Width(row[i]));
      columns[i].figures &= &row == &rows.front() || IsFigure(row[i]);
    }
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(columns[i].width - Width(row[i]), ' ');
      const std::string cell = Printable(row[i]);
      absl::StrAppend(&line, "  ", columns[i].figures ? padding + cell : cell + padding);
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string FormatCount(uint64_t count) {
  if (count < 1000) return absl::StrCat(count);
  return std::format("{},{:03}", FormatCount(count / 1000), count % 1000);
}

Summary& Summary::Count(std::string key, std::string label, uint64_t count) {
  facts_.push_back({std::move(key), std::move(label), count, FormatCount(count)});
  return *this;
}

Summary& Summary::Bytes(std::string key, std::string label, uint64_t bytes) {
  facts_.push_back({std::move(key), std::move(label), bytes, FormatBytes(bytes)});
  return *this;
}

Summary& Summary::Number(std::string key, std::string label, double number, int decimals) {
  facts_.push_back({std::move(key), std::move(label), number,
                    std::isnan(number) ? "-" : std::format("{:.{}f}", number, decimals)});
  return *this;
}

Summary& Summary::Boolean(std::string key, std::string label, bool value) {
  facts_.push_back({std::move(key), std::move(label), value, value ? "yes" : "no"});
  return *this;
}

Summary& Summary::Text(std::string key, std::string label, std::string text) {
  facts_.push_back({std::move(key), std::move(label), text, text});
  return *this;
}

Summary& Summary::Table(std::string key, std::string title, std::vector<Summary> rows) {
  facts_.push_back({std::move(key), std::move(title), std::move(rows)});
  return *this;
}

Summary& Summary::Note(const std::string& note) {
  absl::StrAppend(&facts_.back().text, " (", note, ")");
  return *this;
}

Summary& Summary::Heading(std::string title) {
  facts_.push_back({.label = std::move(title)});
  return *this;
}

std::vector<std::string> Summary::Cells(std::string Fact::* part) const {
  std::vector<std::string> cells;
  for (const Fact& fact : facts_) {
    if (!fact.label.empty()) cells.push_back(fact.*part);
  }
  return cells;
}

bool Summary::Fact::IsSection() const {
  return std::holds_alternative<std::monostate>(value) ||
         std::holds_alternative<std::vector<Summary>>(value);
}

std::vector<std::pair<std::string, std::string>> Summary::Facts() const {
  std::vector<std::pair<std::string, std::string>> facts;
  for (const Fact& fact : facts_) {
    if (!fact.label.empty() && !fact.IsSection()) facts.emplace_back(fact.label, fact.text);
  }
  return facts;
}

std::string Summary::ToText() const {
  size_t width = 0;
  for (const Fact& fact : facts_) {
    if (!fact.IsSection()) width = std::max(width, fact.label.size());
  }
  std::string text;
  for (const Fact& fact : facts_) {
    const auto* rows = std::get_if<std::vector<Summary>>(&fact.value);
    if (fact.label.empty() || (rows != nullptr && rows->empty())) continue;
    if (!fact.IsSection()) {
      text += std::format("  {:{}}  {}\n", fact.label, width, Printable(fact.text));
      continue;
    }
    absl::StrAppend(&text, text.empty() ? "" : "\n", Printable(fact.label), "\n");
    if (rows == nullptr) continue;
    std::vector<std::vector<std::string>> cells = {rows->front().Cells(&Fact::label)};
    for (const Summary& row : *rows) cells.push_back(row.Cells(&Fact::text));
    text += FormatTable(cells);
  }
  return text;
}

template <class Json>
Json Summary::Object() const {
  Json object = Json::object();
  for (const Fact& fact : facts_) {
    if (fact.key.empty()) continue;
    Json& member = object[fact.key];
    const auto store = [&]<class Value>(const Value& value) {
      if constexpr (std::is_same_v<Value, std::vector<Summary>>) {
        member = Json::array();
        for (const Summary& row : value) member.push_back(row.Object<Json>());
      } else if constexpr (!std::is_same_v<Value, std::monostate>) {
        member = value;
      }
    };
    std::visit(store, fact.value);
  }
  return object;
}

std::string Summary::ToJson() const {
  using Json = nlohmann::ordered_json;
  return Object<Json>().dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

void Summary::Print(bool json) const { std::fputs((json ? ToJson() : ToText()).c_str(), stdout); }

}  // namespace berth::cli
