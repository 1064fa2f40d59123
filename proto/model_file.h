// Compiled models on disk. A path ending in ".txtpb" holds protobuf text; any other is binary.

#ifndef BERTH_PROTO_MODEL_FILE_H_
#define BERTH_PROTO_MODEL_FILE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "berth/proto/model.pb.h"

namespace berth {

inline constexpr uint32_t kModelFormatVersion = 1;

// These check the encoding and the version. MakePlan checks the meaning.
absl::StatusOr<proto::CompiledModel> ReadModel(const std::filesystem::path& path);
absl::StatusOr<proto::CompiledModel> ParseModel(std::string_view bytes);
absl::StatusOr<proto::CompiledModel> ParseModelText(std::string_view text);
absl::Status CheckFormatVersion(const proto::CompiledModel& model);

// As ReadModel, into an arena: a large model is then much quicker to parse and to free.
absl::StatusOr<std::shared_ptr<const proto::CompiledModel>> ReadImmutableModel(
    const std::filesystem::path& path);

// The model must hold its weights as `data`, which may exceed 2 GiB in all. Large weights go to a
// file beside `path`. A failed or interrupted write leaves the earlier model and weights whole.
// An earlier weights file is never deleted, because a copy of the earlier model may use it.
absl::Status WriteModel(proto::CompiledModel model, const std::filesystem::path& path);

}  // namespace berth

#endif  // BERTH_PROTO_MODEL_FILE_H_
