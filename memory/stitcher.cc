#include "berth/memory/stitcher.h"

#include <algorithm>
#include <utility>

#include "berth/base/status_macros.h"

namespace berth::internal {
namespace {

// Bounds the search in Reuse, and the address space held. Live aliases do not count.
constexpr size_t kMaxIdleAliases = 512;

Run* RunHolding(std::span<Run> runs, AddressRange range) {
  const auto after = std::ranges::upper_bound(runs, range.address, {},
                                              [](const Run& run) { return run.range.address; });
  return after != runs.begin() && range.end() <= after[-1].range.end() ? &after[-1] : nullptr;
}

// Calls `visit` with each piece of the first `bytes`, until it returns false.
template <class Visit>
bool ForEachPiece(const Alias& alias, uint64_t bytes, Visit visit) {
  for (auto piece = alias.pieces.begin(); bytes > 0; ++piece) {
    const AddressRange part{piece->address, std::min(bytes, piece->bytes)};
    if (!visit(part)) return false;
    bytes -= part.bytes;
  }
  return true;
}

bool IsGone(const std::unique_ptr<Alias>& alias) { return alias->reserved.bytes == 0; }

}  // namespace

void Stitcher::TakePieces(Alias& alias, const Need& need, std::span<Run> runs) {
  ForEachPiece(alias, need.bytes(), [&](AddressRange part) {
    alias.held.push_back(part);
    alias.spans.push_back(borrower_.TakeFromRun(need, *RunHolding(runs, part), part));
    return true;
  });
}

Alias* Stitcher::Reuse(const Need& need, std::span<Run> runs) {
  // Oldest first, so that a program that repeats itself makes the same choices, and no new alias.
  for (const std::unique_ptr<Alias>& alias : aliases_) {
    if (alias->bytes < need.bytes() || !alias->held.empty()) continue;
    // The last piece may run on into the first, if they share a page.
    const DeviceAddress start = alias->pieces.front().address;
    const auto is_free = [&](AddressRange part) {
      return (part.address == start || !part.Contains(start)) && RunHolding(runs, part) != nullptr;
    };
    if (!ForEachPiece(*alias, need.bytes(), is_free)) continue;
    TakePieces(*alias, need, runs);
    return alias.get();
  }
  return nullptr;
}

Stitcher::Plan Stitcher::MakePlan(uint64_t bytes, std::span<const Run> runs,
                                  const Run* last) const {
  // Small holes go first: they are the least use to anyone else.
  std::vector<const Run*> order;
  for (const Run& run : runs) order.push_back(&run);
  std::ranges::stable_sort(
      order, {}, [last](const Run* run) { return std::pair(run == last, run->range.bytes); });

  Plan plan{.shortfall = bytes};
  for (const Run* const run : order) {
    const std::span<const Page> whole = pages_.PagesWithin(run->range);
    if (whole.empty()) continue;
    // The block may start and end inside a page, but its pieces must meet at page boundaries.
    const DeviceAddress start = plan.pieces.empty() ? run->range.address : whole[0].range.address;
    const bool completes = run->range.end() - start >= plan.shortfall;
    plan.pieces.push_back({start, completes ? plan.shortfall : whole.back().range.end() - start});
    plan.shortfall -= plan.pieces.back().bytes;
    if (completes) break;
  }
  return plan;
}

absl::StatusOr<bool> Stitcher::MakeRoom() {
  const auto is_idle = [](const std::unique_ptr<Alias>& alias) { return alias->held.empty(); };
  if (std::cmp_less(std::ranges::count_if(aliases_, is_idle), kMaxIdleAliases)) return true;
  for (auto alias = aliases_.begin(); alias != aliases_.end(); ++alias) {
    (*alias)->uses.ForgetComplete();
    if (!is_idle(*alias) || !(*alias)->uses.empty()) continue;
    BERTH_RETURN_IF_ERROR(ShrinkToHeld(**alias));
    aliases_.erase(alias);
    return true;
  }
  return false;
}

// On an error, alias.pieces still says exactly which pages are mapped.
absl::Status Stitcher::MapPieces(Alias& alias, const std::vector<AddressRange>& pieces) {
  for (const AddressRange piece : pieces) {
    for (Page& page : pages_.PagesTouching(piece)) {
      BERTH_RETURN_IF_ERROR(device_.Map(
          {alias.reserved.address + alias.mapped_bytes, page.range.bytes}, page.physical));
      ++page.aliases;
      alias.mapped_bytes += page.range.bytes;
      if (page.range.Contains(piece.address)) alias.pieces.push_back({piece.address, 0});
      alias.pieces.back().bytes = page.range.end() - piece.address;
    }
  }
  return device_.EnableAccess(alias.reserved);
}

absl::StatusOr<Alias*> Stitcher::Create(const Need& need, std::span<Run> runs, Plan plan) {
  uint64_t page_bytes = 0;
  for (const AddressRange piece : plan.pieces) {
    for (const Page& page : pages_.PagesTouching(piece)) page_bytes += page.range.bytes;
  }
  BERTH_ASSIGN_OR_RETURN(const DeviceAddress reserved, device_.ReserveAddresses(page_bytes));
  Alias& alias = *aliases_.emplace_back(std::make_unique<Alias>());
  alias.reserved = {reserved, page_bytes};
  if (absl::Status status = MapPieces(alias, plan.pieces); !status.ok()) {
    if (ShrinkToHeld(alias).ok()) aliases_.pop_back();
    return status;
  }
  const AddressRange first = plan.pieces.front();
  alias.address = reserved + (first.address - pages_.PagesTouching(first)[0].range.address);
  alias.bytes = alias.reserved.end() - alias.address;
  TakePieces(alias, need, runs);
  return &alias;
}

absl::InlinedVector<SpanId, 2> Stitcher::Vacate(Alias& alias, const VectorClock& uses) {
  alias.uses.Advance(uses);
  alias.held.clear();
  absl::InlinedVector<SpanId, 2> spans = alias.spans;
  alias.spans.clear();
  return spans;
}

absl::Status Stitcher::ShrinkToHeld(Alias& alias) {
  std::vector<AddressRange> kept;
  uint64_t kept_bytes = 0;
  for (const AddressRange part : alias.held) {
    const std::span<const Page> pages = pages_.PagesTouching(part);
    kept.push_back({part.address, pages.back().range.end() - part.address});
    kept_bytes += pages.back().range.end() - pages.front().range.address;
  }
  if (kept_bytes < alias.mapped_bytes) {
    BERTH_RETURN_IF_ERROR(
        device_.Unmap({alias.reserved.address + kept_bytes, alias.mapped_bytes - kept_bytes}));
    for (const auto& [pieces, change] : {std::pair(&alias.pieces, -1), std::pair(&kept, 1)}) {
      for (const AddressRange piece : *pieces) {
        for (Page& page : pages_.PagesTouching(piece)) page.aliases += change;
      }
    }
    alias.pieces = std::move(kept);
    alias.mapped_bytes = kept_bytes;
    alias.bytes = kept_bytes == 0 ? 0 : alias.reserved.address + kept_bytes - alias.address;
  }
  if (kept_bytes == 0) {
    BERTH_RETURN_IF_ERROR(device_.FreeAddresses(alias.reserved));
    alias.reserved = {};
  }
  return absl::OkStatus();
}

VectorClock Stitcher::Uses() const {
  VectorClock uses;
  for (const std::unique_ptr<Alias>& alias : aliases_) uses.Advance(alias->uses);
  uses.ForgetComplete();
  return uses;
}

absl::Status Stitcher::Shed() {
  absl::Status status;
  for (const std::unique_ptr<Alias>& alias : aliases_) {
    alias->uses.ForgetComplete();
    if (alias->uses.empty()) status.Update(ShrinkToHeld(*alias));
  }
  std::erase_if(aliases_, IsGone);
  return status;
}

std::optional<AddressRange> Stitcher::MappingAt(DeviceAddress address) const {
  for (const std::unique_ptr<Alias>& alias : aliases_) {
    const AddressRange mapped{alias->reserved.address, alias->mapped_bytes};
    if (mapped.Contains(address)) return mapped;
  }
  return std::nullopt;
}

}  // namespace berth::internal
