#include "berth/runtime/cuda/kernels.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/runtime/common/checks.h"

namespace berth::cuda {
namespace {

constexpr char kOwnKernels[] = {
#embed "own_kernels.ptx"
    , '\0'};

constexpr uint32_t kThreadsPerBlock = 128;
constexpr uint32_t kDefaultSharedBytes = 48 << 10;  // A kernel must opt in to more.

struct RefreshParameters {
  DeviceAddress table;
  DeviceAddress words;
  uint64_t word_count;
  DeviceAddress bases;  // Null for those in `inline_bytes`.
  DeviceAddress payload_to;
  uint32_t payload_bytes;
  uint32_t payload_offset;
  std::byte inline_bytes[kMaxInlineRefreshBytes];
};

struct ScatterParameters {
  DeviceAddress table;
  DeviceAddress words;
  uint64_t word_count;
};

// The sizes that own_kernels.ptx assumes.
static_assert(sizeof(RefreshParameters) == 2096 && sizeof(RefreshWord) == 32);
static_assert(sizeof(ScatterParameters) == 24 && sizeof(ScatterWord) == 16);
constexpr size_t kCopyParameterBytes = 24;  // A MemoryCopy without its tag.
static_assert(offsetof(MemoryCopy, tag) == kCopyParameterBytes);

// One thread for each word. The driver has no launch of zero blocks.
LaunchShape ShapeFor(uint64_t words) {
  const uint32_t blocks = (std::max<uint64_t>(words, 1) + kThreadsPerBlock - 1) / kThreadsPerBlock;
  return {.blocks = {blocks, 1, 1}, .threads = {kThreadsPerBlock, 1, 1}};
}

bool IsCopy(const GraphNode& node) { return std::holds_alternative<MemoryCopy>(node.work); }

}  // namespace

// A launch as the driver takes it. `node` points into the object.
class Kernels::Packed {
 public:
  Packed() = default;
  Packed(const Packed&) = delete;
  Packed& operator=(const Packed&) = delete;

  void Set(Function function, const KernelLaunch& launch) {
    node.function = function;
    std::ranges::copy(launch.shape.blocks, node.grid);
    std::ranges::copy(launch.shape.threads, node.block);
    node.shared_bytes = launch.shape.shared_bytes;
    bytes_ = launch.arguments.size();
    extra_[1] = const_cast<std::byte*>(launch.arguments.data());
    node.extra = bytes_ == 0 ? nullptr : extra_;
  }

  KernelNodeParameters node;

 private:
  size_t bytes_ = 0;
  void* extra_[5] = {reinterpret_cast<void*>(kArgumentBufferKey), nullptr,
                     reinterpret_cast<void*>(kArgumentSizeKey), &bytes_, nullptr};
};

Kernels::~Kernels() {
  for (const OwnKernel& kernel : {refresh_, scatter_, copy_}) {
    if (kernel.handle != KernelHandle{}) Unload(kernel.handle).IgnoreError();
  }
}

absl::StatusOr<KernelHandle> Kernels::Load(const KernelSource& source) {
  Kernel kernel;
  absl::Status status =
      BERTH_CUDA_CALL(driver_, cuModuleLoadData, &kernel.module, source.image.c_str());
  if (status.ok()) {
    status = BERTH_CUDA_CALL(driver_, cuModuleGetFunction, &kernel.function, kernel.module,
                             source.name.c_str());
    if (!status.ok()) BERTH_CUDA_CALL(driver_, cuModuleUnload, kernel.module).IgnoreError();
  }
  if (!status.ok()) {
    return absl::Status(status.code(),
                        absl::StrCat("kernel '", source.name, "': ", status.message()));
  }
  std::lock_guard lock(mutex_);
  auto [handle, slot] = kernels_.Add();
  slot = kernel;
  return handle;
}

absl::Status Kernels::Unload(KernelHandle handle) {
  std::lock_guard lock(mutex_);
  BERTH_ASSIGN_OR_RETURN(const Kernel* kernel, kernels_.Get(handle));
  BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(driver_, cuModuleUnload, kernel->module));
  return kernels_.Remove(handle);
}

absl::Status Kernels::Pack(const KernelLaunch& launch, Packed& packed) const {
  BERTH_ASSIGN_OR_RETURN(const Kernel* kernel, kernels_.Get(launch.kernel));
  packed.Set(kernel->function, launch);
  if (launch.shape.shared_bytes <= kDefaultSharedBytes) return absl::OkStatus();
  return BERTH_CUDA_CALL(driver_, cuFuncSetAttribute, kernel->function,
                         kDynamicSharedBytesAttribute, launch.shape.shared_bytes);
}

absl::Status Kernels::Launch(StreamHandle stream, const KernelLaunch& launch) const {
  Packed packed;
  BERTH_RETURN_IF_ERROR(Pack(launch, packed));
  const KernelNodeParameters& node = packed.node;
  return BERTH_CUDA_CALL(driver_, cuLaunchKernel, node.function, node.grid[0], node.grid[1],
                         node.grid[2], node.block[0], node.block[1], node.block[2],
                         node.shared_bytes, stream, nullptr, node.extra);
}

absl::StatusOr<KernelLaunch> Kernels::Prepare(OwnKernel& kernel, uint64_t words,
                                              std::span<const std::byte> parameters) {
  std::lock_guard lock(own_kernels_mutex_);
  if (kernel.handle == KernelHandle{}) {
    BERTH_ASSIGN_OR_RETURN(kernel.handle, Load({.name = kernel.name, .image = kOwnKernels}));
  }
  return KernelLaunch{kernel.handle, parameters, ShapeFor(words)};
}

