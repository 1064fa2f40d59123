#include "berth/proto/model_file.h"

#include <algorithm>
#include <format>
#include <memory>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "berth/base/bytes.h"
#include "berth/base/file.h"
#include "berth/base/status_macros.h"
#include "berth/proto/weights_checksum.h"
#include "google/protobuf/arena.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/wire_format_lite.h"

namespace berth {
namespace {

namespace fs = std::filesystem;
namespace pb = google::protobuf;

constexpr uint64_t kMaxBinaryBytes = 512 * kMiB;
constexpr uint64_t kMaxTextBytes = 32 * kMiB;
// Two bytes on disk can become a hundred in memory, so the file's size alone bounds too little.
constexpr uint64_t kMaxParsedBytes = 1536 * kMiB;
constexpr uint64_t kMaxInlineWeightsInBinary = 16 * kMiB;
constexpr uint64_t kMaxInlineWeightsInText = 4 * kKiB;
constexpr size_t kMaxMessageBytes = 200;  // The parser quotes tokens of any length.

bool IsText(const fs::path& path) {
  return absl::EqualsIgnoreCase(path.extension().string(), ".txtpb");
}

absl::Status TooLarge(std::string_view what, uint64_t limit) {
  return absl::InvalidArgumentError(absl::StrCat(what, " more than ", FormatBytes(limit)));
}

// Adds roughly what parsing the message would allocate. Stops early at the limit or at bad input.
void AddParsedBytes(pb::io::CodedInputStream& input, const pb::Descriptor& type, uint64_t& total) {
  using Wire = pb::internal::WireFormatLite;
  constexpr uint64_t kBytesPerMessage = 112;
  constexpr uint64_t kBytesPerString = 64;
  constexpr uint64_t kBytesPerUnknownField = 64;
  while (total <= kMaxParsedBytes) {
    const uint32_t tag = input.ReadTag();
    if (tag == 0) return;
    const pb::FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    if (field != nullptr && field->message_type() != nullptr &&
        Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED) {
      total += kBytesPerMessage;
      const auto outer = input.ReadLengthAndPushLimit();
      AddParsedBytes(input, *field->message_type(), total);
      input.PopLimit(outer);
      continue;
    }
    const int start = input.CurrentPosition();
    if (!Wire::SkipField(&input, tag)) return;
    const uint64_t bytes = input.CurrentPosition() - start;
    if (field == nullptr) {
      total += kBytesPerUnknownField * bytes;
    } else if (field->cpp_type() == pb::FieldDescriptor::CPPTYPE_STRING) {
      total += kBytesPerString + bytes;
    } else {
      total += field->is_repeated() ? sizeof(uint64_t) * bytes : bytes;
    }
  }
}

absl::Status CheckBinarySize(std::string_view bytes) {
  if (bytes.size() > kMaxBinaryBytes) return TooLarge("the model takes", kMaxBinaryBytes);
  if (bytes.size() < kMaxParsedBytes / 64) return absl::OkStatus();
  pb::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  uint64_t total = bytes.size();
  AddParsedBytes(input, *proto::CompiledModel::descriptor(), total);
  if (total > kMaxParsedBytes) return TooLarge("parsing the model would take", kMaxParsedBytes);
  return absl::OkStatus();
}

class FirstError : public pb::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int line, int column, const std::string& message) override {
#else
  void RecordError(int line, int column, std::string_view message) override {
#endif
    if (!status.ok()) return;
    status = absl::InvalidArgumentError(absl::StrCat("line ", line + 1, ", column ", column + 1,
                                                     ": ", message.substr(0, kMaxMessageBytes)));
  }

  absl::Status status;
};

absl::Status ParseBinary(std::string_view bytes, proto::CompiledModel& model) {
  BERTH_RETURN_IF_ERROR(CheckBinarySize(bytes));
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return absl::InvalidArgumentError(
        "cut short, or not a binary compiled model (the name of a text model ends in .txtpb)");
  }
  return CheckFormatVersion(model);
}

absl::Status ParseText(std::string_view text, proto::CompiledModel& model) {
  if (text.size() > kMaxTextBytes) return TooLarge("as text, the model takes", kMaxTextBytes);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return absl::InvalidArgumentError("the text is UTF-16; save it as UTF-8");
  }
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  std::string lines(text);
  // Otherwise a comment would swallow the rest of a file whose lines end in a bare CR.
  if (!lines.contains('\n')) std::ranges::replace(lines, '\r', '\n');
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  if (!parser.ParseFromString(lines, &model)) {
    return error.status.ok() ? absl::InvalidArgumentError("not protobuf text") : error.status;
  }
  return CheckFormatVersion(model);
}

absl::Status Read(const fs::path& path, proto::CompiledModel& model) {
  const bool text = IsText(path);
  BERTH_ASSIGN_OR_RETURN(const std::string bytes,
                         ReadFile(path, text ? kMaxTextBytes : kMaxBinaryBytes));
  const absl::Status status = text ? ParseText(bytes, model) : ParseBinary(bytes, model);
  if (status.ok()) return status;
  return absl::InvalidArgumentError(absl::StrCat(path.string(), ": ", status.message()));
}

