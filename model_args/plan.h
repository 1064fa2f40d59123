// What planning makes of a compiled model: plain data, checked and the same for every context.

#ifndef BERTH_MODEL_ARGS_PLAN_H_
#define BERTH_MODEL_ARGS_PLAN_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/runtime/types.h"

namespace berth {
namespace proto {
class CompiledModel;
}  // namespace proto

// An index into Plan::allocations.
enum class AllocationId : uint32_t {};
constexpr uint32_t Index(AllocationId id) { return std::to_underlying(id); }

enum class AllocationKind : uint8_t {
  // As in model.proto.
  kFeature,
  kFixedFeature,
  kPersistent,
  kWeights,
  kBound,
  kRunTime,
  // Added by planning.
  kSlicedOutput,
  kHostInput,     // A bound allocation that lives in the HBM table.
  kFixedStorage,  // For operands that cannot be refreshed.
  kDimension,     // No memory: its base is the dimension's value.
};

enum class Placement : uint8_t { kHbm, kTaskScheduler, kHostSvm, kByValue };
inline constexpr int kTableCount = 3;  // Each placement before kByValue has a table.

inline constexpr uint64_t kTableAlignment = 64;  // Of partitions, and of copies into a table.
inline constexpr uint64_t kTablePadding = 32;    // The narrowest read that a device may make.
inline constexpr uint64_t kMaxTableBytes = uint64_t{1} << 30;

// The parts of a table, in order: the later, the more often it changes.
enum class Partition : uint8_t { kConstant, kFeature, kIo, kHostInput };
inline constexpr int kPartitionCount = 4;

// What a run may have to upload: a suffix of each table, one partition longer at each step.
enum class Policy : uint8_t { kNone, kHostInput, kIo, kFeatureAndIo, kEverything };
inline constexpr int kPolicyCount = 5;

enum class OperandRole : uint8_t { kInput, kOutput, kWorkspace };
enum class SiteFormat : uint8_t { kFull, kLow32, kHigh32 };
enum class TaskKind : uint8_t { kLaunch, kCopy, kRecord, kWait };

constexpr uint32_t SiteBytes(SiteFormat format) { return format == SiteFormat::kFull ? 8 : 4; }

std::string_view Name(AllocationKind kind);
std::string_view Name(Placement placement);
std::string_view Name(Partition partition);
std::string_view Name(Policy policy);

// The earliest partition in which a task that holds such an address may sit.
constexpr Partition PartitionOf(AllocationKind kind) {
  switch (kind) {
    case AllocationKind::kFeature:
      return Partition::kFeature;
    case AllocationKind::kBound:
    case AllocationKind::kRunTime:
    case AllocationKind::kSlicedOutput:
    case AllocationKind::kDimension:
      return Partition::kIo;
    default:
      return Partition::kConstant;
  }
}
constexpr bool Moves(AllocationKind kind) { return PartitionOf(kind) != Partition::kConstant; }

// Bytes [begin, end) of a table.
struct Extent {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t bytes() const { return end - begin; }
  bool empty() const { return begin == end; }
  // The smallest extent that covers both.
  Extent Cover(Extent other) const {
    if (empty() || other.empty()) return empty() ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  friend bool operator==(const Extent&, const Extent&) = default;
};

// Consecutive elements of one of the plan's arrays.
struct Slice {
  uint32_t first = 0;
  uint32_t count = 0;

  template <class Array>
  auto Of(Array& array) const {
    return std::span(array.data() + first, count);
  }
};

struct Plan {
  struct Allocation {
    std::string name;
    AllocationKind kind{};
    MemoryType memory_type{};
    bool written = false;  // By a task, or by the copy of an input.
    uint64_t bytes = 0;
    std::vector<AllocationId> scaled_by;  // Dimensions.
    uint32_t hits = 0;                    // How many operands and sites depend on it.
    uint32_t slot = 0;                    // Its place among the bases. See Bases.
    uint64_t table_offset = 0;            // Of a host input, in the HBM table.
  };

  struct Dimension {
    AllocationId allocation{};
    uint64_t max = 0;
  };

  struct Region {
    AllocationId allocation{};
    uint64_t offset = 0;
    uint64_t bytes = 0;