absl::Status Kernels::LaunchOwn(StreamHandle stream, OwnKernel& kernel, uint64_t words,
                                std::span<const std::byte> parameters) {
  if (words == 0) return absl::OkStatus();
  BERTH_ASSIGN_OR_RETURN(const KernelLaunch launch, Prepare(kernel, words, parameters));
  return Launch(stream, launch);
}

absl::Status Kernels::LaunchRefresh(StreamHandle stream, const RefreshLaunch& launch) {
  RefreshParameters parameters = {
      .table = launch.table,
      .words = launch.words,
      .word_count = launch.word_count,
      .bases = launch.inline_bases.empty() ? launch.bases : DeviceAddress{},
      .payload_to = launch.payload_to,
      .payload_bytes = static_cast<uint32_t>(launch.payload.size()),
      .payload_offset = static_cast<uint32_t>(launch.inline_bases.size_bytes())};
  std::ranges::copy(std::as_bytes(launch.inline_bases), parameters.inline_bytes);
  std::ranges::copy(launch.payload, parameters.inline_bytes + parameters.payload_offset);
  return LaunchOwn(stream, refresh_, std::max<uint64_t>(launch.word_count, launch.payload.size()),
                   std::as_bytes(std::span(&parameters, 1)));
}

absl::Status Kernels::LaunchScatter(StreamHandle stream, const ScatterLaunch& launch) {
  const ScatterParameters parameters = {launch.table, launch.words, launch.word_count};
  return LaunchOwn(stream, scatter_, launch.word_count, std::as_bytes(std::span(&parameters, 1)));
}

// A copy is a kernel too. The driver refuses to point a copy node of its own at memory that is
// mapped differently, and what is bound to a model may be plain, virtual or pinned in turn.
absl::Status Kernels::Pack(const GraphNode& node, Packed& packed) {
  const auto* copy = std::get_if<MemoryCopy>(&node.work);
  if (copy == nullptr) return Pack(std::get<KernelLaunch>(node.work), packed);
  const auto parameters = std::as_bytes(std::span(copy, 1)).first(kCopyParameterBytes);
  BERTH_ASSIGN_OR_RETURN(const KernelLaunch launch,
                         Prepare(copy_, (copy->bytes + 7) / 8, parameters));
  return Pack(launch, packed);
}

absl::Status Kernels::AddNode(BuiltGraph& graph, const GraphNode& node) {
  std::vector<Node> after;
  for (uint32_t earlier : node.after) after.push_back(graph.nodes[earlier]);
  std::ranges::sort(after);
  after.erase(std::ranges::unique(after).begin(), after.end());  // The driver insists.

  Packed packed;
  BERTH_RETURN_IF_ERROR(Pack(node, packed));
  graph.is_copy.push_back(IsCopy(node));
  return BERTH_CUDA_CALL(driver_, cuGraphAddKernelNode_v2, &graph.nodes.emplace_back(),
                         graph.source, after.data(), after.size(), &packed.node);
}

absl::Status Kernels::Build(BuiltGraph& graph, std::span<const GraphNode> nodes) {
  for (const GraphNode& node : nodes) BERTH_RETURN_IF_ERROR(AddNode(graph, node));
  return BERTH_CUDA_CALL(driver_, cuGraphInstantiateWithFlags, &graph.executable, graph.source, 0);
}

absl::StatusOr<GraphHandle> Kernels::CreateGraph(std::span<const GraphNode> nodes) {
  BuiltGraph graph;
  BERTH_RETURN_IF_ERROR(BERTH_CUDA_CALL(driver_, cuGraphCreate, &graph.source, 0));
  if (absl::Status status = Build(graph, nodes); !status.ok()) {
    BERTH_CUDA_CALL(driver_, cuGraphDestroy, graph.source).IgnoreError();
    return status;
  }
  std::lock_guard lock(mutex_);
  auto [handle, slot] = graphs_.Add();
  slot = std::move(graph);
  return handle;
}

absl::Status Kernels::UpdateGraph(GraphHandle handle, uint32_t index, const GraphNode& node) {
  Packed packed;
  BERTH_RETURN_IF_ERROR(Pack(node, packed));
  std::lock_guard lock(mutex_);
  BERTH_ASSIGN_OR_RETURN(const BuiltGraph* graph, graphs_.Get(handle));
  BERTH_RETURN_IF_ERROR(CheckNodeIndex(index, graph->nodes.size()));
  if (IsCopy(node) != graph->is_copy[index]) return NodeKindChanged(index);
  return BERTH_CUDA_CALL(driver_, cuGraphExecKernelNodeSetParams_v2, graph->executable,
                         graph->nodes[index], &packed.node);
}

absl::Status Kernels::LaunchGraph(StreamHandle stream, GraphHandle handle) {
  std::lock_guard lock(mutex_);
  BERTH_ASSIGN_OR_RETURN(const BuiltGraph* graph, graphs_.Get(handle));
  return BERTH_CUDA_CALL(driver_, cuGraphLaunch, graph->executable, stream);
}

absl::Status Kernels::DestroyGraph(GraphHandle handle) {
  std::lock_guard lock(mutex_);
  BERTH_ASSIGN_OR_RETURN(BuiltGraph * slot, graphs_.Get(handle));
  const BuiltGraph graph = std::exchange(*slot, {});
  absl::Status status = graphs_.Remove(handle);
  status.Update(BERTH_CUDA_CALL(driver_, cuGraphExecDestroy, graph.executable));
  status.Update(BERTH_CUDA_CALL(driver_, cuGraphDestroy, graph.source));
  return status;
}

}  // namespace berth::cuda
