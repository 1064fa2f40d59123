#include "berth/memory/planner/problem.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"

namespace berth::planner {
namespace {

template <class... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::Status CheckSchedule(const Problem& problem) {
  uint64_t streams = 0;
  for (int64_t index = 0; index < std::ssize(problem.schedule); ++index) {
    const Step& step = problem.schedule[index];
    if (step.stream >= kMaxStreams) {
      return Invalid("step ", index, " is on stream ", step.stream, "; the last is ",
                     kMaxStreams - 1);
    }
    streams = std::max<uint64_t>(streams, step.stream + 1);
    for (int64_t earlier : step.after) {
      if (earlier < 0 || earlier >= index) {
        return Invalid("step ", index, " waits for ", earlier, ", which is not an earlier step");
      }
    }
  }
  if ((problem.schedule.size() + problem.buffers.size()) * streams > kMaxScheduleCells) {
    return Invalid(problem.schedule.size(), " steps and ", problem.buffers.size(), " buffers on ",
                   streams, " streams are too many; (steps + buffers) * streams may be at most ",
                   kMaxScheduleCells);
  }
  return absl::OkStatus();
}

absl::Status CheckBuffer(const Buffer& buffer, size_t index, int64_t steps) {
  if (buffer.lower >= buffer.upper) {
    return Invalid("buffer ", index, " has lower ", buffer.lower, ", not below upper ",
                   buffer.upper);
  }
  if (buffer.alignment == 0) return Invalid("buffer ", index, " has alignment 0");
  if (steps > 0 && (buffer.lower < 0 || buffer.upper > steps)) {
    return Invalid("buffer ", index, " lives during [", buffer.lower, ", ", buffer.upper,
                   "), outside the schedule's ", steps, " steps");
  }
  for (int64_t use : buffer.uses) {
    if (use < buffer.lower || use >= buffer.upper) {
      return Invalid("buffer ", index, " is used at ", use, ", outside its lifetime [",
                     buffer.lower, ", ", buffer.upper, ")");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckAllConstraints(const Problem& problem) {
  if (problem.constraints.empty()) return absl::OkStatus();
  if (problem.constraints.size() != problem.buffers.size()) {
    return Invalid("constraints has ", problem.constraints.size(), " entries for ",
                   problem.buffers.size(), " buffers; expected one for each, or none");
  }
  if (!problem.schedule.empty()) {
    return Invalid("a problem with a schedule cannot have fixed offsets, hints or gaps");
  }
  uint64_t gap_count = 0;
  for (size_t index = 0; index < problem.buffers.size(); ++index) {
    const absl::Status status =
        CheckConstraints(problem.buffers[index], problem.constraints[index]);
    if (!status.ok()) return Invalid("buffer ", index, ": ", status.message());
    gap_count += problem.constraints[index].gaps.size();
  }
  if (gap_count <= kMaxGaps) return absl::OkStatus();
  return Invalid(gap_count, " gaps are more than the limit of ", kMaxGaps);
}

}  // namespace

size_t CountHints(const Problem& problem) {
  return std::ranges::count_if(problem.constraints,
                               [](const Constraints& entry) { return entry.hint.has_value(); });
}

absl::Status CheckConstraints(const Buffer& buffer, const Constraints& constraints) {
  const uint64_t offset = constraints.fixed_offset.value_or(0);
  if (offset % buffer.alignment != 0) {
    return Invalid("offset ", offset, " is not a multiple of alignment ", buffer.alignment);
  }
  if (const uint64_t highest = std::max(offset, constraints.hint.value_or(0));
      highest > kMaxTotalBytes) {
    return Invalid(highest == offset ? "offset " : "hint ", highest, " is past the limit of ",
                   kMaxTotalBytes);
  }
  int64_t previous_upper = buffer.lower;
  for (const Gap& gap : constraints.gaps) {
    const auto make_error = [&](const auto&... parts) {
      return Invalid("gap [", gap.lower, ", ", gap.upper, ") ", parts...);
    };
    if (gap.lower >= gap.upper) return make_error("does not end after it starts");
    if (gap.lower < buffer.lower || gap.upper > buffer.upper) {
      return make_error("is outside the lifetime [", buffer.lower, ", ", buffer.upper, ")");
    }
    if (gap.lower < previous_upper) {
      return make_error("starts before the previous gap ends at ", previous_upper);
    }
    if (gap.window.begin > gap.window.end || gap.window.end > buffer.size) {
      return make_error("has window [", gap.window.begin, ", ", gap.window.end,
                        "), which is not a range within size ", buffer.size);
    }
    previous_upper = gap.upper;
  }
  return absl::OkStatus();
}

absl::Status CheckProblem(const Problem& problem) {
  if (problem.buffers.size() > kMaxBuffers) {
    return Invalid(problem.buffers.size(), " buffers are more than the limit of ", kMaxBuffers);
  }
  BERTH_RETURN_IF_ERROR(CheckSchedule(problem));
  uint64_t room = kMaxTotalBytes;
  for (size_t index = 0; index < problem.buffers.size(); ++index) {
    const Buffer& buffer = problem.buffers[index];
    BERTH_RETURN_IF_ERROR(CheckBuffer(buffer, index, std::ssize(problem.schedule)));
    if (buffer.size > room || buffer.alignment > room - buffer.size) {
      return Invalid("buffer ", index, " takes the sum of sizes and alignments past the limit of ",
                     kMaxTotalBytes, " bytes");
    }
    room -= buffer.size + buffer.alignment;
  }
  return CheckAllConstraints(problem);
}

}  // namespace berth::planner
