#ifndef BERTH_MEMORY_LIFETIME_PREDICTOR_H_
#define BERTH_MEMORY_LIFETIME_PREDICTOR_H_

#include <array>
#include <bitset>
#include <cstdint>
#include <utility>
#include <vector>

#include "berth/memory/lifetime.h"
#include "berth/memory/size_bins.h"

namespace berth::internal {

// Learns from earlier steps what each large block will have to live alongside.
//
// An allocation is recognised by its phase and its position in that phase, not by its size, and
// what is learnt is a ratio, so steps may change shape. Where steps branch, the one with the larger
// block at that position is remembered. Memory is bounded, and each call is O(1).
//
// `serial` counts all of the allocator's allocations, small ones too, and may wrap.
class LifetimePredictor {
 public:
  struct Forecast {
    // The largest request expected while the block lives, if that is well above its own size.
    Units rival = 0;
    bool brief = false;          // It is expected to be gone before any such request.
    bool record_begins = false;  // This is the first sign of a record step.
  };

  bool has_marks() const { return mark_count_ > 0; }
  // Whether this step is on course to be the largest so far.
  bool in_record_step() const { return record_step_; }
  // `serial` is that of the last allocation before the mark.
  void Mark(Phase phase, uint32_t serial);
  Forecast Predict(uint32_t serial, Units units);
  void OnFree(uint32_t serial, Units units);

 private:
  static constexpr uint32_t kMaxPositions = 1 << 16;
  static constexpr size_t kMaxPeaks = 64;
  static constexpr size_t kPhases = std::to_underlying(Phase::kPinned) + 1;

  struct Lesson {
    Units units = 0;
    float rival_ratio = 0;
  };
  struct PhaseStart {
    size_t table;  // In lessons_.
    uint32_t serial;
  };
  struct Peak {
    uint32_t serial;
    Units units;
  };

  // Null if the allocation is too old, or too far into its phase.
  Lesson* LessonFor(uint32_t serial);

  // For each phase: its first occurrence in a step, such as a prompt, and the later ones.
  std::array<std::vector<Lesson>, 2 * kPhases> lessons_;
  std::bitset<kPhases> seen_in_step_;
  std::array<PhaseStart, 8> marks_{};  // The latest, as a ring.
  uint64_t mark_count_ = 0;
  std::vector<Peak> peaks_;  // Each request that no later one has matched, oldest first.
  bool step_is_new_ = false;
  bool record_step_ = false;
  Units largest_opening_ = 0;  // Of any step's first large request.
};

}  // namespace berth::internal

#endif  // BERTH_MEMORY_LIFETIME_PREDICTOR_H_
