#include "berth/bench/models/record_patcher.h"

#include <algorithm>
#include <cstring>

#include "berth/base/bytes.h"

namespace berth::bench {
namespace {

std::span<std::byte> PageAligned(std::vector<std::byte>& storage, uint64_t bytes) {
  constexpr uint64_t kPage = 4 * kKiB;
  storage.resize(bytes + kPage);
  return {PointerTo<std::byte>(DeviceAddress{RoundUp(Bits(AddressOf(storage.data())), kPage)}),
          bytes};
}

template <class T>
void Store(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

}  // namespace

RecordPatcher::RecordPatcher(const Plan& plan, const Bases& bases, uint32_t staging_buffers)
    : plan_(plan),
      host_(PageAligned(host_storage_, plan.table(Placement::kHbm).reserve.begin)),
      staging_(PageAligned(staging_storage_, host_.size() * staging_buffers)),
      full_(plan.moving_slots),
      low_(plan.moving_slots),
      high_(plan.moving_slots),
      last_(std::from_range, bases.moving()) {
  for (const Plan::Block& block : plan.blocks) {
    if (block.placement == Placement::kHbm) bases.Render(block, host_.data() + block.offset);
  }
  plan.ForEachMovingSite(Placement::kHbm, [&](const Plan::Site& site, uint32_t position) {
    auto& lists = site.format == SiteFormat::kFull    ? full_
                  : site.format == SiteFormat::kLow32 ? low_
                                                      : high_;
    const uint32_t slot = plan[site.allocation].slot;
    lists[slot].push_back({slot, site.offset, host_.data() + position, 0});
  });
}

void RecordPatcher::Refresh(std::span<const uint64_t> bases) {
  size_t first_moved = bases.size();
  for (size_t id = 1; id < bases.size(); ++id) {
    const uint64_t base = bases[id];
    if (base == last_[id]) continue;
    for (const Record& r : full_[id]) Store<uint64_t>(r.host, base + r.offset);
    for (const Record& r : low_[id]) Store<uint32_t>(r.host, base + r.offset);
    for (const Record& r : high_[id]) Store<uint32_t>(r.host, (base + r.offset) >> 32);
    last_[id] = base;
    first_moved = std::min(first_moved, id);
  }
  if (first_moved == bases.size()) return;
  const Extent range =
      plan_.table(Placement::kHbm)
          .Uploads(first_moved < plan_.first_io_slot ? Policy::kFeatureAndIo : Policy::kIo);
  std::memcpy(&staging_[next_buffer_ + range.begin], &host_[range.begin], range.bytes());
  next_buffer_ += host_.size();
  if (next_buffer_ == staging_.size()) next_buffer_ = 0;
}

}  // namespace berth::bench
