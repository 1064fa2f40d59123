#include "berth/trace/torch_snapshot_parser.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/trace/pickle_reader.h"
#include "berth/trace/snapshot_history.h"
#include "berth/trace/trace_builder.h"

namespace berth {
namespace {

using Kind = Pickle::Kind;
using List = std::span<const Pickle::Ref>;

// A pickle can share one huge value among all its entries, so only this much of each is examined.
constexpr size_t kKeysExamined = 64;
constexpr size_t kFrameKeysExamined = 8;
constexpr size_t kFramesExamined = 128;
constexpr size_t kTextExamined = 512;

// Reads the fields of one dict. Anything else has no fields.
class Dict {
 public:
  Dict(const Pickle& pickle, Pickle::Ref ref, size_t keys = kKeysExamined) : pickle_(pickle) {
    if (pickle.kind(ref) == Kind::kDict) items_ = pickle.items(ref);
    items_ = items_.first(std::min(items_.size(), 2 * keys));
  }

  absl::StatusOr<uint64_t> Integer(std::string_view key) const {
    if (const auto value = Find(key, Kind::kInteger)) return pickle_.integer(*value);
    return absl::InvalidArgumentError(absl::StrCat("'", key, "' is not an unsigned integer"));
  }
  absl::StatusOr<uint64_t> Size(std::string_view key) const {
    absl::StatusOr<uint64_t> bytes = Integer(key);
    if (!bytes.ok() || *bytes <= kMaxTraceLiveBytes) return bytes;
    return absl::InvalidArgumentError(absl::StrCat("'", key, "' is too large: ", *bytes));
  }
  absl::StatusOr<List> Items(std::string_view key) const {
    if (const auto value = Find(key, Kind::kList)) return pickle_.items(*value);
    return absl::InvalidArgumentError(absl::StrCat("'", key, "' is not a list"));
  }
  // Empty if absent.
  std::string_view Text(std::string_view key) const {
    const auto value = Find(key, Kind::kText);
    return value ? pickle_.text(*value).substr(0, kTextExamined) : "";
  }
  std::optional<Pickle::Ref> Find(std::string_view key, Kind kind) const {
    for (size_t i = 0; i < items_.size(); i += 2) {
      if (pickle_.kind(items_[i]) == Kind::kText && pickle_.text(items_[i]) == key &&
          pickle_.kind(items_[i + 1]) == kind) {
        return items_[i + 1];
      }
    }
    return std::nullopt;
  }

 private:
  const Pickle& pickle_;
  List items_;
};

std::optional<SnapshotEvent::Kind> ParseAction(std::string_view action) {
  using enum SnapshotEvent::Kind;
  if (action == "alloc") return kAllocate;
  if (action == "free_completed") return kFree;
  if (action == "oom") return kRefusal;
  if (action == "segment_alloc") return kReserveSegment;
  if (action == "segment_map") return kReservePages;
  if (action == "segment_free" || action == "segment_unmap") return kRelease;
  return std::nullopt;
}

absl::Status At(std::string_view list, size_t index, const absl::Status& status) {
  if (status.ok()) return status;
  return absl::InvalidArgumentError(absl::StrCat(list, " ", index, ": ", status.message()));
}

class SnapshotParser {
 public:
  explicit SnapshotParser(const Pickle& pickle) : pickle_(pickle) {}

