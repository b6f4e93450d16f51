#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "actor/exchange.h"
#include "device/device.h"
#include "peertrain/worker.h"
#include "transport/coordinator_link.h"

namespace peertrain {

// What stands behind Worker, Batch and Pause: it joins the job, and takes the user's callbacks
// through the agenda. All calls come from the user's one thread.
class Actor {
 public:
  static absl::StatusOr<std::unique_ptr<Actor>> Join(const Model& model, const Optimizer& optimizer,
                                                     const JobOptions& options);

  // The exchange's threads may use the coordinator's link, so they stop first.
  ~Actor() { exchange_.Disconnect(); }

  absl::Status Run(const Callbacks& callbacks);

  // For the callbacks. Misuse is kept, and ends the job when the callback returns.
  void NameRows(Param table, std::span<const uint32_t> rows);
  TensorView<const float> Values(Param param);
  TensorView<const float> HostValues(Param param);
  TensorView<float> Gradient(Param param);
  void Push(Param param);

  // Calls of different kinds must not be mistaken for each other.
  enum class Collective : char { kGather = 'G', kSum = 'S', kEndOfPause = 'E' };
  absl::StatusOr<std::vector<std::string>> Gather(Collective kind, const std::string& bytes);

  // Empty unless Run succeeded.
  TensorView<const float> FinalValues(Param param) const;

  const std::vector<ParamSpec>& params() const { return params_; }
  const WorkerDevice& worker_device() const { return worker_device_; }
  const JobLayout& layout() const { return layout_; }
  const std::vector<WorkerInfo>& workers() const { return workers_; }
  JobStats job_stats() const;
  WorkerStats worker_stats() const;

 private:
  Actor(const Model& model, const JobLayout& layout, const JobOptions& options);

  absl::Status Connect(const Model& model, const UpdateRule& rule, const JobOptions& options,
                       const Placement& placement);
  absl::Status FollowAgenda(const Callbacks& callbacks);
  absl::Status Prepare(const Task& task, Urgency urgency, const Callbacks& callbacks);
  absl::Status RunBatch(const Task& task, const Callbacks& callbacks);
  // Whether the job stops here.
  absl::StatusOr<bool> RunPause(const Task& task, const Callbacks& callbacks);
  // Without the exchange's lock, so that peers are served meanwhile.
  absl::Status AwaitDevice();

  bool Has(Param param) const { return param.index >= 0 && param.index < params_.size(); }
  bool Check(Param param);
  TensorView<const float> View(Param param) const;
  // On a GPU, copies the values to the host, once in a pause.
  void Download(Param param);
  // Requires Download.
  TensorView<const float> HostView(Param param) const;

  const std::vector<ParamSpec> params_;
  const std::chrono::milliseconds timeout_;
  JobLayout layout_;
  std::vector<WorkerInfo> workers_;
  // In this order, because each uses the one before it until it is destroyed.
  const WorkerDevice worker_device_;
  std::unique_ptr<Device> device_;
  Exchange exchange_;
  std::unique_ptr<CoordinatorLink> coordinator_;

  // For each table, a bit for each row named so far.
  std::vector<std::vector<uint64_t>> named_rows_;
  // For each parameter on a GPU, its values at the latest pause, or nothing.
  std::vector<std::vector<float>> host_values_;
  absl::Status misuse_;
  int64_t batches_computed_ = 0;
  bool ran_ = false;
  bool succeeded_ = false;
};

}  // namespace peertrain
