#include "berth/cli/replay_command.h"

#include <algorithm>
#include <filesystem>
#include <format>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/file.h"
#include "berth/base/status_macros.h"
#include "berth/cli/output_file.h"
#include "berth/cli/progress.h"
#include "berth/cli/summary.h"
#include "berth/report/replay_report.h"
#include "berth/trace/replay.h"
#include "berth/trace/snapshot_file.h"
#include "berth/trace/trace_file.h"

namespace berth::cli {
namespace {

constexpr size_t kHoldersShown = 8;

struct ReplayFlags {
  std::string trace;
  ByteSize capacity = {ReplayOptions().capacity};
  std::string config;
  std::string device;
  bool foreign_streams = false;
  bool skip_refused = false;
  bool min_capacity = false;
  std::string placements;
  std::string snapshot;
  std::string report;
  bool json = false;
};

absl::StatusOr<AllocatorConfig> ReadConfig(const std::string& text) {
  const absl::StatusOr<ParsedConfig> parsed = ParseConfig(text);
  if (!parsed.ok()) {
    return absl::InvalidArgumentError(absl::StrCat("--config: ", parsed.status().message()));
  }
  for (const std::string& notice : parsed->notices) PrintNotice(notice);
  return parsed->config;
}

absl::StatusOr<const Trace*> ChooseTrace(const std::vector<Trace>& traces,
                                         const std::string& device) {
  if (device.empty()) return &traces.front();
  std::string in_use;
  for (const Trace& trace : traces) {
    if (!trace.recorded) return absl::InvalidArgumentError("--device is for PyTorch snapshots");
    if (absl::StrCat(trace.recorded->device) == device) return &trace;
    absl::StrAppend(&in_use, in_use.empty() ? "" : ", ", trace.recorded->device);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("the snapshot has nothing on device ", device, "; it uses ", in_use));
}

absl::Status WritePlacements(const std::string& path, const Trace& trace, const ReplayLog& log) {
  std::string text;
  auto placement = log.placements.begin();
  for (const TraceAllocation& block : trace.allocations) {
    absl::StrAppend(&text, block.id, " ", block.bytes == 0 ? 0 : placement++->address, "\n");
  }
  return WriteFile(path, text);
}

// One replay, and the summary that grows with it.
class ReplayJob {
 public:
  ReplayJob(const ReplayFlags& flags, const AllocatorConfig& config, const Trace& trace)
      : flags_(flags),
        trace_(trace),
        options_{.capacity = *flags.capacity.bytes,
                 .config = config,
                 .player = {.foreign_streams = flags.foreign_streams},
                 .progress = [this](const std::string& step) { progress_->Update(step); }} {}

  absl::Status Run(const std::vector<Trace>& devices) {
    BERTH_ASSIGN_OR_RETURN(const FirstPass pass,
                           ReplayFirstPass(trace_, options_, !flags_.snapshot.empty()));
    DescribeTrace();
    DescribeFirstPass(pass);
    absl::Status outcome = pass.out_of_memory;
    if (outcome.ok()) {
      BERTH_RETURN_IF_ERROR(DescribeWarmPasses());
      if (flags_.min_capacity) BERTH_RETURN_IF_ERROR(DescribeMinCapacity().status());
    } else {
      outcome = ExplainOutOfMemory(pass);
    }
    if (devices.size() > 1) BERTH_RETURN_IF_ERROR(DescribeDevices(devices));
    BERTH_RETURN_IF_ERROR(WriteFiles(pass, outcome));
    progress_.reset();
    summary_.Print(flags_.json);
    return outcome;
  }

 private:
  std::string OverLive(uint64_t bytes) const {
    return std::format("{:.3f}x live", 1.0 * bytes / trace_.peak_live_bytes);
  }

  void DescribeTrace() {
    summary_.Heading(flags_.trace)
        .Count("allocations", "Allocations", trace_.allocations.size())
        .Count("streams", "Streams", trace_.stream_ids.size())
        .Bytes("peak_live_bytes", "Peak live", trace_.peak_live_bytes);
    if (trace_.pool_count > 1) {
      summary_.Count("private_pools", "Private pools", trace_.pool_count - 1);
    }
    const uint64_t refused_count = trace_.refused_request_count;
    if (!trace_.recorded && refused_count == 0) return;
    summary_.Heading("The recorded allocator");
    if (trace_.recorded) DescribeRecordedAllocator(*trace_.recorded);
    summary_.Count("recorded_ooms", refused_count > 0 ? "Requests refused" : "", refused_count);
    if (refused_count > 0) summary_.Note(flags_.skip_refused ? "not replayed" : "replayed");
  }