    uint64_t end() const { return offset + bytes; }
  };

  struct Tensor {
    std::string name;
    Region region;
    int element_type = 0;  // A proto::ElementType.
    std::vector<int64_t> shape;
    uint32_t alignment = 1;
    bool zero_copy = false;  // The bound buffer is the region's allocation.
    bool frozen = false;
    bool host = false;
    bool reference = false;
  };

  struct Operand {
    Region region;
    OperandRole role{};
    bool fixed = false;
    bool unremappable = false;
  };

  // Holds the allocation's base plus `offset`.
  struct Site {
    uint64_t offset = 0;
    AllocationId allocation{};
    uint32_t position = 0;  // In its block.
    uint32_t operand = 0;   // Among its task's. Unused for a dimension.
    SiteFormat format{};
  };

  struct Block {
    Placement placement{};
    uint32_t offset = 0;  // In its table.
    uint32_t bytes = 0;
    Slice content;  // Of `contents`. Zeros follow it.
    Slice sites;    // By position.
  };

  struct Task {
    std::string name;
    TaskKind kind{};
    Partition partition{};
    bool copies = false;
    uint8_t reserves = 0;  // One bit for each table in which it reserves room.
    uint32_t stream = 0;
    uint32_t event = 0;  // Of a record or a wait. Renumbered to be below event_count.
    std::optional<AllocationId> cause;  // What put it in that partition, unless that is kConstant.
    Slice operands;
    Slice blocks;
  };

  struct Table {
    std::array<Extent, kPartitionCount> partitions;  // With their padding.
    Extent reserve;                                  // For custom operators.

    uint64_t bytes() const { return reserve.end; }
    const Extent& operator[](Partition which) const {
      return partitions[std::to_underlying(which)];
    }
    // The most that the policy uploads, custom operators aside.
    Extent Uploads(Policy policy) const;
  };

  const Allocation& operator[](AllocationId id) const { return allocations[Index(id)]; }
  const Table& table(Placement placement) const { return tables[std::to_underlying(placement)]; }
  bool CoversAllocation(const Region& region) const {
    return region.offset == 0 && region.bytes == (*this)[region.allocation].bytes;
  }
  // Calls `visit(site, position)` for each site of a table whose base can move, by position.
  template <class Visitor>
  void ForEachMovingSite(Placement placement, Visitor visit) const {
    for (const Partition partition : {Partition::kFeature, Partition::kIo}) {
      for (const Task& task : tasks) {
        if (task.partition != partition) continue;
        for (const Block& block : task.blocks.Of(blocks)) {
          if (block.placement != placement) continue;
          for (const Site& site : block.sites.Of(sites)) {
            if (Moves((*this)[site.allocation].kind)) visit(site, block.offset + site.position);
          }
        }
      }
    }
  }
  uint64_t BytesOf(AllocationKind kind) const;
  uint64_t feature_bytes() const;  // Movable and fixed.
  uint64_t args_bytes() const;     // All tables.
  // "task 3 'conv1'", for messages.
  std::string TaskLabel(size_t task) const;
  // Why the task sits in its partition: "holds an address in bound 'x'".
  std::string ExplainPartition(size_t task) const;

  std::string name;
  std::vector<Allocation> allocations;  // The message's, in order, then those that planning added.
  std::vector<Dimension> dimensions;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<Task> tasks;  // The message's, in order.
  std::vector<Operand> operands;
  std::vector<Block> blocks;
  std::vector<Site> sites;
  std::vector<std::byte> contents;
  std::array<Table, kTableCount> tables;
  uint32_t stream_count = 1;
  uint32_t event_count = 0;
  // Slot 0 is always zero. Movable feature memory follows, then the other bases that a table must
  // follow, then from `moving_slots` on all the rest.
  uint32_t first_io_slot = 1;
  uint32_t moving_slots = 1;
};

// Needs no device, kernel or weights file. Any fault is InvalidArgument and names its place.
absl::StatusOr<Plan> MakePlan(const proto::CompiledModel& model);

}  // namespace berth

#endif  // BERTH_MODEL_ARGS_PLAN_H_
