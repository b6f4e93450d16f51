#include "gpu_check/lone_worker.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace peertrain::gpu_check {
namespace {

// spaCy's Adam.v1.
constexpr double kBeta1 = 0.9;
constexpr double kBeta2 = 0.999;
constexpr float kEpsilon = 1e-8f;
constexpr double kWeightDecay = 0.01;
constexpr double kClipNorm = 1;

// As a shard plan cuts tensors.
constexpr int64_t kChunkFloats = 1 << 16;

}  // namespace

LoneWorker::LoneWorker(std::unique_ptr<Device> device, const Model& model, double learn_rate)
    : device_(std::move(device)), learn_rate_(learn_rate), sums_of_squares_(model.params().size()) {
  std::vector<float> initial;
  for (const ParamSpec& param : model.params()) {
    offsets_.push_back(floats_);
    sizes_.push_back(param.size());
    floats_ += Padded(param.size());
    initial.resize(floats_);
    param.Initialize(0, 0, std::span(initial).subspan(offsets_.back(), param.size()));
  }
  values_ = device_->Allocate(floats_);
  gradients_ = device_->Allocate(floats_);
  state_ = device_->Allocate(2 * floats_);
  if (!failure().empty()) return;
  const Region all{values_.get(), floats_};
  device_->Import({std::as_bytes(std::span(initial))}, {&all, 1});

  for (int tensor = 0; tensor < std::ssize(sizes_); ++tensor) {
    for (int64_t first = 0; first < sizes_[tensor]; first += kChunkFloats) {
      const int64_t offset = offsets_[tensor] + first;
      tensors_.push_back(tensor);
      addends_.push_back({.values = gradients_.get() + offset});
      chunks_.push_back({.size = std::min(kChunkFloats, sizes_[tensor] - first),
                         .state = state_.get() + 2 * offset,
                         .values = values_.get() + offset});
    }
  }
  for (size_t i = 0; i < chunks_.size(); ++i) chunks_[i].addends = {&addends_[i], 1};
}

void LoneWorker::BeginBatch() {
  const Region all{gradients_.get(), floats_};
  device_->BeginTask({&all, 1});
  for (int tensor = 0; tensor < std::ssize(sizes_); ++tensor) {
    device_->OpenGradient(GradientOf(tensor));
  }
}

void LoneWorker::PushAll() {
  for (int tensor = 0; tensor < std::ssize(sizes_); ++tensor) {
    device_->PushGradient(GradientOf(tensor), nullptr, &sums_of_squares_[tensor]);
  }
}

bool LoneWorker::Step() {
  device_->EndTask();
  for (size_t i = 0; i < chunks_.size(); ++i) {
    const double norm = std::sqrt(sums_of_squares_[tensors_[i]]);
    if (!std::isfinite(norm)) return false;
    addends_[i].scale = norm > kClipNorm ? static_cast<float>(kClipNorm / norm) : 1;
  }
  device_->Step(NextRule(), chunks_);
  return true;
}

StepRule LoneWorker::NextRule() {
  const auto t = static_cast<double>(++steps_);
  const double correction = std::sqrt(1 - std::pow(kBeta2, t)) / (1 - std::pow(kBeta1, t));
  return {.common = {.rate = static_cast<float>(learn_rate_ * correction),
                     .keep = static_cast<float>(1 - learn_rate_ * kWeightDecay)},
          .kind = AdamScalars{kBeta1, kBeta2, 1 - kBeta1, 1 - kBeta2, kEpsilon}};
}

std::vector<float> LoneWorker::DownloadValues() {
  std::vector<float> values(floats_);
  device_->Download(values_.get(), values);
  return values;
}

}  // namespace peertrain::gpu_check
