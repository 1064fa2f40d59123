#ifndef BERTH_TESTS_ALLOCATOR_RANDOM_PROGRAM_H_
#define BERTH_TESTS_ALLOCATOR_RANDOM_PROGRAM_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "berth/base/bytes.h"
#include "berth/base/status_matchers.h"
#include "berth/memory/device_memory.h"
#include "berth/runtime/mock/mock_device.h"
#include "berth/runtime/sim/sim_device.h"

namespace berth {

// Each misleads the real allocator in the way that a faulty one would mislead itself.
enum class Fault {
  kNone,
  kWaitLearnsTheSendersPresent,  // GE's wait rule.
  kSecondStreamForgotten,
  kHandleTakenForIdentity,
  kEventsAssumedComplete,
  kPyTorchPolicyDropped,
  kPinnedMemoryStreamOrdered,
};

// A correct program: it writes a block once, and other streams read it only behind that write.
class RandomProgram {
 public:
  RandomProgram(uint64_t seed, Fault fault) : random_(seed), fault_(fault) {
    ample_ = !OneIn(3);
    unit_bytes_ = seed % 10 == 9 ? 256 * kMiB : kMiB;  // Blocks of up to 6 GiB, or 24 MiB.
    SimOptions options{.capacity = (ample_ ? 4000 : 48 + Below(150)) * unit_bytes_,
                       .tail_padding = OneIn(4) ? 32u : 0u};
    if (OneIn(2)) options.seed = seed;
    options.capabilities.lists_captures = OneIn(2);
    options.capabilities.device_events = !OneIn(3);
    sim_ = std::make_shared<SimDevice>(options);
    foreign_in_four_ = OneIn(2) ? 0 : Below(5);
    config_ = {.expandable_segments = !OneIn(4),
               .garbage_collection_threshold = OneIn(8) ? 0.5 : 0,
               .max_split_bytes = OneIn(8) ? 12 * kMiB : kUnlimited,
               .max_pending_bytes = OneIn(6) ? 16 * kMiB : kUnlimited};
  }

  SimDevice& sim() { return *sim_; }
  uint64_t errors_survived() const { return errors_survived_; }
  void tolerate_device_errors() { tolerant_ = true; }

  absl::Status Run(int steps, bool check_each_step) {
    memory_ = DeviceMemory::Create(MisleadingDevice(), config_);
    if (OneIn(4)) child_ = memory_->CreatePool({.parent = &memory_->allocator()}).value();
    if (OneIn(2)) memory_->allocator().AssumeCapturesAnnounced();
    streams_.resize(2 + Below(15));
    absl::Status status;
    for (int step = 0; step < steps && status.ok(); ++step) {
      status = Step();
      if (tolerant_ && status.message() == "injected fault") {
        status = absl::OkStatus();
        ++errors_survived_;
      }
      if (check_each_step || step + 1 == steps) status.Update(CheckAgainstModel());
    }
    blocks_.clear();
    for (const TestGraph& graph : graphs_) Retry([&] { return sim_->DestroyGraph(graph.handle); });
    if (tolerant_) Retry([&] { return sim_->SynchronizeDevice(); });
    for (TestStream& stream : streams_) Destroy(stream);
    events_ = {};
    child_ = nullptr;
    memory_ = nullptr;
    status.Update(sim_->Check());
    if (sim_->live_objects().total() != 0) status.Update(absl::InternalError("something leaked"));
    return status;
  }

 private:
  struct TestStream {
    std::optional<StreamRef> ref;
    Stream driven;  // Created, or the adoption of a foreign one.
    uint64_t birth = 0;
    // It must wait for this before it allocates again, as PyTorch's contract requires.
    std::optional<EventHandle> unannounced_use;
  };
  struct User {
    size_t stream;
    uint64_t birth;
  };
  struct TestBlock {
    Block block;
    CachingAllocator* from;
    std::vector<User> users;
  };
  struct TestGraph {
    GraphHandle handle;
    User stream;
    AddressRange input;  // Freed during the capture, and read by every launch.
  };
  struct TestEvent {
    Event event;
    std::optional<User> source;
  };

  uint64_t Below(uint64_t bound) { return random_() % bound; }
  bool OneIn(uint64_t odds) { return Below(odds) == 0; }
  Timeline& timeline() { return memory_->timeline(); }
  bool Exists(User user) {
    return streams_[user.stream].ref && streams_[user.stream].birth == user.birth;
  }
  StreamRef RefOf(User user) { return *streams_[user.stream].ref; }