absl::StatusOr<std::string> Serialize(const proto::CompiledModel& model, bool text) {
  if (model.ByteSizeLong() > kMaxBinaryBytes) return TooLarge("the model takes", kMaxBinaryBytes);
  std::string bytes;
  if (text) {
    if (!pb::TextFormat::PrintToString(model, &bytes)) {
      return absl::InternalError("cannot print the model as protobuf text");
    }
    if (bytes.size() > kMaxTextBytes) return TooLarge("as text, the model takes", kMaxTextBytes);
  } else {
    bytes = model.SerializeAsString();
    BERTH_RETURN_IF_ERROR(CheckBinarySize(bytes));
  }
  return bytes;
}

// The name depends on the contents, so new weights never overwrite those of the model in place.
std::string WeightsFileName(const proto::CompiledModel& model, const fs::path& path) {
  uint32_t checksum = 0;
  for (const proto::Allocation& allocation : model.allocations()) {
    checksum = internal::UpdateChecksum(checksum, std::as_bytes(std::span(allocation.data())));
  }
  return internal::FormatWeightsFileName(path, checksum);
}

// Returns the uncommitted weights file, or null if the weights are small enough to stay.
absl::StatusOr<std::unique_ptr<FileWriter>> MoveWeightsOut(proto::CompiledModel& model,
                                                           const fs::path& path) {
  uint64_t total = 0;
  for (const proto::Allocation& allocation : model.allocations()) total += allocation.data().size();
  if (total <= (IsText(path) ? kMaxInlineWeightsInText : kMaxInlineWeightsInBinary)) return nullptr;

  model.set_weights_file(WeightsFileName(model, path));
  BERTH_ASSIGN_OR_RETURN(auto file, FileWriter::Open(path.parent_path() / model.weights_file()));
  uint64_t offset = 0;
  for (proto::Allocation& allocation : *model.mutable_allocations()) {
    if (allocation.data().empty()) continue;
    BERTH_RETURN_IF_ERROR(file->Append(allocation.data()));
    const uint64_t start = std::exchange(offset, offset + allocation.data().size());
    allocation.set_file_offset(start);
  }
  return file;
}

}  // namespace

absl::Status CheckFormatVersion(const proto::CompiledModel& model) {
  if (model.format_version() == kModelFormatVersion) return absl::OkStatus();
  if (model.format_version() == 0) {
    return absl::InvalidArgumentError("no format_version: cut short, or not a compiled model");
  }
  return absl::InvalidArgumentError(absl::StrCat("format version ", model.format_version(),
                                                 " is newer than this Berth, which reads version ",
                                                 kModelFormatVersion));
}

absl::StatusOr<proto::CompiledModel> ParseModel(std::string_view bytes) {
  proto::CompiledModel model;
  BERTH_RETURN_IF_ERROR(ParseBinary(bytes, model));
  return model;
}

absl::StatusOr<proto::CompiledModel> ParseModelText(std::string_view text) {
  proto::CompiledModel model;
  BERTH_RETURN_IF_ERROR(ParseText(text, model));
  return model;
}

absl::StatusOr<proto::CompiledModel> ReadModel(const fs::path& path) {
  proto::CompiledModel model;
  BERTH_RETURN_IF_ERROR(Read(path, model));
  return model;
}

absl::StatusOr<std::shared_ptr<const proto::CompiledModel>> ReadImmutableModel(
    const fs::path& path) {
  pb::ArenaOptions options;
  options.max_block_size = kMiB;
  const auto arena = std::make_shared<pb::Arena>(options);
  proto::CompiledModel* model = proto::CompiledModel::default_instance().New(arena.get());
  BERTH_RETURN_IF_ERROR(Read(path, *model));
  return std::shared_ptr<const proto::CompiledModel>(arena, model);
}

absl::Status WriteModel(proto::CompiledModel model, const fs::path& path) {
  BERTH_RETURN_IF_ERROR(CheckFormatVersion(model));
  if (!model.weights_file().empty()) {
    return absl::InvalidArgumentError(absl::StrCat("cannot write ", path.string(),
                                                   ": its weights are in ", model.weights_file(),
                                                   ", not in the message"));
  }
  BERTH_ASSIGN_OR_RETURN(const auto weights, MoveWeightsOut(model, path));
  BERTH_ASSIGN_OR_RETURN(const std::string bytes, Serialize(model, IsText(path)));
  BERTH_ASSIGN_OR_RETURN(const auto file, FileWriter::Open(path));
  BERTH_RETURN_IF_ERROR(file->Append(bytes));
  if (weights == nullptr) return file->Commit();

  const fs::path weights_path = path.parent_path() / model.weights_file();
  std::error_code error;
  const bool weights_are_new = !fs::exists(weights_path, error) && !error;
  BERTH_RETURN_IF_ERROR(weights->Commit());
  const absl::Status status = file->Commit();
  if (!status.ok() && weights_are_new) fs::remove(weights_path, error);
  return status;
}

}  // namespace berth