  absl::StatusOr<std::vector<Trace>> Run(const TraceReadOptions& options) && {
    const Dict snapshot(pickle_, pickle_.root());
    // torch.cuda.memory_snapshot() gives the segments alone.
    const absl::StatusOr<List> segments = pickle_.kind(pickle_.root()) == Kind::kList
                                              ? pickle_.items(pickle_.root())
                                              : snapshot.Items("segments");
    if (!segments.ok()) {
      return absl::InvalidArgumentError(
          "the pickle is not a PyTorch memory snapshot, which has 'segments'");
    }
    const List histories = snapshot.Items("device_traces").value_or(List());
    BERTH_RETURN_IF_ERROR(ForEach("segment", *segments, [&](Dict d) { return AddSegment(d); }));
    for (size_t device = 0; device < histories.size(); ++device) {
      BERTH_RETURN_IF_ERROR(At("device", device, AddHistory(device, histories[device])));
    }

    std::vector<Trace> traces;
    for (auto& [device, state] : devices_) {
      if (!HasRequests(state.history, options)) continue;
      state.history.device = device;
      state.history.overflowed = HasOverflowed(snapshot, device);
      absl::StatusOr<Trace> trace = ConvertToTrace(std::move(state.history), options,
                                                   [this](List frames) { return Label(frames); });
      BERTH_RETURN_IF_ERROR(At("device", device, trace.status()));
      traces.push_back(*std::move(trace));
    }
    if (traces.empty()) return absl::InvalidArgumentError("nothing is allocated");
    return traces;
  }

 private:
  struct DeviceState {
    SnapshotHistory history;
    // By PyTorch's ID, which is (0, 0) for the default pool.
    std::map<std::pair<uint64_t, uint64_t>, uint16_t> pool_indices = {{{0, 0}, 0}};
  };

