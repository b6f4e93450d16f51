#include "lib/gpu/gpu_toy.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <memory>

#include "base/status.h"
#include "cuda_emulator/counts.h"

namespace peertrain::test {
namespace {

class GpuToy {
 public:
  GpuToy(const ToyJob& job, WorkerDevice device) : job_(job), device_(std::move(device)) {}
  ~GpuToy() {
    cudaStreamSynchronize(device_.stream());
    for (float* gradient : gradients_) cudaFreeHost(gradient);
  }

  absl::Status Allocate() {
    for (const ParamSpec& param : job_.model.params()) {
      void* pinned = nullptr;
      RETURN_IF_ERROR(StatusOfCuda(cudaMallocHost(&pinned, param.size() * sizeof(float))));
      gradients_.push_back(static_cast<float*>(pinned));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<BatchResult> Compute(Batch& batch) {
    const int64_t index = batch.index();
    for (int tensor = 0; tensor < ToyJob::kTensors; ++tensor) {
      if (!job_.Uses(index, tensor)) continue;
      ASSIGN_OR_RETURN(const std::vector<float> values, ReadValues(batch, tensor));
      // It adds to what the library gave, which must be zero where it counts.
      ASSIGN_OR_RETURN(const std::vector<float> start, Read(batch.Gradient({tensor})));
      std::copy(start.begin(), start.end(), gradients_[tensor]);
      job_.AddGradient(index, tensor, values.data(), gradients_[tensor]);
    }
    for (int tensor = ToyJob::kTensors - 1; tensor >= 0; --tensor) {
      if (!job_.Uses(index, tensor)) continue;
      const TensorView<float> gradient = batch.Gradient({tensor});
      RETURN_IF_ERROR(StatusOfCuda(cudaMemcpyAsync(gradient.data(), gradients_[tensor],
                                                   gradient.size() * sizeof(float),
                                                   cudaMemcpyHostToDevice, device_.stream())));
      if (tensor != ToyJob::kBias) RETURN_IF_ERROR(batch.Push({tensor}));
    }
    return BatchResult{.loss = job_.Loss(index), .weight = job_.Weight(index)};
  }

  absl::Status CompareViews(Pause& pause) {
    for (int tensor = 0; tensor < ToyJob::kTensors; ++tensor) {
      ASSIGN_OR_RETURN(const std::vector<float> values, Read(pause.Pull({tensor})));
      const TensorView<const float> host = pause.PullToHost({tensor});
      if (!std::equal(values.begin(), values.end(), host.begin(), host.end())) {
        return absl::DataLossError("Pull and PullToHost differ");
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status StartCopy(const float* device, int64_t count, float* host) const {
    return StatusOfCuda(cudaMemcpyAsync(host, device, count * sizeof(float), cudaMemcpyDeviceToHost,
                                        device_.stream()));
  }

  template <typename T>
  absl::StatusOr<std::vector<float>> Read(TensorView<T> view) const {
    std::vector<float> host(view.size());
    RETURN_IF_ERROR(StartCopy(view.data(), view.size(), host.data()));
    RETURN_IF_ERROR(StatusOfCuda(cudaStreamSynchronize(device_.stream())));
    return host;
  }

  // Of a table only the named rows, since the next batch's may be arriving in the others.
  absl::StatusOr<std::vector<float>> ReadValues(Batch& batch, int tensor) const {
    const TensorView<const float> view = batch.Pull({tensor});
    if (!job_.model.params()[tensor].options.row_transport) return Read(view);
    std::vector<float> host(view.size());
    for (const uint32_t row : job_.Rows(batch.index())) {
      RETURN_IF_ERROR(StartCopy(view.row(row).data(), view.cols(), &host[row * view.cols()]));
    }
    RETURN_IF_ERROR(StatusOfCuda(cudaStreamSynchronize(device_.stream())));
    return host;
  }

  const ToyJob& job_;
  WorkerDevice device_;
  std::vector<float*> gradients_;
};

}  // namespace

absl::Status StatusOfCuda(cudaError_t status) {
  return status == cudaSuccess ? absl::OkStatus() : absl::InternalError(cudaGetErrorString(status));
}

bool HasGpu() {
  const GpuSurvey survey = SurveyGpus();
  if (survey.gpus.empty()) std::cout << "skipped: no GPU (" << survey.problem << ")\n";
  return !survey.gpus.empty();
}

bool HasEmulator() {
  const bool found = emulator::ReadCounts().has_value();
  if (!found) std::cout << "left out: a test that needs the emulator\n";
  return found;
}

bool IsFullRun() { return std::getenv("PEERTRAIN_FULL_TESTS") != nullptr; }

absl::Status BindGpu(JobOptions& options) {
  Placement& placement = *options.placement;
  placement.local_rank = placement.rank;
  placement.local_workers = placement.workers;
  ASSIGN_OR_RETURN(options.device, WorkerDevice::Bind(placement, Runs::kOnGpu));
  return absl::OkStatus();
}

absl::StatusOr<Callbacks> OnGpu(const ToyJob& job, JobOptions& options) {
  RETURN_IF_ERROR(BindGpu(options));
  const auto toy = std::make_shared<GpuToy>(job, options.device);
  RETURN_IF_ERROR(toy->Allocate());
  return Callbacks{.compute = [toy](Batch& batch) { return toy->Compute(batch); },
                   .pause = [toy](Pause& pause) { return toy->CompareViews(pause); }};
}

}  // namespace peertrain::test
