#include "actor/actor.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <utility>

#include "actor/device_status.h"
#include "actor/job_setup.h"
#include "base/status.h"
#include "device/gpu.h"

namespace peertrain {
namespace {

std::string HostName() {
  char name[HOST_NAME_MAX + 1] = {};
  return gethostname(name, HOST_NAME_MAX) == 0 ? name : "localhost";
}

// The set bits, ascending; clears them.
std::vector<uint32_t> TakeRows(std::vector<uint64_t>& bits) {
  std::vector<uint32_t> rows;
  for (uint32_t word = 0; word < bits.size(); ++word) {
    for (uint64_t& rest = bits[word]; rest != 0; rest &= rest - 1) {
      rows.push_back(word * 64 + std::countr_zero(rest));
    }
  }
  return rows;
}

}  // namespace

Actor::Actor(const Model& model, const JobLayout& layout, const JobOptions& options)
    : params_(model.params()),
      timeout_(options.timeout),
      layout_(layout),
      worker_device_(options.device),
      device_(worker_device_.is_gpu() ? worker_device_.gpu_->MakeDevice() : MakeCpuDevice()),
      // The user's thread may be at a barrier with the very peers that wait for this device.
      exchange_(*device_, options.timeout,
                [this](const absl::Status& cause) { coordinator_->Leave(cause); }),
      host_values_(params_.size()) {
  for (const ParamSpec& param : params_) {
    named_rows_.emplace_back(param.options.row_transport ? (param.rows() + 63) / 64 : 0);
  }
}

absl::StatusOr<std::unique_ptr<Actor>> Actor::Join(const Model& model, const Optimizer& optimizer,
                                                   const JobOptions& options) {
  ASSIGN_OR_RETURN(const Placement placement,
                   options.placement ? *options.placement : Placement::FromEnvironment());
  ASSIGN_OR_RETURN(const JobLayout layout, LayOutJob(options, placement));
  RETURN_IF_ERROR(ValidateDevice(options.device, placement));
  RETURN_IF_ERROR(ValidateModel(model));
  const UpdateRule rule(optimizer);
  RETURN_IF_ERROR(rule.Validate());

  std::unique_ptr<Actor> actor(new Actor(model, layout, options));
  actor->coordinator_ =
      placement.coordinator.empty()
          ? MakeSoloCoordinatorLink()
          : MakeGrpcCoordinatorLink(placement.coordinator,
                                    [&exchange = actor->exchange_](const absl::Status& cause) {
                                      exchange.Fail(cause);
                                    });
  if (absl::Status status = actor->Connect(model, rule, options, placement); !status.ok()) {
    actor->coordinator_->Leave(status);
    return status;
  }
  return actor;
}

absl::Status Actor::Connect(const Model& model, const UpdateRule& rule, const JobOptions& options,
                            const Placement& placement) {
  ASSIGN_OR_RETURN(
      std::unique_ptr<Transport> transport,
      placement.workers == 1 ? MakeSoloTransport() : MakeGrpcTransport(placement.shared_memory));
  Application application{.member = {.rank = placement.rank,
                                     .address = transport->address(),
                                     .host = HostName(),
                                     .device = worker_device_.name(),
                                     .threads = placement.threads},
                          .workers = placement.workers,
                          .facts = JobFacts(model, rule, layout_, options.seed)};
  application.facts["the device's arithmetic"] = device_->arithmetic();
  application.facts["the threads per worker"] = absl::StrCat(placement.threads);
  ASSIGN_OR_RETURN(const Membership membership,
                   coordinator_->Join(application, options.join_timeout));
  layout_.job = membership.job;
  layout_.epoch = membership.epoch;

  RETURN_IF_ERROR(ReserveMemory(*device_, worker_device_.name(), layout_, params_, rule));
  auto node = std::make_unique<Node>(layout_, params_, rule, options.seed, *device_);
  RETURN_IF_ERROR(StatusOfDevice(*device_));
  for (const Member& member : membership.members) {
    const int64_t values = node->plan().shard(member.rank).values;
    workers_.push_back({.rank = member.rank,
                        .host = member.host,
                        .device = member.device,
                        .threads = member.threads,
                        .shard_bytes = values * int64_t{sizeof(float)}});
  }
  return exchange_.Start(std::move(node), std::move(transport), membership, options.join_timeout);
}

absl::Status Actor::Run(const Callbacks& callbacks) {
  if (std::exchange(ran_, true)) return BadInput("Worker::Run was called twice");
  absl::Status outcome = FollowAgenda(callbacks);
  for (int index = 0; outcome.ok() && index < params_.size(); ++index) Download({index});
  // Whatever else went wrong after a GPU's failure is likely to have followed from it.
  if (absl::Status failure = StatusOfDevice(*device_); !failure.ok()) outcome = std::move(failure);
  coordinator_->Leave(outcome);
  exchange_.Disconnect();
  succeeded_ = outcome.ok();
  return outcome;
}

absl::Status Actor::FollowAgenda(const Callbacks& callbacks) {
  if (!callbacks.compute) return BadInput("Callbacks::compute is not set");
  for (const ParamSpec& param : params_) {
    if (param.options.row_transport && !callbacks.name_rows) {
      return BadInput("parameter ", param.key.ToString(),
                      " has row_transport, but Callbacks::name_rows is not set");
    }
  }

  Agenda agenda(layout_);
  std::optional<Task> next = agenda.Next();
  RETURN_IF_ERROR(Prepare(*next, Urgency::kNow, callbacks));
  while (next) {
    RETURN_IF_ERROR(exchange_.BeginWhenReady());
    const Task task = *std::exchange(next, agenda.Next());
    if (next) {
      // A pull that cannot be answered before this batch's seal may as well travel with it.
      const bool after_seal = task.batch && next->version > task.version;
      RETURN_IF_ERROR(Prepare(*next, after_seal ? Urgency::kMayWait : Urgency::kNow, callbacks));
    }
    if (task.batch) {
      RETURN_IF_ERROR(RunBatch(task, callbacks));
    } else {
      ASSIGN_OR_RETURN(const bool stop, RunPause(task, callbacks));
      if (stop) break;
    }
  }
  return absl::OkStatus();
}

absl::Status Actor::Prepare(const Task& task, Urgency urgency, const Callbacks& callbacks) {
  if (task.batch && callbacks.name_rows) {
    RowNames names(*this, *task.batch);
    callbacks.name_rows(names);
    RETURN_IF_ERROR(misuse_);
  }
  RowSets rows(params_.size());
  std::transform(named_rows_.begin(), named_rows_.end(), rows.begin(), TakeRows);
  exchange_.Update(urgency, [&](Node& node) { node.Prepare(task, std::move(rows)); });
  return absl::OkStatus();
}

absl::Status Actor::RunBatch(const Task& task, const Callbacks& callbacks) {
  Batch batch(*this, *task.batch, task.version);
  const absl::StatusOr<BatchResult> result = callbacks.compute(batch);
  RETURN_IF_ERROR(misuse_);
  RETURN_IF_ERROR(result.status());
  // Owners multiply by weights, and by the inverse of their sum, in float.
  if (const double weight = result->weight; weight != 0 && !(weight >= 1e-15 && weight <= 1e15)) {
    return BadInput("batch ", batch.index(), " has weight ", weight,
                    "; it must be 0, or between 1e-15 and 1e15");
  }
  exchange_.Update(Urgency::kMayWait, [](Node& node) { node.PushRest(); });
  RETURN_IF_ERROR(AwaitDevice());
  exchange_.Update(Urgency::kNow, [&](Node& node) { node.EndBatch(result->loss, result->weight); });
  ++batches_computed_;
  return absl::OkStatus();
}

absl::StatusOr<bool> Actor::RunPause(const Task& task, const Callbacks& callbacks) {
  for (std::vector<float>& values : host_values_) values.clear();
  // A step that failed must not be evaluated or saved.
  RETURN_IF_ERROR(AwaitDevice());
  Pause pause(*this, task.version, job_stats(), task.version == layout_.last_version());
  const absl::Status status = callbacks.pause ? callbacks.pause(pause) : absl::OkStatus();
  RETURN_IF_ERROR(misuse_);
  RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(AwaitDevice());
  // Also the barrier that keeps every owner at this version until all have pulled it.
  ASSIGN_OR_RETURN(const auto votes, Gather(Collective::kEndOfPause, pause.stop_ ? "stop" : ""));
  exchange_.Access([](Node& node) { node.EndPause(); });
  return std::find(votes.begin(), votes.end(), "stop") != votes.end();
}

absl::Status Actor::AwaitDevice() {
  device_->EndTask();
  return StatusOfDevice(*device_);
}

absl::StatusOr<std::vector<std::string>> Actor::Gather(Collective kind, const std::string& bytes) {
  RETURN_IF_ERROR(misuse_);
  ASSIGN_OR_RETURN(auto all, coordinator_->Gather(static_cast<char>(kind) + bytes, timeout_));
  for (int rank = 0; rank < all.size(); ++rank) {
    if (all[rank].empty() || all[rank][0] != all[0][0]) {
      misuse_ =
          BadInput("ranks 0 and ", rank, " made different calls of Gather and Sum in a pause");
      return misuse_;
    }
  }
  for (std::string& each : all) each.erase(0, 1);
  return all;
}

bool Actor::Check(Param param) {
  if (Has(param)) return true;
  misuse_.Update(BadInput("Param ", param.index, " is not one of this model's ", params_.size()));
  return false;
}

void Actor::NameRows(Param table, std::span<const uint32_t> rows) {
  if (!Check(table)) return;
  const ParamSpec& spec = params_[table.index];
  const int64_t row_count = spec.rows();
  for (const uint32_t row : rows) {
    if (row >= row_count) {
      return misuse_.Update(BadInput("row ", row, " was named in parameter ", spec.key.ToString(),
                                     ", which has ", row_count, " rows"));
    }
    // A tensor that travels whole has every row anyway.
    if (spec.options.row_transport) named_rows_[table.index][row / 64] |= uint64_t{1} << row % 64;
  }
}

TensorView<const float> Actor::View(Param param) const {
  const ParamSpec& spec = params_[param.index];
  return {exchange_.Access([&](Node& node) { return node.ValuesOf(param.index); }), spec.rows(),
          spec.cols()};
}

TensorView<const float> Actor::Values(Param param) {
  return Check(param) ? View(param) : TensorView<const float>();
}

void Actor::Download(Param param) {
  std::vector<float>& host = host_values_[param.index];
  if (device_->is_host() || !host.empty()) return;
  const TensorView<const float> values = View(param);
  host.resize(values.size());
  device_->Download(values.data(), host);
}

TensorView<const float> Actor::HostView(Param param) const {
  if (device_->is_host()) return View(param);
  const ParamSpec& spec = params_[param.index];
  return {host_values_[param.index].data(), spec.rows(), spec.cols()};
}

TensorView<const float> Actor::HostValues(Param param) {
  if (!Check(param)) return {};
  Download(param);
  return device_->failure().empty() ? HostView(param) : TensorView<const float>();
}

TensorView<const float> Actor::FinalValues(Param param) const {
  return succeeded_ && Has(param) ? HostView(param) : TensorView<const float>();
}

TensorView<float> Actor::Gradient(Param param) {
  if (!Check(param)) return {};
  const ParamSpec& spec = params_[param.index];
  float* gradient = exchange_.Access([&](Node& node) {
    return node.pusher().pushed(param.index) ? nullptr : node.GradientOf(param.index);
  });
  if (gradient != nullptr) return {gradient, spec.rows(), spec.cols()};
  misuse_.Update(BadInput("the gradient of ", spec.key.ToString(), " was used after its Push"));
  return {};
}

void Actor::Push(Param param) {
  if (Check(param))
    exchange_.Update(Urgency::kMayWait, [&](Node& node) { node.Push(param.index); });
}

JobStats Actor::job_stats() const {
  return exchange_.Access([](Node& node) { return node.owner().stats(); });
}

WorkerStats Actor::worker_stats() const {
  return exchange_.Access([&](Node& node) {
    const Inbox& inbox = node.owner().inbox();
    return WorkerStats{.batches = batches_computed_,
                       .gradients_stale = inbox.stale(),
                       .gradients_duplicate = inbox.duplicates()};
  });
}

}  // namespace peertrain
