#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "peertrain/batch.h"
#include "peertrain/export.h"
#include "peertrain/model.h"
#include "peertrain/tensor.h"
#include "peertrain/worker.h"

namespace peertrain {

// A Worker as a store of parameters by key, for a framework whose layers fetch their own values
// and hand in their own gradients. It works in every mode; Mode::kAsync with staleness 0 is the
// rule of spacy-ray's peer proxy.
//
// The first Get, Version, CheckVersion, SetGradient or AddGradient opens a batch, so values and
// versions hold still until EndBatch. Views and gradients are as in a Batch, on a GPU too. That
// goes for tables that are sparse or have row_transport: name their rows with Worker::Prefetch
// before the batch opens, and a sparse table is then those rows alone, ascending and each once.
//
// These name the key and both values, and change nothing, though a batch may have been opened:
//   InvalidArgument     an unknown key, a wrong size, a table not named, or NaN given to Set
//   FailedPrecondition  a version other than the one held, or a call out of turn
// Other errors are the Worker's. Not thread-safe.
class PEERTRAIN_EXPORT PeerProxy {
 public:
  // The worker must outlive the proxy, and not be moved.
  explicit PeerProxy(Worker& worker) : worker_(worker) {}
  PeerProxy(const PeerProxy&) = delete;
  PeerProxy& operator=(const PeerProxy&) = delete;
  // Ends an open batch with weight 0, and forgets what was Set and not sent.
  ~PeerProxy();

  // Valid until the batch ends. With a `version`, it must be the one held.
  absl::StatusOr<TensorView<const float>> Get(const Key& key,
                                              std::optional<int64_t> version = std::nullopt);
  // The version held, as Batch::version(Param) counts it.
  absl::StatusOr<int64_t> Version(const Key& key);
  absl::Status CheckVersion(const Key& key, int64_t version);

  // `version` is the one that the gradient was computed on, and must be the one held.
  absl::Status SetGradient(const Key& key, std::span<const float> gradient,
                           std::optional<int64_t> version = std::nullopt);
  absl::Status AddGradient(const Key& key, std::span<const float> gradient,
                           std::optional<int64_t> version = std::nullopt);
  // As Batch::Push and Batch::End. Both require an open batch.
  absl::Status Push(const Key& key);
  absl::Status EndBatch(BatchResult result = {});

  // Keeps a copy of `values`, the whole parameter in host memory, for the next SendOwned. Until
  // then this worker's Get returns the copy; on a GPU and for a sparse table it fails instead.
  absl::Status Set(const Key& key, std::span<const float> values);
  // Makes a pause, and so waits until every worker is in SendOwned or Finish; in an indexed job
  // that is where Worker::next_batch is unset. Applies what all have Set, and where several set a
  // key the lowest rank wins. Every worker then has every owner's newest values.
  //
  // An open batch ends first: with weight 1 if it was given a gradient, and 0 otherwise. It counts
  // as a batch either way, so to read values alone, use a Pause.
  absl::Status SendOwned();
  // SendOwned, repeated until all workers have called Finish; then it ends the job. Read the final
  // values with Worker::Pull.
  absl::Status Finish();

  // The keys of which this worker owns a part, in the model's order.
  std::vector<Key> OwnedKeys() const;
  // As Worker::OwnersOf.
  absl::StatusOr<std::vector<int>> OwnersOf(const Key& key) const;
  // As Worker::batches_per_update.
  int batches_per_update() const { return worker_.batches_per_update(); }
  // Of the job's gradients so far, from 0 to 1.
  double share_used() const { return worker_.job_stats().share_used(); }

 private:
  absl::StatusOr<Param> Find(const Key& key) const;
  absl::Status OpenBatch(const Key& key);
  // Opens a batch, and checks that it holds the parameter at `version`.
  absl::Status Hold(const Key& key, std::optional<int64_t> version);
  absl::StatusOr<Param> AdmitGradient(const char* call, const Key& key, size_t size,
                                      std::optional<int64_t> version);
  absl::Status Send(bool finishing);

  Worker& worker_;
  std::optional<Batch> batch_;
  bool has_gradient_ = false;
  // What was Set, by Param::index.
  std::map<int, std::vector<float>> unsent_;
};

}  // namespace peertrain
