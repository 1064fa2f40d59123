#include "berth/trace/allocator_player.h"

#include <type_traits>
#include <utility>
#include <vector>

#include "berth/base/status_macros.h"
#include "berth/trace/device_streams.h"

namespace berth {
namespace {

// `Handle` is Block or DeviceAddress.
template <class Handle>
class AllocatorPlayer final : public Player {
 public:
  AllocatorPlayer(DeviceMemory& memory, const Trace& trace, const PlayerOptions& options)
      : allocator_(memory.allocator()),
        timeline_(memory.timeline()),
        options_(options),
        blocks_(trace.block_slots) {}

  ~AllocatorPlayer() override {
    if constexpr (kRaw) {
      for (const DeviceAddress address : blocks_) allocator_.FreeRaw(address).IgnoreError();
    }
  }

  absl::Status CreateStreams(const Trace& trace) {
    if (options_.foreign_streams) {
      BERTH_ASSIGN_OR_RETURN(foreign_, DeviceStreams::Create(allocator_.device(), trace));
      while (streams_.size() < trace.stream_ids.size()) {
        streams_.push_back(StreamRef::Foreign(foreign_->stream(streams_.size())));
      }
      return absl::OkStatus();
    }
    while (streams_.size() < trace.stream_ids.size()) {
      BERTH_ASSIGN_OR_RETURN(driven_.emplace_back(), timeline_.CreateStream());
      streams_.push_back(driven_.back());
    }
    while (events_.size() < trace.event_slots) {
      BERTH_ASSIGN_OR_RETURN(events_.emplace_back(), timeline_.CreateEvent());
    }
    return absl::OkStatus();
  }

  absl::Status Play(std::span<const TraceOp> ops) override {
    return options_.foreign_streams ? Loop<true>(ops) : Loop<false>(ops);
  }

  DeviceAddress address(uint32_t slot) const override {
    if constexpr (kRaw) {
      return blocks_[slot];
    } else {
      return blocks_[slot].address();
    }
  }
  StreamHandle stream(uint16_t index) const override { return streams_[index].handle(); }

 private:
  static constexpr bool kRaw = std::is_same_v<Handle, DeviceAddress>;

  template <bool kForeign>
  absl::Status Loop(std::span<const TraceOp> ops) {
    CachingAllocator& allocator = allocator_;
    Handle* const blocks = blocks_.data();
    const StreamRef* const streams = streams_.data();
    for (const TraceOp& op : ops) {
      if (op.action == TraceAction::kAllocate) {
        if constexpr (kRaw) {
          BERTH_ASSIGN_OR_RETURN(blocks[op.slot],
                                 allocator.AllocateRaw(op.bytes, streams[op.stream]));
        } else {
          BERTH_ASSIGN_OR_RETURN(blocks[op.slot], allocator.Allocate(op.bytes, streams[op.stream]));
        }
      } else if (op.action != TraceAction::kFree) [[unlikely]] {
        BERTH_RETURN_IF_ERROR(PlayOther(op));
      } else if constexpr (kRaw) {
        const DeviceAddress address = std::exchange(blocks[op.slot], {});
        BERTH_RETURN_IF_ERROR(kForeign ? allocator.FreeRaw(address, streams[op.stream])
                                       : allocator.FreeRaw(address));
      } else if constexpr (kForeign) {
        BERTH_RETURN_IF_ERROR(blocks[op.slot].Reset(streams[op.stream]));
      } else {
        blocks[op.slot].Reset();
      }
    }
    return absl::OkStatus();
  }

  [[gnu::noinline]] absl::Status PlayOther(const TraceOp& op) {
    const StreamRef stream = streams_[op.stream];
    if (op.action == TraceAction::kUse || op.action == TraceAction::kDone) {
      const Handle& block = blocks_[op.slot];
      if constexpr (kRaw) {
        return op.action == TraceAction::kUse ? allocator_.RecordStream(block, stream)
                                              : allocator_.DoneOnStream(block, stream);
      } else {
        return op.action == TraceAction::kUse ? block.UseOn(stream) : block.DoneOn(stream);
      }
    }
    if (op.action == TraceAction::kMark) {
      if (options_.marks) allocator_.Mark(static_cast<Phase>(op.slot));
      return absl::OkStatus();
    }
    if (op.action == TraceAction::kTrim) return allocator_.Trim(op.bytes).status();
    if (op.action == TraceAction::kSelectPool || op.action == TraceAction::kReserve) {
      return absl::OkStatus();
    }
    if (options_.foreign_streams) return foreign_->Play(op);
    if (op.action == TraceAction::kRecord) return timeline_.Record(events_[op.slot], stream);
    if (op.action == TraceAction::kWait) return timeline_.Wait(stream, events_[op.slot]);
    return timeline_.Synchronize(stream);
  }

  CachingAllocator& allocator_;
  Timeline& timeline_;
  const PlayerOptions options_;
  std::unique_ptr<DeviceStreams> foreign_;
  std::vector<Stream> driven_;
  std::vector<Event> events_;
  std::vector<StreamRef> streams_;
  std::vector<Handle> blocks_;
};

template <class Handle>
absl::StatusOr<std::unique_ptr<Player>> NewPlayer(DeviceMemory& memory, const Trace& trace,
                                                  const PlayerOptions& options) {
  auto player = std::make_unique<AllocatorPlayer<Handle>>(memory, trace, options);
  BERTH_RETURN_IF_ERROR(player->CreateStreams(trace));
  return player;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Player>> NewAllocatorPlayer(DeviceMemory& memory, const Trace& trace,
                                                           const PlayerOptions& options) {
  return options.raw_pointers ? NewPlayer<DeviceAddress>(memory, trace, options)
                              : NewPlayer<Block>(memory, trace, options);
}

}  // namespace berth
