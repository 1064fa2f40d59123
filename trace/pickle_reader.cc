#include "berth/trace/pickle_reader.h"

#include <cstddef>
#include <format>
#include <ranges>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "berth/trace/pickle_opcodes.h"

namespace berth {

// The pickle stack machine. The first failure sticks, and ends the run after the current opcode.
class Pickle::Parser {
 public:
  explicit Parser(std::string_view bytes) : rest_(bytes) { pickle_.bytes_ = bytes; }

  absl::StatusOr<Pickle> Run() && {
    for (bool stopped = false; !stopped;) {
      const size_t offset = Offset();
      const auto opcode = static_cast<PickleOpcode>(TakeUnsigned(1));
      Execute(opcode);
      CheckLimits();
      if (!error_.empty()) {
        return absl::InvalidArgumentError(absl::StrCat("byte ", offset, ": ", error_));
      }
      stopped = opcode == PickleOpcode::kStop;
    }
    return std::move(pickle_);
  }

 private:
  void Execute(PickleOpcode opcode) {
    using enum PickleOpcode;
    switch (opcode) {
      case kProto:
        if (TakeUnsigned(1) > 5) Fail("the pickle's protocol is newer than 5");
        return;
      case kFrame:
        TakeUnsigned(8);
        return;
      case kStop:
        if (Need(1)) pickle_.root_ = stack_.back();
        return;
      case kMark:
        return marks_.push_back(stack_.size());

      case kNewTrue:
        return Push({.kind = Kind::kTrue});
      case kNone:
      case kNewFalse:
        return Push({});
      case kBinFloat:
        Take(8);
        return Push({});
      case kBinInt1:
        return Push({.number = TakeUnsigned(1), .kind = Kind::kInteger});
      case kBinInt2:
        return Push({.number = TakeUnsigned(2), .kind = Kind::kInteger});
      case kBinInt:
        return PushSigned(Take(4));
      case kLong1:
        return PushSigned(Take(TakeUnsigned(1)));
      case kShortBinUnicode:
      case kShortBinBytes:
        return PushText(TakeUnsigned(1));
      case kBinUnicode:
      case kBinBytes:
        return PushText(TakeUnsigned(4));

      case kEmptyList:
      case kEmptyTuple:
        return PushContainer(Kind::kList, 0);
      case kEmptyDict:
        return PushContainer(Kind::kDict, 0);
      case kTuple:
        return PushContainer(Kind::kList, PopMark());
      case kTuple1:
        return PushContainer(Kind::kList, 1);
      case kTuple2:
        return PushContainer(Kind::kList, 2);
      case kTuple3:
        return PushContainer(Kind::kList, 3);
      case kAppend:
        return Extend(Kind::kList, 1);
      case kAppends:
        return Extend(Kind::kList, PopMark());
      case kSetItem:
        return Extend(Kind::kDict, 2);
      case kSetItems:
        return Extend(Kind::kDict, PopMark());

      case kMemoize:
        return Remember(memo_.size());
      case kBinPut:
        return Remember(TakeUnsigned(1));
      case kLongBinPut:
        return Remember(TakeUnsigned(4));
      case kBinGet:
        return Recall(TakeUnsigned(1));
      case kLongBinGet:
        return Recall(TakeUnsigned(4));

      case kGlobal:
      case kStackGlobal:
      case kInst:
      case kExt1:
      case kExt2:
      case kExt4:
        return Fail("the pickle names a class or function, and only plain data is read");
    }
    Fail(std::format("unsupported pickle opcode {:#04x}", std::to_underlying(opcode)));
  }

  void CheckLimits() {
    const auto check = [this](size_t count, uint32_t limit, const char* what) {
      if (count > limit) Fail(absl::StrCat("more than the limit of ", limit, " ", what));
    };
    check(pickle_.values_.size(), kMaxPickleValues, "values");
    check(memo_.size(), kMaxPickleValues, "remembered values");
    check(references_, kMaxPickleReferences, "references");
    check(stack_.size() + marks_.size(), kMaxPickleStack, "unfinished values");
  }

  void Fail(std::string error) {
    if (error_.empty()) error_ = std::move(error);
  }

  size_t Offset() const { return pickle_.bytes_.size() - rest_.size(); }

  std::string_view Take(uint64_t count) {
    if (count > rest_.size()) Fail("the pickle is truncated");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  static uint64_t LittleEndian(std::string_view bytes) {
    uint64_t number = 0;
    for (const char byte : std::views::reverse(bytes)) {
      number = number << 8 | static_cast<uint8_t>(byte);
    }
    return number;
  }

  uint64_t TakeUnsigned(int bytes) { return LittleEndian(Take(bytes)); }

  bool Need(size_t count) {
    if (stack_.size() >= count + (marks_.empty() ? 0 : marks_.back())) return true;
    Fail("the pickle is corrupt: an opcode lacks its operands");
    return false;
  }

  // Returns how many values lie above the mark.
  size_t PopMark() {
    if (marks_.empty()) {
      Fail("the pickle is corrupt: a mark is missing");
      return 0;
    }
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void Push(const Value& value) {
    stack_.push_back(static_cast<Ref>(pickle_.values_.size()));
    pickle_.values_.push_back(value);
  }

  void PushSigned(std::string_view bytes) {
    const bool negative = !bytes.empty() && (bytes.back() & 0x80) != 0;
    const bool fits = bytes.find_first_not_of('\0', 8) == std::string_view::npos;
    Push(
        {.number = LittleEndian(bytes), .kind = fits && !negative ? Kind::kInteger : Kind::kOther});
  }

  void PushText(uint32_t length) {
    Push({.number = Offset(), .length = length, .kind = Kind::kText});
    Take(length);
  }

  // Of the top `count` values.
  void PushContainer(Kind kind, size_t count) {
    if (!Need(count)) return;
    pickle_.containers_.emplace_back(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    Push({.number = pickle_.containers_.size() - 1, .kind = kind});
  }

  // Moves the top `count` values into the container below them.
  void Extend(Kind kind, size_t count) {
    if (!Need(count + 1)) return;
    const auto first = stack_.end() - count;
    const Value& container = pickle_.at(first[-1]);
    if (container.kind != kind || (kind == Kind::kDict && count % 2 != 0)) {
      return Fail("the pickle is corrupt: items do not suit their container");
    }
    std::vector<Ref>& items = pickle_.containers_[container.number];
    items.insert(items.end(), first, stack_.end());
    stack_.erase(first, stack_.end());
  }

  void Remember(size_t index) {
    if (!Need(1)) return;
    if (index > memo_.size()) return Fail("the pickle is corrupt: its memo has a gap");
    if (index == memo_.size()) memo_.emplace_back();
    memo_[index] = stack_.back();
  }

  void Recall(size_t index) {
    if (index >= memo_.size()) return Fail("the pickle is corrupt: it refers to a missing value");
    stack_.push_back(memo_[index]);
    ++references_;
  }

  Pickle pickle_;
  std::string_view rest_;
  std::vector<Ref> stack_;
  std::vector<size_t> marks_;
  std::vector<Ref> memo_;
  size_t references_ = 0;
  std::string error_;
};

bool Pickle::HasMagic(std::string_view bytes) {
  return bytes.starts_with(static_cast<char>(PickleOpcode::kProto));
}

absl::StatusOr<Pickle> Pickle::Parse(std::string_view bytes) { return Parser(bytes).Run(); }

}  // namespace berth
