#include "berth/trace/pickle_writer.h"

#include <bit>
#include <utility>

namespace berth {
namespace {

using enum PickleOpcode;

// The length of the character that starts `text`, or zero if it is not valid UTF-8.
size_t CharacterLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7F >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= kLeast[length] && code <= 0x10FFFF && !surrogate ? length : 0;
}

}  // namespace

PickleWriter::PickleWriter() { Put(kProto).Put(2, 1); }

PickleWriter& PickleWriter::Integer(uint64_t number) { return NextItem().PutInteger(number); }

PickleWriter& PickleWriter::PutInteger(uint64_t number) {
  if (number <= 0xFF) return Put(kBinInt1).Put(number, 1);
  if (number <= 0x7FFFFFFF) return Put(kBinInt).Put(number, 4);
  const int bytes = std::bit_width(number) / 8 + 1;  // With room for a clear sign bit.
  return Put(kLong1).Put(bytes, 1).Put(number, bytes);
}

PickleWriter& PickleWriter::Boolean(bool value) {
  return NextItem().Put(value ? kNewTrue : kNewFalse);
}

PickleWriter& PickleWriter::Text(std::string_view text) {
  NextItem();
  const auto [entry, is_new] = memo_.try_emplace(text, memo_.size());
  const uint32_t index = entry->second;
  if (!is_new) return index <= 0xFF ? Put(kBinGet).Put(index, 1) : Put(kLongBinGet).Put(index, 4);
  Put(kBinUnicode).Put(text.size(), 4);
  while (!text.empty()) {
    const size_t length = CharacterLength(text);
    const std::string_view character = length == 0 ? "?" : text.substr(0, length);
    bytes_ += character;
    text.remove_prefix(character.size());
  }
  return Put(kLongBinPut).Put(index, 4);
}

PickleWriter& PickleWriter::Pair(uint64_t first, uint64_t second) {
  return Integer(first).PutInteger(second).Put(kTuple2);
}

PickleWriter& PickleWriter::BeginList() { return Begin(kEmptyList, kAppends); }
PickleWriter& PickleWriter::BeginDict() { return Begin(kEmptyDict, kSetItems); }

PickleWriter& PickleWriter::Begin(PickleOpcode opener, PickleOpcode closer) {
  NextItem().Put(opener).Put(kMark);
  open_.push_back({closer});
  return *this;
}

PickleWriter& PickleWriter::End() {
  Put(open_.back().closer);
  open_.pop_back();
  return *this;
}

// Items go in batches, as Python's do: the viewer passes a batch as the arguments of one call.
PickleWriter& PickleWriter::NextItem() {
  constexpr int kBatch = 1000;
  if (!open_.empty() && ++open_.back().items > kBatch) {
    Put(open_.back().closer).Put(kMark);
    open_.back().items = 1;
  }
  return *this;
}

std::string PickleWriter::Finish() && { return std::move(Put(kStop).bytes_); }

PickleWriter& PickleWriter::Put(PickleOpcode opcode) { return Put(std::to_underlying(opcode), 1); }

PickleWriter& PickleWriter::Put(uint64_t number, int bytes) {
  for (int i = 0; i < bytes; ++i, number >>= 8) bytes_ += static_cast<char>(number);
  return *this;
}

}  // namespace berth