  std::shared_ptr<Device> MisleadingDevice() {
    if (fault_ != Fault::kWaitLearnsTheSendersPresent && fault_ != Fault::kHandleTakenForIdentity &&
        fault_ != Fault::kEventsAssumedComplete) {
      return sim_;
    }
    auto mock = std::make_shared<testing::NiceMock<MockDevice>>(sim_);
    ON_CALL(*mock, RecordEvent).WillByDefault([this](EventHandle event, StreamHandle stream) {
      return pretending_ ? absl::OkStatus() : sim_->RecordEvent(event, stream);
    });
    if (fault_ == Fault::kHandleTakenForIdentity) {
      ON_CALL(*mock, DescribeStream).WillByDefault([this](StreamHandle stream) {
        return StreamInfo{static_cast<StreamId>(stream), sim_->DescribeStream(stream)->capture};
      });
    }
    if (fault_ == Fault::kEventsAssumedComplete) {
      ON_CALL(*mock, IsEventComplete).WillByDefault([](EventHandle) { return true; });
    }
    return mock;
  }

  // The program's own cleaning up may meet the injected fault.
  template <class Call>
  static void Retry(Call call) {
    if (!call().ok()) call().IgnoreError();
  }

  void Destroy(TestStream& stream) {
    stream.driven = {};
    if (stream.unannounced_use) Retry([&] { return sim_->DestroyEvent(*stream.unannounced_use); });
    if (stream.ref && stream.ref->is_foreign()) {
      Retry([&] { return sim_->DestroyStream(stream.ref->handle()); });
    }
    stream = {};
  }

  absl::StatusOr<User> AnyStream() {
    const size_t index = Below(streams_.size());
    TestStream& stream = streams_[index];
    if (!stream.ref) {
      if (Below(4) < foreign_in_four_) {
        BERTH_ASSIGN_OR_RETURN(const StreamHandle handle, sim_->CreateStream());
        stream.ref = StreamRef::Foreign(
            handle, OneIn(3) ? ReusePolicy::kPyTorch : ReusePolicy::kStreamOrdered);
      } else {
        BERTH_ASSIGN_OR_RETURN(stream.driven, timeline().CreateStream());
        stream.ref = stream.driven;
      }
      stream.birth = ++births_;
    }
    return User{index, stream.birth};
  }

  absl::Status Step() {
    BERTH_ASSIGN_OR_RETURN(const User user, AnyStream());
    if (const std::optional<EventHandle> use = streams_[user.stream].unannounced_use) {
      BERTH_RETURN_IF_ERROR(sim_->WaitEvent(RefOf(user).handle(), *use));
    }
    const uint64_t choice = Below(110);
    if (choice >= 108) return AdoptOrRelease(user);
    if (choice >= 105) return FillPinnedBlock(user);
    if (choice >= 102) return FreeDuringUnannouncedUse(user);
    if (choice >= 100) return LaunchOrDestroyGraph();
    if (choice < 27) return Allocate(user);
    if (choice < 29) return CaptureGraph(user);
    if (choice == 29) return LendAndErase(user);
    if (choice < 76) return blocks_.empty() ? absl::OkStatus() : UseOrFree(user, choice >= 50);
    if (choice < 90) return RecordOrWait(user);
    if (choice < 93) return timeline().Synchronize(RefOf(user));
    if (choice < 95) return sim_->Finish(RefOf(user).handle());
    if (choice < 97) return DestroyAndCheckStale(user);
    if (choice == 97) memory_->allocator().Mark(static_cast<Phase>(Below(5)));
    if (choice == 98) return memory_->allocator().Trim(Below(2) * 32 * kMiB).status();
    if (choice != 99) return absl::OkStatus();
    if (OneIn(3)) return timeline().SynchronizeDevice();
    if (OneIn(4)) config_.expandable_segments = !config_.expandable_segments;
    return memory_->allocator().Configure(config_);
  }

  absl::Status Allocate(User user) {
    const uint64_t bytes = 1 + Below(OneIn(3) ? kMiB : (OneIn(2) ? 6 : 24) * unit_bytes_);
    CachingAllocator& from = child_ != nullptr && OneIn(3) ? *child_ : memory_->allocator();
    const Stream& driven = streams_[user.stream].driven;
    const StreamRef stream = driven.handle() != StreamHandle{} ? driven : RefOf(user);
    absl::StatusOr<Block> block =
        OneIn(20) ? from.AllocatePlain(bytes, stream)
                  : from.Allocate(bytes, stream, OneIn(10) ? Lifetime::kLong : Lifetime::kUnknown);
    if (!ample_ && absl::IsResourceExhausted(block.status())) return absl::OkStatus();
    BERTH_RETURN_IF_ERROR(block.status());
    blocks_.push_back({*std::move(block), &from, {user}});
    return sim_->Touch(RefOf(user).handle(), blocks_.back().block.range());
  }

