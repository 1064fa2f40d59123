#include "berth/memory/page_backing.h"

#include <algorithm>
#include <utility>

#include "berth/base/status_macros.h"
#include "berth/memory/zone.h"

namespace berth::internal {
namespace {

DeviceAddress Start(const Page& page) { return page.range.address; }
DeviceAddress End(const Page& page) { return page.range.end(); }

AddressRange Extent(std::span<const Page> run) {
  return {Start(run.front()), End(run.back()) - Start(run.front())};
}

}  // namespace

PageBacking::PageBacking(Device& device, SpanHeap& heap, Ledger& ledger, MemoryBudget& budget)
    : device_(device), heap_(heap), ledger_(ledger), budget_(budget) {}

absl::StatusOr<SpanId> PageBacking::AddRange(uint64_t bytes) {
  BERTH_ASSIGN_OR_RETURN(const DeviceAddress address, device_.ReserveAddresses(bytes));
  heap_.AddClass(kUnmappedClass);
  heap_.AddClass(CleanClass(Zone::kLarge));
  return heap_.Free(heap_.AddRegion(address, ToUnits(bytes)), kUnmappedClass, 0);
}

absl::Status PageBacking::ReleasePhysical(const Page& page) {
  absl::Status status = device_.ReleasePhysical(page.physical);
  if (status.ok()) {
    budget_.Refund(page.range.bytes);
  } else {
    unreleased_.push_back(page);
  }
  return status;
}

absl::Status PageBacking::MapNewPage(AddressRange range, std::vector<Page>& mapped) {
  BERTH_RETURN_IF_ERROR(budget_.Charge(range.bytes));
  const absl::StatusOr<PhysicalHandle> physical = device_.CreatePhysical(range.bytes);
  if (!physical.ok()) {
    budget_.Refund(range.bytes);
    return physical.status();
  }
  const Page page{range, *physical};
  absl::Status status = device_.Map(range, page.physical);
  if (status.ok()) {
    mapped.push_back(page);
  } else {
    ReleasePhysical(page).IgnoreError();
  }
  return status;
}

absl::Status PageBacking::Grow(SpanId gap, std::span<const uint64_t> page_sizes) {
  std::vector<Page> added;
  absl::Status status;
  for (const uint64_t bytes : page_sizes) {
    status = MapNewPage({added.empty() ? heap_[gap].address : End(added.back()), bytes}, added);
    if (!status.ok()) break;
  }
  if (status.ok()) status = device_.EnableAccess(Extent(added));
  if (!status.ok()) {
    if (!added.empty()) device_.Unmap(Extent(added)).IgnoreError();
    for (const Page& page : added) ReleasePhysical(page).IgnoreError();
    return status;
  }

  const AddressRange range = Extent(added);
  pages_.insert(std::ranges::lower_bound(pages_, range.address, {}, Start), added.begin(),
                added.end());
  const SpanId id = heap_.Take(gap, ToUnits(range.bytes));
  heap_.SetFrontier(CleanClass(Zone::kLarge), id);
  heap_.Free(id, CleanClass(Zone::kLarge), 0);
  ledger_.Reserved(Zone::kLarge, range, /*expandable=*/true, added.size());
  return absl::OkStatus();
}

absl::Status PageBacking::ReleaseRun(SpanId& near, std::span<Page> run) {
  const AddressRange range = Extent(run);
  BERTH_RETURN_IF_ERROR(device_.Unmap(range));
  absl::Status status;
  for (const Page& page : run) status.Update(ReleasePhysical(page));
  near = heap_.Free(heap_.TakeRange(near, range), kUnmappedClass, 0);
  ledger_.Unreserved(Zone::kLarge, range, /*expandable=*/true, run.size());
  const auto first = pages_.begin() + (run.data() - pages_.data());
  pages_.erase(first, first + std::ssize(run));
  return status;
}

absl::Status PageBacking::Release(SpanId clean, uint64_t bytes) {
  // Erasing pages above does not move those below.
  std::span<Page> pages = PagesWithin(heap_[clean].range());
  for (uint64_t released = 0; !pages.empty() && released < bytes;) {
    size_t count = 0;
    for (; count < pages.size() && released < bytes; ++count) {
      const Page& page = pages[pages.size() - 1 - count];
      if (page.aliases != 0) break;
      released += page.range.bytes;
    }
    if (count > 0) BERTH_RETURN_IF_ERROR(ReleaseRun(clean, pages.last(count)));
    pages = pages.first(pages.size() - std::max<size_t>(count, 1));
  }
  return absl::OkStatus();
}

absl::Status PageBacking::Tidy() {
  absl::Status status;
  for (const Page& page : std::exchange(unreleased_, {})) status.Update(ReleasePhysical(page));
  std::vector<SpanId> empty_ranges;
  heap_.ForEachIdle(kUnmappedClass, [&](SpanId id) {
    if (heap_[id].is_whole_region()) empty_ranges.push_back(id);
    return true;
  });
  for (const SpanId id : empty_ranges) {
    BERTH_RETURN_IF_ERROR(device_.FreeAddresses(heap_[id].range()));
    heap_.RemoveRegion(heap_.Take(id, heap_[id].units));
  }
  return status;
}

std::span<Page> PageBacking::PagesWithin(AddressRange range) {
  const auto first = std::ranges::lower_bound(pages_, range.address, {}, Start);
  return {first, std::ranges::upper_bound(first, pages_.end(), range.end(), {}, End)};
}

std::span<Page> PageBacking::PagesTouching(AddressRange range) {
  const auto first = std::ranges::upper_bound(pages_, range.address, {}, End);
  return {first, std::ranges::lower_bound(first, pages_.end(), range.end(), {}, Start)};
}

std::optional<AddressRange> PageBacking::MappedRunAt(DeviceAddress address) {
  const std::span<Page> at = PagesTouching({address, 1});
  if (at.empty()) return std::nullopt;
  const Page *first = at.data(), *last = at.data();
  while (first != &pages_.front() && End(first[-1]) == Start(*first)) --first;
  while (last != &pages_.back() && Start(last[1]) == End(*last)) ++last;
  return Extent({first, last + 1});
}

}  // namespace berth::internal
