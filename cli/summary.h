// What a command prints: aligned text for people, or one JSON object for scripts.

#ifndef BERTH_CLI_SUMMARY_H_
#define BERTH_CLI_SUMMARY_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "berth/cli/command.h"

namespace berth::cli {

// The --json flag.
Flag JsonFlag(bool* json);

// Names come from users' files, and must not steer the terminal: control characters become '?'.
std::string Printable(std::string_view text);

// Writes "note: TEXT" to standard error. Unlike std::print, it ignores a write error.
void PrintNotice(std::string_view text);

// Aligns cells in columns. A column whose cells below the first row are figures is set flush right.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows);

// "1,234,567".
std::string FormatCount(uint64_t count);

// Each fact has a JSON key and a label for people. An empty key leaves it out of the JSON, and an
// empty label out of the text. Facts appear in the order they were added.
class Summary {
 public:
  Summary& Count(std::string key, std::string label, uint64_t count);
  Summary& Bytes(std::string key, std::string label, uint64_t bytes);
  // NaN stands for a figure that is absent.
  Summary& Number(std::string key, std::string label, double number, int decimals = 2);
  Summary& Boolean(std::string key, std::string label, bool value);
  Summary& Text(std::string key, std::string label, std::string text);
  // Rows that hold the same facts: a JSON array of objects, or a table headed by their labels.
  Summary& Table(std::string key, std::string title, std::vector<Summary> rows);

  // Follows the last fact's value in the text: "1.02x live".
  Summary& Note(const std::string& note);
  // Starts a section of the text.
  Summary& Heading(std::string title);

  // The label and text of each fact that is not a table or a heading.
  std::vector<std::pair<std::string, std::string>> Facts() const;
  std::string ToText() const;
  std::string ToJson() const;
  // To standard output.
  void Print(bool json) const;

 private:
  struct Fact {
    bool IsSection() const;

    std::string key;
    std::string label;
    std::variant<std::monostate, uint64_t, double, bool, std::string, std::vector<Summary>> value;
    std::string text;
  };

  template <class Json>
  Json Object() const;
  std::vector<std::string> Cells(std::string Fact::* part) const;

  std::vector<Fact> facts_;
};

}  // namespace berth::cli

#endif  // BERTH_CLI_SUMMARY_H_
