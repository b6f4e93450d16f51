// ../softmax_regression.cc on GPUs, with cuBLAS and a kernel of its own. The parameters, their
// gradient and the optimizer stay on the device.
//
//   cuda_softmax_regression                                              one GPU
//   peertrain-launch --workers 2 --gpus 0,3 -- cuda_softmax_regression   two, with the same result

#include <cublas_v2.h>
#include <peertrain/peertrain.h>

#include <iostream>
#include <memory>
#include <numeric>
#include <vector>

#include "loss_kernel.h"

// Returns an error from the function if a CUDA or cuBLAS call fails.
#define TRY(call) \
  if (const auto status = (call)) return absl::InternalError(#call ": " + Describe(status))

namespace {

constexpr int kClasses = 10;
constexpr int kWidth = 1024;
constexpr int kBatchSize = 64;

std::string Describe(cudaError_t status) { return cudaGetErrorString(status); }
std::string Describe(cublasStatus_t status) { return cublasGetStatusString(status); }

struct Examples {
  float inputs[kBatchSize * kWidth];
  int labels[kBatchSize];
};

// All the device memory that a batch needs.
struct Workspace {
  Examples examples;
  float scores[kBatchSize * kClasses];
  float losses[kBatchSize];
};

// A point is its class's centre plus noise, and depends on the batch number alone.
void MakeBatch(int64_t index, Examples& examples) {
  const peertrain::Random random = peertrain::Random(1).Fork(index);
  for (int row = 0; row < kBatchSize; ++row) {
    examples.labels[row] = static_cast<int>(random.Below(row, kClasses));
    const peertrain::Random centre = peertrain::Random(0).Fork(examples.labels[row]);
    const peertrain::Random noise = random.Fork(row);
    for (int col = 0; col < kWidth; ++col) {
      examples.inputs[row * kWidth + col] =
          0.2f * (centre.Uniform(col) - 0.5f) + noise.Uniform(col) - 0.5f;
    }
  }
}

// Everything goes into the worker's stream, which the handle is set to. cuBLAS is column-major, so
// it sees each of our matrices transposed.
absl::StatusOr<float> ForwardBackward(const peertrain::WorkerDevice& gpu, const Examples& examples,
                                      peertrain::Batch& batch, peertrain::Param w,
                                      Workspace* work) {
  const float zero = 0;
  const float one = 1;
  const float* inputs = work->examples.inputs;
  TRY(cudaMemcpyAsync(&work->examples, &examples, sizeof examples, cudaMemcpyHostToDevice,
                      gpu.stream()));
  // scores = inputs Wᵀ
  TRY(cublasSgemm(gpu.cublas(), CUBLAS_OP_T, CUBLAS_OP_N, kClasses, kBatchSize, kWidth, &one,
                  batch.Pull(w).data(), kWidth, inputs, kWidth, &zero, work->scores, kClasses));
  TRY(CrossEntropy(gpu.stream(), work->examples.labels, kBatchSize, kClasses, work->scores,
                   work->losses));
  // dW += d_scoresᵀ inputs
  TRY(cublasSgemm(gpu.cublas(), CUBLAS_OP_N, CUBLAS_OP_T, kWidth, kClasses, kBatchSize, &one,
                  inputs, kWidth, work->scores, kClasses, &one, batch.Gradient(w).data(), kWidth));
  // Does not wait: the gradient leaves when the stream has got this far.
  if (absl::Status pushed = batch.Push(w); !pushed.ok()) return pushed;

  std::vector<float> losses(kBatchSize);
  TRY(cudaMemcpyAsync(losses.data(), work->losses, sizeof work->losses, cudaMemcpyDeviceToHost,
                      gpu.stream()));
  TRY(cudaStreamSynchronize(gpu.stream()));
  return std::accumulate(losses.begin(), losses.end(), 0.0f);
}

absl::Status Train() {
  const auto placement = peertrain::Placement::FromEnvironment();
  if (!placement.ok()) return placement.status();
  const auto gpu = peertrain::WorkerDevice::Bind(*placement, peertrain::Runs::kOnGpu);
  if (!gpu.ok()) return gpu.status();
  if (gpu->runtime_version() / 1000 != CUDART_VERSION / 1000) {
    return absl::InvalidArgumentError(
        "peertrain's cuBLAS handle is of another major version of CUDA: build both with one "
        "toolkit");
  }
  std::cout << "running on " << gpu->name() << std::endl;
  if (!gpu->warning().empty() && placement->local_rank == 0) {
    std::cerr << "warning: " << gpu->warning() << "\n";
  }

  void* memory = nullptr;
  TRY(cudaMalloc(&memory, sizeof(Workspace)));
  const std::unique_ptr<Workspace, cudaError_t (*)(void*)> work(static_cast<Workspace*>(memory),
                                                                cudaFree);
  const auto examples = std::make_unique<Examples>();

  peertrain::Model model;
  const auto w = model.Add({"dense", "W"}, {kClasses, kWidth}, peertrain::GlorotUniform());
  auto worker = peertrain::Worker::Join(model, peertrain::Adam({.learn_rate = 0.01}),
                                        {.batches = 400, .batches_per_update = 4, .device = *gpu});
  if (!worker.ok()) return worker.status();

  float last_loss = 0;
  absl::Status done =
      worker->Run([&](peertrain::Batch& batch) -> absl::StatusOr<peertrain::BatchResult> {
        MakeBatch(batch.index(), *examples);
        const absl::StatusOr<float> loss = ForwardBackward(*gpu, *examples, batch, w, work.get());
        if (!loss.ok()) return loss.status();
        last_loss = *loss;
        return peertrain::BatchResult{.loss = last_loss, .weight = kBatchSize};
      });
  if (done.ok() && worker->rank() == 0) {
    std::cout << "loss " << last_loss << "\nsha256 " << worker->ParamsSha256() << "\n";
  }
  return done;
}

}  // namespace

int main() {
  const absl::Status status = Train();
  if (status.ok()) return 0;
  std::cerr << "error: " << status.message() << "\n";
  return absl::IsInvalidArgument(status) ? 2 : 1;
}