  void DescribeRecordedAllocator(const RecordedAllocator& recorded) {
    summary_.Count("device", "Device", recorded.device)
        .Bytes("recorded_reserved_bytes", "Recorded reserved", recorded.peak_reserved_bytes);
    // The ratio is the allocator's overhead only if the trace has the requests that it served.
    if (recorded.initial_reserved_bytes > 0) {
      summary_.Note(absl::StrCat(FormatBytes(recorded.initial_reserved_bytes),
                                 " of it before the history began"));
    } else if (!recorded.history_overflowed &&
               (trace_.refused_request_count == 0 || flags_.skip_refused)) {
      summary_.Note(OverLive(recorded.peak_reserved_bytes));
    }
    summary_.Bytes("initial_reserved_bytes", "", recorded.initial_reserved_bytes)
        .Boolean("history_overflowed", recorded.history_overflowed ? "History overflowed" : "",
                 recorded.history_overflowed);
  }

  void DescribeFirstPass(const FirstPass& pass) {
    const bool completed = pass.out_of_memory.ok();
    summary_.Heading(absl::StrCat("Berth on a simulated device of ", FormatBytes(options_.capacity),
                                  completed ? "" : ", until it ran out"));
    summary_.Bytes("capacity_bytes", "", options_.capacity).Boolean("completed", "", completed);
    summary_.Bytes("peak_reserved_bytes", "Peak reserved", pass.figures.peak_reserved_bytes);
    if (completed) summary_.Note(OverLive(pass.figures.peak_reserved_bytes));
    summary_.Count("driver_calls", "Driver calls", pass.figures.driver_calls)
        .Count("inserted_waits", "Inserted waits", pass.figures.inserted_waits)
        .Count("host_syncs", "Host synchronisations", pass.figures.host_syncs)
        .Count("borrows", trace_.stream_ids.size() > 1 ? "Borrows" : "",
               std::ranges::count(pass.log.placements, true, &ReplayLog::Placement::borrowed));
  }

