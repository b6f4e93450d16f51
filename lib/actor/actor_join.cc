// How an Actor comes to be: from the user's options to a connected worker with its initial values.

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "actor/actor.h"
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

}  // namespace

Actor::Actor(Model model, const JobLayout& layout, JobOptions options)
    : model_(std::move(model)),
      options_(std::move(options)),
      layout_(layout),
      device_(options_.device.is_gpu() ? options_.device.gpu_->MakeDevice() : MakeCpuDevice()),
      // The user's thread may be at a barrier with the very peers that wait for this device.
      exchange_(*device_, options_.timeout,
                [this](const absl::Status& cause) { coordinator_->Leave(cause); }),
      agenda_(layout),
      next_batch_(layout.rank),
      host_values_(model_.params().size()) {}

absl::StatusOr<std::unique_ptr<Actor>> Actor::Join(const Model& model, const Optimizer& optimizer,
                                                   const JobOptions& options) {
  ASSIGN_OR_RETURN(const Placement placement,
                   options.placement ? *options.placement : Placement::FromEnvironment());
  ASSIGN_OR_RETURN(const JobLayout layout, LayOutJob(options, placement));
  RETURN_IF_ERROR(ValidateDevice(options.device, placement));
  RETURN_IF_ERROR(ValidateModel(model));
  const UpdateRule rule(optimizer);
  RETURN_IF_ERROR(ValidateRules(model, rule, options));

  std::unique_ptr<Actor> actor(new Actor(model, layout, options));
  actor->coordinator_ =
      placement.coordinator.empty()
          ? MakeSoloCoordinatorLink()
          : MakeGrpcCoordinatorLink(placement.coordinator,
                                    [&exchange = actor->exchange_](const absl::Status& cause) {
                                      exchange.Fail(cause);
                                    });
  if (absl::Status status = actor->Connect(rule, placement); !status.ok()) {
    actor->coordinator_->Leave(status);
    return status;
  }
  actor->Prepare(actor->NextTask(), {});
  return actor;
}

absl::Status Actor::Connect(const UpdateRule& rule, const Placement& placement) {
  ASSIGN_OR_RETURN(
      std::unique_ptr<Transport> transport,
      placement.workers == 1 ? MakeSoloTransport() : MakeGrpcTransport(placement.shared_memory));
  Application application{.member = {.rank = placement.rank,
                                     .address = transport->address(),
                                     .host = HostName(),
                                     .device = options_.device.name(),
                                     .threads = placement.threads},
                          .workers = placement.workers,
                          .facts = JobFacts(model_, rule, layout_, options_)};
  application.facts["the device's arithmetic"] = device_->arithmetic();
  application.facts["the threads per worker"] = absl::StrCat(placement.threads);
  ASSIGN_OR_RETURN(const Membership membership,
                   coordinator_->Join(application, options_.join_timeout));
  layout_.job = membership.job;
  layout_.epoch = membership.epoch;
  collectives_.emplace(*coordinator_, layout_.rank, layout_.workers, options_.timeout);

  const ParticipantSpec spec(layout_, model_.params(), rule, OuterRule(options_));
  RETURN_IF_ERROR(ReserveMemory(*device_, options_.device.name(), spec));
  auto participant = std::make_unique<Participant>(spec, *device_);
  RETURN_IF_ERROR(Initialize(participant->shared()));
  RETURN_IF_ERROR(StatusOfDevice(*device_));
  // A peer that is still reading its values must not be taken for one that cannot be reached.
  RETURN_IF_ERROR(collectives_->Gather("the end of Join", "").status());

  plan_ = &participant->shared().plan();
  has_averages_ = rule.average_decay().has_value();
  for (int index = 0; index < model_.params().size(); ++index) {
    owners_.push_back(plan_->OwnersOf(index));
  }
  for (const Member& member : membership.members) {
    const int64_t values = plan_->shard(member.rank).values;
    workers_.push_back({.rank = member.rank,
                        .host = member.host,
                        .device = member.device,
                        .threads = member.threads,
                        .shard_bytes = values * int64_t{sizeof(float)}});
  }
  return exchange_.Start(std::move(participant), std::move(transport), membership,
                         options_.join_timeout);
}

absl::Status Actor::Initialize(Node& node) {
  if (!options_.initialize_on_rank_zero) return node.Initialize(model_.params(), options_.seed);
  for (int index = 0; index < model_.params().size(); ++index) {
    const auto fill = [&](int64_t offset, std::span<float> slice) {
      return InitialValues(model_.params()[index], options_.seed, offset, slice);
    };
    RETURN_IF_ERROR(Spread({index}, 0, fill, [&](int64_t offset, std::span<const float> slice) {
      node.Assign(index, offset, slice);
    }));
  }
  return absl::OkStatus();
}

absl::Status Actor::Spread(Param param, int root, const Fill& fill,
                           const std::function<void(int64_t, std::span<const float>)>& assign) {
  constexpr int64_t kSlice = Collectives::kSliceBytes / sizeof(float);
  const int64_t size = model_.params()[param.index].size();
  std::vector<float> slice;
  for (int64_t offset = 0; offset < size; offset += kSlice) {
    slice.resize(std::min(kSlice, size - offset));
    if (root == layout_.rank) RETURN_IF_ERROR(fill(offset, slice));
    RETURN_IF_ERROR(
        collectives_->Broadcast("values", std::as_writable_bytes(std::span(slice)), root));
    assign(offset, slice);
  }
  return absl::OkStatus();
}

}  // namespace peertrain
