// A Device on three streams:
//   work    the user's. It waits for `update` when a task begins, and is touched only by the user's
//           thread, so that graphs can be captured on it between the library's calls.
//   copy    packs, measures and exports gradients, following `work` while backward goes on.
//   update  imports, sums, steps and exports values. It never waits for the other two: what it
//           reads of theirs, the host has waited for in EndTask.

#include "device/cuda/cuda_device.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "device/cuda/channel.h"
#include "device/cuda/user_buffers.h"

namespace peertrain::cuda {
namespace {

class CudaDevice final : public Device {
 public:
  CudaDevice(std::shared_ptr<GpuState> state, cudaStream_t work, std::string arithmetic)
      : state_(std::move(state)),
        errors_(state_->errors),
        arithmetic_(std::move(arithmetic)),
        work_(work),
        copy_stream_(errors_),
        update_stream_(errors_),
        memory_(*state_, {copy_stream_.get(), update_stream_.get()}),
        user_buffers_(*state_, memory_, work),
        updated_(errors_),
        // Whoever waits for a gradient waits for backward, and had better sleep than spin.
        copy_(state_, memory_, copy_stream_.get(), cudaEventBlockingSync),
        update_(state_, memory_, update_stream_.get(), 0) {}

  // The members are freed on this GPU, after the user's last use of their memory.
  ~CudaDevice() override {
    const OnGpu on(*state_);
    errors_.Check(cudaStreamSynchronize(work_), "cudaStreamSynchronize");
  }

  std::string arithmetic() const override { return arithmetic_; }
  bool is_host() const override { return false; }
  std::string failure() const override { return errors_.message(); }

  std::optional<Shortfall> Reserve(const DeviceNeeds& needs) override {
    const OnGpu on(*state_);
    const int64_t tiles = TilesOf(needs.pushed_floats) + needs.descriptors;
    // A region's encoding takes at most one word more than its floats.
    const int64_t message = needs.message_floats + needs.descriptors;
    const ScratchSize scratch{std::max({message, tiles, kSquareSumFloats}), needs.descriptors,
                              needs.rows};
    if (auto shortfall = memory_.Reserve(needs.floats + 2 * scratch.in_floats())) return shortfall;
    copy_.Reserve(scratch, tiles);
    update_.Reserve(scratch, 0);
    return std::nullopt;
  }

  DeviceFloats Allocate(int64_t count) override {
    const OnGpu on(*state_);
    return memory_.Allocate(count);
  }

  void BeginTask(std::span<const Region> gradients) override {
    const OnGpu on(*state_);
    updated_.Order(update_.stream(), work_);
    for (const Region& run : gradients) {
      if (run.size == 0) continue;
      PEERTRAIN_CUDA(errors_, cudaMemsetAsync(run.data, 0, run.size * sizeof(float), work_));
    }
  }

  void OpenGradient(const Region&) override {}

  void Copy(const float* from, int64_t count, float* to) override {
    const OnGpu on(*state_);
    user_buffers_.Copy(from, count, to);
  }

  void Add(float scale, const float* from, int64_t count, float* to) override {
    const OnGpu on(*state_);
    user_buffers_.Add(scale, from, count, to);
  }

  // Only noted: an export or the task's end takes up all that were pushed by then, in one launch.
  void PushGradient(const Region& gradient, float* packed, double* sum_of_squares) override {
    *sum_of_squares = 0;
    if (gradient.size == 0) return;
    pushes_.push_back({.data = gradient.data,
                       .size = gradient.size,
                       .encoding = gradient.encoding,
                       .first_row = rows_.size(),
                       .row_count = gradient.rows.size(),
                       .packed = packed,
                       .sum_of_squares = sum_of_squares});
    rows_.insert(rows_.end(), gradient.rows.begin(), gradient.rows.end());
  }

  Exported ExportGradient(std::span<const Region> regions) override {
    const OnGpu on(*state_);
    TakeUpPushes();
    return copy_.Export(regions);
  }

