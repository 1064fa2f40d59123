// The device-kernel path. The table's constant bytes are written once. A refresh sends only the
// bases and the host inputs: inline with the launch if they fit, else in one transfer to the
// host-input partition and a base array that follows it.

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"
#include "berth/model_args/refresher.h"
#include "berth/model_args/staging_ring.h"

namespace berth {
namespace {

constexpr uint32_t kWordBytes = 8;
constexpr uint32_t kHalfBytes = 4;

// Describes each word that holds part of a moving site, in order. Any other half of such a word
// keeps its content from `table`, as an offset from base zero.
std::vector<RefreshWord> DescribeWords(const Plan& plan, std::span<const std::byte> table) {
  std::vector<RefreshWord> words;
  const auto set_half = [&](uint32_t position, const Plan::Site& site, bool upper) {
    const uint32_t index = position / kWordBytes;
    if (words.empty() || words.back().word != index) {
      uint64_t content = 0;
      std::memcpy(&content, &table[uint64_t{index} * kWordBytes], kWordBytes);
      words.push_back({.low_offset = content, .high_offset = content, .word = index});
    }
    RefreshWord& word = words.back();
    const bool high = position % kWordBytes != 0;
    (high ? word.high_base : word.low_base) = plan[site.allocation].slot;
    (high ? word.high_offset : word.low_offset) = site.offset;
    const uint32_t bit = high ? 2 : 1;
    word.halves = upper ? word.halves | bit : word.halves & ~bit;
  };
  plan.ForEachMovingSite(Placement::kHbm, [&](const Plan::Site& site, uint32_t position) {
    set_half(position, site, site.format == SiteFormat::kHigh32);
    if (site.format == SiteFormat::kFull) set_half(position + kHalfBytes, site, true);
  });
  return words;
}

class KernelRefresher final : public Refresher {
 public:
  explicit KernelRefresher(const Setting& setting)
      : setting_(setting),
        table_(setting.writer.table(Placement::kHbm)),
        host_inputs_(setting.writer.host_inputs()),
        base_bytes_(RoundUp(setting.plan.moving_slots * sizeof(uint64_t), kTablePadding)),
        inline_(base_bytes_ + host_inputs_.bytes() <=
                setting.device.properties().max_inline_refresh_bytes),
        payload_(inline_ ? host_inputs_.bytes() : 0),
        ring_(setting.device, setting.memory, table_.bytes - host_inputs_.begin + base_bytes_,
              setting.options.staging_buffers) {}

  absl::Status Initialize(Bases& bases) {
    BERTH_RETURN_IF_ERROR(AllocateTables(setting_, inline_ ? 0 : base_bytes_, bases));
    std::vector<std::byte> image(table_.bytes);
    BERTH_RETURN_IF_ERROR(setting_.writer.WriteAll(bases, image.data()));
    BERTH_RETURN_IF_ERROR(setting_.device.Write(table_.address, image));

    const std::vector<RefreshWord> words = DescribeWords(setting_.plan, image);
    if (words.empty()) return absl::OkStatus();
    const uint64_t io_begin = setting_.plan.table(Placement::kHbm)[Partition::kIo].begin;
    word_count_ = words.size();
    first_io_word_ =
        std::ranges::lower_bound(words, io_begin / kWordBytes, {}, &RefreshWord::word) -
        words.begin();
    setting_.plan.ForEachMovingSite(Placement::kHbm, [&](const Plan::Site&, uint32_t position) {
      ++(position < io_begin ? feature_sites_ : io_sites_);
    });
    const auto bytes = std::as_bytes(std::span(words));
    BERTH_ASSIGN_OR_RETURN(words_, setting_.memory(MemoryType::kHbm, bytes.size()));
    return setting_.device.Write(words_, bytes);
  }

