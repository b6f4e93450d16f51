#include "peertrain/worker.h"

#include <openssl/evp.h>

#include <cstring>
#include <utility>

#include "absl/strings/escaping.h"
#include "actor/actor.h"
#include "base/check.h"
#include "base/status.h"

namespace peertrain {

void RowNames::Add(Param table, std::span<const uint32_t> rows) { actor_.NameRows(table, rows); }

TensorView<const float> Batch::Pull(Param param) { return actor_.Values(param); }
TensorView<float> Batch::Gradient(Param param) { return actor_.Gradient(param); }
void Batch::Push(Param param) { actor_.Push(param); }

TensorView<const float> Pause::Pull(Param param) { return actor_.Values(param); }
TensorView<const float> Pause::PullToHost(Param param) { return actor_.HostValues(param); }

absl::StatusOr<std::vector<std::string>> Pause::Gather(const std::string& bytes) {
  return actor_.Gather(Actor::Collective::kGather, bytes);
}

absl::Status Pause::Sum(std::span<double> values) {
  const std::string own(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  ASSIGN_OR_RETURN(const auto all, actor_.Gather(Actor::Collective::kSum, own));
  for (int rank = 0; rank < all.size(); ++rank) {
    if (all[rank].size() != all[0].size()) {
      return BadInput("Pause::Sum was given ", all[0].size() / sizeof(double),
                      " values on rank 0 and ", all[rank].size() / sizeof(double), " on rank ",
                      rank);
    }
  }
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = 0;
    for (const std::string& bytes : all) {
      double term = 0;
      std::memcpy(&term, bytes.data() + i * sizeof(double), sizeof(double));
      values[i] += term;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Worker> Worker::Join(const Model& model, const Optimizer& optimizer,
                                    const JobOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Actor> actor, Actor::Join(model, optimizer, options));
  return Worker(std::move(actor));
}

Worker::Worker(std::unique_ptr<Actor> actor) : actor_(std::move(actor)) {}
Worker::Worker(Worker&&) noexcept = default;
Worker& Worker::operator=(Worker&&) noexcept = default;
Worker::~Worker() = default;

absl::Status Worker::Run(const Callbacks& callbacks) { return actor_->Run(callbacks); }

absl::Status Worker::Run(std::function<absl::StatusOr<BatchResult>(Batch&)> compute) {
  return Run(Callbacks{.compute = std::move(compute)});
}

TensorView<const float> Worker::Pull(Param param) const { return actor_->FinalValues(param); }

std::string Worker::ParamsSha256() const {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(),
                                                                     EVP_MD_CTX_free);
  PEERTRAIN_CHECK(hash && EVP_DigestInit_ex(hash.get(), EVP_sha256(), nullptr) == 1);
  for (int index = 0; index < actor_->params().size(); ++index) {
    const TensorView<const float> values = Pull({index});
    if (values.data() == nullptr) return "";
    PEERTRAIN_CHECK(EVP_DigestUpdate(hash.get(), values.data(), values.size() * sizeof(float)) ==
                    1);
  }
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  PEERTRAIN_CHECK(EVP_DigestFinal_ex(hash.get(), digest, &size) == 1);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest), size});
}

const WorkerDevice& Worker::device() const { return actor_->worker_device(); }
int Worker::rank() const { return actor_->layout().rank; }
int Worker::batches_per_update() const { return actor_->layout().quorum; }
const std::vector<WorkerInfo>& Worker::workers() const { return actor_->workers(); }
JobStats Worker::job_stats() const { return actor_->job_stats(); }
WorkerStats Worker::worker_stats() const { return actor_->worker_stats(); }

}  // namespace peertrain