  void EndTask() override {
    const OnGpu on(*state_);
    if (!TakeUpPushes()) copy_.Follow(work_);
    if (PEERTRAIN_CUDA(errors_, cudaStreamSynchronize(copy_.stream()))) {
      for (const Push& push : pushes_) {
        const float* sums = reinterpret_cast<const float*>(push.sums->data()) + push.first_tile;
        *push.sum_of_squares = std::accumulate(sums, sums + TilesOf(push.size), 0.0);
      }
    }
    pushes_.clear();
    rows_.clear();
    taken_up_ = 0;
  }

  void Import(const ByteParts& bytes, std::span<const Region> regions) override {
    const OnGpu on(*state_);
    update_.Import(bytes, regions);
  }

  // Every export is a copy.
  Exported ExportValues(std::span<const Region> regions, bool /*snapshot*/) override {
    const OnGpu on(*state_);
    return update_.Export(regions);
  }

  void Gather(std::span<const Region> regions, std::span<float* const> to) override {
    const OnGpu on(*state_);
    update_.Gather(regions, to);
  }

  void Accumulate(std::span<const ChunkWork> chunks) override {
    const OnGpu on(*state_);
    update_.Accumulate(chunks);
  }

  SquareSum Measure(float scale, std::span<const ChunkWork> chunks) override {
    const OnGpu on(*state_);
    return update_.Measure(scale, chunks);
  }

  void Step(const StepRule& rule, std::span<const ChunkWork> chunks) override {
    const OnGpu on(*state_);
    update_.Step(rule, chunks);
  }

  void Download(const float* values, std::span<float> host) override {
    if (host.empty()) return;
    const OnGpu on(*state_);
    PEERTRAIN_CUDA(errors_, cudaMemcpyAsync(host.data(), values, host.size_bytes(),
                                            cudaMemcpyDeviceToHost, update_.stream()));
    PEERTRAIN_CUDA(errors_, cudaStreamSynchronize(update_.stream()));
  }

 private:
  struct Push {
    float* data = nullptr;
    int64_t size = 0;
    Encoding encoding = Encoding::kFloat32;
    // In rows_.
    size_t first_row = 0;
    size_t row_count = 0;
    float* packed = nullptr;
    double* sum_of_squares = nullptr;
    // Where its tiles' sums of squares arrive, once it is taken up.
    std::shared_ptr<PinnedBlock> sums;
    int64_t first_tile = 0;
  };

  // False if there were no new ones. Otherwise `copy` now follows `work`.
  bool TakeUpPushes() {
    const auto fresh = std::span(pushes_).subspan(std::exchange(taken_up_, pushes_.size()));
    if (fresh.empty()) return false;
    std::vector<Region> regions;
    std::vector<float*> packed;
    for (const Push& push : fresh) {
      regions.push_back({push.data, push.size,
                         std::span(rows_).subspan(push.first_row, push.row_count), push.encoding});
      packed.push_back(push.packed);
    }
    const std::shared_ptr<PinnedBlock> sums = copy_.PackAndMeasure(regions, packed, work_);
    int64_t tiles = 0;
    for (Push& push : fresh) {
      push.sums = sums;
      push.first_tile = std::exchange(tiles, tiles + TilesOf(push.size));
    }
    return true;
  }

  const std::shared_ptr<GpuState> state_;
  Errors& errors_;
  const std::string arithmetic_;
  cudaStream_t work_;
  Stream copy_stream_;
  Stream update_stream_;
  Memory memory_;

  // Only the thread that computes uses these.
  UserBuffers user_buffers_;
  Event updated_;
  std::vector<Push> pushes_;
  std::vector<uint32_t> rows_;
  size_t taken_up_ = 0;
  Channel copy_;

  Channel update_;
};

}  // namespace

std::unique_ptr<Device> MakeCudaDevice(int gpu, cudaStream_t work, std::string arithmetic) {
  const auto state = std::make_shared<GpuState>(gpu);
  const OnGpu on(*state);
  return std::make_unique<CudaDevice>(state, work, std::move(arithmetic));
}

}  // namespace peertrain::cuda
