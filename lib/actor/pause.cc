#include "peertrain/pause.h"

#include <algorithm>

#include "actor/actor.h"
#include "actor/device_status.h"
#include "actor/param_checks.h"
#include "actor/sha256.h"
#include "base/status.h"

namespace peertrain {
namespace {

// In floats: how much of a large tensor is on its way at a time.
constexpr int64_t kSlice = 1 << 20;

absl::StatusOr<const ParamSpec*> CheckCall(const Actor& actor, int64_t pause, const char* call,
                                           Param param, Weights weights = Weights::kLatest) {
  ASSIGN_OR_RETURN(const ParamSpec* spec, SpecOf(actor.model(), param));
  RETURN_IF_ERROR(actor.CheckInPause(absl::StrCat(call, " of ", spec->key.ToString()), pause));
  if (weights == Weights::kAveraged && !actor.has_averages()) {
    return BadInput("the average of ", spec->key.ToString(),
                    " was asked for, but the optimizer lacks WithAverages");
  }
  return spec;
}

// For the calls that return a view, and so no status.
bool HasView(Actor& actor, int64_t pause, const char* call, Param param) {
  const absl::StatusOr<const ParamSpec*> spec = CheckCall(actor, pause, call, param);
  absl::Status status = spec.status();
  if (spec.ok() && (*spec)->options.sparse) {
    status = BadInput(call, " was called for ", (*spec)->key.ToString(),
                      ", which is sparse; use Read or ReadRows");
  }
  if (actor.CheckInPause(call, pause).ok()) actor.NoteMisuse(status);
  return status.ok();
}

bool IsAtHand(const ParamSpec& spec, Weights weights) {
  return !spec.options.sparse && (weights == Weights::kLatest || spec.options.frozen);
}

}  // namespace

const Model& Pause::model() const { return actor_->model(); }

TensorView<const float> Pause::Pull(Param param) {
  if (!HasView(*actor_, number_, "Pull", param)) return {};
  return actor_->Values(param);
}

TensorView<const float> Pause::PullToHost(Param param) {
  if (!HasView(*actor_, number_, "PullToHost", param)) return {};
  return actor_->HostValues(param);
}

absl::Status Pause::Read(Param param, int64_t offset, std::span<float> values, Weights weights) {
  ASSIGN_OR_RETURN(const ParamSpec* spec, CheckCall(*actor_, number_, "Read", param, weights));
  if (offset < 0 || offset > spec->size() - std::ssize(values)) {
    return BadInput("Read was asked for ", values.size(), " values from offset ", offset,
                    " of parameter ", spec->key.ToString(), ", which has ", spec->size());
  }
  if (IsAtHand(*spec, weights)) {
    actor_->device().Download(actor_->Values(param).data() + offset, values);
    return actor_->EndJobOn(StatusOfDevice(actor_->device()));
  }
  for (int64_t done = 0; done < std::ssize(values); done += kSlice) {
    const int64_t begin = offset + done;
    const int64_t count = std::min(kSlice, std::ssize(values) - done);
    Cover cover = CoverOf(actor_->plan(), param.index, begin, begin + count);
    ASSIGN_OR_RETURN(const auto floats, actor_->Fetch(std::move(cover.pieces), weights));
    std::copy_n(floats.begin() + (begin - cover.start), count, values.begin() + done);
  }
  return absl::OkStatus();
}

absl::Status Pause::ReadRows(Param table, std::span<const uint32_t> rows, std::span<float> values,
                             Weights weights) {
  ASSIGN_OR_RETURN(const ParamSpec* spec, CheckCall(*actor_, number_, "ReadRows", table, weights));
  RETURN_IF_ERROR(CheckSize("ReadRows", *spec, std::ssize(rows), values.size()));
  ASSIGN_OR_RETURN(const std::vector<uint32_t> ascending, AscendingRows(*spec, rows));
  const int64_t cols = spec->cols();
  // Any other table fits on one worker.
  const bool whole = !spec->options.sparse;
  std::vector<float> fetched;
  TensorView<const float> source;
  if (IsAtHand(*spec, weights)) {
    source = actor_->HostValues(table);
    RETURN_IF_ERROR(actor_->EndJobOn(StatusOfDevice(actor_->device())));
  } else {
    const ShardPlan& plan = actor_->plan();
    ASSIGN_OR_RETURN(fetched,
                     actor_->Fetch(whole ? CoverOf(plan, table.index, 0, spec->size()).pieces
                                         : PiecesOf(plan, table.index, ascending),
                                   weights));
    source = {fetched.data(), std::ssize(fetched) / cols, cols};
  }
  auto next = values.begin();
  for (const uint32_t row : rows) {
    const int64_t place =
        whole ? row : std::lower_bound(ascending.begin(), ascending.end(), row) - ascending.begin();
    next = std::copy_n(source.row(place).begin(), cols, next);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Pause::ParamsSha256() {
  Sha256 hash;
  std::vector<float> slice;
  for (int index = 0; index < model().params().size(); ++index) {
    const int64_t size = model().params()[index].size();
    for (int64_t offset = 0; offset < size; offset += kSlice) {
      slice.resize(std::min(kSlice, size - offset));
      RETURN_IF_ERROR(Read({index}, offset, slice));
      hash.Add(slice);
    }
  }
  return hash.Hex();
}

absl::Status Pause::Set(Param param, std::span<const float> values, int root) {
  ASSIGN_OR_RETURN(const ParamSpec* spec, CheckCall(*actor_, number_, "Set", param));
  RETURN_IF_ERROR(CheckRoot(root, actor_->layout().workers));
  // Only the root knows whether its values fit, and all must refuse them alike.
  const absl::Status fits =
      root == actor_->layout().rank ? CheckNewValues(*spec, values) : absl::OkStatus();
  RETURN_IF_ERROR(actor_->Together(
      absl::StrCat("Set of ", spec->key.ToString(), " from rank ", root),
      [&](Collectives& all, const std::string& call) { return all.Agree(call, fits); }));
  return actor_->Assign(param, root, [&](int64_t offset, std::span<float> slice) {
    std::copy_n(values.begin() + offset, slice.size(), slice.begin());
    return absl::OkStatus();
  });
}

void Pause::Stop() {
  if (actor_->CheckInPause("Stop", number_).ok()) actor_->Stop();
}

absl::Status Pause::End() {
  RETURN_IF_ERROR(actor_->CheckInPause("End", number_));
  return actor_->EndPause();
}

}  // namespace peertrain
