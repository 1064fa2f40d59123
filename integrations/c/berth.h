// Berth's caching allocator for C, and for frameworks that load an allocator from a library.
//
// Settings come from BERTH_CONF or, if that is unset, from PyTorch's variables. The back end is
// cuda unless they say otherwise. `stream` is the driver's handle, and null is the default stream.
// On the host and sim back ends it is any value, and each distinct one stands for a stream.
// Every function is thread-safe.

#ifndef BERTH_INTEGRATIONS_C_BERTH_H_
#define BERTH_INTEGRATIONS_C_BERTH_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  BERTH_OK = 0,
  BERTH_OUT_OF_MEMORY = 1,
  BERTH_INVALID_ARGUMENT = 2,
  BERTH_NOT_FOUND = 3,    // The pointer is not a live allocation, or the name is unknown.
  BERTH_UNAVAILABLE = 4,  // No driver, or no such device.
  BERTH_FAILED = 5,
} berth_status;

// Hints and marks may cost memory when they are wrong, never correctness.
typedef enum {
  BERTH_LIFETIME_UNKNOWN = 0,
  BERTH_LIFETIME_SHORT = 1,  // Freed within the current step.
  BERTH_LIFETIME_LONG = 2,
} berth_lifetime;

typedef enum {
  BERTH_PHASE_STEP = 0,  // An iteration or a request begins.
  BERTH_PHASE_FORWARD = 1,
  BERTH_PHASE_BACKWARD = 2,
  BERTH_PHASE_OPTIMIZER = 3,
  BERTH_PHASE_PINNED = 4,  // What is allocated now is long-lived.
} berth_phase;

// The message of this thread's last failure. Valid until its next one.
const char* berth_last_error(void);

// Applies `key:value,key:value` over the current settings of every device. The back end can change
// only until a device has been used.
berth_status berth_configure(const char* settings);
// The back end's name, and the environment variable that was read, or "". Both strings last for
// ever. Fails if that variable is malformed, as every other call then does.
berth_status berth_describe(const char** backend, const char** variable);

// The memory is safe for whatever is queued on `stream` next. Zero bytes gets a distinct pointer.
berth_status berth_allocate(void** pointer, size_t bytes, int device, void* stream);
// Work queued on `stream` may still use the memory. Null is fine.
berth_status berth_deallocate(void* pointer, int device, void* stream);
// `stream` uses the allocation too, until it is freed.
berth_status berth_use_on_stream(void* pointer, void* stream);

// Waits for the streams that hold freed memory, and gives idle memory back. `released` may be null.
berth_status berth_trim(int device, uint64_t* released);
// Reserved memory never exceeds the limit. Fails if more than that is in use.
berth_status berth_set_limit(int device, uint64_t bytes);

berth_status berth_mark(int device, berth_phase phase);
// Each applies to what this thread allocates from now on. The first returns the previous hint.
berth_lifetime berth_set_lifetime(berth_lifetime hint);
void berth_set_label(const char* label);  // For recordings. Null or "" is none.

// Call these before a graph capture begins and after it ends. In between, Berth does nothing that
// would invalidate one. Graphs that are captured in the same pool reuse what each other freed (for
// berth_malloc, on the same stream), and must never run at the same time. While two different pools
// are open on a device, its captures share nothing. Two numbers name a pool: below 2^32, and not
// both zero. PyTorch can call both as its pool hooks, since its pair of numbers is passed in the
// same way.
berth_status berth_begin_graph_pool(int device, uint64_t first, uint64_t second);
berth_status berth_end_graph_pool(int device, uint64_t first, uint64_t second);
// Promises that every capture in the process happens between those two calls. Memory from
// berth_malloc can then pass between streams before the device is full, after a device-wide event.
berth_status berth_assume_graph_pools(void);

// Statistics have the names of torch.cuda.memory_stats(), such as "allocated_bytes.all.peak".
// Reading one is O(1), but for pending_bytes and the inactive_split figures, which walk idle
// memory.
berth_status berth_statistic(int device, const char* name, uint64_t* value);
// Reads the first `count` at one moment. Each has the name of its index; past the last, that is
// null.
berth_status berth_statistics(int device, uint64_t* values, size_t count);
const char* berth_statistic_name(size_t index);
berth_status berth_reset_peak_statistics(int device);
berth_status berth_reset_accumulated_statistics(int device);

// Writes the state, and any history, of every device in use: as protobuf if the name ends in .pb,
// and otherwise as the pickle that PyTorch's memory viewer opens.
berth_status berth_write_snapshot(const char* path);
// Keeps the device's latest events for snapshots. Stopping discards them.
berth_status berth_record_history(int device, size_t max_events);
berth_status berth_stop_history(int device);
// Writes a trace for `berth replay`. The file appears at berth_stop_trace, or at exit.
berth_status berth_record_trace(int device, const char* path);
berth_status berth_stop_trace(int device);

// The rest are shaped for PyTorch's pluggable allocator, which checks no result. They are for C++
// callers only, because they THROW on failure. Lack of memory is c10::OutOfMemoryError in a process
// that has loaded PyTorch, and otherwise std::bad_alloc. Anything else is std::runtime_error.
//
// They keep PyTorch's contract. A block may be used on any stream, unannounced, if the allocating
// stream waits for that use before it reuses the block. Any other stream gets the memory only after
// all work that was queued on the device before the free.

void* berth_malloc(size_t bytes, int device, void* stream);  // Never null.
// Ignores `stream`. Never throws, since destructors call it: a failure goes to standard error.
void berth_free(void* pointer, size_t bytes, int device, void* stream);
// Ignores memory that is not Berth's. On CUDA, `stream` may be any GPU's, and null stands for the
// default streams of all GPUs in use.
void berth_record_stream(void* pointer, void* stream);
void berth_empty_cache(void);
void berth_set_memory_fraction(double fraction, int device);
// The driver allocation, or run of mapped pages, that holds `pointer`. `bytes` may be null.
void* berth_base_allocation(void* pointer, size_t* bytes);

#ifdef __cplusplus
}
#endif

#endif  // BERTH_INTEGRATIONS_C_BERTH_H_
