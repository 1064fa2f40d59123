#include "berth/bench/allocator/torch/torch_contender.h"

#include <c10/core/AllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/cuda/PeerToPeerAccess.h>
#include <c10/util/Logging.h>

#include <memory>
#include <utility>
#include <vector>

#include "berth/base/status_macros.h"
#include "berth/bench/allocator/torch/cuda_shim.h"
#include "berth/trace/device_streams.h"

// libc10_cuda exports this for libtorch_cuda, which is not loaded here, and has no header for it.
namespace c10::cuda::_internal {
void setHasPrimaryContext(bool (*has_primary_context)(DeviceIndex));
}

namespace berth::bench {
namespace {

class TorchPlayer final : public Player {
 public:
  TorchPlayer(const Trace& trace, std::unique_ptr<DeviceStreams> streams)
      : streams_(std::move(streams)), blocks_(trace.block_slots) {}

  absl::Status Play(std::span<const TraceOp> ops) override {
    try {
      for (const TraceOp& op : ops) {
        if (op.action == TraceAction::kAllocate) {
          blocks_[op.slot] = allocator_->raw_alloc_with_stream(op.bytes, CudaStream(op));
        } else if (op.action == TraceAction::kFree) {
          allocator_->raw_delete(blocks_[op.slot]);
        } else if (op.action == TraceAction::kUse || op.action == TraceAction::kDone) {
          RecordStream(op);
        } else if (op.action != TraceAction::kMark) {
          BERTH_RETURN_IF_ERROR(streams_->Play(op));
        }
      }
      return absl::OkStatus();
    } catch (const c10::OutOfMemoryError& error) {
      return absl::ResourceExhaustedError(error.what_without_backtrace());
    }
  }

  DeviceAddress address(uint32_t slot) const override { return AddressOf(blocks_[slot]); }
  StreamHandle stream(uint16_t index) const override { return streams_->stream(index); }

 private:
  cudaStream_t CudaStream(const TraceOp& op) const {
    return reinterpret_cast<cudaStream_t>(static_cast<uint64_t>(stream(op.stream)) *
                                          kCudaStreamScale);
  }

  // PyTorch takes only an owning pointer here.
  void RecordStream(const TraceOp& op) {
    void* block = blocks_[op.slot];
    c10::DataPtr owner(block, block, allocator_->raw_deleter(), {c10::kCUDA, 0});
    allocator_->recordStream(owner, c10::cuda::getStreamFromExternal(CudaStream(op), 0));
    owner.release_context();
  }

  c10::cuda::CUDACachingAllocator::CUDAAllocator* const allocator_ =
      c10::cuda::CUDACachingAllocator::get();
  const std::unique_ptr<DeviceStreams> streams_;
  std::vector<void*> blocks_;
};

}  // namespace

Contender TorchContender(bool expandable_segments) {
  const auto open = [=](std::shared_ptr<SimDevice> device) -> PlayerFactory {
    AttachCudaShim(device.get());
    FLAGS_caffe2_log_level = c10::GLOG_ERROR;  // It warns of each refused mapping.
    c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
    c10::CachingAllocator::setAllocatorSettings(expandable_segments ? "expandable_segments:True"
                                                                    : "expandable_segments:False");
    c10::cuda::CUDACachingAllocator::get()->init(1);
    c10::cuda::detail::init_p2p_access_cache(1);
    return [device](const Trace& trace) -> absl::StatusOr<std::unique_ptr<Player>> {
      BERTH_ASSIGN_OR_RETURN(auto streams, DeviceStreams::Create(*device, trace));
      return std::make_unique<TorchPlayer>(trace, std::move(streams));
    };
  };
  return {expandable_segments ? "PyTorch expandable" : kPeer, open};
}

}  // namespace berth::bench
