// The entry points. Each turns C arguments into one call, and its status into the C form.

#include "berth/integrations/c/berth.h"

#include <atomic>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/integrations/c/caller_runtime.h"
#include "berth/integrations/c/out_of_memory.h"
#include "berth/integrations/c/peer_stream_uses.h"
#include "berth/integrations/c/session.h"
#include "berth/runtime/cuda/cuda_device.h"
#include "berth/trace/labels.h"
#include "berth/trace/snapshot_file.h"

namespace berth::c_api {
namespace {

static_assert(BERTH_LIFETIME_SHORT == std::to_underlying(Lifetime::kShort) &&
              BERTH_LIFETIME_LONG == std::to_underlying(Lifetime::kLong));
static_assert(BERTH_PHASE_FORWARD == std::to_underlying(Phase::kForward) &&
              BERTH_PHASE_BACKWARD == std::to_underlying(Phase::kBackward) &&
              BERTH_PHASE_OPTIMIZER == std::to_underlying(Phase::kOptimizer) &&
              BERTH_PHASE_PINNED == std::to_underlying(Phase::kPinned));

// Plain data, since destructors may call in after the thread's other variables are gone.
thread_local constinit char last_error[4096] = {};
thread_local constinit Lifetime thread_hint = Lifetime::kUnknown;
// Reading a thread-local of a shared library is a call, which most programs can be spared.
std::atomic<bool> hints_in_use = false;

[[gnu::noinline]] berth_status NoteFailure(const absl::Status& status) {
  last_error[status.message().copy(last_error, sizeof last_error - 1)] = '\0';
  switch (status.code()) {
    case absl::StatusCode::kResourceExhausted:
      return BERTH_OUT_OF_MEMORY;
    case absl::StatusCode::kInvalidArgument:
      return BERTH_INVALID_ARGUMENT;
    case absl::StatusCode::kNotFound:
      return BERTH_NOT_FOUND;
    case absl::StatusCode::kUnavailable:
      return BERTH_UNAVAILABLE;
    default:
      return BERTH_FAILED;
  }
}

berth_status Report(const absl::Status& status) {
  return status.ok() ? BERTH_OK : NoteFailure(status);
}

[[noreturn]] void Throw(const absl::Status& status) {
  if (NoteFailure(status) != BERTH_OUT_OF_MEMORY) {
    ThrowToCaller(std::runtime_error(absl::StrCat("berth: ", status.message())));
  }
  // Training libraries look for "CUDA out of memory." before they retry with a smaller batch.
  const std::string backend = absl::AsciiStrToUpper(Session::Get().Describe()->backend);
  ThrowOutOfMemory(absl::StrCat(backend, " out of memory. berth: ", status.message()));
}

absl::Status NotNull(const void* argument, std::string_view name) {
  if (argument != nullptr) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(name, " is null"));
}

template <class Body>
absl::Status OnDevice(int ordinal, Body body) {
  BERTH_ASSIGN_OR_RETURN(OpenedDevice * device, Session::Get().Open(ordinal));
  if constexpr (std::is_void_v<decltype(body(*device))>) {
    body(*device);
    return absl::OkStatus();
  } else {
    return body(*device);
  }
}

template <class Body>
absl::Status OnOwner(void* pointer, Body body) {
  if (OpenedDevice* device = Session::Get().FindOwner(AddressOf(pointer))) return body(*device);
  return absl::NotFoundError(
      absl::StrCat("0x", absl::Hex(Bits(AddressOf(pointer))), " is not a live allocation"));
}

template <class Body>
[[gnu::noinline]] auto OnStreamSlowly(int ordinal, void* stream, Body body)
    -> std::invoke_result_t<Body, CachingAllocator&, StreamRef> {
  OpenedDevice* device = Session::Find(ordinal);
  if (device == nullptr) {
    BERTH_ASSIGN_OR_RETURN(device, Session::Get().Open(ordinal));
  }
  BERTH_ASSIGN_OR_RETURN(const StreamRef resolved, device->StreamFor(stream));
  return body(device->allocator(), resolved);
}

template <class Body>
auto OnStream(int ordinal, void* stream, Body body) {
  if (const OpenedDevice* device = Session::Find(ordinal)) [[likely]] {
    if (const std::optional<StreamRef> direct = device->DirectStream(stream)) [[likely]] {
      return body(device->allocator(), *direct);
    }
  }
  return OnStreamSlowly(ordinal, stream, body);
}

inline absl::StatusOr<DeviceAddress> Allocate(size_t bytes, int ordinal, void* stream,
                                              ReusePolicy reuse_policy) {
  return OnStream(ordinal, stream, [=](CachingAllocator& allocator, StreamRef resolved) {
    const bool hinted = hints_in_use.load(std::memory_order_relaxed);
    return allocator.AllocateRaw(bytes, StreamRef::Foreign(resolved.handle(), reuse_policy),
                                 hinted ? thread_hint : Lifetime::kUnknown);
  });
}

inline absl::Status Free(void* pointer, int ordinal, void* stream) {
  if (pointer == nullptr) return absl::OkStatus();
  return OnStream(ordinal, stream, [pointer](CachingAllocator& allocator, StreamRef resolved) {
    if (PeerStreamUses::IsActive()) [[unlikely]] {
      if (auto status = PeerStreamUses::Get().Free(AddressOf(pointer), resolved)) return *status;
    }
    return allocator.FreeRaw(AddressOf(pointer), resolved);
  });
}

// PyTorch passes the allocation's stream, which the allocator knows already, and which may have
// been destroyed.
inline absl::Status FreeWithoutStream(void* pointer, int ordinal) {
  if (pointer == nullptr) return absl::OkStatus();
  if (PeerStreamUses::IsActive()) [[unlikely]] {
    if (auto status = PeerStreamUses::Get().Free(AddressOf(pointer), std::nullopt)) return *status;
  }
  const auto free = [&](OpenedDevice& device) {
    return device.allocator().FreeRaw(AddressOf(pointer));
  };
  OpenedDevice* const device = Session::Find(ordinal);
  return device != nullptr ? free(*device) : OnDevice(ordinal, free);
}

absl::Status UseOnStream(OpenedDevice& owner, void* pointer, void* stream) {
  BERTH_ASSIGN_OR_RETURN(const StreamRef resolved, owner.StreamFor(stream));
  return owner.allocator().RecordStream(AddressOf(pointer), resolved);
}

// PyTorch's hook accepts any GPU's stream, and does not say which GPU that is.
absl::Status UseOnStreamOfAnyDevice(OpenedDevice& owner, void* pointer, void* stream) {
  const absl::Status status = UseOnStream(owner, pointer, stream);
  Session& session = Session::Get();
  Device& device = owner.allocator().device();
  const StreamHandle handle{Bits(AddressOf(stream))};
  const bool is_ambiguous =
      status.ok() && IsCudaDefaultStream(handle) && session.has_several_devices();
  if (!is_ambiguous && !absl::IsInvalidArgument(status)) return status;
  const absl::StatusOr<int> ordinal = GetCudaStreamOrdinal(device, handle);
  if (!ordinal.ok()) return status;

  std::vector<OpenedDevice*> peers;
  if (is_ambiguous) {
    BERTH_ASSIGN_OR_RETURN(peers, session.AllOpen());
  } else {
    BERTH_ASSIGN_OR_RETURN(peers.emplace_back(), session.Open(*ordinal));
  }
  std::erase(peers, &owner);
  for (OpenedDevice* peer : peers) {
    BERTH_RETURN_IF_ERROR(PeerStreamUses::Get().Add(owner.allocator(), AddressOf(pointer),
                                                    peer->allocator().device(), handle));
  }
  return peers.empty() ? status : absl::OkStatus();
}

absl::Status WriteEverySnapshot(const char* path) {
  BERTH_RETURN_IF_ERROR(NotNull(path, "the path"));
  BERTH_ASSIGN_OR_RETURN(const std::vector<OpenedDevice*> devices, Session::Get().AllOpen());
  std::vector<MemorySnapshot> snapshots;
  for (OpenedDevice* device : devices) snapshots.push_back(device->Snapshot());
  return WriteSnapshot(path, snapshots);
}

}  // namespace

