// Throws exceptions that leave the library.
//
// libberth.so has a private copy of the C++ runtime. Each copy counts the exceptions that it throws
// and catches, so one that is thrown by that copy and caught by the process's leaves
// std::uncaught_exceptions() wrong for the rest of the thread's life. These functions throw with
// the process's libstdc++ if one is loaded. Nothing inside the library may catch what they throw.

#ifndef BERTH_INTEGRATIONS_C_CALLER_RUNTIME_H_
#define BERTH_INTEGRATIONS_C_CALLER_RUNTIME_H_

#include <concepts>
#include <cstddef>
#include <exception>
#include <new>
#include <typeinfo>

#include "absl/functional/function_ref.h"

namespace berth::c_api {

// Throws the object that `construct` makes in `bytes` of storage. Its dynamic type is `type`, whose
// first base is std::exception.
[[noreturn]] void ThrowToCaller(const std::type_info& type, size_t bytes,
                                absl::FunctionRef<void(void* storage)> construct);

template <std::derived_from<std::exception> Exception>
[[noreturn]] void ThrowToCaller(const Exception& exception) {
  ThrowToCaller(typeid(Exception), sizeof(Exception),
                [&](void* storage) { new (storage) Exception(exception); });
}

}  // namespace berth::c_api

#endif  // BERTH_INTEGRATIONS_C_CALLER_RUNTIME_H_
