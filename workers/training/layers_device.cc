#include "training/layers_device.h"

#include <algorithm>
#include <bit>

#include "base/module.h"
#include "base/status.h"
#include "components/size_buckets.h"
#include "nn/cpu/cpu_device.h"
#include "training/console.h"

namespace peertrain::trainer {
namespace {

absl::Status CheckPrecision(const WorkerDevice& where, Precision precision, bool for_transformer) {
  if (precision == Precision::kFp32) return absl::OkStatus();
  const char* name = NameOf(precision);
  if (!where.is_gpu() && precision == Precision::kBf16 && for_transformer) {
    if (CpuMultipliesBf16()) return absl::OkStatus();
    return BadInput(
        "--precision bf16 needs a GPU, or a CPU with bf16 instructions: use --precision fp32");
  }
  if (!where.is_gpu()) {
    return BadInput("--precision ", name, " needs a GPU",
                    precision == Precision::kBf16 ? " or a transformer" : "",
                    ", and this worker is on the CPU (", where.why_cpu(),
                    "): use --precision fp32");
  }
  if (where.gpu().architecture >= FirstArchitectureWith(precision)) return absl::OkStatus();
  return BadInput("--precision ", name, " needs sm_", FirstArchitectureWith(precision),
                  " or later, and ", where.name(), " is sm_", where.gpu().architecture,
                  ": use --precision fp32");
}

// Working memory is nearly proportional to the rows.
std::string MendForMemory(const PassSizes& sizes, int64_t working_bytes, int64_t room) {
  const double share = static_cast<double>(std::max<int64_t>(room, 0)) / working_bytes;
  const auto rows_that_fit = static_cast<uint64_t>(0.9 * share * PaddedRows(sizes.largest));
  const auto size = static_cast<int64_t>(std::bit_floor(rows_that_fit));
  if (size >= PaddedRows(std::min(sizes.least, sizes.largest)))
    return absl::StrCat("use --micro-batch ", size);
  return "use a smaller model, or a GPU with more free memory";
}

}  // namespace

absl::StatusOr<LayersDevice> LayersDevice::Open(const WorkerDevice& where, int threads,
                                                const ComputeOptions& options,
                                                bool for_transformer) {
  RETURN_IF_ERROR(CheckPrecision(where, options.precision, for_transformer));
  LayersDevice layers(where);
  if (!where.is_gpu()) {
    layers.device_ = std::make_unique<CpuDevice>(TunedKernels(), threads, options.precision);
    return layers;
  }
  std::string problem;
  auto* make_device = LoadModule<MakeGpuDevice>(kLayersModule, problem);
  if (make_device == nullptr) {
    return BadInput("cannot use ", where.name(), ": ", problem,
                    ": build and install peertrain with the CUDA toolkit, or use --gpus none");
  }
  std::unique_ptr<GpuDevice> gpu = make_device({.stream = where.stream(),
                                                .cublas = where.cublas(),
                                                .precision = options.precision,
                                                .graphs = options.graphs});
  layers.gpu_ = gpu.get();
  layers.device_ = std::move(gpu);
  RETURN_IF_ERROR(layers.status());
  return layers;
}

absl::Status LayersDevice::status() const {
  const std::string failure = gpu_ != nullptr ? gpu_->failure() : "";
  if (failure.empty()) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(where_.name(), ": ", failure));
}

absl::StatusOr<int64_t> LayersDevice::Reserve(PipelineModel& network, const PassSizes& sizes,
                                              int64_t other_bytes) {
  if (gpu_ == nullptr) return 0;
  RETURN_IF_ERROR(status());
  const GpuMemory memory = gpu_->Rehearse([&] { network.Rehearse(sizes.largest); });
  const int64_t room = memory.available_bytes - other_bytes - kCudaHeadroom;
  if (memory.needed_bytes > room) {
    const int64_t needed = memory.needed_bytes + other_bytes + kCudaHeadroom;
    return BadInput("micro-batches of ", FormatCount(sizes.largest), " words need ",
                    FormatCount(needed), " bytes (", FormatBytes(needed), ") on ", where_.name(),
                    ", which has ", FormatBytes(memory.available_bytes),
                    " free: ", MendForMemory(sizes, memory.needed_bytes, room));
  }
  // All of a batch's passes are uploaded before the host waits for any.
  gpu_->ReserveUploads(network.UploadBytes(std::max(sizes.largest, sizes.largest_batch)));
  RETURN_IF_ERROR(status());
  return memory.needed_bytes;
}

}  // namespace peertrain::trainer