  absl::Status UseOrFree(User other, bool free) {
    std::swap(blocks_[Below(blocks_.size())], blocks_.back());
    auto& [block, from, users] = blocks_.back();
    std::erase_if(users, [&](User user) { return !Exists(user); });
    if (free) {
      const bool name_stream = !users.empty() && !OneIn(3);
      absl::Status status = name_stream ? block.Reset(RefOf(users.back())) : absl::OkStatus();
      blocks_.pop_back();
      return status;
    }
    if (users.empty()) return absl::OkStatus();
    std::swap(users[Below(users.size())], users.back());
    const StreamRef current = RefOf(users.back());
    if (OneIn(16)) {
      users = {users.back()};
      return block.Promote(current);
    }
    if (OneIn(4)) {
      std::erase_if(users, [&](User user) { return RefOf(user) == current; });
      return block.DoneOn(current);
    }
    if (OneIn(2)) {
      BERTH_RETURN_IF_ERROR(timeline().Join(RefOf(other), {&current, 1}));
      if (fault_ != Fault::kSecondStreamForgotten) BERTH_RETURN_IF_ERROR(block.UseOn(RefOf(other)));
      users.push_back(other);
    }
    return sim_->Touch(RefOf(users.back()).handle(), block.range(), /*writes=*/false);
  }

  // A raw block is read on another stream, which its own then waits for instead.
  absl::Status LendAndErase(User user) {
    BERTH_ASSIGN_OR_RETURN(const User other, AnyStream());
    const StreamRef home = RefOf(user), guest = RefOf(other);
    CachingAllocator& allocator = memory_->allocator();
    const uint64_t bytes = 1 + Below(6 * kMiB);
    const absl::StatusOr<DeviceAddress> address = allocator.AllocateRaw(bytes, home);
    if (!ample_ && absl::IsResourceExhausted(address.status())) return absl::OkStatus();
    BERTH_RETURN_IF_ERROR(address.status());
    absl::Status status = timeline().Join(guest, {&home, 1});
    if (status.ok()) status = allocator.RecordStream(*address, guest);
    if (status.ok()) status = sim_->Touch(guest.handle(), {*address, bytes});
    status.Update(allocator.FreeRaw(*address, home));
    BERTH_RETURN_IF_ERROR(status);
    BERTH_RETURN_IF_ERROR(sim_->Finish(home.handle()));
    BERTH_RETURN_IF_ERROR(timeline().Join(home, {&guest, 1}));
    status = allocator.EraseStream(*address, guest);
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  }

  absl::Status DestroyAndCheckStale(User user) {
    const StreamRef stale = RefOf(user);
    Destroy(streams_[user.stream]);
    if (stale.is_foreign()) return absl::OkStatus();
    BERTH_RETURN_IF_ERROR(AnyStream().status());
    const absl::Status status = memory_->allocator().Allocate(kKiB, stale).status();
    if (absl::IsInvalidArgument(status)) return absl::OkStatus();
    return status.ok() ? absl::InternalError("a stale StreamRef was accepted") : status;
  }

  // Its blocks outlive the adoption.
  absl::Status AdoptOrRelease(User user) {
    Stream& driven = streams_[user.stream].driven;
    if (RefOf(user) != StreamRef::Foreign(RefOf(user).handle())) return absl::OkStatus();
    if (std::exchange(driven, {}).handle() != StreamHandle{}) return absl::OkStatus();
    BERTH_ASSIGN_OR_RETURN(driven, timeline().Adopt(RefOf(user).handle()));
    return absl::OkStatus();
  }

  // The host writes the block without waiting for anything, and queues a read of it.
  absl::Status FillPinnedBlock(User user) {
    const bool stream_ordered = fault_ == Fault::kPinnedMemoryStreamOrdered;
    CachingAllocator& from =
        memory_->allocator(stream_ordered ? MemoryType::kDdr : MemoryType::kPinnedHost);
    BERTH_ASSIGN_OR_RETURN(Block block, from.Allocate(1 + Below(3 * kMiB), RefOf(user)));
    BERTH_RETURN_IF_ERROR(sim_->Write(block.address(), std::array<std::byte, 1>{}));
    BERTH_RETURN_IF_ERROR(sim_->Touch(RefOf(user).handle(), block.range(), /*writes=*/false));
    if (OneIn(2)) blocks_.push_back({std::move(block), &from, {user}});
    return absl::OkStatus();
  }

