#include "berth/trace/private_pool_player.h"

#include <optional>
#include <utility>

#include "berth/base/status_macros.h"

namespace berth {
namespace {

class PrivatePoolPlayer final : public Player {
 public:
  PrivatePoolPlayer(const Trace& trace, std::unique_ptr<Player> default_player,
                    std::vector<CachingAllocator*> allocators)
      : default_player_(std::move(default_player)),
        allocators_(std::move(allocators)),
        private_blocks_(trace.block_slots) {}

  absl::Status Play(std::span<const TraceOp> ops) override {
    for (const TraceOp& op : ops) BERTH_RETURN_IF_ERROR(PlayOne(op));
    return absl::OkStatus();
  }

  DeviceAddress address(uint32_t slot) const override {
    const std::optional<Block>& block = private_blocks_[slot];
    return block ? block->address() : default_player_->address(slot);
  }
  StreamHandle stream(uint16_t index) const override { return default_player_->stream(index); }

 private:
  absl::Status PlayOne(const TraceOp& op) {
    using enum TraceAction;
    if (op.action == kSelectPool) {
      pool_ = op.slot;
      return absl::OkStatus();
    }
    // The streams belong to the default pool's timeline, so they are foreign to the others.
    const StreamRef op_stream = StreamRef::Foreign(stream(op.stream));
    if (op.action == kFree) {
      if (std::optional<Block> block = std::exchange(private_blocks_[op.slot], std::nullopt)) {
        return block->Reset(op_stream);
      }
    } else if (pool_ != 0 && (op.action == kAllocate || op.action == kReserve)) {
      BERTH_ASSIGN_OR_RETURN(Block block, allocators_[pool_]->Allocate(op.bytes, op_stream));
      if (op.action == kReserve) return block.Reset(op_stream);
      private_blocks_[op.slot] = std::move(block);
      return absl::OkStatus();
    } else if (pool_ != 0 && op.action == kTrim) {
      return allocators_[pool_]->Trim(op.bytes).status();
    }
    return default_player_->Play({&op, 1});
  }

  const std::unique_ptr<Player> default_player_;
  const std::vector<CachingAllocator*> allocators_;
  std::vector<std::optional<Block>> private_blocks_;  // By slot.
  uint32_t pool_ = 0;
};

}  // namespace

std::unique_ptr<Player> NewPrivatePoolPlayer(const Trace& trace,
                                             std::unique_ptr<Player> default_player,
                                             std::vector<CachingAllocator*> allocators) {
  return std::make_unique<PrivatePoolPlayer>(trace, std::move(default_player),
                                             std::move(allocators));
}

}  // namespace berth