extern "C" {

const char* berth_last_error() { return last_error; }

berth_status berth_configure(const char* settings) {
  if (settings == nullptr) return Report(NotNull(settings, "the settings string"));
  return Report(Session::Get().Configure(settings));
}

berth_status berth_describe(const char** backend, const char** variable) {
  const absl::StatusOr<Session::Description> description = Session::Get().Describe();
  if (description.ok() && backend != nullptr) *backend = description->backend;
  if (description.ok() && variable != nullptr) *variable = description->variable;
  return Report(description.status());
}

berth_status berth_allocate(void** pointer, size_t bytes, int device, void* stream) {
  if (pointer == nullptr) return Report(NotNull(pointer, "the place for the pointer"));
  const absl::StatusOr<DeviceAddress> address =
      Allocate(bytes, device, stream, ReusePolicy::kStreamOrdered);
  *pointer = address.ok() ? PointerTo(*address) : nullptr;
  return Report(address.status());
}

berth_status berth_deallocate(void* pointer, int device, void* stream) {
  return Report(Free(pointer, device, stream));
}

berth_status berth_use_on_stream(void* pointer, void* stream) {
  return Report(
      OnOwner(pointer, [&](OpenedDevice& owner) { return UseOnStream(owner, pointer, stream); }));
}

berth_status berth_trim(int ordinal, uint64_t* released) {
  return Report(OnDevice(ordinal, [&](OpenedDevice& device) {
    const absl::StatusOr<uint64_t> bytes = device.allocator().Trim();
    if (released != nullptr) *released = bytes.value_or(0);
    return bytes.status();
  }));
}

berth_status berth_set_limit(int ordinal, uint64_t bytes) {
  return Report(
      OnDevice(ordinal, [&](OpenedDevice& device) { return device.allocator().SetLimit(bytes); }));
}

berth_status berth_mark(int ordinal, berth_phase phase) {
  if (static_cast<unsigned>(phase) > BERTH_PHASE_PINNED) {
    return Report(absl::InvalidArgumentError("no such phase"));
  }
  return Report(OnDevice(
      ordinal, [&](OpenedDevice& device) { device.allocator().Mark(static_cast<Phase>(phase)); }));
}

berth_lifetime berth_set_lifetime(berth_lifetime hint) {
  hints_in_use.store(true, std::memory_order_relaxed);
  const bool valid = static_cast<unsigned>(hint) <= BERTH_LIFETIME_LONG;
  return static_cast<berth_lifetime>(
      std::exchange(thread_hint, valid ? static_cast<Lifetime>(hint) : Lifetime::kUnknown));
}

void berth_set_label(const char* label) { SetAllocationLabel(label != nullptr ? label : ""); }

berth_status berth_begin_graph_pool(int ordinal, uint64_t first, uint64_t second) {
  return Report(OnDevice(
      ordinal, [&](OpenedDevice& device) { return device.graph_pools().Begin(first, second); }));
}

berth_status berth_end_graph_pool(int ordinal, uint64_t first, uint64_t second) {
  return Report(OnDevice(
      ordinal, [&](OpenedDevice& device) { return device.graph_pools().End(first, second); }));
}

berth_status berth_assume_graph_pools() { return Report(Session::Get().AssumeCapturesAnnounced()); }

berth_status berth_statistic(int ordinal, const char* name, uint64_t* value) {
  return Report(OnDevice(ordinal, [&](OpenedDevice& device) {
    BERTH_RETURN_IF_ERROR(NotNull(name, "the name"));
    BERTH_RETURN_IF_ERROR(NotNull(value, "the place for the value"));
    const std::string_view wanted = name;
    const bool walks = wanted.starts_with("inactive_split") || wanted == "pending_bytes";
    const CachingAllocator& allocator = device.allocator();
    for (const auto& [known, figure] :
         Flatten(walks ? allocator.stats() : allocator.quick_stats())) {
      if (known != wanted) continue;
      *value = figure;
      return absl::OkStatus();
    }
    return absl::NotFoundError(absl::StrCat("no statistic is called '", name, "'"));
  }));
}

const char* berth_statistic_name(size_t index) {
  static const auto& statistics = *new auto(Flatten(AllocatorStats()));
  return index < statistics.size() ? statistics[index].first.c_str() : nullptr;
}

berth_status berth_statistics(int ordinal, uint64_t* values, size_t count) {
  return Report(OnDevice(ordinal, [&](OpenedDevice& device) {
    BERTH_RETURN_IF_ERROR(NotNull(values, "the place for the values"));
    const auto statistics = Flatten(device.allocator().stats());
    for (size_t index = 0; index < count; ++index) {
      values[index] = index < statistics.size() ? statistics[index].second : 0;
    }
    return absl::OkStatus();
  }));
}

berth_status berth_reset_peak_statistics(int ordinal) {
  return Report(
      OnDevice(ordinal, [](OpenedDevice& device) { device.allocator().ResetPeakStats(); }));
}

berth_status berth_reset_accumulated_statistics(int ordinal) {
  return Report(
      OnDevice(ordinal, [](OpenedDevice& device) { device.allocator().ResetAccumulatedStats(); }));
}

berth_status berth_write_snapshot(const char* path) { return Report(WriteEverySnapshot(path)); }

berth_status berth_record_history(int ordinal, size_t max_events) {
  return Report(
      OnDevice(ordinal, [&](OpenedDevice& device) { return device.RecordHistory(max_events); }));
}

berth_status berth_stop_history(int ordinal) {
  return Report(OnDevice(ordinal, [](OpenedDevice& device) { device.StopHistory(); }));
}

berth_status berth_record_trace(int ordinal, const char* path) {
  if (path == nullptr) return Report(NotNull(path, "the path"));
  return Report(OnDevice(ordinal, [&](OpenedDevice& device) { return device.RecordTrace(path); }));
}

berth_status berth_stop_trace(int ordinal) {
  return Report(OnDevice(ordinal, [](OpenedDevice& device) { return device.StopTrace(); }));
}

void* berth_malloc(size_t bytes, int device, void* stream) {
  const absl::StatusOr<DeviceAddress> address =
      Allocate(bytes, device, stream, ReusePolicy::kPyTorch);
  if (!address.ok()) [[unlikely]] {
    Throw(address.status());
  }
  return PointerTo(*address);
}

void berth_free(void* pointer, size_t, int device, void*) {
  if (Report(FreeWithoutStream(pointer, device)) != BERTH_OK) [[unlikely]] {
    // std::println throws if the write fails, and this function must not throw.
    std::fputs(absl::StrCat("berth_free: ", berth_last_error(), "\n").c_str(), stderr);
  }
}

void berth_record_stream(void* pointer, void* stream) {
  const absl::Status status = OnOwner(
      pointer, [&](OpenedDevice& owner) { return UseOnStreamOfAnyDevice(owner, pointer, stream); });
  if (!status.ok() && !absl::IsNotFound(status)) Throw(status);
}

void berth_empty_cache() {
  const absl::StatusOr<std::vector<OpenedDevice*>> devices = Session::Get().AllOpen();
  if (!devices.ok()) Throw(devices.status());
  if (const auto status = PeerStreamUses::Get().RetryDeferredFrees(); !status.ok()) Throw(status);
  for (OpenedDevice* device : *devices) {
    if (const auto released = device->allocator().Trim(); !released.ok()) Throw(released.status());
  }
}

void berth_set_memory_fraction(double fraction, int ordinal) {
  const absl::Status status = OnDevice(ordinal, [&](OpenedDevice& device) {
    AllocatorConfig config = device.allocator().config();
    config.memory_fraction = fraction;
    return device.allocator().Configure(config);
  });
  if (!status.ok()) Throw(status);
}

void* berth_base_allocation(void* pointer, size_t* bytes) {
  AddressRange base;
  const absl::Status status = OnOwner(pointer, [&](OpenedDevice& device) {
    BERTH_ASSIGN_OR_RETURN(base, device.allocator().BaseAllocation(AddressOf(pointer)));
    return absl::OkStatus();
  });
  if (!status.ok()) Throw(status);
  if (bytes != nullptr) *bytes = base.bytes;
  return PointerTo(base.address);
}

}  // extern "C"
}  // namespace berth::c_api
