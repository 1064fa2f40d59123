// The per-task and host-patch paths.
//
// There is no master copy of the tables. Each staging buffer is a whole image that remembers the
// bases it was written with, so a refresh patches one in place and never copies it on the host.

#include <algorithm>
#include <utility>
#include <vector>

#include "berth/base/bytes.h"
#include "berth/base/status_macros.h"
#include "berth/model_args/affected_tasks.h"
#include "berth/model_args/refresher.h"
#include "berth/model_args/site_patcher.h"
#include "berth/model_args/staging_ring.h"

namespace berth {
namespace {

// Scattering costs a launch, so it must save at least this much, and three bytes in four.
constexpr uint64_t kMinScatterSaving = kKiB;
constexpr uint64_t kScatterFraction = 4;
// A bulk copy moves this many words in the time of one indexed store.
constexpr uint64_t kBulkCopySpeedup = 8;

uint64_t ScatterListBytes(const Refresher::Setting& setting) {
  const uint64_t table_bytes = setting.writer.table(Placement::kHbm).bytes;
  const bool scatters = setting.device.properties().capabilities.scatter_kernel &&
                        setting.options.path == RefreshPath::kHostPatch &&
                        table_bytes > kMinScatterSaving;
  return scatters ? RoundUp(table_bytes / kScatterFraction, kTableAlignment) : 0;
}

Extent Aligned(Extent extent) {
  if (extent.empty()) return {};
  return {RoundDown(extent.begin, kTableAlignment), RoundUp(extent.end, kTableAlignment)};
}

class HostRefresher final : public Refresher {
 public:
  explicit HostRefresher(const Setting& setting)
      : setting_(setting),
        per_task_(setting.options.path == RefreshPath::kPerTask),
        scatter_list_bytes_(ScatterListBytes(setting)),
        rewritten_(setting.plan,
                   [&](uint32_t task) { return per_task_ || setting.custom.Find(task); }),
        ring_(setting.device, setting.memory, setting.writer.image_bytes() + scatter_list_bytes_,
              setting.options.staging_buffers),
        image_bases_(setting.options.staging_buffers) {
    for (const TableWriter::Table& table : setting.writer.tables()) {
      if (table.bytes == 0) continue;
      tables_.push_back(
          {table, SitePatcher(setting.plan, table.placement),
           Aligned(setting.custom.used(table.placement)),
           table.placement == Placement::kHbm ? setting.writer.host_inputs() : Extent{}});
    }
  }

  absl::Status Refresh(const Job& job) override {
    BERTH_ASSIGN_OR_RETURN(const StagingRing::Buffer image, ring_.Acquire());
    const uint32_t sent_image = std::exchange(last_image_, image.index);
    BERTH_RETURN_IF_ERROR(UpdateImage(job, image));
    set_sent(image_bases_[image.index].data());
    job.timer.Charge(Stage::kHostPatch);

    absl::Status status;
    for (Table& table : tables_) {
      // The damage so far is what this image lacked. What the device lacks may differ.
      if (sent_image != image.index && job.policy != Policy::kEverything) {
        table.patcher.Compare(image_bases_[sent_image], job.bases.moving());
      }
      status = Send(job, table, image.bytes);
      if (!status.ok()) break;
    }
    status.Update(ring_.Submit(job.stream));
    job.timer.Charge(Stage::kTableUpload);
    return status;
  }

 private:
  struct Table {
    const TableWriter::Table& place;
    SitePatcher patcher;
    Extent custom;
    Extent host_inputs;
  };

  absl::Status UpdateImage(const Job& job, const StagingRing::Buffer& image) {
    WordArray& written = image_bases_[image.index];
    absl::Status status = written.empty() ? WriteImage(job.bases, written, image.bytes)
                                          : PatchImage(job.bases, written, image.bytes);
    if (!status.ok()) written.clear();
    if (!job.host_inputs.empty()) {
      setting_.writer.WriteHostInputs(job.host_inputs,
                                      image.bytes + setting_.writer.host_inputs().begin);
    }
    return status;
  }

  absl::Status WriteImage(const Bases& bases, WordArray& written, std::byte* image) {
    written.assign_range(bases.moving());
    return setting_.writer.WriteAll(bases, image);
  }

