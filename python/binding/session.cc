#include "binding/session.h"

#include <nanobind/stl/string.h>

#include <utility>

#include "base/status.h"
#include "binding/settings.h"
#include "peertrain/safetensors.h"

namespace peertrain::python {
namespace {

Worker JoinThrough(Gate& gate, const Model& model, nb::handle optimizer, const nb::dict& options) {
  const Optimizer rule = OptimizerFrom(optimizer, model);
  JobOptions job = OptionsFrom(options, model);
  gate.Install(job);
  // Another thread may add to the user's while this one waits.
  return gate.Pass([&, own = model] { return Worker::Join(own, rule, job); });
}

const absl::Status& StatusIn(const absl::Status& status) { return status; }
template <typename Value>
const absl::Status& StatusIn(const absl::StatusOr<Value>& result) {
  return result.status();
}

std::string Bytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
Weights WeightsFor(bool averaged) { return averaged ? Weights::kAveraged : Weights::kLatest; }

}  // namespace

Session::Session(const Model& model, nb::handle optimizer, const nb::dict& options,
                 nb::object hooks)
    : gate_(std::move(hooks)), worker_(JoinThrough(gate_, model, optimizer, options)) {
  const std::vector<ParamSpec>& params = worker_.model().params();
  for (int index = 0; index < params.size(); ++index) params_[params[index].key.name] = {index};
}

template <typename Call>
auto Session::Pass(Call call) {
  return gate_.Pass([&] {
    auto result = call();
    if (IsRollback(StatusIn(result)) || worker_.done()) {
      batch_.reset();
      pause_.reset();
      prefetched_ = {};
    }
    // Nobody can say when Python will destroy it.
    worker_.ReleaseCheckpointFolder();
    return result;
  });
}

const Worker& Session::worker() const {
  gate_.CheckIdle();
  return worker_;
}

Param Session::Find(const std::string& name) const {
  gate_.CheckIdle();
  const auto found = params_.find(name);
  if (found == params_.end()) Raise(BadInput("the model has no parameter ", name));
  return found->second;
}

Batch& Session::OpenBatch() {
  gate_.CheckIdle();
  if (!batch_) Raise(absl::FailedPreconditionError("no batch is open"));
  return *batch_;
}

Pause& Session::OpenPause() {
  gate_.CheckIdle();
  if (!pause_) Raise(absl::FailedPreconditionError("no pause is open"));
  return *pause_;
}

RowNames Session::NamesFrom(const nb::dict& rows) const {
  RowNames names;
  for (const auto [key, indices] : rows) {
    const auto name = nb::cast<std::string>(key);
    const Param table = Find(name);
    names.Add(table, RowsFrom(indices, name, SpecOf(table).rows()));
  }
  return names;
}

std::optional<int> Session::gpu() const {
  const WorkerDevice& device = worker_.device();
  return device.is_gpu() ? std::optional(device.gpu().id) : std::nullopt;
}

nb::object Session::View(const float* data, const Shape& shape, bool writable) const {
  if (const std::optional<int> id = gpu()) return GpuArray(data, shape, *id);
  return HostArray(data, shape, worker_.Retain(data), writable);
}

void Session::Prefetch(const nb::dict& rows) {
  RowNames names = NamesFrom(rows);
  Pass([&] { return worker_.Prefetch(names); });
  prefetched_ = std::move(names);
}

std::tuple<int64_t, int64_t> Session::BeginBatch(const nb::dict& rows) {
  RowNames names = NamesFrom(rows);
  const Batch batch = Pass([&] { return worker_.BeginBatch(names); });
  batch_ = batch;
  named_ = names.rows().empty() ? std::move(prefetched_) : std::move(names);
  prefetched_ = {};
  pushed_.assign(params_.size(), false);
  return {batch.index(), batch.version()};
}

std::tuple<int64_t, bool> Session::BeginPause() {
  const Pause pause = Pass([&] { return worker_.BeginPause(); });
  pause_ = pause;
  return {pause.version(), pause.last()};
}

void Session::Finish() {
  Pass([&] { return worker_.Finish(); });
  gate_.DropHooks();
}

void Session::Abort(const nb::bytes& cause, bool bad_input) {
  const absl::Status status = bad_input ? BadInput(Bytes(cause)) : absl::UnknownError(Bytes(cause));
  Pass([&] {
    worker_.Abort(status);
    return absl::OkStatus();
  });
  gate_.DropHooks();
}

nb::list Session::Gather(const nb::bytes& bytes) {
  const std::string own = Bytes(bytes);
  nb::list all;
  for (const std::string& part : Pass([&] { return worker_.Gather(own); })) {
    all.append(nb::bytes(part.data(), part.size()));
  }
  return all;
}

std::vector<double> Session::Sum(std::vector<double> values) {
  Pass([&] { return worker_.Sum(values); });
  return values;
}

Shape Session::ShapeInBatch(Param param) {
  Batch& batch = OpenBatch();
  const ParamSpec& spec = SpecOf(param);
  const ParamOptions& options = spec.options;
  Shape shape = spec.shape;
  if (options.sparse) {
    shape[0] = std::ssize(batch.Rows(param));
  } else if (options.row_transport && !options.frozen && !named_.rows().contains(param.index)) {
    Raise(BadInput(spec.key.name, " has row_transport, but the batch has not named its rows"));
  }
  return shape;
}

nb::object Session::Pull(const std::string& name, bool writable) {
  const Param param = Find(name);
  if (batch_) {
    const Shape shape = ShapeInBatch(param);
    return View(OpenBatch().Pull(param).data(), shape, writable);
  }
  const ParamSpec& spec = SpecOf(param);
  if (spec.options.sparse) Raise(BadInput(name, " is sparse; read it in a pause"));
  if (pause_) return View(pause_->Pull(param).data(), spec.shape, writable);
  const TensorView<const float> values = worker_.Pull(param);
  if (values.data() == nullptr) {
    Raise(absl::FailedPreconditionError(
        absl::StrCat(name, " has no final values, since the job has not ended well")));
  }
  const auto copy = std::make_shared<std::vector<float>>(values.begin(), values.end());
  return HostArray(copy->data(), spec.shape, copy, /*writable=*/true);
}

void Session::SaveSafetensors(const nb::bytes& path, bool averaged) {
  const std::string file = Bytes(path);
  Pass([&] {
    return pause_ ? peertrain::SaveSafetensors(*pause_, file, WeightsFor(averaged))
                  : peertrain::SaveSafetensors(worker_, file);
  });
}

std::string Session::ParamsSha256() {
  return Pass([&]() -> absl::StatusOr<std::string> {
    if (pause_) return pause_->ParamsSha256();
    if (std::string digest = worker_.ParamsSha256(); !digest.empty()) return digest;
    return absl::FailedPreconditionError(
        "outside a pause, only a job that has ended well, and has no sparse table, has a digest");
  });
}

nb::object Session::Gradient(const std::string& name) {
  const Param param = Find(name);
  const Shape shape = ShapeInBatch(param);
  if (pushed_[param.index]) {
    Raise(absl::FailedPreconditionError(
        absl::StrCat("the gradient of ", name, " was used after its push")));
  }
  return View(OpenBatch().Gradient(param).data(), shape, /*writable=*/true);
}

nb::bytes Session::Rows(const std::string& name) {
  const std::span<const uint32_t> rows = OpenBatch().Rows(Find(name));
  return nb::bytes(rows.data(), rows.size_bytes());
}

void Session::PullInto(const std::string& name, nb::handle values) {
  const Param param = Find(name);
  const Floats floats(values, {"the array for " + name, ShapeInBatch(param), gpu(), true});
  Batch batch = OpenBatch();
  Pass([&] { return batch.PullInto(param, floats.span()); });
}

void Session::GiveGradient(const std::string& name, nb::handle gradient, bool add) {
  const Param param = Find(name);
  const Floats floats(gradient, {"the gradient of " + name, ShapeInBatch(param), gpu()});
  Batch batch = OpenBatch();
  Pass([&] {
    return add ? batch.AddGradient(param, floats.span()) : batch.SetGradient(param, floats.span());
  });
}

void Session::Push(const std::string& name) {
  const Param param = Find(name);
  Batch batch = OpenBatch();
  Pass([&] { return batch.Push(param); });
  pushed_[param.index] = true;
}

void Session::EndBatch(double loss, double weight, int64_t items, nb::handle tunings) {
  const BatchResult result{loss, weight, items, TuningsFrom(tunings)};
  Batch batch = OpenBatch();
  Pass([&] { return batch.End(result); });
  batch_.reset();
}

void Session::Read(const std::string& name, nb::handle rows, nb::handle values, bool averaged) {
  const Param param = Find(name);
  const Floats floats(values, {.what = "the array for " + name, .writable = true});
  const Weights weights = WeightsFor(averaged);
  Pause pause = OpenPause();
  if (rows.is_none()) return Pass([&] { return pause.Read(param, 0, floats.span(), weights); });
  const std::vector<uint32_t> named = RowsFrom(rows, name, SpecOf(param).rows());
  Pass([&] { return pause.ReadRows(param, named, floats.span(), weights); });
}

void Session::Set(const std::string& name, nb::handle values, int root) {
  const Param param = Find(name);
  std::optional<Floats> floats;
  if (root == worker_.rank())
    floats.emplace(values, Expected{"the value of " + name, SpecOf(param).shape});
  Pause pause = OpenPause();
  Pass([&] { return pause.Set(param, floats ? floats->span() : std::span<float>(), root); });
}

void Session::EndPause(bool stop) {
  Pause pause = OpenPause();
  if (stop) pause.Stop();
  Pass([&] { return pause.End(); });
  pause_.reset();
  if (worker_.done()) gate_.DropHooks();
}

}  // namespace peertrain::python
