// Included first in every source file of Berth's libraries, so that an unsupported compiler is
// named before the errors that it would cause. Clang, which lints and fuzzes, uses GCC's library.

#ifndef BERTH_BASE_COMPILER_CHECK_H_
#define BERTH_BASE_COMPILER_CHECK_H_

#include <version>

#if (!defined(__clang__) && __GNUC__ < 16) || (defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE < 16)
#error "Berth requires GCC 16 or later. Select it with --repo_env=CC=PATH, or build with ./bazelw."
#elif __cplusplus < 202302L
#error "Berth requires C++23. Build with --cxxopt=-std=c++23 --host_cxxopt=-std=c++23."
#endif

#endif  // BERTH_BASE_COMPILER_CHECK_H_