  // Makes `waiter` wait for `producer` by device calls that the timeline does not observe.
  absl::Status OrderOutsideTimeline(StreamRef producer, StreamRef waiter) {
    BERTH_ASSIGN_OR_RETURN(const Event event, timeline().CreateEvent());
    BERTH_RETURN_IF_ERROR(sim_->RecordEvent(event.handle(), producer.handle()));
    return sim_->WaitEvent(waiter.handle(), event.handle());
  }

  // FSDP2's pattern: another stream reads the block unannounced, and is waited for after the free.
  absl::Status FreeDuringUnannouncedUse(User user) {
    if (RefOf(user).reuse_policy() != ReusePolicy::kPyTorch) return absl::OkStatus();
    BERTH_ASSIGN_OR_RETURN(const User other, AnyStream());
    const StreamRef reader = RefOf(other);
    const StreamRef home = fault_ == Fault::kPyTorchPolicyDropped
                               ? StreamRef::Foreign(RefOf(user).handle())
                               : RefOf(user);
    std::optional<EventHandle>& use = streams_[user.stream].unannounced_use;
    if (!use) {
      BERTH_ASSIGN_OR_RETURN(use, sim_->CreateEvent());
    }
    absl::StatusOr<Block> block = memory_->allocator().Allocate(1 + Below(6 * unit_bytes_), home);
    if (!ample_ && absl::IsResourceExhausted(block.status())) return absl::OkStatus();
    BERTH_RETURN_IF_ERROR(block.status());
    BERTH_RETURN_IF_ERROR(OrderOutsideTimeline(home, reader));
    BERTH_RETURN_IF_ERROR(sim_->Touch(reader.handle(), block->range(), /*writes=*/false));
    Retry([&] { return sim_->RecordEvent(*use, reader.handle()); });
    block->Reset();
    return timeline().Synchronize(home);
  }

  // The graph writes scratch of its own, and reads an older block that is freed meanwhile.
  absl::Status CaptureGraph(User user) {
    const StreamRef stream = RefOf(user);
    if (!stream.is_foreign() || !ample_) return absl::OkStatus();
    BERTH_ASSIGN_OR_RETURN(const User side, AnyStream());
    // Half of the inputs come from any stream or pool. That stream may have been destroyed.
    const bool own_input = blocks_.empty() || OneIn(2);
    BERTH_RETURN_IF_ERROR(own_input ? Allocate(user) : timeline().SynchronizeDevice());
    if (!own_input) std::swap(blocks_.front(), blocks_.back());
    Block input = std::move(blocks_.back().block);
    blocks_.pop_back();
    const AddressRange input_range = input.range();

    // A stream's graphs are launched on it alone, so they can be a family.
    const uint64_t family = OneIn(4) ? 0 : user.birth;
    const bool announced = !sim_->properties().capabilities.lists_captures || OneIn(2);
    const CaptureScope scope =
        announced ? memory_->allocator().AnnounceCapture(family) : CaptureScope();
    if (!announced) memory_->allocator().SetCaptureFamily(family);
    BERTH_RETURN_IF_ERROR(sim_->BeginCapture(stream.handle()));
    absl::Status status = sim_->Touch(stream.handle(), input_range, /*writes=*/false);
    if (OneIn(4)) status.Update(memory_->allocator().Trim().status());
    if (announced && OneIn(2)) input.Reset();
    status.Update(input.Reset(stream));
    const StreamRef fork = RefOf(side).is_foreign() ? RefOf(side) : stream;
    for (int i = 0; i < 4 && status.ok(); ++i) status = CaptureScratch(stream, fork, input_range);
    BERTH_ASSIGN_OR_RETURN(const GraphHandle graph, sim_->EndCapture(stream.handle()));
    if (status.ok()) {
      graphs_.push_back({graph, user, input_range});
    } else {
      Retry([&] { return sim_->DestroyGraph(graph); });
    }
    return status;
  }

