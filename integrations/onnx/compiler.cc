#include "berth/integrations/onnx/compiler.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/status_macros.h"
#include "berth/integrations/onnx/emitter.h"
#include "berth/integrations/onnx/importer.h"
#include "berth/integrations/onnx/messages.h"
#include "berth/integrations/onnx/onnx_file.h"

namespace berth::onnx {
namespace {

absl::StatusOr<Graph> ImportFile(const Ort& ort, const std::filesystem::path& path,
                                 const CompileOptions& options) {
  google::protobuf::Arena arena;
  BERTH_ASSIGN_OR_RETURN(const OnnxModel model, ReadOnnxModel(path, arena));
  if (options.on_external_data_file) {
    std::ranges::for_each(model.external_data_files, options.on_external_data_file);
  }
  return Import(ort, *model.message, options);
}

}  // namespace

absl::StatusOr<proto::CompiledModel> Compile(const Ort& ort, const std::filesystem::path& path,
                                             const CompileOptions& options) {
  if (options.streams < 1 || options.streams > kMaxStreams) {
    return absl::InvalidArgumentError(
        absl::StrCat("the number of streams must be from 1 to ", kMaxStreams));
  }
  BERTH_ASSIGN_OR_RETURN(Graph graph, At(path.string(), ImportFile(ort, path, options)));
  return At(path.string(), Emit(std::move(graph), options));
}

}  // namespace berth::onnx
