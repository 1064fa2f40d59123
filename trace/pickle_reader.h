#ifndef BERTH_TRACE_PICKLE_READER_H_
#define BERTH_TRACE_PICKLE_READER_H_

#include <cstdint>
#include <deque>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace berth {

inline constexpr uint32_t kMaxPickleValues = 10'000'000;
inline constexpr uint32_t kMaxPickleReferences = 64'000'000;
inline constexpr uint32_t kMaxPickleStack = 1'000'000;  // Also bounds nesting.

// The data in a Python pickle of protocol 2 to 5. Nothing is ever run: a pickle that names a class
// is refused. Values can be shared and can contain themselves, so a walk must bound its own work.
class Pickle {
 public:
  enum class Kind : uint8_t {
    kInteger,  // From 0 to 2^64 - 1.
    kTrue,
    kText,  // A string, or bytes.
    kList,  // A list, or a tuple.
    kDict,
    kOther,  // None, False, a float or any other integer.
  };
  enum class Ref : uint32_t {};

  static bool HasMagic(std::string_view bytes);
  // `bytes` must outlive the result. An error gives the offset.
  static absl::StatusOr<Pickle> Parse(std::string_view bytes);

  Ref root() const { return root_; }
  Kind kind(Ref ref) const { return at(ref).kind; }
  // The value must be of the matching kind.
  uint64_t integer(Ref ref) const { return at(ref).number; }
  std::string_view text(Ref ref) const { return bytes_.substr(at(ref).number, at(ref).length); }
  // A list's elements, or a dict's keys and values in turn.
  std::span<const Ref> items(Ref ref) const { return containers_[at(ref).number]; }

 private:
  class Parser;

  struct Value {
    uint64_t number = 0;  // An integer, the offset of a text, or an index in containers_.
    uint32_t length = 0;
    Kind kind = Kind::kOther;
  };

  const Value& at(Ref ref) const { return values_[std::to_underlying(ref)]; }

  std::string_view bytes_;
  std::deque<Value> values_;
  std::deque<std::vector<Ref>> containers_;
  Ref root_{};
};

}  // namespace berth

#endif  // BERTH_TRACE_PICKLE_READER_H_