  // Writes a block in a capture. `side` may fork to use it too, and may or may not join again.
  absl::Status CaptureScratch(StreamRef stream, StreamRef side, AddressRange input) {
    CachingAllocator& from = child_ != nullptr && OneIn(2) ? *child_ : memory_->allocator();
    BERTH_ASSIGN_OR_RETURN(Block scratch, from.Allocate(1 + Below(6 * kMiB), stream));
    if (input.Contains(scratch.address())) return absl::InternalError("scratch overlaps the input");
    BERTH_RETURN_IF_ERROR(sim_->Touch(stream.handle(), scratch.range()));
    if (OneIn(2)) return OneIn(2) ? scratch.Reset(stream) : absl::OkStatus();
    BERTH_RETURN_IF_ERROR(OrderOutsideTimeline(stream, side));
    BERTH_RETURN_IF_ERROR(scratch.UseOn(side));
    BERTH_RETURN_IF_ERROR(sim_->Touch(side.handle(), scratch.range(), /*writes=*/false));
    BERTH_RETURN_IF_ERROR(scratch.Reset(side));
    return OneIn(2) ? OrderOutsideTimeline(side, stream) : absl::OkStatus();
  }

  absl::Status LaunchOrDestroyGraph() {
    if (graphs_.empty()) return absl::OkStatus();
    std::swap(graphs_[Below(graphs_.size())], graphs_.back());
    const auto [graph, stream, input] = graphs_.back();
    if (Exists(stream)) BERTH_RETURN_IF_ERROR(sim_->LaunchGraph(RefOf(stream).handle(), graph));
    if (!OneIn(3)) return absl::OkStatus();
    BERTH_RETURN_IF_ERROR(sim_->DestroyGraph(graph));
    graphs_.pop_back();
    return absl::OkStatus();
  }

  absl::Status RecordOrWait(User user) {
    auto& [event, source] = events_[Below(events_.size())];
    if (!source || OneIn(2)) {
      if (!source) {
        BERTH_ASSIGN_OR_RETURN(event, timeline().CreateEvent());
      }
      source = user;
      return timeline().Record(event, RefOf(user));
    }
    if (OneIn(8))
      return OneIn(2) ? timeline().Synchronize(event) : timeline().IsComplete(event).status();
    if (fault_ == Fault::kWaitLearnsTheSendersPresent && Exists(*source)) {
      pretending_ = true;
      timeline().Record(event, RefOf(*source)).IgnoreError();
      pretending_ = false;
    }
    return timeline().Wait(RefOf(user), event);
  }

  // The model is the list of live blocks.
  absl::Status CheckAgainstModel() {
    std::map<DeviceAddress, DeviceAddress> ranges;
    uint64_t in_child = 0, pinned_count = 0;
    for (const TestGraph& graph : graphs_) ranges[graph.input.address] = graph.input.end();
    for (const TestBlock& live : blocks_) {
      if (!sim_->IsBacked(live.block.range())) return absl::InternalError("a block has no memory");
      ranges[live.block.address()] = live.block.range().end();
      in_child += live.from == child_.get();
      pinned_count += live.from->type() == MemoryType::kPinnedHost;
    }
    const auto overlap = [](const auto& low, const auto& high) { return low.second > high.first; };
    if (ranges.size() != blocks_.size() + graphs_.size() ||
        std::ranges::adjacent_find(ranges, overlap) != ranges.end()) {
      return absl::InternalError("blocks overlap");
    }
    uint64_t lent = 0;
    if (child_ != nullptr) {
      BERTH_RETURN_IF_ERROR(child_->CheckInvariants());
      lent = child_->stats().segment.all.current;
    }
    if (memory_->allocator().stats().allocation.all.current !=
        blocks_.size() - in_child - pinned_count + lent) {
      return absl::InternalError("live blocks are miscounted");
    }
    BERTH_RETURN_IF_ERROR(memory_->allocator(MemoryType::kPinnedHost).CheckInvariants());
    return memory_->allocator().CheckInvariants();
  }

  std::mt19937_64 random_;
  const Fault fault_;
  bool pretending_ = false, tolerant_ = false, ample_ = false;
  uint64_t foreign_in_four_ = 0, births_ = 0, errors_survived_ = 0;
  uint64_t unit_bytes_ = kMiB;
  AllocatorConfig config_;
  std::shared_ptr<SimDevice> sim_;
  std::shared_ptr<DeviceMemory> memory_;
  std::shared_ptr<CachingAllocator> child_;
  std::vector<TestStream> streams_;
  std::array<TestEvent, 6> events_;
  std::vector<TestBlock> blocks_;
  std::vector<TestGraph> graphs_;
};

}  // namespace berth

#endif  // BERTH_TESTS_ALLOCATOR_RANDOM_PROGRAM_H_
