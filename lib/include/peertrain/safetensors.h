// Parameters as safetensors files, which PyTorch, NumPy and JAX read and write. The key
// {"dense", "weight"} is the tensor "dense.weight", and {"", "scale"} is "scale". A file holds
// values alone: no optimizer state and no version.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "peertrain/export.h"
#include "peertrain/model.h"
#include "peertrain/pause.h"
#include "peertrain/worker.h"

namespace peertrain {

// Writes all parameters as F32, a slice at a time, so a table may be larger than this worker. One
// worker calls it. The file takes its name only once it is whole and on the disk.
//
// After these the job is unchanged, and so is any earlier file:
//   InvalidArgument  the path cannot be created, or two keys give one name
//   DataLoss         a write failed, such as on a full disk
PEERTRAIN_EXPORT absl::Status SaveSafetensors(Pause& pause, const std::string& path,
                                              Weights weights = Weights::kLatest);
// The same for the final values. FailedPrecondition unless the job has ended well, and for a model
// with a sparse table, which must be saved in a pause.
PEERTRAIN_EXPORT absl::Status SaveSafetensors(const Worker& worker, const std::string& path);

// For a partial load. A parameter that is not loaded keeps its initializer.
struct LoadOptions {
  // Parameters that the file lacks.
  bool allow_missing = false;
  // Tensors that the model lacks.
  bool allow_extra = false;
  // Tensors of another shape than their parameter, such as a head for other labels.
  bool allow_other_shapes = false;
};

// Makes the file's tensors, of F32, F16, BF16 or F64, the model's initial values, and returns their
// keys. Call it before Join, in which each owner then reads only its own part. Every worker loads
// the same file, or with JobOptions::initialize_on_rank_zero only rank 0 does.
//
// The model keeps the file open, so it may be deleted or saved over by SaveSafetensors. If it is
// written in place before Join, or the disk fails, the values are NaN, which Join refuses.
//
// InvalidArgument, with the model unchanged, for a file that is damaged, differs from the model or
// has nothing in common with it.
PEERTRAIN_EXPORT absl::StatusOr<std::vector<Key>> LoadSafetensors(Model& model,
                                                                  const std::string& path,
                                                                  const LoadOptions& options = {});

struct StoredTensor {
  Shape shape;
  // Such as "F32".
  std::string dtype;
  // Reads the file as LoadSafetensors' initializers do. Empty for a type that cannot be loaded.
  Initializer initializer;
};

// A file's tensors by name, for when their names are not the model's. With `bytes`, the file is
// that many bytes from `offset` on, within a larger one. InvalidArgument if it is damaged.
PEERTRAIN_EXPORT absl::StatusOr<std::map<std::string, StoredTensor>> OpenSafetensors(
    const std::string& path, int64_t offset = 0, std::optional<int64_t> bytes = std::nullopt);

}  // namespace peertrain
