// Asks the NVIDIA driver what GPUs there are. The few calls are declared here as cuda.h has them,
// so that a build without the toolkit can tell its user that there is a GPU which it cannot use.

#include <dlfcn.h>

#include <array>
#include <cstdlib>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "peertrain/worker_device.h"

namespace peertrain {
namespace {

// CUresult
constexpr int kSuccess = 0;
constexpr int kStubLibrary = 34;
constexpr int kNoDevice = 100;
constexpr int kInvalidDevice = 101;
constexpr int kNotFound = 500;
constexpr int kSystemNotReady = 802;
constexpr int kDriverMismatch = 803;
constexpr int kCompatNotSupported = 804;

// CUdevice_attribute
constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;

using Uuid = std::array<char, 16>;

// Keeps the first failure, after which calls do nothing.
class Driver {
 public:
  explicit Driver(void* library) : library_(library) {}

  bool Has(const char* function) const { return dlsym(library_, function) != nullptr; }

  // The arguments must have exactly the types of the function's parameters.
  template <typename... Args>
  void Call(const char* function, Args... args) {
    if (result_ != kSuccess) return;
    auto* address = reinterpret_cast<int (*)(Args...)>(dlsym(library_, function));
    result_ = address != nullptr ? address(args...) : kNotFound;
    last_call_ = function;
  }

  int result() const { return result_; }

  std::string Failure() const {
    const char* text = nullptr;
    Driver(library_).Call("cuGetErrorString", result_, &text);
    return absl::StrCat(last_call_, " failed with error ", result_, text ? ", " : "",
                        text ? text : "");
  }

 private:
  void* library_;
  int result_ = kSuccess;
  const char* last_call_ = "";
};

std::string ReadUuid(Driver& driver, int device) {
  // The first version of the call names the whole board, and the second a MIG instance of it.
  std::vector<Uuid> answers;
  for (const char* function : {"cuDeviceGetUuid", "cuDeviceGetUuid_v2"}) {
    if (driver.Has(function)) driver.Call(function, &answers.emplace_back(), device);
  }
  if (answers.empty()) return "";
  std::string hex = absl::BytesToHexString({answers.back().data(), answers.back().size()});
  for (const int dash : {20, 16, 12, 8}) hex.insert(dash, "-");
  return (answers.front() == answers.back() ? "GPU-" : "MIG-") + hex;
}

GpuInfo Describe(Driver& driver, int id) {
  int device = 0;
  std::array<char, 256> name{};
  size_t memory_bytes = 0;
  int major = 0;
  int minor = 0;
  driver.Call("cuDeviceGet", &device, id);
  driver.Call("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device);
  driver.Call("cuDeviceTotalMem_v2", &memory_bytes, device);
  driver.Call("cuDeviceGetAttribute", &major, kComputeCapabilityMajor, device);
  driver.Call("cuDeviceGetAttribute", &minor, kComputeCapabilityMinor, device);
  return {.id = id,
          .name = name.data(),
          .uuid = ReadUuid(driver, device),
          .memory_bytes = static_cast<int64_t>(memory_bytes),
          .architecture = 10 * major + minor};
}

const char* RemedyForBrokenDriver(int result) {
  switch (result) {
    case kInvalidDevice:
      return "name each GPU once in CUDA_VISIBLE_DEVICES";
    case kSystemNotReady:
      return "start nvidia-fabricmanager";
    case kDriverMismatch:
      return "reboot if the driver was updated, or else reinstall it";
    case kCompatNotSupported:
      return "take the cuda-compat folder out of the library path";
    default:
      return "see what nvidia-smi says, and reboot or reinstall the driver";
  }
}

void ExplainAbsence(GpuSurvey& survey) {
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    survey.problem =
        absl::StrCat("CUDA_VISIBLE_DEVICES=\"", absl::Utf8SafeCEscape(visible), "\" leaves no GPU");
    survey.remedy = "unset the variable, or set it to ids or UUIDs that nvidia-smi -L lists";
  } else {
    survey.problem = "the NVIDIA driver finds no GPU";
    survey.remedy = "see what nvidia-smi says; a container must be started with access to the GPUs";
  }
}

}  // namespace

GpuSurvey SurveyGpus() {
  // Never closed: once initialized, the driver has threads of its own.
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return {.problem = "no NVIDIA driver was found",
            .remedy =
                "install the driver, which provides libcuda.so.1; a container must be started with "
                "access to the GPUs"};
  }
  Driver driver(library);
  GpuSurvey survey;
  int count = 0;
  driver.Call("cuDriverGetVersion", &survey.driver_version);
  driver.Call("cuInit", 0U);
  driver.Call("cuDeviceGetCount", &count);
  for (int id = 0; id < count; ++id) survey.gpus.push_back(Describe(driver, id));

  if (driver.result() == kStubLibrary) {
    return {
        .problem = "libcuda.so.1 is only the CUDA toolkit's stub",
        .remedy = "take its stubs folder out of the library path, and install an NVIDIA driver"};
  }
  if (driver.result() != kSuccess && driver.result() != kNoDevice) {
    return {.driver_version = survey.driver_version,
            .problem = "the NVIDIA driver does not work (" + driver.Failure() + ")",
            .remedy = RemedyForBrokenDriver(driver.result()),
            .broken = true};
  }
  if (survey.gpus.empty()) ExplainAbsence(survey);
  return survey;
}

}  // namespace peertrain
