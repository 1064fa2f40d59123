#include "berth/integrations/c/caller_runtime.h"

#include <cxxabi.h>
#include <dlfcn.h>

#include <cstdlib>

namespace berth::c_api {
namespace {

// Returns the function `name` of the process's libstdc++, or `private_copy` if none is loaded.
template <class Function>
Function* FindRuntimeFunction(const char* name, Function* private_copy) {
  void* const library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return private_copy;
  auto* const function = reinterpret_cast<Function*>(dlsym(library, name));
  dlclose(library);
  return function;
}

void DestroyException(void* exception) { static_cast<std::exception*>(exception)->~exception(); }

}  // namespace

void ThrowToCaller(const std::type_info& type, size_t bytes,
                   absl::FunctionRef<void(void* storage)> construct) {
  void* const storage =
      FindRuntimeFunction("__cxa_allocate_exception", abi::__cxa_allocate_exception)(bytes);
  construct(storage);
  FindRuntimeFunction("__cxa_throw", abi::__cxa_throw)(storage, const_cast<std::type_info*>(&type),
                                                       DestroyException);
  std::abort();  // __cxa_throw does not return.
}

}  // namespace berth::c_api
