#include "berth/memory/segment_backing.h"

#include "berth/base/status_macros.h"

namespace berth::internal {
namespace {

class Driver final : public SegmentSource {
 public:
  Driver(Device& device, MemoryType type) : device_(device), type_(type) {}

  absl::StatusOr<DeviceAddress> Buy(const Order& order) override {
    return device_.Allocate(type_, order.bytes);
  }
  absl::Status Return(DeviceAddress address) override { return device_.Free(type_, address); }
  bool is_driver() const override { return true; }

 private:
  Device& device_;
  const MemoryType type_;
};

}  // namespace

std::unique_ptr<SegmentSource> DriverSource(Device& device, MemoryType type) {
  return std::make_unique<Driver>(device, type);
}

SpanId SegmentBacking::Add(Zone zone, AddressRange range, uint64_t driver_allocations) {
  segments_.emplace(range.address, range.bytes);
  ledger_.Reserved(zone, range, /*expandable=*/false, driver_allocations);
  return heap_.AddRegion(range.address, ToUnits(range.bytes));
}

absl::StatusOr<SpanId> SegmentBacking::Buy(const SegmentSource::Order& order) {
  BERTH_RETURN_IF_ERROR(budget_.Charge(order.bytes));
  const absl::StatusOr<DeviceAddress> address = source_->Buy(order);
  if (!address.ok()) {
    budget_.Refund(order.bytes);
    return address.status();
  }
  return Add(order.zone, {*address, order.bytes}, 1);
}

SpanId SegmentBacking::AddArena(AddressRange range) {
  arena_ = range;
  return Add(Zone::kLarge, range, 0);
}

bool SegmentBacking::IsReleasable(const Span& span) const {
  return span.is_whole_region() && span.address != arena_.address &&
         segments_.contains(span.address);
}

absl::Status SegmentBacking::Release(SpanId id) {
  const Span span = heap_[id];
  BERTH_RETURN_IF_ERROR(source_->Return(span.address));
  budget_.Refund(span.bytes());
  segments_.erase(span.address);
  heap_.RemoveRegion(heap_.Take(id, span.units));
  ledger_.Unreserved(ZoneOf(span.idle_class()), span.range(), /*expandable=*/false, 1);
  return absl::OkStatus();
}

std::optional<AddressRange> SegmentBacking::SegmentAt(DeviceAddress address) const {
  auto at = segments_.upper_bound(address);
  if (at == segments_.begin()) return std::nullopt;
  --at;
  const AddressRange segment{at->first, at->second};
  return segment.Contains(address) ? std::optional(segment) : std::nullopt;
}

}  // namespace berth::internal
