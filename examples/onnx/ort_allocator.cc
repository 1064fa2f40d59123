// Loads a model in plain ONNX Runtime, with its memory coming from Berth.

#include <cstdio>
#include <memory>
#include <print>

#include "berth/base/status_macros.h"
#include "berth/integrations/onnx/allocator.h"
#include "berth/integrations/onnx/ort.h"
#include "berth/runtime/host/host_device.h"

namespace {

absl::Status Load(const char* path) {
  // A program that links ONNX Runtime has its own `api`, `env` and `options`.
  BERTH_ASSIGN_OR_RETURN(const auto ort, berth::onnx::Ort::Open());
  BERTH_ASSIGN_OR_RETURN(const auto owned_options, ort->NewOptions(ORT_ENABLE_ALL));
  const OrtApi& api = ort->api();
  OrtEnv* const env = ort->env();
  OrtSessionOptions* const options = owned_options.get();
  const auto check = [&](OrtStatus* status) { return ort->Check(status); };

  const auto memory = berth::DeviceMemory::Create(std::make_shared<berth::HostDevice>());
  BERTH_ASSIGN_OR_RETURN(const auto allocator, berth::onnx::Allocator::Create(api, *memory));
  BERTH_RETURN_IF_ERROR(
      check(api.AddSessionConfigEntry(options, "session.use_env_allocators", "1")));
  BERTH_RETURN_IF_ERROR(check(api.RegisterAllocator(env, allocator->get())));

  OrtSession* session = nullptr;
  absl::Status status = check(api.CreateSession(env, path, options, &session));
  std::println("{} bytes are Berth's", allocator->pool().stats().allocated_bytes.all.current);
  api.ReleaseSession(session);
  status.Update(check(api.UnregisterAllocator(env, ort->host_memory())));
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Load(argc > 1 ? argv[1] : "examples/tiny_net/model.onnx");
  if (!status.ok()) std::println(stderr, "{}", status.ToString());
  return status.ok() ? 0 : 1;
}
