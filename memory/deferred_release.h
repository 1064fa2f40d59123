#ifndef BERTH_MEMORY_DEFERRED_RELEASE_H_
#define BERTH_MEMORY_DEFERRED_RELEASE_H_

#include <memory>

namespace berth::internal {

class Pool;

// Releases the memory of a pool that has no owner left. If a graph still holds some, a detached
// thread keeps the pool and its device alive, and releases the rest once that graph is destroyed.
void ReleaseWhenUnused(std::shared_ptr<Pool> pool);

}  // namespace berth::internal

#endif  // BERTH_MEMORY_DEFERRED_RELEASE_H_
