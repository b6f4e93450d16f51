#pragma once

#include <memory>
#include <utility>

#include "device/device.h"

namespace peertrain::test {

// The CPU, with a count of the memory that is in use.
class MeteredDevice final : public Device {
 public:
  explicit MeteredDevice(bool as_gpu) : as_gpu_(as_gpu) {}

  // As in DeviceNeeds.
  int64_t floats() const { return floats_; }

  DeviceFloats Allocate(int64_t count) override {
    DeviceFloats memory = cpu_->Allocate(count);
    floats_ += Padded(count);
    auto release = [this, count, free = memory.get_deleter()](float* values) {
      floats_ -= Padded(count);
      free(values);
    };
    return {memory.release(), std::move(release)};
  }
  bool is_host() const override { return !as_gpu_; }

  std::string arithmetic() const override { return cpu_->arithmetic(); }
  std::string failure() const override { return cpu_->failure(); }
  std::optional<Shortfall> Reserve(const DeviceNeeds& needs) override {
    return cpu_->Reserve(needs);
  }
  void BeginTask(std::span<const Region> gradients) override { cpu_->BeginTask(gradients); }
  void OpenGradient(const Region& gradient) override { cpu_->OpenGradient(gradient); }
  void Copy(const float* from, int64_t count, float* to) override { cpu_->Copy(from, count, to); }
  void Add(float scale, const float* from, int64_t count, float* to) override {
    cpu_->Add(scale, from, count, to);
  }
  void PushGradient(const Region& gradient, float* packed, double* sum_of_squares) override {
    cpu_->PushGradient(gradient, packed, sum_of_squares);
  }
  Exported ExportGradient(std::span<const Region> regions) override {
    return cpu_->ExportGradient(regions);
  }
  void EndTask() override { cpu_->EndTask(); }
  void Import(const ByteParts& bytes, std::span<const Region> regions) override {
    cpu_->Import(bytes, regions);
  }
  Exported ExportValues(std::span<const Region> regions, bool snapshot) override {
    return cpu_->ExportValues(regions, snapshot);
  }
  void Gather(std::span<const Region> regions, std::span<float* const> to) override {
    cpu_->Gather(regions, to);
  }
  void Accumulate(std::span<const ChunkWork> chunks) override { cpu_->Accumulate(chunks); }
  SquareSum Measure(float scale, std::span<const ChunkWork> chunks) override {
    return cpu_->Measure(scale, chunks);
  }
  void Step(const StepRule& rule, std::span<const ChunkWork> chunks) override {
    cpu_->Step(rule, chunks);
  }
  void Download(const float* values, std::span<float> host) override {
    cpu_->Download(values, host);
  }

 private:
  const bool as_gpu_;
  const std::unique_ptr<Device> cpu_ = MakeCpuDevice();
  int64_t floats_ = 0;
};

}  // namespace peertrain::test
