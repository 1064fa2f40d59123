#include "berth/memory/planner/validator.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"

namespace berth::planner {
namespace {

// Decides, with vector clocks, whether one buffer is finished with before another is touched.
class Precedence {
 public:
  explicit Precedence(const Problem& problem) : problem_(problem) {
    size_t streams = 0;
    for (const Step& step : problem.schedule) streams = std::max<size_t>(streams, step.stream + 1);
    if (streams == 0) return;

    std::vector<Clock> at_start;
    std::vector<Clock> of_stream(streams, Clock(streams, -1));
    for (const Step& step : problem.schedule) {
      Clock& clock = of_stream[step.stream];
      for (int64_t earlier : step.after) {
        for (size_t s = 0; s < streams; ++s) clock[s] = std::max(clock[s], at_start[earlier][s]);
        Include(earlier, clock);
      }
      at_start.push_back(clock);
      Include(std::ssize(at_start) - 1, clock);
    }

    for (const Buffer& buffer : problem.buffers) {
      Clock& last = last_uses_.emplace_back(streams, -1);
      Clock& seen = seen_by_all_uses_.emplace_back(streams, std::numeric_limits<int32_t>::max());
      const auto add_use = [&](int64_t step) {
        Include(step, last);
        for (size_t s = 0; s < streams; ++s) seen[s] = std::min(seen[s], at_start[step][s]);
      };
      add_use(buffer.lower);
      add_use(buffer.upper - 1);
      std::ranges::for_each(buffer.uses, add_use);
    }
  }

  bool Precedes(size_t first, size_t second) const {
    if (problem_.schedule.empty()) {
      return problem_.buffers[first].upper <= problem_.buffers[second].lower;
    }
    return std::ranges::equal(last_uses_[first], seen_by_all_uses_[second], std::less_equal());
  }

 private:
  using Clock = std::vector<int32_t>;  // A step of each stream, or -1.

  void Include(int64_t step, Clock& clock) const {
    int32_t& entry = clock[problem_.schedule[step].stream];
    entry = std::max(entry, static_cast<int32_t>(step));
  }

  const Problem& problem_;
  std::vector<Clock> last_uses_;
  std::vector<Clock> seen_by_all_uses_;
};

// Ignores constraints.
std::optional<Overlap> FindOverlap(const Problem& problem, std::span<const uint64_t> offsets) {
  const std::vector<Buffer>& buffers = problem.buffers;
  std::vector<size_t> by_start(buffers.size());
  std::ranges::iota(by_start, 0UZ);
  std::ranges::sort(by_start, {}, [&](size_t index) { return buffers[index].lower; });

  // Precedence is transitive, so a buffer need only follow the latest owner of each of its bytes.
  const Precedence precedence(problem);
  std::map<uint64_t, std::optional<size_t>> owner_from = {{0, std::nullopt}};
  const auto split_at = [&](uint64_t offset) {
    return owner_from.emplace(offset, std::prev(owner_from.upper_bound(offset))->second).first;
  };
  for (size_t index : by_start) {
    if (buffers[index].size == 0) continue;
    const auto begin = split_at(offsets[index]);
    const auto end = split_at(offsets[index] + buffers[index].size);
    for (auto piece = begin; piece != end; ++piece) {
      if (piece->second && !precedence.Precedes(*piece->second, index)) {
        return Overlap{*piece->second, index, piece->first};
      }
    }
    begin->second = index;
    owner_from.erase(std::next(begin), end);
  }
  return std::nullopt;
}

// Checks buffers with gaps, by splitting each into buffers without any.
class GapChecker {
 public:
  explicit GapChecker(const Problem& problem) : problem_(problem) {}

  void AddBuffer(size_t index, uint64_t offset) {
    const auto add_piece = [&](Buffer piece, uint64_t piece_offset) {
      if (piece.lower == piece.upper) return;
      pieces_.buffers.push_back(std::move(piece));
      piece_offsets_.push_back(piece_offset);
      piece_owners_.push_back(index);
    };
    Buffer remainder = problem_.buffers[index];
    for (const auto& [lower, upper, window] : problem_.constraints[index].gaps) {
      add_piece({remainder.lower, lower, remainder.size}, offset);
      add_piece({lower, upper, window.end - window.begin}, offset + window.begin);
      remainder.lower = upper;
    }
    add_piece(std::move(remainder), offset);
  }

  std::optional<Overlap> FindBufferOverlap() const {
    return FindOverlap(pieces_, piece_offsets_).transform([&](const Overlap& overlap) {
      return Overlap{piece_owners_[overlap.first_buffer], piece_owners_[overlap.second_buffer],
                     overlap.offset};
    });
  }

 private:
  const Problem& problem_;
  Problem pieces_;
  std::vector<uint64_t> piece_offsets_;
  std::vector<size_t> piece_owners_;
};

}  // namespace

absl::Status Validate(const Problem& problem, std::span<const uint64_t> offsets, uint64_t height) {
  BERTH_RETURN_IF_ERROR(CheckProblem(problem));
  if (offsets.size() != problem.buffers.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat(offsets.size(), " offsets for ", problem.buffers.size(), " buffers"));
  }
  GapChecker gap_checker(problem);
  for (size_t index = 0; index < offsets.size(); ++index) {
    const Buffer& buffer = problem.buffers[index];
    const uint64_t offset = offsets[index];
    if (offset % buffer.alignment != 0) {
      return absl::InvalidArgumentError(absl::StrCat("buffer ", index, " at offset ", offset,
                                                     " is not aligned to ", buffer.alignment));
    }
    if (offset > height || buffer.size > height - offset) {
      return absl::InvalidArgumentError(absl::StrCat("buffer ", index, " of ", buffer.size,
                                                     " bytes at ", offset, " ends above ", height));
    }
    if (problem.constraints.empty()) continue;
    if (const uint64_t expected = problem.constraints[index].fixed_offset.value_or(offset);
        offset != expected) {
      return absl::InvalidArgumentError(absl::StrCat("buffer ", index, " is at offset ", offset,
                                                     ", not at its fixed offset ", expected));
    }
    gap_checker.AddBuffer(index, offset);
  }
  const std::optional<Overlap> overlap =
      problem.constraints.empty() ? FindOverlap(problem, offsets) : gap_checker.FindBufferOverlap();
  if (!overlap) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("buffers ", overlap->first_buffer, " and ", overlap->second_buffer,
                   " can be live together and share offset ", overlap->offset));
}

std::optional<Overlap> FindFixedOverlap(const Problem& problem) {
  GapChecker gap_checker(problem);
  for (size_t index = 0; index < problem.constraints.size(); ++index) {
    const std::optional<uint64_t>& offset = problem.constraints[index].fixed_offset;
    if (offset) gap_checker.AddBuffer(index, *offset);
  }
  return gap_checker.FindBufferOverlap();
}

}  // namespace berth::planner
