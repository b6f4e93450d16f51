#include "training/worker_params.h"

#include "base/status.h"

namespace peertrain::trainer {

absl::Status PauseWeights::Read(Pause& pause) {
  const std::vector<ParamSpec>& params = pause.model().params();
  on_device_.by_index.clear();
  on_host_.by_index.clear();
  averages_.resize(params.size());
  while (uploaded_.size() < params.size()) uploaded_.emplace_back(device_);
  for (int index = 0; index < std::ssize(params); ++index) {
    if (!averaged_ || params[index].options.frozen) {
      on_device_.by_index.push_back(pause.Pull({index}).data());
      on_host_.by_index.push_back(pause.PullToHost({index}).data());
      if (on_host_.by_index.back() != nullptr) continue;
      return absl::InternalError("the parameters cannot be read");
    }
    std::vector<float>& average = averages_[index];
    average.resize(params[index].size());
    RETURN_IF_ERROR(pause.Read({index}, 0, average, Weights::kAveraged));
    on_host_.by_index.push_back(average.data());
    on_device_.by_index.push_back(device_.is_gpu() ? uploaded_[index].Upload(average).data
                                                   : average.data());
  }
  return absl::OkStatus();
}

}  // namespace peertrain::trainer