  template <class Visit>
  absl::Status ForEach(std::string_view name, List list, Visit visit) {
    if ((entries_ += list.size()) > kMaxSnapshotEntries) {
      return absl::InvalidArgumentError(absl::StrCat("more than the limit of ", kMaxSnapshotEntries,
                                                     " segments, blocks and events"));
    }
    for (size_t i = 0; i < list.size(); ++i) {
      BERTH_RETURN_IF_ERROR(At(name, i, visit(Dict(pickle_, list[i]))));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<DeviceState*> FindDevice(uint64_t device) {
    if (device < kMaxSnapshotDevices) return &devices_[device];
    return absl::InvalidArgumentError(
        absl::StrCat("more than the limit of ", kMaxSnapshotDevices, " devices"));
  }

  // The flag is in the allocator's settings, or in a list with an element for each device.
  bool HasOverflowed(const Dict& snapshot, uint64_t device) const {
    constexpr std::string_view kKey = "trace_alloc_overflowed";
    const auto settings = snapshot.Find("allocator_settings", Kind::kDict);
    const auto is_set = [&](const Dict& dict) {
      const List flags = dict.Items(kKey).value_or(List());
      return dict.Find(kKey, Kind::kTrue) ||
             (device < flags.size() && pickle_.kind(flags[device]) == Kind::kTrue);
    };
    return is_set(snapshot) || (settings && is_set(Dict(pickle_, *settings)));
  }

  // The index of the pool whose ID is `entry[key]`, or nothing if the entry has no ID.
  absl::StatusOr<std::optional<uint16_t>> ParsePool(const Dict& entry, std::string_view key,
                                                    DeviceState& state) const {
    const auto list = entry.Find(key, Kind::kList);
    if (!list) return std::nullopt;
    const List id = pickle_.items(*list);
    if (id.size() != 2 || pickle_.kind(id[0]) != Kind::kInteger ||
        pickle_.kind(id[1]) != Kind::kInteger) {
      return absl::InvalidArgumentError(
          absl::StrCat("'", key, "' is not a pair of unsigned integers"));
    }
    auto& indices = state.pool_indices;
    const uint16_t index =
        indices.try_emplace({pickle_.integer(id[0]), pickle_.integer(id[1])}, indices.size())
            .first->second;
    if (index < kMaxTracePools) return index;
    return absl::InvalidArgumentError(
        absl::StrCat("more than the limit of ", kMaxTracePools, " pools"));
  }

  absl::Status AddSegment(const Dict& segment) {
    BERTH_ASSIGN_OR_RETURN(const uint64_t device, segment.Integer("device"));
    BERTH_ASSIGN_OR_RETURN(DeviceState* const state, FindDevice(device));
    BERTH_ASSIGN_OR_RETURN(uint64_t address, segment.Integer("address"));
    BERTH_ASSIGN_OR_RETURN(const uint64_t stream, segment.Integer("stream"));
    BERTH_ASSIGN_OR_RETURN(const uint64_t total_size, segment.Size("total_size"));
    BERTH_ASSIGN_OR_RETURN(const List blocks, segment.Items("blocks"));
    BERTH_ASSIGN_OR_RETURN(const auto pool, ParsePool(segment, "segment_pool_id", *state));
    state->history.final_segments.emplace(address,
                                          SnapshotSegment{total_size, stream, pool.value_or(0)});
    return ForEach("block", blocks, [&](Dict block) -> absl::Status {
      BERTH_ASSIGN_OR_RETURN(const uint64_t size, block.Size("size"));
      if (block.Text("state").starts_with("active")) {
        BERTH_ASSIGN_OR_RETURN(const uint64_t bytes, block.Size("requested_size"));
        state->history.final_blocks.push_back({.pool = pool,
                                               .address = address,
                                               .bytes = bytes,
                                               .stream = stream,
                                               .frames = block.Items("frames").value_or(List())});
      }
      address += size;
      return absl::OkStatus();
    });
  }

  absl::Status AddHistory(uint64_t device, Pickle::Ref events) {
    if (pickle_.kind(events) != Kind::kList) return absl::InvalidArgumentError("not a list");
    BERTH_ASSIGN_OR_RETURN(DeviceState* const state, FindDevice(device));
    return ForEach("event", pickle_.items(events), [&](Dict d) { return AddEvent(d, *state); });
  }

  absl::Status AddEvent(const Dict& entry, DeviceState& state) const {
    using enum SnapshotEvent::Kind;
    const std::string_view action = entry.Text("action");
    if (action.empty()) return absl::InvalidArgumentError("it has no 'action'");
    const std::optional<SnapshotEvent::Kind> kind = ParseAction(action);
    if (!kind) return absl::OkStatus();

    SnapshotEvent& event = state.history.events.emplace_back(SnapshotEvent{.kind = *kind});
    // A refused request may have any size.
    BERTH_ASSIGN_OR_RETURN(event.bytes,
                           kind == kRefusal ? entry.Integer("size") : entry.Size("size"));
    BERTH_ASSIGN_OR_RETURN(event.pool, ParsePool(entry, "pool_id", state));
    if (kind == kAllocate || kind == kFree) {
      BERTH_ASSIGN_OR_RETURN(event.address, entry.Integer("addr"));
      BERTH_ASSIGN_OR_RETURN(event.stream, entry.Integer("stream"));
    } else {
      event.address = entry.Integer("addr").value_or(0);
      event.stream = entry.Integer("stream").value_or(0);
      event.is_automatic = entry.Find("automatic", Kind::kTrue).has_value();
    }
    if (kind != kFree) event.frames = entry.Items("frames").value_or(List());
    return absl::OkStatus();
  }

  // The innermost line of the user's own Python, or failing that of a library's. A frame that
  // stands alone is a label already.
  std::string Label(List frames) const {
    if (frames.size() == 1 && Dict(pickle_, frames[0]).Text("filename").empty()) {
      return std::string(Dict(pickle_, frames[0]).Text("name"));
    }
    std::string label;
    for (const Pickle::Ref ref : frames.first(std::min(frames.size(), kFramesExamined))) {
      const Dict frame(pickle_, ref, kFrameKeysExamined);
      const std::string_view file = frame.Text("filename");
      if (!file.ends_with(".py")) continue;
      const bool in_library = file.contains("-packages/") || file.contains("-packages\\");
      if (in_library && !label.empty()) continue;
      label = absl::StrCat(file.substr(file.find_last_of("/\\") + 1), ":",
                           frame.Integer("line").value_or(0), " ", frame.Text("name"));
      if (!in_library) break;
    }
    return label;
  }

  const Pickle& pickle_;
  std::map<uint64_t, DeviceState> devices_;
  size_t entries_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Trace>> ParseTorchSnapshot(std::string_view bytes,
                                                      const TraceReadOptions& options) {
  BERTH_ASSIGN_OR_RETURN(const Pickle pickle, Pickle::Parse(bytes));
  return SnapshotParser(pickle).Run(options);
}

}  // namespace berth
