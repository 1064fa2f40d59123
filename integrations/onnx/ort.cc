#include "berth/integrations/onnx/ort.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "berth/base/status_macros.h"
#include "berth/integrations/onnx/messages.h"
#include "onnx/onnx.pb.h"
#include "onnxruntime_location.h"

namespace berth::onnx {
namespace {

namespace fs = std::filesystem;
using ::onnx::TensorProto;

constexpr char kLibraryName[] = "libonnxruntime.so.1";
constexpr char kLibraryVariable[] = "BERTH_ONNXRUNTIME_LIBRARY";
constexpr uint32_t kMaxThreads = 1024;

fs::path FindLibrary() {
  if (const char* chosen = std::getenv(kLibraryVariable); chosen && *chosen) return chosen;
  std::error_code ignored;
  const fs::path program = fs::read_symlink("/proc/self/exe", ignored);
  for (const fs::path& path : {program.parent_path().parent_path() / "lib" / kLibraryName,
                               fs::path(BERTH_ONNXRUNTIME_BUILD_LOCATION)}) {
    if (path.is_absolute() && fs::exists(path, ignored)) return path;
  }
  return kLibraryName;
}

// The library stays open: it has threads and static state of its own.
absl::StatusOr<const OrtApiBase*> LoadLibrary(const fs::path& path) {
  setenv("ORT_DISABLE_TELEMETRY", "1", /*replace=*/0);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library ? dlsym(library, "OrtGetApiBase") : nullptr;
  if (entry == nullptr) {
    return absl::FailedPreconditionError(absl::StrCat("cannot open ONNX Runtime: ", dlerror(),
                                                      ". Set ", kLibraryVariable,
                                                      " to the path of ", kLibraryName));
  }
  return reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
}

// TensorProto.DataType and ONNXTensorElementDataType agree on every type but these.
struct ElementNumbers {
  int32_t onnx;
  int32_t ort;
};
constexpr ElementNumbers kRenumberedElements[] = {
    {TensorProto::UINT2, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2},
    {TensorProto::INT2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2},
    {TensorProto::FLOAT8E8M0, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 + 1},  // Not in 1.24's header.
};
static_assert(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1 == int32_t{TensorProto::FLOAT4E2M1});

int32_t ConvertElementNumber(int32_t number, int32_t ElementNumbers::* from,
                             int32_t ElementNumbers::* to) {
  const ElementNumbers* found = std::ranges::find(kRenumberedElements, number, from);
  return found == std::end(kRenumberedElements) ? number : found->*to;
}

}  // namespace

absl::StatusOr<OrtVersion> OrtVersion::Parse(std::string_view text) {
  const std::vector<std::string_view> parts = absl::StrSplit(text, '.');
  OrtVersion version;
  if (parts.size() < 2 || !absl::SimpleAtoi(parts[0], &version.major) ||
      !absl::SimpleAtoi(parts[1], &version.minor)) {
    return absl::InvalidArgumentError(
        absl::StrCat(Label("ONNX Runtime version", text), " does not start with MAJOR.MINOR"));
  }
  return version;
}

absl::StatusOr<std::shared_ptr<const Ort>> Ort::Open(uint32_t threads) {
  if (threads < 1 || threads > kMaxThreads) {
    return absl::InvalidArgumentError(
        absl::StrCat("the number of threads must be from 1 to ", kMaxThreads));
  }
  const fs::path path = FindLibrary();
  BERTH_ASSIGN_OR_RETURN(const OrtApiBase* base, LoadLibrary(path));
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    return absl::FailedPreconditionError(absl::StrCat(path.string(), " is ONNX Runtime ",
                                                      base->GetVersionString(), ", but 1.",
                                                      ORT_API_VERSION, " or later is needed"));
  }
  BERTH_ASSIGN_OR_RETURN(const OrtVersion version, OrtVersion::Parse(base->GetVersionString()));
  std::shared_ptr<Ort> ort(new Ort(*api, version, threads));
  BERTH_RETURN_IF_ERROR(ort->Start());
  BERTH_RETURN_IF_ERROR(ort->DetectElementNumbering());
  return ort;
}

Ort::Ort(const OrtApi& api, OrtVersion version, uint32_t threads)
    : api_(api),
      version_(version),
      threads_(threads),
      env_(nullptr, api.ReleaseEnv),
      host_memory_(nullptr, api.ReleaseMemoryInfo) {}

