#include "berth/cli/run_tally.h"

#include <algorithm>
#include <format>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "berth/cli/model_summary.h"
#include "berth/integrations/onnx/messages.h"

namespace berth::cli {
namespace {

constexpr size_t kRunsListed = 10;

}  // namespace

void RunTally::Add(const onnx::Harness::Result& result) {
  const RefreshReport& refresh = result.report.refresh;
  if (++runs_ <= kRunsListed) {
    rows_.emplace_back()
        .Count("run", "run", runs_)
        .Text("", "first output at", std::format("{:#x}", Bits(result.first_output)))
        .Text("policy", "refreshed", std::string(Name(refresh.policy)))
        .Text("path", "by", std::string(Name(refresh.path)))
        .Count("sites_patched", "addresses", refresh.sites_patched)
        .Bytes("uploaded_bytes", "uploaded", refresh.uploaded_bytes)
        .Number("ms", "ms", 1e3 * result.time.seconds);
  }
  // The first run uploads everything and warms the caches, so it counts only if it is alone.
  if (runs_ == 2) {
    uploaded_bytes_ = 0;
    seconds_ = 0;
  }
  uploaded_bytes_ += refresh.uploaded_bytes;
  seconds_ += result.time.seconds;
  io_bytes_copied_ += result.report.io_bytes_copied;
  for (size_t i = 0; i < data_.outputs.size() && mismatch_.ok(); ++i) Compare(i, result.outputs[i]);
}

void RunTally::Compare(size_t index, const onnx::Tensor& output) {
  if (!data_.outputs[index]) return;
  const absl::StatusOr<double> difference =
      onnx::Compare(output, *data_.outputs[index], tolerance_);
  largest_difference_ = std::max(largest_difference_, difference.value_or(0));
  const std::string label = onnx::Label("output", harness_.outputs()[index].name);
  mismatch_ = onnx::At(absl::StrCat(label, " differs in run ", runs_), difference.status());
}

void RunTally::AddTo(Summary& summary) const {
  AddFirstRows("first_runs", "Runs", rows_, runs_, summary);
  const uint64_t counted = std::max<uint64_t>(runs_ - 1, 1);
  summary.Heading("Result")
      .Count("runs", "", runs_)
      .Number("ms_per_run", "ms per run", 1e3 * seconds_ / counted)
      .Bytes("uploaded_bytes_per_run", "uploaded per run", uploaded_bytes_ / counted)
      .Bytes("io_bytes_copied", "I/O bytes copied", io_bytes_copied_);
  AddVerdict(summary);
}

void RunTally::AddVerdict(Summary& summary) const {
  const size_t compared =
      std::ranges::count_if(data_.outputs, &std::optional<onnx::Tensor>::has_value);
  summary.Count("outputs_compared", "", compared);
  if (compared == 0) {
    summary.Text("", "outputs", "not compared");
  } else if (!mismatch_.ok()) {
    summary.Boolean("outputs_match", "", false).Text("", "outputs", "DIFFER");
  } else {
    summary.Boolean("outputs_match", "", true)
        .Number("largest_difference", "", largest_difference_)
        .Text("", "outputs", "matched in every run")
        .Note(std::format("{} of {} compared, largest difference {:.2g}", compared,
                          data_.outputs.size(), largest_difference_));
  }
}

}  // namespace berth::cli
