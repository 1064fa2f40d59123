// Tests the shared library itself. Each test loads a copy of its own, so it starts afresh.

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "berth/base/bytes.h"
#include "berth/base/file.h"
#include "berth/base/status_matchers.h"
#include "berth/integrations/c/berth.h"
#include "berth/runtime/cuda/driver.h"
#include "berth/runtime/standin/standin.h"
#include "berth/trace/trace_file.h"

#define CALL(function, ...) \
  reinterpret_cast<decltype(&function)>(dlsym(library_, #function))(__VA_ARGS__)

namespace berth {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

constexpr const char* kVariables[] = {"BERTH_CONF", "PYTORCH_CUDA_ALLOC_CONF",
                                      "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_NPU_ALLOC_CONF",
                                      "PYTORCH_ALLOC_CONF"};

class CLibrary : public testing::Test {
 protected:
  void Load(const std::map<std::string, std::string>& environment) {
    for (const char* variable : kVariables) unsetenv(variable);
    for (const auto& [name, value] : environment) setenv(name.c_str(), value.c_str(), 1);
    static int copies = 0;
    const std::string copy = Path("libberth" + std::to_string(++copies) + ".so");
    std::filesystem::copy_file("integrations/c/libberth.so", copy);
    library_ = dlopen(copy.c_str(), RTLD_NOW);
    ASSERT_NE(library_, nullptr) << dlerror();
    std::filesystem::remove(copy);
  }
  void Load(const char* settings) { Load({{"BERTH_CONF", settings}}); }

  static std::string Path(const std::string& name) { return testing::TempDir() + "/" + name; }
  std::string Error() { return CALL(berth_last_error); }
  uint64_t Statistic(const char* name, int device = 0) {
    uint64_t value = 0;
    EXPECT_EQ(CALL(berth_statistic, device, name, &value), BERTH_OK) << Error();
    return value;
  }

  void* library_ = nullptr;
};

TEST_F(CLibrary, EmptyAllocationsAndBadFreesAreHarmless) {
  Load("backend:sim");
  void* first = CALL(berth_malloc, 0, 0, nullptr);
  void* second = CALL(berth_malloc, 0, 0, nullptr);
  EXPECT_NE(first, second);
  CALL(berth_free, nullptr, 0, 0, nullptr);
  CALL(berth_free, first, 0, 0, nullptr);
  EXPECT_EQ(CALL(berth_deallocate, first, 0, nullptr), BERTH_NOT_FOUND);
  CALL(berth_record_stream, &first, nullptr);
  EXPECT_EQ(CALL(berth_use_on_stream, &first, nullptr), BERTH_NOT_FOUND);
  EXPECT_EQ(CALL(berth_allocate, &first, 8, -1, nullptr), BERTH_INVALID_ARGUMENT);
  EXPECT_EQ(CALL(berth_allocate, &first, SIZE_MAX, 0, nullptr), BERTH_OUT_OF_MEMORY);
  EXPECT_EQ(CALL(berth_statistic, 0, "peak", nullptr), BERTH_INVALID_ARGUMENT);
  EXPECT_EQ(CALL(berth_write_snapshot, nullptr), BERTH_INVALID_ARGUMENT);
  EXPECT_EQ(Statistic("allocation.all.current"), 1);
}

TEST_F(CLibrary, PassingTheLimitIsARecognisableErrorAndNeverNull) {
  Load("backend:sim");
  ASSERT_EQ(CALL(berth_set_limit, 0, kGiB), BERTH_OK);
  void* held = CALL(berth_malloc, 600 * kMiB, 0, nullptr);
  EXPECT_THAT([&] { CALL(berth_malloc, 600 * kMiB, 0, nullptr); },
              ThrowsMessage<std::bad_alloc>(StartsWith("SIM out of memory.")));
  void* refused = &held;
  EXPECT_EQ(CALL(berth_allocate, &refused, 600 * kMiB, 0, nullptr), BERTH_OUT_OF_MEMORY);
  EXPECT_EQ(refused, nullptr);
  EXPECT_THAT(Error(), HasSubstr("1.00 GiB"));
  EXPECT_EQ(Statistic("num_ooms"), 2);

  size_t base_bytes = 0;
  EXPECT_LE(CALL(berth_base_allocation, held, &base_bytes), held);
  EXPECT_GE(base_bytes, 600 * kMiB);
  CALL(berth_free, held, 600 * kMiB, 0, nullptr);
  EXPECT_EQ(Statistic("allocated_bytes.all.peak"), 600 * kMiB);
  ASSERT_EQ(CALL(berth_reset_peak_statistics, 0), BERTH_OK);
  EXPECT_EQ(Statistic("allocated_bytes.all.peak"), 0);
  uint64_t released = 0;
  ASSERT_EQ(CALL(berth_trim, 0, &released), BERTH_OK);
  EXPECT_GE(released, 600 * kMiB);

  CALL(berth_set_memory_fraction, 0.001, 0);
  EXPECT_THROW(CALL(berth_malloc, 100 * kMiB, 0, nullptr), std::bad_alloc);
}

TEST_F(CLibrary, StatisticsComeByNameOrAllAtOnce) {
  Load("backend:sim");
  CALL(berth_malloc, 3 * kMiB, 0, nullptr);
  std::vector<uint64_t> values(1000, 1);
  ASSERT_EQ(CALL(berth_statistics, 0, values.data(), values.size()), BERTH_OK);
  for (size_t index = 0; index < values.size(); ++index) {
    const char* name = CALL(berth_statistic_name, index);
    EXPECT_EQ(values[index], name != nullptr ? Statistic(name) : 0) << index;
  }
  EXPECT_THAT(values, testing::Contains(3 * kMiB));
}

TEST_F(CLibrary, TheStatisticsOfIdleMemoryAreCurrentWhenReadAlone) {
  Load("backend:sim,expandable_segments:False");
  char side;
  void* const block = CALL(berth_malloc, 512, 0, nullptr);
  EXPECT_EQ(Statistic("inactive_split.all.current"), 1);
  CALL(berth_record_stream, block, &side);
  CALL(berth_free, block, 512, 0, nullptr);
  EXPECT_GE(Statistic("pending_bytes"), 512);
}

TEST_F(CLibrary, HintsAndThePinnedPhaseKeepLongLivedBlocksApart) {
  // A small block that stays must not pin a large idle segment.
  const auto reserved_afterwards = [&](berth_lifetime hint, berth_phase phase) {
    Load("backend:sim,expandable_segments:False");
    CALL(berth_free, CALL(berth_malloc, 512 * kMiB, 0, nullptr), 0, 0, nullptr);
    EXPECT_EQ(CALL(berth_mark, 0, phase), BERTH_OK);
    CALL(berth_set_lifetime, hint);
    CALL(berth_malloc, 16 * kMiB, 0, nullptr);
    CALL(berth_empty_cache);
    return Statistic("reserved_bytes.all.current");
  };
  EXPECT_EQ(reserved_afterwards(BERTH_LIFETIME_SHORT, BERTH_PHASE_PINNED), 512 * kMiB);
  EXPECT_LT(reserved_afterwards(BERTH_LIFETIME_LONG, BERTH_PHASE_FORWARD), 64 * kMiB);
  EXPECT_LT(reserved_afterwards(BERTH_LIFETIME_UNKNOWN, BERTH_PHASE_PINNED), 64 * kMiB);
}

TEST_F(CLibrary, EachVariableTakesEffectAndTheFirstSetWins) {
  std::map<std::string, std::string> environment;
  for (int index = std::size(kVariables) - 1; index >= 0; --index) {
    environment[kVariables[index]] = "backend:sim,max_split_size_mb:" + std::to_string(100 + index);
    Load(environment);
    const char* variable = nullptr;
    ASSERT_EQ(CALL(berth_describe, nullptr, &variable), BERTH_OK);
    EXPECT_STREQ(variable, kVariables[index]);
    EXPECT_EQ(Statistic("max_split_size"), (100 + index) * kMiB);
  }
}

TEST_F(CLibrary, AMalformedVariableFailsEveryCallAndIsNamed) {
  Load({{"PYTORCH_ALLOC_CONF", "backend:sim,max_split_size_mb:128MB"}});
  EXPECT_THAT([&] { CALL(berth_malloc, 8, 0, nullptr); },
              ThrowsMessage<std::runtime_error>(HasSubstr("PYTORCH_ALLOC_CONF")));
}

TEST_F(CLibrary, SettingsChangeWholeOrNotAtAll) {
  Load("");
  ASSERT_EQ(CALL(berth_configure, "backend:sim,max_split_size_mb:64"), BERTH_OK);
  CALL(berth_malloc, 8, 0, nullptr);
  CALL(berth_malloc, 20 * kGiB, 1, nullptr);
  for (const char* bad :
       {"max_split_size_mb:32,expandible_segments:True", "max_split_size_mb:32,backend:host",
        "max_split_size_mb:32,per_process_memory_fraction:0.1"}) {
    EXPECT_NE(CALL(berth_configure, bad), BERTH_OK) << bad;
    for (int device : {0, 1, 2}) EXPECT_EQ(Statistic("max_split_size", device), 64 * kMiB);
  }
}

TEST_F(CLibrary, ARecordedStreamHoldsMemoryOnWhicheverDeviceItIs) {
  Load("backend:sim");
  char side;
  CALL(berth_malloc, 64 * kMiB, 0, nullptr);
  void* shared = CALL(berth_malloc, 64 * kMiB, 1, nullptr);
  CALL(berth_record_stream, shared, &side);
  CALL(berth_free, shared, 64 * kMiB, 1, nullptr);
  EXPECT_EQ(Statistic("active_bytes.all.current", 1), 64 * kMiB);
  EXPECT_NE(CALL(berth_malloc, 64 * kMiB, 1, nullptr), shared);
}

TEST_F(CLibrary, RecordingsAndSnapshotsCanBeReplayed) {
  Load("backend:sim");
  const auto work = [&] {
    EXPECT_EQ(CALL(berth_mark, 0, BERTH_PHASE_FORWARD), BERTH_OK);
    CALL(berth_set_label, "weights");
    EXPECT_EQ(CALL(berth_set_lifetime, BERTH_LIFETIME_LONG), BERTH_LIFETIME_UNKNOWN);
    void* weights = CALL(berth_malloc, 3 * kMiB, 0, nullptr);
    EXPECT_EQ(CALL(berth_set_lifetime, BERTH_LIFETIME_UNKNOWN), BERTH_LIFETIME_LONG);
    CALL(berth_free, CALL(berth_malloc, 5 * kMiB, 0, nullptr), 0, 0, nullptr);
    CALL(berth_free, weights, 0, 0, nullptr);
  };
  ASSERT_EQ(CALL(berth_record_history, 0, 100), BERTH_OK);
  ASSERT_EQ(CALL(berth_record_trace, 0, Path("run.trace").c_str()), BERTH_OK);
  EXPECT_EQ(CALL(berth_record_history, 0, 100), BERTH_FAILED);
  EXPECT_EQ(CALL(berth_record_trace, 0, Path("other.trace").c_str()), BERTH_FAILED);
  work();
  ASSERT_EQ(CALL(berth_stop_trace, 0), BERTH_OK);
  ASSERT_EQ(CALL(berth_write_snapshot, Path("run.pickle").c_str()), BERTH_OK);
  ASSERT_EQ(CALL(berth_stop_history, 0), BERTH_OK);
  for (const char* name : {"run.pickle", "run.trace"}) {
    ASSERT_OK_AND_ASSIGN(const Trace trace, ReadTrace(Path(name)));
    EXPECT_EQ(trace.peak_live_bytes, 8 * kMiB) << name;
  }
  EXPECT_THAT(ReadFile(Path("run.pickle"), kMiB).value(), HasSubstr("weights"));
}

TEST_F(CLibrary, ThreadsGetHostMemoryOfTheirOwn) {
  Load("backend:host");
  std::vector<std::jthread> threads;
  for (char mark = 1; mark <= 4; ++mark) {
    threads.emplace_back([=, this] {
      void* stream = PointerTo(DeviceAddress(mark));
      for (size_t bytes = 1; bytes < 100'000; bytes += 997) {
        auto* memory = static_cast<char*>(CALL(berth_malloc, bytes, 0, stream));
        std::memset(memory, mark, bytes);
        std::this_thread::yield();
        EXPECT_EQ(std::count(memory, memory + bytes, mark), bytes);
        CALL(berth_free, memory, bytes, 0, stream);
      }
    });
  }
}

TEST_F(CLibrary, ADestructorGetsItsErrorWhileTheThreadEnds) {
  Load("backend:sim");
  std::string message;
  const auto fail = [&](void* pointer) {
    EXPECT_EQ(CALL(berth_deallocate, pointer, 0, nullptr), BERTH_NOT_FOUND);
    message = Error();
  };
  std::thread([&] {
    // Made before the library's own thread-locals, so destroyed after them.
    thread_local const std::shared_ptr<void> last(PointerTo(DeviceAddress{0x200}), fail);
    fail(PointerTo(DeviceAddress{0x100}));
  }).join();
  EXPECT_THAT(message, StartsWith("0x200 is not a live allocation"));
}

TEST_F(CLibrary, AForkedChildMayFreeButNotAllocate) {
  Load("backend:sim");
  void* held = CALL(berth_malloc, kMiB, 0, nullptr);
  const pid_t child = fork();
  if (child == 0) {
    const bool freed = CALL(berth_deallocate, held, 0, nullptr) == BERTH_OK;
    const bool refused = CALL(berth_allocate, &held, 8, 0, nullptr) == BERTH_FAILED &&
                         CALL(berth_allocate, &held, 8, 1, nullptr) == BERTH_FAILED;
    _exit(freed && refused && Error().contains("forked") ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

// Plays PyTorch over the stand-in driver: it captures a graph and tells the library nothing.
TEST_F(CLibrary, AGraphKeepsItsMemoryUntilItIsDestroyed) {
  SimDevice& gpu = standin::Load(standin::kCudaLibrary);
  ASSERT_OK_AND_ASSIGN(const auto driver, cuda::Driver::Open(standin::kCudaLibrary, 0));
  Load("");
  constexpr uint64_t kBytes = 32 * kMiB;
  StreamHandle handle{};
  ASSERT_OK(BERTH_CUDA_CALL(*driver, cuStreamCreate, &handle, cuda::kNonBlockingStream));
  void* const stream = PointerTo(static_cast<DeviceAddress>(handle));
  const auto use = [&](void* on) {
    void* pointer = CALL(berth_malloc, kBytes, 0, on);
    EXPECT_OK(gpu.Touch(StreamHandle{Bits(AddressOf(on))}, {AddressOf(pointer), kBytes}));
    return pointer;
  };

  void* earlier = use(stream);
  ASSERT_OK(BERTH_CUDA_CALL(*driver, cuStreamBeginCapture_v2, handle, cuda::kGlobalMode));
  ASSERT_OK(gpu.Touch(handle, {AddressOf(earlier), kBytes}));
  CALL(berth_free, use(stream), kBytes, 0, stream);
  std::thread([&] {
    CALL(berth_free, earlier, kBytes, 0, stream);
    CALL(berth_free, use(nullptr), kBytes, 0, nullptr);
    CALL(berth_empty_cache);
  }).join();
  cuda::Graph graph{};
  cuda::Executable executable{};
  ASSERT_OK(BERTH_CUDA_CALL(*driver, cuStreamEndCapture, handle, &graph));
  ASSERT_OK(BERTH_CUDA_CALL(*driver, cuGraphInstantiateWithFlags, &executable, graph, 0));
  ASSERT_OK(BERTH_CUDA_CALL(*driver, cuGraphDestroy, graph));

  CALL(berth_empty_cache);
  void* const others[] = {use(nullptr), use(nullptr), use(nullptr)};
  ASSERT_OK(BERTH_CUDA_CALL(*driver, cuGraphLaunch, executable, handle));
  for (void* other : others) CALL(berth_free, other, kBytes, 0, nullptr);
  CALL(berth_empty_cache);
  EXPECT_GE(gpu.counters().reserved_bytes, 2 * kBytes);

  ASSERT_OK(BERTH_CUDA_CALL(*driver, cuGraphExecDestroy, executable));
  ASSERT_OK(BERTH_CUDA_CALL(*driver, cuCtxSynchronize));
  CALL(berth_empty_cache);
  EXPECT_EQ(gpu.counters().reserved_bytes, 0);
  EXPECT_OK(gpu.Check());
}

// Calls the hooks with the types that PyTorch gives them.
TEST_F(CLibrary, GraphsOfOnePoolShareMemoryUntilTheLastIsDestroyed) {
  using PoolId = std::pair<uint64_t, uint64_t>;
  SimDevice& gpu = standin::Load(standin::kCudaLibrary);
  ASSERT_OK_AND_ASSIGN(const auto driver, cuda::Driver::Open(standin::kCudaLibrary, 0));
  Load("");
  const auto begin = reinterpret_cast<void (*)(int, PoolId, std::function<bool(void*)>)>(
      dlsym(library_, "berth_begin_graph_pool"));
  const auto end = reinterpret_cast<void (*)(int, PoolId)>(dlsym(library_, "berth_end_graph_pool"));
  constexpr uint64_t kBytes = 32 * kMiB;
  StreamHandle handle{};
  ASSERT_OK(BERTH_CUDA_CALL(*driver, cuStreamCreate, &handle, cuda::kNonBlockingStream));
  void* const stream = PointerTo(static_cast<DeviceAddress>(handle));
  std::vector<cuda::Graph> graphs;
  const auto capture = [&](const std::vector<PoolId>& pools) {
    for (const PoolId& pool : pools) begin(0, pool, [](void*) { return true; });
    EXPECT_OK(BERTH_CUDA_CALL(*driver, cuStreamBeginCapture_v2, handle, cuda::kGlobalMode));
    void* const workspace = CALL(berth_malloc, kBytes, 0, stream);
    EXPECT_OK(gpu.Touch(handle, {AddressOf(workspace), kBytes}));
    CALL(berth_free, workspace, kBytes, 0, stream);
    EXPECT_OK(BERTH_CUDA_CALL(*driver, cuStreamEndCapture, handle, &graphs.emplace_back()));
    for (const PoolId& pool : pools) end(0, pool);
    return workspace;
  };
  const PoolId shared(0, 1), other(1, 0);
  void* const first = capture({shared});
  EXPECT_NE(capture({}), first);
  EXPECT_NE(capture({other}), first);
  EXPECT_NE(capture({other, shared}), first);
  EXPECT_EQ(capture({shared}), first);
  EXPECT_EQ(CALL(berth_end_graph_pool, 0, 0, 1), BERTH_NOT_FOUND);
  EXPECT_EQ(CALL(berth_begin_graph_pool, 0, 0, uint64_t{1} << 32), BERTH_INVALID_ARGUMENT);

  while (!graphs.empty()) {
    ASSERT_OK(BERTH_CUDA_CALL(*driver, cuGraphDestroy, graphs.back()));
    graphs.pop_back();
    CALL(berth_empty_cache);
    EXPECT_EQ(Statistic("reserved_bytes.all.current"), graphs.size() * kBytes);
  }
}

TEST_F(CLibrary, GpusWithoutAPeerPathUseSegments) {
  standin::Load(standin::kCudaLibrary);
  ASSERT_OK_AND_ASSIGN(const auto driver, cuda::Driver::Open(standin::kCudaLibrary, 0));
  standin::SetPeerPath(false);
  const absl::Cleanup restore_peer_path = [] { standin::SetPeerPath(true); };
  Load("");
  for (const int device : {0, 1}) {
    void* const block = CALL(berth_malloc, 8 * kMiB, device, nullptr);
    // The query succeeds only for mapped pages.
    uint64_t flags = 0;
    const cuda::Location location = {.id = device};
    EXPECT_FALSE(
        BERTH_CUDA_CALL(*driver, cuMemGetAccess, &flags, &location, AddressOf(block)).ok());
  }
}

TEST_F(CLibrary, GpusReachEachOthersMemoryAndKeepToTheirOwnStreams) {
  standin::Load(standin::kCudaLibrary);
  ASSERT_OK_AND_ASSIGN(const auto second, cuda::Driver::Open(standin::kCudaLibrary, 1));
  Load("");
  void* const blocks[] = {CALL(berth_malloc, 8 * kMiB, 0, nullptr),
                          CALL(berth_malloc, 8 * kMiB, 1, nullptr)};
  for (int peer : {0, 1}) {
    uint64_t flags = 0;
    const cuda::Location location = {.id = peer};
    ASSERT_OK(
        BERTH_CUDA_CALL(*second, cuMemGetAccess, &flags, &location, AddressOf(blocks[1 - peer])));
    EXPECT_NE(flags, 0);
  }

  StreamHandle handle{};
  ASSERT_OK(BERTH_CUDA_CALL(*second, cuStreamCreate, &handle, cuda::kNonBlockingStream));
  void* const stream = PointerTo(static_cast<DeviceAddress>(handle));
  EXPECT_EQ(CALL(berth_use_on_stream, blocks[0], stream), BERTH_INVALID_ARGUMENT);
  EXPECT_THAT(Error(), HasSubstr("stream of CUDA device 1"));
  cuda::Graph graph{};
  ASSERT_OK(BERTH_CUDA_CALL(*second, cuStreamBeginCapture_v2, handle, cuda::kGlobalMode));
  EXPECT_EQ(CALL(berth_use_on_stream, blocks[1], stream), BERTH_OK) << Error();
  ASSERT_OK(BERTH_CUDA_CALL(*second, cuStreamEndCapture, handle, &graph));
  ASSERT_OK(BERTH_CUDA_CALL(*second, cuGraphDestroy, graph));
  for (int device : {0, 1}) CALL(berth_free, blocks[device], 8 * kMiB, device, nullptr);
  CALL(berth_empty_cache);
}

// Plays PyTorch on the first GPU of the stand-in driver.
class PyTorchHooks : public CLibrary {
 protected:
  static constexpr uint64_t kBytes = 32 * kMiB;

  void SetUp() override { Load(""); }
  void TearDown() override {
    CALL(berth_empty_cache);
    EXPECT_EQ(Statistic("reserved_bytes.all.current"), 0);
    EXPECT_OK(gpu_.Check());
  }

  static StreamHandle GetHandle(void* stream) { return StreamHandle{Bits(AddressOf(stream))}; }
  static void* CreateStream(const cuda::Driver& driver) {
    StreamHandle handle{};
    EXPECT_OK(BERTH_CUDA_CALL(driver, cuStreamCreate, &handle, cuda::kNonBlockingStream));
    return PointerTo(static_cast<DeviceAddress>(handle));
  }
  void OrderStreams(void* producer, void* waiter) {
    EventHandle event{};
    EXPECT_OK(BERTH_CUDA_CALL(*driver_, cuEventCreate, &event, cuda::kUntimedEvent));
    EXPECT_OK(BERTH_CUDA_CALL(*driver_, cuEventRecord, event, GetHandle(producer)));
    EXPECT_OK(BERTH_CUDA_CALL(*driver_, cuStreamWaitEvent, GetHandle(waiter), event, 0));
    EXPECT_OK(BERTH_CUDA_CALL(*driver_, cuEventDestroy_v2, event));
  }
  void QueueWrite(void* pointer, void* stream) {
    EXPECT_OK(gpu_.Touch(GetHandle(stream), {AddressOf(pointer), kBytes}));
  }
  void* AllocateAndWrite(void* stream) {
    void* const pointer = CALL(berth_malloc, kBytes, 0, stream);
    QueueWrite(pointer, stream);
    return pointer;
  }
  void Free(void* pointer, void* stream) { CALL(berth_free, pointer, kBytes, 0, stream); }

  SimDevice& gpu_ = standin::Load(standin::kCudaLibrary);
  const std::shared_ptr<const cuda::Driver> driver_ =
      cuda::Driver::Open(standin::kCudaLibrary, 0).value();
  void* const stream_ = CreateStream(*driver_);
  void* const side_ = CreateStream(*driver_);
};

TEST_F(PyTorchHooks, FreedMemoryReachesAnotherStreamOnlyAfterUnannouncedUses) {
  ASSERT_EQ(CALL(berth_assume_graph_pools), BERTH_OK);
  void* const other = CreateStream(*driver_);
  void* const block = AllocateAndWrite(stream_);
  OrderStreams(stream_, side_);
  QueueWrite(block, side_);
  Free(block, stream_);
  ASSERT_OK(gpu_.Finish(GetHandle(stream_)));
  void* const early = AllocateAndWrite(other);
  EXPECT_NE(early, block);
  gpu_.FinishAll();
  void* const late = AllocateAndWrite(other);
  EXPECT_EQ(late, block);
  for (void* pointer : {early, late}) Free(pointer, other);
}

TEST_F(PyTorchHooks, FreeDoesNotPassADestroyedStreamToTheDriver) {
  void* const block = AllocateAndWrite(stream_);
  ASSERT_OK(BERTH_CUDA_CALL(*driver_, cuStreamDestroy_v2, GetHandle(stream_)));
  testing::internal::CaptureStderr();
  Free(block, stream_);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_F(PyTorchHooks, RecordStreamAcceptsAnotherGpusStreams) {
  ASSERT_OK_AND_ASSIGN(const auto second, cuda::Driver::Open(standin::kCudaLibrary, 1));
  for (void* const peer_stream : {CreateStream(*second), static_cast<void*>(nullptr)}) {
    void* const block = CALL(berth_malloc, kBytes, 0, nullptr);
    CALL(berth_record_stream, block, peer_stream);
    ASSERT_OK(BERTH_CUDA_CALL(*second, cuMemcpyAsync, AddressOf(block), AddressOf(block) + 8, 8,
                              GetHandle(peer_stream)));
    Free(block, nullptr);
    void* const early = AllocateAndWrite(nullptr);
    EXPECT_NE(early, block);
    gpu_.FinishAll();
    void* const late = AllocateAndWrite(nullptr);
    EXPECT_EQ(late, block);
    for (void* pointer : {early, late}) Free(pointer, nullptr);
    CALL(berth_empty_cache);
  }
}

TEST_F(PyTorchHooks, CaptureReusesWarmUpMemoryAndWhatAJoinedStreamUsed) {
  ASSERT_EQ(CALL(berth_assume_graph_pools), BERTH_OK);
  Free(AllocateAndWrite(stream_), stream_);
  ASSERT_OK(BERTH_CUDA_CALL(*driver_, cuCtxSynchronize));
  ASSERT_EQ(CALL(berth_begin_graph_pool, 0, 1, 0), BERTH_OK);
  ASSERT_OK(
      BERTH_CUDA_CALL(*driver_, cuStreamBeginCapture_v2, GetHandle(stream_), cuda::kGlobalMode));
  for (int layer = 0; layer < 32; ++layer) {
    void* const block = AllocateAndWrite(stream_);
    OrderStreams(stream_, side_);
    CALL(berth_record_stream, block, side_);
    QueueWrite(block, side_);
    Free(block, stream_);
    OrderStreams(side_, stream_);
  }
  cuda::Graph graph{};
  cuda::Executable executable{};
  ASSERT_OK(BERTH_CUDA_CALL(*driver_, cuStreamEndCapture, GetHandle(stream_), &graph));
  ASSERT_EQ(CALL(berth_end_graph_pool, 0, 1, 0), BERTH_OK);
  EXPECT_LE(Statistic("reserved_bytes.all.peak"), 2 * kBytes);
  ASSERT_OK(BERTH_CUDA_CALL(*driver_, cuGraphInstantiateWithFlags, &executable, graph, 0));
  ASSERT_OK(BERTH_CUDA_CALL(*driver_, cuGraphLaunch, executable, GetHandle(stream_)));
  ASSERT_OK(BERTH_CUDA_CALL(*driver_, cuGraphExecDestroy, executable));
  ASSERT_OK(BERTH_CUDA_CALL(*driver_, cuGraphDestroy, graph));
  ASSERT_OK(BERTH_CUDA_CALL(*driver_, cuCtxSynchronize));
}

TEST_F(CLibrary, AscendCaptureIsRefusedWithAReason) {
  SimDevice& npu = standin::Load(standin::kAclLibrary);
  Load("backend:ascend");
  const StreamHandle handle = npu.CreateStream().value();
  void* const stream = PointerTo(static_cast<DeviceAddress>(handle));
  void* const block = CALL(berth_malloc, kMiB, 0, stream);
  ASSERT_OK(npu.BeginCapture(handle));
  EXPECT_THAT([&] { CALL(berth_malloc, kMiB, 0, stream); },
              ThrowsMessage<std::runtime_error>(HasSubstr("being captured")));
  EXPECT_EQ(CALL(berth_deallocate, block, 0, stream), BERTH_FAILED);
  ASSERT_OK(npu.DestroyGraph(npu.EndCapture(handle).value()));
  EXPECT_EQ(CALL(berth_deallocate, block, 0, stream), BERTH_OK);
}

TEST_F(CLibrary, AscendBlocksAreAlignedAndPadded) {
  SimDevice& npu = standin::Load(standin::kAclLibrary);
  Load("backend:ascend");
  std::set<DeviceAddress> blocks;
  for (int i = 0; i < 5000; ++i) blocks.insert(AddressOf(CALL(berth_malloc, 512, 0, nullptr)));
  DeviceAddress end{};
  for (DeviceAddress block : blocks) {
    ASSERT_EQ(Bits(block) % 64, 0);
    ASSERT_GE(block, end);
    ASSERT_OK(npu.Touch({}, {block, 512}));
    end = block + 512 + 32;
  }
}

}  // namespace
}  // namespace berth
