#include "berth/trace/trace_recorder.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstdio>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "berth/base/file.h"
#include "berth/base/status_macros.h"
#include "berth/trace/exit_callback.h"
#include "berth/trace/history.h"
#include "berth/trace/labels.h"
#include "berth/trace/trace_formatter.h"

namespace berth {
namespace {

// For an error that has no caller to return to.
void PrintIfError(const absl::Status& status) {
  if (status.ok()) return;
  std::fputs(absl::StrCat("berth: the trace was not saved: ", status.message(), "\n").c_str(),
             stderr);
}

}  // namespace

// The allocator's events come one at a time and often, so they go through a ring with no lock.
// The timeline's come from any thread; each notes how many of the others it follows.
class TraceRecorder::Session final : private AllocatorObserver, private TimelineObserver {
 public:
  Session(CachingAllocator& allocator, Timeline& timeline, std::unique_ptr<FileWriter> file)
      : allocator_(allocator), timeline_(timeline), file_(std::move(file)) {
    allocator_.AddObserver(*this);
    const AllocatorSnapshot state = allocator_.Snapshot([this] { started_ = true; });
    writer_ = std::thread([this, state] {
      formatter_.AddLiveBlocks(state);
      Write();
    });
    timeline_.AddObserver(*this);
    exit_callback_.emplace([this] { PrintIfError(FinishFile()); });
  }

  bool inherited() const { return getpid() != process_; }

  absl::Status Stop() {
    exit_callback_.reset();
    timeline_.RemoveObserver(*this);
    allocator_.RemoveObserver(*this);
    return FinishFile();
  }

 private:
  static constexpr uint64_t kBatch = 8192;  // The writer is woken for this many events.
  static constexpr uint64_t kRingSize = 4 * kBatch;
  // Bounds what the draft file lacks if the process is killed.
  static constexpr std::chrono::milliseconds kFlushInterval{100};

  struct PlacedOrdering {
    uint64_t after = 0;
    OrderingEvent event;
  };

  // Commits the events so far, and discards later ones. It does not use the allocator or the
  // timeline, which during exit may be destroyed already, or still in use on other threads.
  absl::Status FinishFile() {
    if (!writer_.joinable()) return commit_status_;
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    writer_.join();
    return commit_status_ = file_->Commit();
  }

  void OnEvent(const AllocatorEvent& event) override {
    if (!started_ || event.kind == AllocatorEvent::Kind::kReusable) return;
    const uint64_t count = produced_.load(std::memory_order_relaxed) + 1;
    ring_[(count - 1) % kRingSize] = HistoryEvent::From(event, labels_.Current());
    produced_.store(count, std::memory_order_release);
    if (count % kBatch == 0) [[unlikely]]
      AwaitRoomForBatch(count);
  }

  [[gnu::noinline]] void AwaitRoomForBatch(uint64_t produced) {
    std::unique_lock lock(mutex_);
    changed_.notify_all();
    changed_.wait(lock,
                  [&] { return produced + kBatch - consumed_ <= kRingSize || writer_finished_; });
  }

  void OnRecord(EventHandle event, StreamId stream) override {
    AddOrdering({OrderingEvent::Kind::kRecord, event, stream});
  }
  void OnWait(EventHandle event, StreamId stream) override {
    AddOrdering({OrderingEvent::Kind::kWait, event, stream});
  }
  void OnSynchronize(StreamId stream) override {
    AddOrdering({.kind = OrderingEvent::Kind::kSynchronize, .stream = stream});
  }
  void OnEventComplete(EventHandle event) override {
    AddOrdering({OrderingEvent::Kind::kEventComplete, event});
  }
  void OnProgressEventRecord(EventHandle event, StreamId stream) override {
    OnRecord(event, stream);
  }
  void OnProgressEventComplete(EventHandle event) override {
    AddOrdering({OrderingEvent::Kind::kProgressEventComplete, event});
  }

  void AddOrdering(const OrderingEvent& event) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return orderings_.size() < kRingSize || stopping_; });
    if (stopping_) return;
    orderings_.push_back({produced_.load(std::memory_order_acquire), event});
    if (orderings_.size() == kBatch) changed_.notify_all();
  }

  void Write() {
    uint64_t next = 0;
    const auto format_until = [&](uint64_t end) {
      for (; next < end; ++next) formatter_.Add(ring_[next % kRingSize]);
    };
    std::vector<PlacedOrdering> orderings;
    for (bool last = false; !last;) {
      std::unique_lock lock(mutex_);
      consumed_ = next;
      changed_.notify_all();
      // A steady_clock deadline would need pthread_cond_clockwait, from glibc 2.30.
      changed_.wait_until(lock, std::chrono::system_clock::now() + kFlushInterval, [&] {
        return stopping_ || produced_ - next >= kBatch || orderings_.size() >= kBatch;
      });
      last = stopping_;
      const uint64_t produced = produced_;
      orderings.swap(orderings_);
      lock.unlock();

      for (const PlacedOrdering& ordering : orderings) {
        format_until(ordering.after);
        formatter_.Add(ordering.event);
      }
      format_until(produced);
      orderings.clear();
      file_->Append(formatter_.text()).IgnoreError();  // Commit reports it.
      formatter_.text().clear();
    }
    const std::scoped_lock lock(mutex_);
    writer_finished_ = true;
    changed_.notify_all();
  }

  CachingAllocator& allocator_;
  Timeline& timeline_;
  const pid_t process_ = getpid();

  // Written under the allocator's lock.
  bool started_ = false;
  std::atomic<uint64_t> produced_ = 0;
  LabelTable labels_;
  std::array<HistoryEvent, kRingSize> ring_;

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t consumed_ = 0;
  std::vector<PlacedOrdering> orderings_;
  bool stopping_ = false;
  bool writer_finished_ = false;  // Nothing reads `ring_` any more.

  // The writer's.
  const std::unique_ptr<FileWriter> file_;
  TraceFormatter formatter_{labels_};
  std::thread writer_;

  absl::Status commit_status_;
  std::optional<ExitCallback> exit_callback_;
};

absl::StatusOr<std::unique_ptr<TraceRecorder>> TraceRecorder::Start(
    CachingAllocator& allocator, Timeline& timeline, const std::filesystem::path& path) {
  // The program may change its working directory before the file is committed.
  std::error_code error;
  const std::filesystem::path absolute_path = std::filesystem::absolute(path, error);
  BERTH_ASSIGN_OR_RETURN(std::unique_ptr<FileWriter> file,
                         FileWriter::Open(error ? path : absolute_path));
  return std::unique_ptr<TraceRecorder>(
      new TraceRecorder(std::make_unique<Session>(allocator, timeline, std::move(file))));
}

TraceRecorder::TraceRecorder(std::unique_ptr<Session> session) : session_(std::move(session)) {}

TraceRecorder::~TraceRecorder() { PrintIfError(Stop()); }

absl::Status TraceRecorder::Stop() {
  // In a forked child the writer does not exist and the file is the parent's, so both are left.
  if (session_ == nullptr || session_->inherited()) {
    static_cast<void>(session_.release());
    return absl::OkStatus();
  }
  return std::exchange(session_, nullptr)->Stop();
}

}  // namespace berth