  absl::Status Refresh(const Job& job) override {
    last_bases_.assign_range(job.bases.moving());
    set_sent(last_bases_.data());
    const uint64_t first_word = job.policy == Policy::kHostInput ? word_count_
                                : job.policy == Policy::kIo      ? first_io_word_
                                                                 : 0;
    RefreshLaunch launch{.table = table_.address,
                         .words = words_ + first_word * sizeof(RefreshWord),
                         .word_count = word_count_ - first_word,
                         .base_count = setting_.plan.moving_slots,
                         .table_bytes = table_.bytes};
    if (launch.word_count == 0 && host_inputs_.empty()) return absl::OkStatus();
    if (launch.word_count != 0) {
      job.report.sites_patched = io_sites_ + (job.policy == Policy::kIo ? 0 : feature_sites_);
    }
    if (inline_) {
      setting_.writer.WriteHostInputs(job.host_inputs, payload_.data());
      launch.inline_bases = job.bases.moving();
      launch.payload = payload_;
      launch.payload_to = table_.address + host_inputs_.begin;
      job.report.uploaded_bytes = launch.inline_bases.size_bytes() + payload_.size();
    } else {
      BERTH_RETURN_IF_ERROR(UploadBases(job, /*with_bases=*/launch.word_count != 0));
      launch.bases = table_.address + table_.bytes;
    }
    job.timer.Charge(Stage::kBaseUpload);
    if (!inline_ && launch.word_count == 0) return absl::OkStatus();
    ++job.report.launches;
    absl::Status status = setting_.device.LaunchRefresh(job.stream, launch);
    job.timer.Charge(Stage::kLaunch);
    return status;
  }

 private:
  absl::Status UploadBases(const Job& job, bool with_bases) {
    BERTH_ASSIGN_OR_RETURN(const StagingRing::Buffer buffer, ring_.Acquire());
    const uint64_t bases_at = table_.bytes - host_inputs_.begin;
    const uint64_t bytes = bases_at + (with_bases ? base_bytes_ : 0);
    std::fill_n(buffer.bytes, bytes, std::byte{0});
    setting_.writer.WriteHostInputs(job.host_inputs, buffer.bytes);
    if (with_bases) std::ranges::copy(std::as_bytes(job.bases.moving()), buffer.bytes + bases_at);
    absl::Status status =
        Upload(setting_.device, job, table_.address + host_inputs_.begin, buffer.bytes, bytes);
    status.Update(ring_.Submit(job.stream));
    return status;
  }

  const Setting setting_;
  const TableWriter::Table& table_;
  const Extent host_inputs_;
  const uint64_t base_bytes_;
  const bool inline_;
  std::vector<std::byte> payload_;
  WordArray last_bases_;
  StagingRing ring_;
  DeviceAddress words_{};
  uint64_t word_count_ = 0;
  uint64_t first_io_word_ = 0;
  uint64_t feature_sites_ = 0;  // In the feature partition.
  uint64_t io_sites_ = 0;
};

}  // namespace

absl::Status CheckKernelPath(const Plan& plan, const CustomLayout& custom, const Device& device) {
  const auto refuse = [](std::string_view why) {
    return absl::InvalidArgumentError(
        std::string("the device kernel cannot refresh this model: ").append(why));
  };
  if (!device.properties().capabilities.refresh_kernel) return refuse("the device has none");
  const Plan::Table& table = plan.table(Placement::kHbm);
  if (!custom.empty() || !table.reserve.empty()) return refuse("a kernel writes its own arguments");
  if (table.bytes() == 0) return refuse("it has no HBM table");
  if (table.bytes() != plan.args_bytes()) return refuse("it has a table outside HBM");
  bool aligned = true;
  plan.ForEachMovingSite(Placement::kHbm, [&](const Plan::Site&, uint32_t position) {
    aligned &= position % kHalfBytes == 0;
  });
  return aligned ? absl::OkStatus() : refuse("a site is not 4-byte aligned");
}

absl::StatusOr<std::unique_ptr<Refresher>> MakeKernelRefresher(const Refresher::Setting& setting,
                                                               Bases& bases) {
  auto refresher = std::make_unique<KernelRefresher>(setting);
  BERTH_RETURN_IF_ERROR(refresher->Initialize(bases));
  return refresher;
}

}  // namespace berth