  absl::Status PatchImage(const Bases& bases, WordArray& written, std::byte* image) {
    const std::span<const uint64_t> wanted = bases.moving();
    for (Table& table : tables_) {
      table.patcher.Compare(written, wanted);
      if (!per_task_) table.patcher.Patch(wanted, image + table.place.image_offset);
    }
    if (!rewritten_.empty()) {
      for (const uint32_t task : rewritten_.Between(written, wanted)) {
        BERTH_RETURN_IF_ERROR(setting_.writer.WriteTask(task, bases, image));
      }
    }
    const std::span<const uint64_t> moved = tables_.front().patcher.moved();
    if (moved.size() > kBulkCopySpeedup && moved.size() * kBulkCopySpeedup > wanted.size()) {
      std::ranges::copy(wanted, written.begin());
    } else {
      for (const uint64_t slot : moved) written[slot] = wanted[slot];
    }
    return absl::OkStatus();
  }

  absl::Status Send(const Job& job, const Table& table, std::byte* image) {
    const SitePatcher::Damage& damage = table.patcher.damage();
    job.report.sites_patched +=
        job.policy == Policy::kEverything ? table.patcher.site_count() : damage.sites;
    const Extent custom = job.policy >= Policy::kIo ? table.custom : Extent{};
    const Extent changed = per_task_ || job.policy == Policy::kEverything
                               ? setting_.plan.table(table.place.placement).Uploads(job.policy)
                               : damage.extent.Cover(Aligned(table.host_inputs));
    const Extent range = changed.Cover(custom);
    if (range.empty()) return absl::OkStatus();

    if (table.place.placement == Placement::kHbm && scatter_list_bytes_ != 0 &&
        job.policy != Policy::kEverything) {
      const uint64_t words = damage.sites * table.patcher.max_words_per_site() +
                             (table.host_inputs.bytes() + custom.bytes()) / sizeof(uint64_t);
      const uint64_t bytes = words * sizeof(ScatterWord);
      if (bytes * kScatterFraction <= range.bytes() && bytes + kMinScatterSaving <= range.bytes()) {
        return Scatter(job, table, custom, image);
      }
    }
    return Upload(setting_.device, job, table.place.address + range.begin,
                  image + table.place.image_offset + range.begin, range.bytes());
  }

  // The HBM table starts the image. The list follows the image on the host, and the table on the
  // device.
  absl::Status Scatter(const Job& job, const Table& table, Extent custom, std::byte* image) {
    auto* const list = reinterpret_cast<ScatterWord*>(image + setting_.writer.image_bytes());
    ScatterWord* end = table.patcher.ListChanges(image, list);
    const auto* words = reinterpret_cast<const uint64_t*>(image);
    for (const Extent& whole : {table.host_inputs, custom}) {
      for (uint64_t word = whole.begin / 8; word < whole.end / 8; ++word) {
        *end++ = {word, words[word]};
      }
    }
    const ScatterLaunch launch{.table = table.place.address,
                               .words = table.place.address + table.place.bytes,
                               .word_count = static_cast<uint64_t>(end - list),
                               .table_bytes = table.place.bytes};
    job.timer.Charge(Stage::kHostPatch);
    BERTH_RETURN_IF_ERROR(
        Upload(setting_.device, job, launch.words, list, launch.word_count * sizeof(ScatterWord)));
    job.timer.Charge(Stage::kTableUpload);
    ++job.report.launches;
    absl::Status status = setting_.device.LaunchScatter(job.stream, launch);
    job.timer.Charge(Stage::kLaunch);
    return status;
  }

  const Setting setting_;
  const bool per_task_;
  const uint64_t scatter_list_bytes_;
  std::vector<Table> tables_;
  AffectedTasks rewritten_;
  StagingRing ring_;
  // What each staging buffer was written with. Empty if it holds nothing whole.
  std::vector<WordArray> image_bases_;
  uint32_t last_image_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Refresher>> MakeHostRefresher(const Refresher::Setting& setting,
                                                             Bases& bases) {
  BERTH_RETURN_IF_ERROR(AllocateTables(setting, ScatterListBytes(setting), bases));
  return std::make_unique<HostRefresher>(setting);
}

}  // namespace berth
