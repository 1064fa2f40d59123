// Only PyTorch's own exception becomes torch.OutOfMemoryError, or makes cuDNN try a plan with a
// smaller workspace. Linking to PyTorch would tie the library to one release, so the exception is
// put together from two symbols that the loaded release exports, if it does.

#include "berth/integrations/c/out_of_memory.h"

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <new>
#include <stdexcept>
#include <typeinfo>

#include "berth/integrations/c/caller_runtime.h"

namespace berth::c_api {
namespace {

// c10::OutOfMemoryError adds nothing to c10::Error, whose one base is std::exception.
constexpr char kErrorType[] = "_ZTIN3c1016OutOfMemoryErrorE";
constexpr char kErrorConstructor[] =
    "_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
constexpr size_t kErrorBytes = 4096;  // It takes 128 in PyTorch 2.10.

struct SourceLocation {
  const char* function;
  const char* file;
  uint32_t line;
};
using ErrorConstructor = void (*)(void* error, SourceLocation location, std::string message);

void* FindInPyTorch(const char* symbol) {
  for (const char* name : {"libc10_cuda.so", "libtorch_python.so"}) {
    void* library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    void* found = dlsym(library, symbol);
    dlclose(library);
    if (found != nullptr) return found;
  }
  return nullptr;
}

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(const std::string& message) : message_(message) {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Unlike a string, it copies without throwing.
};

}  // namespace

void ThrowOutOfMemory(const std::string& message) {
  auto* type = static_cast<std::type_info*>(FindInPyTorch(kErrorType));
  auto construct = reinterpret_cast<ErrorConstructor>(FindInPyTorch(kErrorConstructor));
  if (type == nullptr || construct == nullptr) ThrowToCaller(OutOfMemory(message));
  ThrowToCaller(*type, kErrorBytes, [&](void* storage) {
    construct(storage, {"berth_malloc", __FILE__, __LINE__}, message);
  });
}

}  // namespace berth::c_api
