#pragma once

#include <array>
#include <cstring>
#include <string>
#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "base/cuda/errors.h"
#include "base/cuda/launch.h"
#include "base/cuda/uploader.h"

namespace peertrain::trainer {

// Where commands run.
struct CudaQueue {
  cudaStream_t stream = nullptr;
  cublasHandle_t cublas = nullptr;
  cuda::Errors errors;
};

// Holds back kernels and cuBLAS calls, written down as bytes. Those bytes are both what is run and
// the key of its graph, so a graph is replayed only for the very calls that it captured, and layers
// need know nothing of graphs. What changes from batch to batch stays out of the bytes: see Hold.
class CommandList {
 public:
  CommandList(CudaQueue& queue, cuda::Uploader& uploader, bool graphs);
  CommandList(const CommandList&) = delete;
  CommandList& operator=(const CommandList&) = delete;
  ~CommandList();

  // Has Run call command(queue, args...).
  template <typename... Args>
  void Add(void (*command)(CudaQueue&, Args...), std::type_identity_t<Args>... args) {
    Put(&Decode<Args...>);
    Put(command);
    (Put(args), ...);
  }

  template <typename... Params>
  void Launch(void (*kernel)(Params...), cuda::Grid grid, std::type_identity_t<Params>... args) {
    Add(&LaunchNow<Params...>, kernel, grid, args...);
  }

  // Where on the device the commands that follow will find `value`, until the next Hold or Submit.
  template <typename T>
  const T* Hold(const T& value) {
    static_assert(sizeof(T) <= sizeof(Slot) && std::is_trivially_copyable_v<T>);
    if (held_.size() == kSlots) Submit();
    std::memcpy(held_.emplace_back().data(), &value, sizeof(T));
    return reinterpret_cast<const T*>(slots_ + held_.size() - 1);
  }

  bool empty() const { return tape_.empty(); }
  // Starts the commands so far. What is held stays.
  void Run();
  void Submit();
  void Discard();

  static constexpr size_t kSlots = 256;
  using Slot = std::array<uint64_t, 4>;

 private:
  // Runs the command at `at`, and returns the place of the next.
  using Decoder = const char* (*)(CudaQueue& queue, const char* at);

  template <typename T>
  void Put(const T& value) {
    static_assert(std::is_floating_point_v<T> || std::has_unique_object_representations_v<T>,
                  "padding would make equal commands look different");
    tape_.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }

  template <typename T>
  static T Take(const char*& at) {
    T value{};
    std::memcpy(&value, at, sizeof(T));
    at += sizeof(T);
    return value;
  }

  template <typename... Args>
  static const char* Decode(CudaQueue& queue, const char* at) {
    const auto command = Take<void (*)(CudaQueue&, Args...)>(at);
    // Braces evaluate from left to right.
    std::apply(command, std::tuple<CudaQueue&, Args...>{queue, Take<Args>(at)...});
    return at;
  }

  template <typename... Params>
  static void LaunchNow(CudaQueue& queue, void (*kernel)(Params...), cuda::Grid grid,
                        Params... args) {
    PEERTRAIN_CUDA(queue.errors, cuda::Launch(kernel, grid, queue.stream, args...));
  }

  void RunOneByOne();
  // Null if the commands should run one by one.
  cudaGraphExec_t FindGraph();
  cudaGraphExec_t Capture();
  void ForgetGraphs();

  CudaQueue& queue_;
  cuda::Uploader& uploader_;
  bool use_graphs_;
  std::string tape_;
  std::vector<Slot> held_;
  Slot* slots_ = nullptr;
  // By tape. Null for one that has come only once.
  std::unordered_map<std::string, cudaGraphExec_t> graphs_;
};

}  // namespace peertrain::trainer
