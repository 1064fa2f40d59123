#include "berth/memory/lifetime_predictor.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace berth::internal {
namespace {

constexpr float kLeastRivalRatio = 1.5;
// A lesson fades, so that one outsized step does not stand for ever.
constexpr Units kLessonLifeSteps = 64;

bool Precedes(uint32_t a, uint32_t b) { return static_cast<int32_t>(a - b) < 0; }

}  // namespace

void LifetimePredictor::Mark(Phase phase, uint32_t serial) {
  if (phase == Phase::kStep) {
    step_is_new_ = true;
    seen_in_step_.reset();
  }
  const size_t index = std::to_underlying(phase);
  marks_[mark_count_++ % marks_.size()] = {2 * index + seen_in_step_[index], serial};
  seen_in_step_.set(index);
}

LifetimePredictor::Lesson* LifetimePredictor::LessonFor(uint32_t serial) {
  for (uint64_t age = 1; age <= std::min<uint64_t>(mark_count_, marks_.size()); ++age) {
    const PhaseStart start = marks_[(mark_count_ - age) % marks_.size()];
    if (!Precedes(start.serial, serial)) continue;
    const uint32_t position = serial - start.serial;
    if (position >= kMaxPositions) return nullptr;
    std::vector<Lesson>& lessons = lessons_[start.table];
    if (position >= lessons.size()) lessons.resize(position + 1);
    return &lessons[position];
  }
  return nullptr;
}

LifetimePredictor::Forecast LifetimePredictor::Predict(uint32_t serial, Units units) {
  while (!peaks_.empty() && peaks_.back().units <= units) peaks_.pop_back();
  if (peaks_.size() < kMaxPeaks) peaks_.push_back({serial, units});

  Forecast forecast;
  if (std::exchange(step_is_new_, false)) {
    forecast.record_begins = record_step_ = units > largest_opening_;
    largest_opening_ = std::max(largest_opening_, units);
  }
  const Lesson* const lesson = LessonFor(serial);
  if (lesson == nullptr || lesson->units == 0) return forecast;
  forecast.brief = lesson->rival_ratio <= kLeastRivalRatio;
  if (!forecast.brief) {
    // Erring low keeps a span of exactly the rival's size recognisable.
    const double rival = 0.999 * lesson->rival_ratio * units;
    forecast.rival =
        static_cast<Units>(std::min<double>(rival, std::numeric_limits<Units>::max() - units));
  }
  return forecast;
}

void LifetimePredictor::OnFree(uint32_t serial, Units units) {
  Lesson* const lesson = LessonFor(serial);
  if (lesson == nullptr) return;
  lesson->units -= lesson->units / kLessonLifeSteps;
  if (units < lesson->units) return;
  const auto rival =
      std::ranges::find_if(peaks_, [&](Peak peak) { return !Precedes(peak.serial, serial); });
  const Units rival_units = rival == peaks_.end() ? 0 : rival->units;
  *lesson = {units, static_cast<float>(rival_units) / static_cast<float>(units)};
}

}  // namespace berth::internal
