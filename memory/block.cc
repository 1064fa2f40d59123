#include "berth/memory/block.h"

#include "berth/base/status_macros.h"
#include "berth/memory/pool.h"

namespace berth {
namespace {

using internal::Pool;

absl::Status ChangeUse(Pool* pool, internal::SpanId span, StreamRef stream,
                       Pool::UseChange change) {
  if (pool == nullptr) return absl::FailedPreconditionError("the block is empty");
  return pool->ChangeUse({span}, stream, change);
}

}  // namespace

Block::Block(const Block& other) : pool_(other.pool_), span_(other.span_), range_(other.range_) {
  if (pool_ != nullptr) pool_->Retain(span_);
}

void Block::Release(Pool* pool, internal::SpanId span) { pool->Release(span); }

absl::Status Block::Reset(StreamRef stream) {
  if (pool_ == nullptr) return absl::OkStatus();
  Pool* const pool = std::exchange(pool_, nullptr);
  internal::FreeResult result = pool->Free({span_}, &stream);
  if (result.reference_kept) pool_ = pool;
  return std::move(result.status);
}

Device* Block::device() const { return pool_ != nullptr ? &pool_->device() : nullptr; }

absl::Status Block::UseOn(StreamRef stream) const {
  return ChangeUse(pool_, span_, stream, Pool::UseChange::kBegin);
}

absl::Status Block::DoneOn(StreamRef stream) const {
  return ChangeUse(pool_, span_, stream, Pool::UseChange::kEnd);
}

absl::Status Block::ForgetStream(StreamRef stream) const {
  return ChangeUse(pool_, span_, stream, Pool::UseChange::kForget);
}

absl::Status Block::Promote(StreamRef stream) const {
  return ChangeUse(pool_, span_, stream, Pool::UseChange::kPromote);
}

absl::Status Block::SynchronizeUses(std::span<const Block> blocks) {
  internal::VectorClock uses;
  Pool* previous = nullptr;
  for (const Block& block : blocks) {
    if (block.pool_ == nullptr) return absl::FailedPreconditionError("the block is empty");
    // A vector clock holds the streams of one timeline only.
    if (previous != nullptr && &previous->tracker() != &block.pool_->tracker()) {
      BERTH_RETURN_IF_ERROR(previous->SynchronizeUses(std::exchange(uses, {})));
    }
    BERTH_RETURN_IF_ERROR(block.pool_->CollectUses(block.span_, uses));
    previous = block.pool_;
  }
  return previous != nullptr ? previous->SynchronizeUses(uses) : absl::OkStatus();
}

WeakBlock Block::Weak() const {
  WeakBlock weak;
  if (pool_ == nullptr) return weak;
  std::tie(weak.pool_, weak.serial_, weak.wrapped_) = pool_->Identify(span_);
  weak.device_ = device();
  weak.span_ = span_;
  weak.range_ = range_;
  return weak;
}

Block WeakBlock::Lock() const {
  const std::shared_ptr<Pool> pool = pool_.lock();
  if (pool == nullptr || !pool->RetainIfSame(span_, serial_, range_)) return {};
  return {pool.get(), span_, range_};
}

}  // namespace berth
