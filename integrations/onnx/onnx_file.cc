#include "berth/integrations/onnx/onnx_file.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "berth/base/bytes.h"
#include "berth/base/file.h"
#include "berth/base/status_macros.h"
#include "berth/integrations/onnx/external_data.h"
#include "berth/integrations/onnx/messages.h"
#include "google/protobuf/io/zero_copy_stream_impl.h"

namespace berth::onnx {
namespace {

namespace fs = std::filesystem;
using google::protobuf::Arena;

constexpr uint64_t kMaxFileBytes = 2 * kGiB - 1;  // Protobuf's own limit.
constexpr uint64_t kMaxParsedBytes = 512 * kMiB;
constexpr uint64_t kMaxParsedBytesPerFileByte = 6;
constexpr int kChunkBytes = 256 * kKiB;

absl::Status TooLarge() {
  return absl::InvalidArgumentError("an ONNX file must be smaller than 2 GiB");
}

// Two bytes on disk can become hundreds in memory, so this ends the input if the arena that it is
// parsed into has grown out of proportion.
class MeteredInput final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  MeteredInput(int descriptor, const Arena& arena) : file_(descriptor, kChunkBytes), arena_(arena) {
    file_.SetCloseOnDelete(true);
  }

  bool Next(const void** data, int* size) override {
    const uint64_t read = ByteCount();
    swollen_ |=
        arena_.SpaceAllocated() > std::max(kMaxParsedBytes, kMaxParsedBytesPerFileByte * read);
    return !swollen_ && file_.Next(data, size);
  }
  void BackUp(int count) override { file_.BackUp(count); }
  bool Skip(int count) override { return file_.Skip(count); }
  int64_t ByteCount() const override { return file_.ByteCount(); }

  absl::Status status() const {
    if (swollen_) {
      return absl::InvalidArgumentError(absl::StrCat("it has too many parts: they take more than ",
                                                     FormatBytes(kMaxParsedBytes), " to hold"));
    }
    if (file_.GetErrno() != 0) return absl::InvalidArgumentError(std::strerror(file_.GetErrno()));
    return absl::OkStatus();
  }

 private:
  google::protobuf::io::FileInputStream file_;
  const Arena& arena_;
  bool swollen_ = false;
};

template <class Message>
absl::StatusOr<Message*> Parse(const fs::path& path, std::string_view what, Arena& arena) {
  std::error_code not_regular;
  if (fs::file_size(path, not_regular) > kMaxFileBytes && !not_regular) return TooLarge();
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return absl::NotFoundError(std::strerror(errno));
  MeteredInput input(descriptor, arena);
  auto* message = static_cast<Message*>(Message::default_instance().New(&arena));
  const bool parsed = message->ParseFromZeroCopyStream(&input);
  BERTH_RETURN_IF_ERROR(input.status());
  if (!parsed) return absl::InvalidArgumentError(absl::StrCat("cut short, or not an ONNX ", what));
  return message;
}

}  // namespace

absl::StatusOr<OnnxModel> ReadOnnxModel(const fs::path& path, Arena& arena) {
  BERTH_ASSIGN_OR_RETURN(pb::ModelProto * model, Parse<pb::ModelProto>(path, "model", arena));
  if (!model->has_graph() || model->opset_import().empty()) {
    return absl::InvalidArgumentError(absl::StrCat("cut short, or not an ONNX model: it has no ",
                                                   model->has_graph() ? "opset" : "graph"));
  }
  BERTH_ASSIGN_OR_RETURN(std::vector<fs::path> files, ReadExternalData(path, *model));
  return OnnxModel{model, std::move(files)};
}

absl::StatusOr<NamedTensor> ReadTensor(const fs::path& path) {
  Arena arena;
  BERTH_ASSIGN_OR_RETURN(pb::TensorProto * proto, Parse<pb::TensorProto>(path, "tensor", arena));
  BERTH_ASSIGN_OR_RETURN(Tensor tensor, TakeTensor(*proto));
  return NamedTensor{proto->name(), std::move(tensor)};
}

absl::Status WriteTensor(const fs::path& path, NamedTensor named) {
  pb::TensorProto proto;
  Describe(named.name, named.tensor.type, proto);
  proto.set_raw_data(std::move(named.tensor.bytes));
  if (proto.ByteSizeLong() > kMaxFileBytes) return At(path.string(), TooLarge());
  return WriteFile(path, proto.SerializeAsString());
}

}  // namespace berth::onnx
