#include "berth/report/page.h"

#include <functional>
#include <span>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "berth/base/file.h"
#include "berth/base/status_macros.h"
#include "nlohmann/json.hpp"

namespace berth::report {
namespace {

using Json = nlohmann::json;

constexpr unsigned char kMarkup[] = {
#embed "web/page.html"
};
constexpr unsigned char kStyle[] = {
#embed "web/page.css"
};
// One script, in the order in which its parts must run.
constexpr unsigned char kScript[] = {
#embed "web/dom.js" suffix(, )
#embed "web/sections.js" suffix(, )
#embed "web/history.js" suffix(, )
#embed "web/chart.js" suffix(, )
#embed "web/usage_charts.js" suffix(, )
#embed "web/block_map.js" suffix(, )
#embed "web/pointer.js" suffix(, )
#embed "web/main.js" suffix(, )
};

std::string_view AsText(std::span<const unsigned char> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Json Map(const auto& elements, auto convert) {
  Json array = Json::array();
  for (const auto& element : elements) array.push_back(std::invoke(convert, element));
  return array;
}

// JavaScript's numbers cannot hold every 64-bit address or id, so those travel as strings.
std::string Digits(uint64_t number) { return absl::StrCat(number); }

Json HistoryJson(const History& history) {
  using Block = History::Block;
  using Piece = History::Piece;
  const std::vector<Block>& blocks = history.blocks;
  const auto region_json = [](const History::Region& region) -> Json {
    return {
        {"position", region.position}, {"address", Digits(region.address)}, {"name", region.name}};
  };
  const auto phase_json = [](const History::Phase& phase) -> Json {
    return {{"from", phase.from}, {"name", phase.name}};
  };
  const auto level_json = [](const History::Level& level) -> Json {
    return {{"from", level.from}, {"bytes", level.bytes}};
  };
  return {{"unit", history.unit},
          {"length", history.length},
          {"momentNames", history.moment_names},
          {"mapTitle", history.map_title},
          {"blocks",
           {{"start", Map(blocks, &Block::start)},
            {"end", Map(blocks, &Block::end)},
            {"position", Map(blocks, &Block::position)},
            {"bytes", Map(blocks, &Block::bytes)},
            {"stream", Map(blocks, &Block::stream)},
            {"name", Map(blocks, &Block::name)},
            {"borrowed", Map(blocks, [](const Block& block) { return block.borrowed ? 1 : 0; })},
            {"id", Map(history.block_ids, Digits)}}},
          {"pieces",
           {{"block", Map(history.pieces, &Piece::block)},
            {"position", Map(history.pieces, &Piece::position)},
            {"bytes", Map(history.pieces, &Piece::bytes)}}},
          {"names", history.names},
          {"streams", history.streams},
          {"regions", Map(history.regions, region_json)},
          {"reserved", Map(history.reserved, level_json)},
          {"phases", Map(history.phases, phase_json)}};
}

Json SectionJson(const Section& section) {
  const auto range_json = [](const Diagram::Range& range) -> Json {
    return {
        {"begin", range.begin}, {"end", range.end}, {"name", range.name}, {"colour", range.colour}};
  };
  const auto row_json = [&](const Diagram::Row& row) -> Json {
    return {{"label", row.label}, {"value", row.value}, {"ranges", Map(row.ranges, range_json)}};
  };
  return {{"title", section.title},
          {"note", section.note},
          {"diagram",
           {{"bytes", section.diagram.bytes}, {"rows", Map(section.diagram.rows, row_json)}}},
          {"table",
           {{"columns", section.table.columns},
            {"textColumns", section.table.text_columns},
            {"rows", section.table.rows}}}};
}

}  // namespace

absl::Status CheckBlockCount(size_t blocks) {
  if (blocks <= kMaxBlocks) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat("a report can show ", kMaxBlocks, " blocks, not ", blocks));
}

absl::Status WritePage(const std::filesystem::path& path, const Page& page) {
  BERTH_RETURN_IF_ERROR(CheckBlockCount(page.history.blocks.size()));
  const auto fact_json = [](const auto& fact) -> Json {
    return {{"label", fact.first}, {"value", fact.second}};
  };
  const Json data = {{"kind", page.kind},
                     {"title", page.heading.title},
                     {"facts", Map(page.heading.facts, fact_json)},
                     {"alert", page.heading.alert},
                     {"history", HistoryJson(page.history)},
                     {"sections", Map(page.sections, SectionJson)}};
  // This is the only place where outside text enters the page. With no '<' it cannot end its
  // element, and the script sets it only as text.
  const std::string text = absl::StrReplaceAll(
      data.dump(-1, ' ', false, Json::error_handler_t::replace), {{"<", "\\u003c"}});
  return WriteFile(path, absl::StrReplaceAll(AsText(kMarkup), {{"/*STYLE*/", AsText(kStyle)},
                                                               {"/*SCRIPT*/", AsText(kScript)},
                                                               {"\"DATA\"", text}}));
}

}  // namespace berth::report
