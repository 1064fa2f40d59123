#ifndef BERTH_INTEGRATIONS_ONNX_COMPILE_OPTIONS_H_
#define BERTH_INTEGRATIONS_ONNX_COMPILE_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace berth::onnx {

inline constexpr uint32_t kMaxStreams = 64;

// Sizes for the inputs' dynamic axes. A name from the model sets every axis that has it.
// "INPUT:AXIS" sets one axis, and takes precedence.
using Dimensions = std::map<std::string, int64_t>;

struct CompileOptions {
  Dimensions dimensions;
  // Independent branches are spread over up to this many.
  uint32_t streams = 1;
  // Takes each intermediate tensor from the caching allocator during a run, instead of planning
  // feature memory.
  bool allocate_at_run_time = false;
  std::function<void(size_t nodes_done, size_t nodes)> progress;
  // If set, gives the shape of an example of an input, which sizes the dynamic axes that
  // `dimensions` omits. It is called only for an input that has such an axis.
  std::function<absl::StatusOr<std::vector<int64_t>>(size_t input_index)> get_sample_shape;
  // If set, is called with each external data file that was read.
  std::function<void(const std::filesystem::path& file)> on_external_data_file;
};

}  // namespace berth::onnx

#endif  // BERTH_INTEGRATIONS_ONNX_COMPILE_OPTIONS_H_