  // A device that is only just enough for the first pass may not be for later ones.
  absl::Status DescribeWarmPasses() {
    ReplayOptions options = options_;
    absl::StatusOr<WarmFigures> warm = ReplayWarm(trace_, options);
    if (absl::IsResourceExhausted(warm.status())) {
      options.capacity = AmpleCapacity(trace_);
      options.config.limit_bytes = kUnlimited;
      warm = ReplayWarm(trace_, options);
    }
    BERTH_RETURN_IF_ERROR(warm.status());
    summary_.Count("warm_driver_calls", "Driver calls once warm", warm->driver_calls)
        .Number("ns_per_op", "Nanoseconds per call", warm->ns_per_op, 1);
    if (options.capacity != options_.capacity || options.config != options_.config) {
      summary_.Note("on an ample device, because a repeated pass ran out of memory");
    }
    summary_.Bytes("warm_capacity_bytes", "", options.capacity);
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> DescribeMinCapacity() {
    BERTH_ASSIGN_OR_RETURN(const uint64_t capacity, ReplayMinCapacity(trace_, options_));
    summary_.Bytes("min_capacity_bytes", "Smallest device", capacity).Note(OverLive(capacity));
    return capacity;
  }

  absl::Status ExplainOutOfMemory(const FirstPass& pass) {
    const absl::StatusOr<uint64_t> capacity = DescribeMinCapacity();
    if (!capacity.ok() && !absl::IsResourceExhausted(capacity.status())) return capacity.status();
    std::vector<Summary> rows;
    std::vector<std::vector<std::string>> table = {{"Size", "Blocks", "Holder"}};
    for (const Holder& holder : LargestHolders(trace_, pass.log, kHoldersShown)) {
      table.push_back({FormatBytes(holder.bytes), FormatCount(holder.blocks), holder.name});
      rows.emplace_back()
          .Text("name", "", holder.name)
          .Count("blocks", "", holder.blocks)
          .Bytes("bytes", "", holder.bytes);
    }
    std::string message = absl::StrCat(pass.out_of_memory.message(), "\n");
    if (!rows.empty()) {
      absl::StrAppend(&message, "Largest holders in the trace:\n", FormatTable(table));
    }
    absl::StrAppend(
        &message,
        capacity.ok()
            ? std::format("The smallest capacity that completes is {} (--capacity {}MiB).",
                          FormatBytes(*capacity), *capacity / kMiB)
            : absl::StrCat(
                  "No capacity was found that completes: it also fails on a simulated device of ",
                  FormatBytes(AmpleCapacity(trace_)), "."));
    if (trace_.refused_request_count > 0 && !flags_.skip_refused) {
      message += "\nIf the program recovers from its refused requests, use --skip-refused.";
    }
    summary_.Text("error", "", message).Table("largest_holders", "", std::move(rows));
    return absl::ResourceExhaustedError(message);
  }

  absl::Status DescribeDevices(const std::vector<Trace>& devices) {
    std::vector<Summary> rows;
    for (const Trace& trace : devices) {
      BERTH_ASSIGN_OR_RETURN(const FirstPass pass, ReplayFirstPass(trace, options_));
      rows.emplace_back()
          .Count("device", "Device", trace.recorded->device)
          .Bytes("peak_live_bytes", "Peak live", trace.peak_live_bytes)
          .Bytes("recorded_reserved_bytes", "Recorded reserved",
                 trace.recorded->peak_reserved_bytes)
          .Bytes("peak_reserved_bytes", "Berth reserved", pass.figures.peak_reserved_bytes)
          .Boolean("completed", "Fits", pass.out_of_memory.ok());
    }
    summary_.Table("devices", "All devices (choose one with --device)", std::move(rows));
    return absl::OkStatus();
  }

  absl::Status WriteFiles(const FirstPass& pass, const absl::Status& outcome) {
    if (!flags_.placements.empty() && pass.out_of_memory.ok()) {
      BERTH_RETURN_IF_ERROR(WritePlacements(flags_.placements, trace_, pass.log));
    }
    if (!pass.snapshots.empty()) {
      BERTH_RETURN_IF_ERROR(WriteSnapshot(flags_.snapshot, pass.snapshots));
    }
    if (flags_.report.empty()) return absl::OkStatus();
    return report::WriteReplayReport(flags_.report,
                                     {.title = std::filesystem::path(flags_.trace).filename(),
                                      .facts = summary_.Facts(),
                                      .alert = std::string(outcome.message())},
                                     trace_, pass.log);
  }

  const ReplayFlags& flags_;
  const Trace& trace_;
  std::optional<Progress> progress_{"replay"};
  const ReplayOptions options_;
  Summary summary_;
};

absl::Status Replay(const ReplayFlags& flags) {
  BERTH_ASSIGN_OR_RETURN(const AllocatorConfig config, ReadConfig(flags.config));
  for (const std::string& output : {flags.placements, flags.snapshot, flags.report}) {
    BERTH_RETURN_IF_ERROR(CheckOutput(output, flags.trace));
  }
  BERTH_ASSIGN_OR_RETURN(const std::vector<Trace> devices,
                         ReadTraces(flags.trace, {.skip_refused_requests = flags.skip_refused}));
  BERTH_ASSIGN_OR_RETURN(const Trace* const trace, ChooseTrace(devices, flags.device));
  if (trace->recorded && trace->recorded->history_overflowed) {
    PrintNotice(absl::StrCat(
        flags.trace,
        ": the history overflowed, so the figures cover only its "
        "latest events and the program may need more; record it again with a larger max_entries"));
  }
  if (!flags.report.empty()) BERTH_RETURN_IF_ERROR(report::CheckFitsReport(*trace));
  return ReplayJob(flags, config, *trace).Run(devices);
}

}  // namespace

Command ReplayCommand() {
  const auto flags = std::make_shared<ReplayFlags>();
  return {
      .name = "replay",
      .summary = "Replay an allocation trace or a PyTorch memory snapshot",
      .details =
          "Replays through the thread-safe caching allocator on a simulated device.\n"
          "Memory, calls, waits and synchronisations are those of the first pass, in\n"
          "which every block is checked for overlap and early reuse. Speed is that of\n"
          "later passes. If memory runs out, it says who held it and what would do.",
      .flags =
          {{"TRACE", "", "A trace, gzipped or not, or a snapshot pickle", &flags->trace},
           {"--capacity", "SIZE", "The device's memory", &flags->capacity},
           {"--config", "STRING", "Allocator settings, as in BERTH_CONF", &flags->config},
           {"--foreign-streams", "", "Hide the trace's events and waits from the allocator",
            &flags->foreign_streams},
           {"--skip-refused", "", "Leave out requests that the recorded allocator refused",
            &flags->skip_refused},
           {"--device", "N", "Which device of a snapshot (default: the fullest)", &flags->device},
           {"--min-capacity", "", "Find the device size from which the trace completes",
            &flags->min_capacity},
           {"--placements", "FILE", "Write each allocation's ID and address", &flags->placements},
           {"--snapshot", "FILE", "Write a pickle for PyTorch's viewer, or protobuf (.pb)",
            &flags->snapshot},
           {"--report", "FILE.html", "Write a page that shows memory over time", &flags->report},
           JsonFlag(&flags->json)},
      .run = [flags] { return Replay(*flags); }};
}

}  // namespace berth::cli
