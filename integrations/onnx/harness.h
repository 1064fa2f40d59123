#ifndef BERTH_INTEGRATIONS_ONNX_HARNESS_H_
#define BERTH_INTEGRATIONS_ONNX_HARNESS_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/executor/context.h"
#include "berth/integrations/onnx/compile_options.h"
#include "berth/integrations/onnx/data_folder.h"
#include "berth/integrations/onnx/stopwatch.h"

namespace berth::onnx {

// Runs a model on tensors in host memory, with its inputs and outputs at new device addresses each
// time. Outputs start as bytes of all ones, so a run that used stale addresses cannot pass.
class Harness {
 public:
  struct Result {
    std::vector<Tensor> outputs;
    RunReport report;
    DeviceAddress first_output{};
    Elapsed time;  // From queueing the run to its end, without the harness's own copies.
  };

  // `dimensions` sets those that the compiled model leaves open.
  static absl::StatusOr<Harness> Create(std::shared_ptr<const Model> model,
                                        const ContextOptions& options = {},
                                        const Dimensions& dimensions = {});

  const Model& model() const { return *model_; }
  std::span<const Port> inputs() const { return inputs_; }
  std::span<const Port> outputs() const { return outputs_; }
  std::vector<Tensor> RandomInputs(uint64_t seed) const;

  // The inputs must have their ports' types.
  absl::StatusOr<Result> Run(std::span<const Tensor> inputs);

 private:
  Harness() = default;

  // Writes to `block`, or to a new one if that is empty.
  absl::StatusOr<Block> Upload(const Plan::Tensor& tensor, const std::string& bytes, Block block);
  absl::StatusOr<std::vector<Block>> Bind(std::span<const Tensor> inputs,
                                          std::span<const Tensor> outputs);
  void Retire(std::vector<Block> blocks);

  std::shared_ptr<const Model> model_;
  Stream stream_;
  std::vector<Block> frozen_;  // By input. Empty unless the input is frozen and has been bound.
  // Kept so that the allocator does not hand their addresses out again soon.
  std::deque<std::vector<Block>> retired_;
  std::unique_ptr<Context> context_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace berth::onnx

#endif  // BERTH_INTEGRATIONS_ONNX_HARNESS_H_
