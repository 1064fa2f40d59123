#include "berth/model_args/masked_patcher.h"

#include <algorithm>
#include <array>
#include <cstring>

#if BERTH_X86
namespace berth {
namespace {

constexpr size_t kWordsPerVector = 4;
constexpr size_t kMaskedGroupWords = 2 * kWordsPerVector;
// Starting a run costs about as much as this many strays.
constexpr size_t kStraysPerRun = 4;
// Past one stray in this many words, looking up every word's move is as quick.
constexpr size_t kWordsPerStray = 4;

// Every choice of lanes. The mask for the bits `b` starts at `b * kWordsPerVector`.
alignas(32) constexpr auto kLaneMasks = [] {
  std::array<uint64_t, kWordsPerVector << kWordsPerVector> masks = {};
  for (size_t i = 0; i < masks.size(); ++i) {
    if (((i / kWordsPerVector) >> (i % kWordsPerVector) & 1) != 0) masks[i] = UINT64_MAX;
  }
  return masks;
}();

BERTH_AVX2 inline void AddUnderMask(uint64_t* words, __m256i move, size_t mask) {
  const __m256i moves = _mm256_and_si256(move, LoadFour(kLaneMasks.data() + mask));
  StoreFour(words, _mm256_add_epi64(LoadFour(words), moves));
}

// The base with the most sites, or zero if there are none.
uint16_t Commonest(std::span<const uint16_t> slots) {
  return std::ranges::max(
      slots, {}, [&](uint16_t slot) { return slot == 0 ? 0 : std::ranges::count(slots, slot); });
}

}  // namespace

std::optional<MaskedPatcher> MaskedPatcher::Create(std::span<const uint16_t> slots) {
  MaskedPatcher patcher;
  std::vector<Run>& runs = patcher.runs_;
  patcher.masks_.resize(slots.size() / kWordsPerVector);
  for (size_t first = 0; first < slots.size(); first += kMaskedGroupWords) {
    // A run lasts until a group has sites, and none of them is its own.
    const auto group = slots.subspan(first, kMaskedGroupWords);
    if (runs.empty() || runs.back().slot == 0 || std::ranges::count(group, runs.back().slot) == 0) {
      const uint16_t slot = Commonest(group);
      if (runs.empty() || slot != 0) runs.push_back({.slot = slot});
    }
    runs.back().end = static_cast<uint32_t>(first + kMaskedGroupWords);
    for (size_t word = first; word < first + kMaskedGroupWords; ++word) {
      if (slots[word] == 0) continue;
      if (slots[word] == runs.back().slot) {
        patcher.masks_[word / kWordsPerVector] |= kWordsPerVector << (word % kWordsPerVector);
      } else {
        patcher.strays_.push_back({static_cast<uint32_t>(word), slots[word]});
      }
    }
    const size_t cost = runs.size() * kStraysPerRun + patcher.strays_.size();
    if (cost * kWordsPerStray > slots.size()) return std::nullopt;
  }
  return patcher;
}

BERTH_AVX2 void MaskedPatcher::Patch(uint64_t* table, size_t begin, size_t end,
                                     const uint64_t* moves) const {
  auto run = runs_.begin();
  if (run->end <= begin) run = std::ranges::upper_bound(runs_, begin, {}, &Run::end);
  const uint8_t* mask = masks_.data() + begin / kWordsPerVector;
  for (uint64_t* words = table + begin; words != table + end; ++run) {
    const __m256i move = _mm256_set1_epi64x(moves[run->slot]);
    const uint64_t* const stop = table + std::min<size_t>(run->end, end);
#pragma GCC unroll 2
    for (; words != stop; words += kMaskedGroupWords, mask += 2) {
      uint16_t two;  // Loads are the limit, so one fetches both.
      std::memcpy(&two, mask, sizeof two);
      AddUnderMask(words, move, two & 0xff);
      AddUnderMask(words + kWordsPerVector, move, two >> 8);
    }
  }
  auto stray = strays_.begin();
  if (stray != strays_.end() && stray->word < begin) {
    stray = std::ranges::lower_bound(strays_, begin, {}, &Stray::word);
  }
  for (; stray != strays_.end() && stray->word < end; ++stray) {
    table[stray->word] += moves[stray->slot];
  }
}

}  // namespace berth
#endif
