#include "berth/model_args/argument_tables.h"

#include <algorithm>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/model_args/refresher.h"

namespace berth {
namespace {

constexpr uint32_t kMaxStagingBuffers = 1024;

absl::StatusOr<RefreshPath> ChoosePath(const Plan& plan, const CustomLayout& custom,
                                       const Device& device, RefreshPath asked) {
  if (asked == RefreshPath::kAutomatic) {
    if (CheckKernelPath(plan, custom, device).ok()) return RefreshPath::kDeviceKernel;
    return custom.rewrites_blocks() ? RefreshPath::kPerTask : RefreshPath::kHostPatch;
  }
  if (asked == RefreshPath::kDeviceKernel) {
    BERTH_RETURN_IF_ERROR(CheckKernelPath(plan, custom, device));
  }
  if (asked == RefreshPath::kHostPatch && custom.rewrites_blocks()) {
    return absl::InvalidArgumentError("a kernel rewrites its own blocks: use the per-task path");
  }
  return asked;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ArgumentTables>> ArgumentTables::Create(
    const Plan& plan, const CustomLayout& custom, Device& device, MemorySource memory,
    RefreshOptions options, Bases& bases) {
  if (options.staging_buffers == 0 || options.staging_buffers > kMaxStagingBuffers) {
    return absl::InvalidArgumentError(
        absl::StrCat("staging_buffers must be from 1 to ", kMaxStagingBuffers));
  }
  BERTH_ASSIGN_OR_RETURN(options.path, ChoosePath(plan, custom, device, options.path));
  auto tables =
      absl::WrapUnique(new ArgumentTables(plan, custom, device, std::move(memory), options.path));
  const Refresher::Setting setting{plan, custom, device, tables->memory_, tables->writer_, options};
  BERTH_ASSIGN_OR_RETURN(tables->refresher_, options.path == RefreshPath::kDeviceKernel
                                                 ? MakeKernelRefresher(setting, bases)
                                                 : MakeHostRefresher(setting, bases));
  return tables;
}

ArgumentTables::ArgumentTables(const Plan& plan, const CustomLayout& custom, Device& device,
                               MemorySource memory, RefreshPath path)
    : plan_(plan),
      custom_(custom),
      device_(device),
      memory_(std::move(memory)),
      path_(path),
      translates_(device.properties().capabilities.translation),
      writer_(plan, custom) {}

ArgumentTables::~ArgumentTables() = default;

inline Policy ArgumentTables::ChoosePolicy(const Bases& bases) const {
  if (writer_.image_bytes() == 0) return Policy::kNone;
  if (!current_) return Policy::kEverything;
  const uint64_t* now = bases.moving().data();
  const uint64_t* sent = refresher_->sent();
  const uint32_t io = plan_.first_io_slot;
  for (uint32_t slot = 1; slot < io; ++slot) {
    if (now[slot] != sent[slot]) return Policy::kFeatureAndIo;
  }
  if (!std::equal(now + io, now + plan_.moving_slots, sent + io)) return Policy::kIo;
  return writer_.host_inputs().empty() ? Policy::kNone : Policy::kHostInput;
}

absl::StatusOr<RefreshReport> ArgumentTables::Refresh(StreamHandle stream, const Bases& bases,
                                                      HostInputs host_inputs, StageTimer& timer) {
  RefreshReport report{.path = path_, .policy = ChoosePolicy(bases)};
  timer.Charge(Stage::kPolicy);

  current_ = false;
  if (report.policy != Policy::kNone) {
    BERTH_RETURN_IF_ERROR(
        refresher_->Refresh({stream, report.policy, bases, host_inputs, timer, report}));
  }
  if (translates_) {
    BERTH_RETURN_IF_ERROR(Translate(stream, report.policy));
    timer.Charge(Stage::kTableUpload);
  }
  current_ = true;
  return report;
}

// The pages behind an input may change while its address does not, so I/O is always translated.
absl::Status ArgumentTables::Translate(StreamHandle stream, Policy policy) {
  for (const TableWriter::Table& table : writer_.tables()) {
    const Plan::Table& layout = plan_.table(table.placement);
    Extent range = layout.Uploads(policy).Cover(layout[Partition::kIo]);
    range = range.Cover(custom_.used(table.placement));
    if (range.empty()) continue;
    BERTH_RETURN_IF_ERROR(device_.Translate(stream, {table.address + range.begin, range.bytes()}));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::span<const ArgumentSpace>> ArgumentTables::Dump(uint32_t task,
                                                                    const Bases& bases) {
  scratch_image_.resize(writer_.image_bytes());
  BERTH_RETURN_IF_ERROR(writer_.WriteTask(task, bases, scratch_image_.data()));
  return writer_.spaces();
}

std::string ArgumentTables::DescribeOwner(Placement placement, uint64_t offset) const {
  for (size_t task = 0; task < plan_.tasks.size(); ++task) {
    for (const Plan::Block& block : plan_.tasks[task].blocks.Of(plan_.blocks)) {
      if (block.placement == placement && offset - block.offset < block.bytes) {
        return absl::StrCat(", in the block of ", plan_.TaskLabel(task));
      }
    }
  }
  return "";
}

absl::Status ArgumentTables::Verify(const Bases& bases, HostInputs host_inputs) {
  scratch_image_.resize(writer_.image_bytes());
  BERTH_RETURN_IF_ERROR(writer_.WriteAll(bases, scratch_image_.data()));
  writer_.WriteHostInputs(host_inputs, scratch_image_.data() + writer_.host_inputs().begin);
  for (const TableWriter::Table& table : writer_.tables()) {
    const Extent partitions = plan_.table(table.placement).Uploads(Policy::kEverything);
    for (const Extent& part : {partitions, custom_.used(table.placement)}) {
      if (part.empty()) continue;
      std::vector<std::byte> actual(part.bytes());
      BERTH_RETURN_IF_ERROR(device_.Read(actual, table.address + part.begin));
      const auto expected = std::span(scratch_image_).subspan(table.image_offset + part.begin);
      const auto wrong = std::ranges::mismatch(actual, expected).in1;
      if (wrong == actual.end()) continue;
      const uint64_t offset = part.begin + (wrong - actual.begin());
      current_ = false;
      return absl::DataLossError(absl::StrCat("the device's ", Name(table.placement),
                                              " table is wrong at byte ", offset,
                                              DescribeOwner(table.placement, offset)));
    }
  }
  return absl::OkStatus();
}

}  // namespace berth