absl::Status Ort::Start() {
  OrtMemoryInfo* host_memory = nullptr;
  BERTH_RETURN_IF_ERROR(
      Check(api_.CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &host_memory)));
  host_memory_.reset(host_memory);

  // Errors reach the caller as statuses, so a log would only repeat them.
  constexpr OrtLoggingLevel kQuiet = ORT_LOGGING_LEVEL_FATAL;
  OrtEnv* env = nullptr;
  if (threads_ == 1) {
    BERTH_RETURN_IF_ERROR(Check(api_.CreateEnv(kQuiet, "berth", &env)));
  } else {
    OrtThreadingOptions* pools = nullptr;
    BERTH_RETURN_IF_ERROR(Check(api_.CreateThreadingOptions(&pools)));
    const Owned<OrtThreadingOptions> owner(pools, api_.ReleaseThreadingOptions);
    BERTH_RETURN_IF_ERROR(
        Check(api_.SetGlobalIntraOpNumThreads(pools, static_cast<int>(threads_))));
    BERTH_RETURN_IF_ERROR(Check(api_.SetGlobalInterOpNumThreads(pools, 1)));
    BERTH_RETURN_IF_ERROR(Check(api_.CreateEnvWithGlobalThreadPools(kQuiet, "berth", pools, &env)));
  }
  env_.reset(env);
  return absl::OkStatus();
}

// Every release reports an ONNXTensorElementDataType. When it creates a tensor, however, a release
// before 1.31 interprets the argument of that type as a TensorProto.DataType.
absl::Status Ort::DetectElementNumbering() {
  BERTH_ASSIGN_OR_RETURN(const TensorType type, TensorType::Create(TensorProto::UINT2, {1}));
  const uint8_t data = 0;
  BERTH_ASSIGN_OR_RETURN(const Owned<OrtValue> value, Wrap(type, &data));
  BERTH_ASSIGN_OR_RETURN(const TensorType reported_type, GetTensorType(*value));
  takes_onnx_element_numbers_ = reported_type == type;
  return absl::OkStatus();
}

ONNXTensorElementDataType Ort::ToElementArgument(int32_t element) const {
  return static_cast<ONNXTensorElementDataType>(
      takes_onnx_element_numbers_
          ? element
          : ConvertElementNumber(element, &ElementNumbers::onnx, &ElementNumbers::ort));
}

absl::Status Ort::Check(OrtStatus* status, absl::StatusCode code) const {
  if (status == nullptr) return absl::OkStatus();
  const Owned<OrtStatus> owner(status, api_.ReleaseStatus);
  if (api_.GetErrorCode(status) == ORT_NOT_IMPLEMENTED) code = absl::StatusCode::kUnimplemented;
  const std::string message = PlainOrtMessage(api_.GetErrorMessage(status));
  return absl::Status(code, absl::StrCat("ONNX Runtime: ", message));
}

absl::StatusOr<Owned<OrtSessionOptions>> Ort::NewOptions(GraphOptimizationLevel level) const {
  OrtSessionOptions* options = nullptr;
  BERTH_RETURN_IF_ERROR(Check(api_.CreateSessionOptions(&options)));
  Owned<OrtSessionOptions> owner(options, api_.ReleaseSessionOptions);
  BERTH_RETURN_IF_ERROR(Check(api_.SetSessionGraphOptimizationLevel(options, level)));
  BERTH_RETURN_IF_ERROR(Check(threads_ == 1 ? api_.SetIntraOpNumThreads(options, 1)
                                            : api_.DisablePerSessionThreads(options)));
  return owner;
}

absl::StatusOr<Owned<OrtValue>> Ort::Wrap(const TensorType& type, const void* data) const {
  OrtValue* value = nullptr;
  BERTH_RETURN_IF_ERROR(Check(api_.CreateTensorWithDataAsOrtValue(
      host_memory(), const_cast<void*>(data), type.bytes(), type.dims().data(), type.dims().size(),
      ToElementArgument(type.element()), &value)));
  return Owned<OrtValue>(value, api_.ReleaseValue);
}

absl::StatusOr<TensorType> Ort::GetTensorType(const OrtValue& value) const {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  BERTH_RETURN_IF_ERROR(Check(api_.GetTensorTypeAndShape(&value, &info)));
  const Owned<OrtTensorTypeAndShapeInfo> owner(info, api_.ReleaseTensorTypeAndShapeInfo);
  BERTH_ASSIGN_OR_RETURN(const int32_t element, ElementOf(*info));
  BERTH_ASSIGN_OR_RETURN(std::vector<int64_t> dims, DimsOf(*info));
  return TensorType::Create(element, std::move(dims));
}

absl::StatusOr<int32_t> Ort::ElementOf(const OrtTensorTypeAndShapeInfo& info) const {
  ONNXTensorElementDataType element{};
  BERTH_RETURN_IF_ERROR(Check(api_.GetTensorElementType(&info, &element)));
  return ConvertElementNumber(element, &ElementNumbers::ort, &ElementNumbers::onnx);
}

absl::StatusOr<std::vector<int64_t>> Ort::DimsOf(const OrtTensorTypeAndShapeInfo& info) const {
  size_t rank = 0;
  BERTH_RETURN_IF_ERROR(Check(api_.GetDimensionsCount(&info, &rank)));
  std::vector<int64_t> dims(rank);
  if (rank > 0) BERTH_RETURN_IF_ERROR(Check(api_.GetDimensions(&info, dims.data(), rank)));
  return dims;
}

}  // namespace berth::onnx
