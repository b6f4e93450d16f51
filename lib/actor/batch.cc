#include "peertrain/batch.h"

#include <algorithm>
#include <utility>

#include "actor/actor.h"
#include "actor/param_checks.h"
#include "base/status.h"

namespace peertrain {
namespace {

// One call of a Batch about one parameter.
class Call {
 public:
  static absl::StatusOr<Call> Check(Actor& actor, int64_t batch, const char* name, Param param) {
    ASSIGN_OR_RETURN(const ParamSpec* spec, SpecOf(actor.model(), param));
    if (!actor.in_batch(batch)) {
      return actor.CheckInBatch(absl::StrCat(name, " of ", spec->key.ToString()), batch);
    }
    return Call(actor, name, *spec, param.index);
  }

  const ParamSpec& spec() const { return *spec_; }

  std::span<const uint32_t> Rows() const { return actor_->RowsOf({tensor_}); }
  // Of the views.
  int64_t rows() const { return spec_->options.sparse ? std::ssize(Rows()) : spec_->rows(); }
  // Such a table's view looks whole, but all of it would be out of date or thrown away.
  absl::Status CheckNamed() const {
    const ParamOptions& options = spec_->options;
    if (!options.row_transport || options.sparse || options.frozen || actor_->WasNamed({tensor_})) {
      return absl::OkStatus();
    }
    return BadInput(name_, " was called for ", spec_->key.ToString(),
                    ", which has row_transport, but the batch did not name it; give its rows, even "
                    "if there are none, to Prefetch, BeginBatch or name_rows");
  }
  absl::Status CheckBuffer(size_t size) const {
    RETURN_IF_ERROR(CheckNamed());
    return CheckSize(name_, *spec_, rows(), size);
  }

  TensorView<const float> Values() const {
    return {actor_->BatchValues({tensor_}), rows(), spec_->cols()};
  }

  absl::StatusOr<TensorView<float>> Gradient(bool to_fill = false) const {
    ASSIGN_OR_RETURN(float* const gradient, actor_->BatchGradient({tensor_}, to_fill));
    return TensorView<float>(gradient, rows(), spec_->cols());
  }

 private:
  Call(Actor& actor, const char* name, const ParamSpec& spec, int tensor)
      : actor_(&actor), name_(name), spec_(&spec), tensor_(tensor) {}

  Actor* actor_;
  const char* name_;
  const ParamSpec* spec_;
  int tensor_;
};

// For the calls that have no status to return.
template <typename View>
View OrEmpty(Actor& actor, int64_t batch, const absl::StatusOr<View>& view) {
  if (view.ok()) return *view;
  if (actor.in_batch(batch)) actor.NoteMisuse(view.status());
  return {};
}

}  // namespace

absl::StatusOr<int64_t> Batch::version(Param param) const {
  RETURN_IF_ERROR(Call::Check(*actor_, index_, "version", param).status());
  return actor_->BatchVersion(param);
}

TensorView<const float> Batch::Pull(Param param) {
  const absl::StatusOr<Call> call = Call::Check(*actor_, index_, "Pull", param);
  if (!call.ok()) return OrEmpty<TensorView<const float>>(*actor_, index_, call.status());
  actor_->NoteMisuse(call->CheckNamed());
  return call->Values();
}

absl::StatusOr<TensorView<const float>> Batch::Get(Param param) {
  ASSIGN_OR_RETURN(const Call call, Call::Check(*actor_, index_, "Get", param));
  RETURN_IF_ERROR(call.CheckNamed());
  return call.Values();
}

TensorView<float> Batch::Gradient(Param param) {
  const absl::StatusOr<Call> call = Call::Check(*actor_, index_, "Gradient", param);
  if (call.ok()) actor_->NoteMisuse(call->CheckNamed());
  return OrEmpty<TensorView<float>>(*actor_, index_, call.ok() ? call->Gradient() : call.status());
}

std::span<const uint32_t> Batch::Rows(Param table) {
  const absl::StatusOr<Call> call = Call::Check(*actor_, index_, "Rows", table);
  if (call.ok()) return call->Rows();
  return OrEmpty<std::span<const uint32_t>>(*actor_, index_, call.status());
}

absl::StatusOr<int64_t> Batch::PlaceOf(Param table, uint32_t row) const {
  ASSIGN_OR_RETURN(const Call call, Call::Check(*actor_, index_, "PlaceOf", table));
  const ParamSpec& spec = call.spec();
  RETURN_IF_ERROR(CheckRow(spec, row));
  if (!NamesRows(spec)) return row;
  const std::span<const uint32_t> rows = call.Rows();
  const auto found = std::lower_bound(rows.begin(), rows.end(), row);
  if (found == rows.end() || *found != row) {
    return BadInput("row ", row, " of parameter ", spec.key.ToString(), " is not among the ",
                    rows.size(), " that batch ", index_, " named");
  }
  return spec.options.sparse ? found - rows.begin() : int64_t{row};
}

absl::Status Batch::PullInto(Param param, std::span<float> values) {
  ASSIGN_OR_RETURN(const Call call, Call::Check(*actor_, index_, "PullInto", param));
  RETURN_IF_ERROR(call.CheckBuffer(values.size()));
  actor_->device().Copy(call.Values().data(), std::ssize(values), values.data());
  return absl::OkStatus();
}

absl::Status Batch::SetGradient(Param param, std::span<const float> gradient) {
  ASSIGN_OR_RETURN(const Call call, Call::Check(*actor_, index_, "SetGradient", param));
  RETURN_IF_ERROR(call.CheckBuffer(gradient.size()));
  ASSIGN_OR_RETURN(const TensorView<float> to, call.Gradient(/*to_fill=*/true));
  actor_->device().Copy(gradient.data(), to.size(), to.data());
  return absl::OkStatus();
}

absl::Status Batch::AddGradient(Param param, std::span<const float> gradient) {
  ASSIGN_OR_RETURN(const Call call, Call::Check(*actor_, index_, "AddGradient", param));
  RETURN_IF_ERROR(call.CheckBuffer(gradient.size()));
  ASSIGN_OR_RETURN(const TensorView<float> to, call.Gradient());
  actor_->device().Add(1, gradient.data(), to.size(), to.data());
  return absl::OkStatus();
}

absl::Status Batch::Push(Param param) {
  RETURN_IF_ERROR(Call::Check(*actor_, index_, "Push", param).status());
  actor_->Push(param);
  return absl::OkStatus();
}

absl::Status Batch::End(BatchResult result) {
  if (!actor_->in_batch(index_)) return actor_->CheckInBatch("End", index_);
  return actor_->EndBatch(std::move(result));
}

}  // namespace peertrain
