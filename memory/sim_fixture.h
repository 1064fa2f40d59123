#ifndef BERTH_MEMORY_SIM_FIXTURE_H_
#define BERTH_MEMORY_SIM_FIXTURE_H_

#include <memory>
#include <utility>

#include "berth/base/bytes.h"
#include "berth/base/status_matchers.h"
#include "berth/memory/device_memory.h"
#include "berth/runtime/sim/sim_device.h"

namespace berth {

// An allocator on a sim device, with three driven streams. Every test must end with no race, no
// broken rule of the device, and nothing left on it.
class SimFixture : public testing::Test {
 protected:
  SimFixture() { Open(); }
  ~SimFixture() override { Close(); }

  void Open(const SimOptions& options = {}, const AllocatorConfig& config = {}) {
    Close();
    sim_ = std::make_shared<SimDevice>(options);
    memory_ = DeviceMemory::Create(sim_, config);
    for (Stream* stream : {&a_, &b_, &c_}) *stream = timeline().CreateStream().value();
  }

  void Close() {
    if (sim_ == nullptr) return;
    EXPECT_OK(allocator().CheckInvariants());
    kept_.clear();
    for (Stream* stream : {&a_, &b_, &c_}) *stream = {};
    for (const StreamHandle stream : std::exchange(foreign_, {}))
      EXPECT_OK(sim_->DestroyStream(stream));
    memory_ = nullptr;
    EXPECT_OK(sim_->Check());
    EXPECT_EQ(sim_->live_objects().total(), 0);
  }

  Timeline& timeline() { return memory_->timeline(); }
  CachingAllocator& allocator() { return memory_->allocator(); }
  AllocatorStats stats() { return allocator().stats(); }
  uint64_t reserved() { return sim_->counters().reserved_bytes; }

  StreamRef NewForeignStream() {
    return StreamRef::Foreign(foreign_.emplace_back(sim_->CreateStream().value()));
  }

  // Allocates, and queues a write of the whole block.
  Block Written(uint64_t bytes, StreamRef stream, CachingAllocator* from = nullptr) {
    absl::StatusOr<Block> block = (from != nullptr ? *from : allocator()).Allocate(bytes, stream);
    EXPECT_OK(block);
    if (block.ok()) {
      EXPECT_OK(sim_->Touch(stream.handle(), block->range()));
    }
    return std::move(block).value_or(Block());
  }

  // Whether `stream` is given any of `range` now. It keeps what it is given.
  bool Gets(StreamRef stream, AddressRange range) {
    kept_.push_back(Written(range.bytes, stream));
    return range.Contains(kept_.back().address());
  }

  // Makes `later` wait for `earlier`.
  void Order(StreamRef earlier, StreamRef later) {
    EXPECT_OK(timeline().Join(later, {&earlier, 1}));
  }

  // The same by device calls that the timeline does not observe.
  void OrderOutsideTimeline(StreamRef earlier, StreamRef later) {
    const EventHandle event = sim_->CreateEvent().value();
    EXPECT_OK(sim_->RecordEvent(event, earlier.handle()));
    EXPECT_OK(sim_->WaitEvent(later.handle(), event));
    EXPECT_OK(sim_->DestroyEvent(event));
  }

  // Queues a read on another stream, behind the write, and tells the allocator.
  void Read(const Block& block, StreamRef writer, StreamRef reader) {
    Order(writer, reader);
    EXPECT_OK(block.UseOn(reader));
    EXPECT_OK(sim_->Touch(reader.handle(), block.range(), /*writes=*/false));
  }

  std::shared_ptr<SimDevice> sim_;
  std::shared_ptr<DeviceMemory> memory_;
  Stream a_, b_, c_;
  std::vector<StreamHandle> foreign_;
  std::vector<Block> kept_;
};

inline auto IsOutOfMemory(const char* text = "out of memory") {
  return StatusIs(absl::StatusCode::kResourceExhausted, text);
}

}  // namespace berth

#endif  // BERTH_MEMORY_SIM_FIXTURE_H_
