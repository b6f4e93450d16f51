// Jobs whose results can be worked out by hand, and checks that a worker's thread can make.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "lib/threaded_job.h"

namespace peertrain::test {

inline constexpr Param kWeights{0};

inline Model OneTensor(Shape shape = {100, 100}, ParamOptions options = {}) {
  Model model;
  model.Add({"dense", "W"}, std::move(shape), Constant(0), options);
  return model;
}

// At a rate of 1, each update lowers every value by 1.
inline absl::StatusOr<BatchResult> Descend(Batch& batch) {
  for (float& g : batch.Gradient(kWeights)) g = 1;
  return BatchResult{};
}

inline absl::Status DescendFor(Worker& worker, int batches) {
  for (int done = 0; done < batches; ++done) {
    ASSIGN_OR_RETURN(Batch batch, worker.BeginBatch());
    RETURN_IF_ERROR(batch.End(*Descend(batch)));
  }
  return absl::OkStatus();
}

// Notes what fails, for the test's own thread to report.
class Checks {
 public:
  void That(bool holds, const std::string& detail = "", int line = __builtin_LINE()) {
    if (!holds) absl::StrAppend(&failures_, "line ", line, ": ", detail, "\n");
  }
  template <typename Result>
  void Error(const Result& result, absl::StatusCode code, const std::vector<std::string>& words,
             int line = __builtin_LINE()) {
    const absl::Status status = StatusOf(result);
    bool holds = status.code() == code;
    for (const std::string& word : words) holds &= absl::StrContains(status.message(), word);
    That(holds, status.ToString(), line);
  }

  const std::string& failures() const { return failures_; }

 private:
  std::string failures_;
};

// Requires that every worker joins, that `loop` returns OK, and that its checks hold.
inline void RunChecked(int workers, JobOptions options,
                       const std::function<absl::Status(Worker&, Checks&)>& loop,
                       const Model& model = OneTensor(),
                       const Optimizer& optimizer = Sgd({.learn_rate = 1})) {
  options.timeout = std::chrono::seconds(60);
  std::vector<Checks> checks(workers);
  const auto statuses = RunWorkers(workers, options, [&](const JobOptions& own) {
    ASSIGN_OR_RETURN(Worker worker, Worker::Join(model, optimizer, own));
    return loop(worker, checks[worker.rank()]);
  });
  for (int rank = 0; rank < workers; ++rank) {
    INFO("rank " << rank << ": " << statuses[rank].ToString() << "\n" << checks[rank].failures());
    CHECK(statuses[rank].ok());
    CHECK(checks[rank].failures().empty());
  }
}

}  // namespace peertrain::test
