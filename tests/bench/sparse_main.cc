// Trains a sparse table with Adagrad. It first steps every row, so that all of the table and of the
// optimizer's state is resident, and then times steps on random rows.

#include <algorithm>
#include <numeric>
#include <vector>

#include "peertrain/worker.h"
#include "program.h"

namespace peertrain::bench {
namespace {

constexpr int64_t kCols = 64;
constexpr int64_t kRowsPerSweepBatch = 8192;
constexpr float kInitialValue = 1;

std::vector<uint32_t> SweepRows(int64_t batch, int64_t table_rows) {
  const int64_t first = std::min(batch * kRowsPerSweepBatch, table_rows);
  std::vector<uint32_t> rows(std::min(kRowsPerSweepBatch, table_rows - first));
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

std::vector<uint32_t> RandomRows(int64_t batch, int64_t table_rows, int64_t count) {
  const Random random = Random(0).Fork(batch);
  std::vector<uint32_t> rows(count);
  for (int64_t i = 0; i < count; ++i) rows[i] = random.Below(i, table_rows);
  return rows;
}

absl::Status Run(const Settings& settings) {
  ASSIGN_OR_RETURN(const Placement placement, Placement::FromEnvironment());
  const auto table_rows = static_cast<int64_t>(settings.at("bytes") / sizeof(float) / kCols);
  const auto batch_rows = static_cast<int64_t>(settings.at("batch_rows"));
  const auto steps = static_cast<int64_t>(settings.at("steps"));
  const int64_t sweep_steps = table_rows / kRowsPerSweepBatch / placement.workers + 1;
  const int64_t first_timed = sweep_steps * placement.workers;

  Model model;
  const Param table =
      model.Add({"table", "E"}, {table_rows, kCols}, Constant(kInitialValue), {.sparse = true});
  ASSIGN_OR_RETURN(Worker worker,
                   Worker::Join(model, Adagrad({.learn_rate = 0.1}),
                                {.batches = first_timed + (steps + 1) * placement.workers}));

  std::vector<double> starts;
  const auto name_rows = [&](int64_t batch) {
    return RowNames().Add(table, batch < first_timed ? SweepRows(batch, table_rows)
                                                     : RandomRows(batch, table_rows, batch_rows));
  };
  const auto compute = [&](Batch& batch) -> absl::StatusOr<BatchResult> {
    if (batch.index() >= first_timed) {
      starts.push_back(Now());
      const TensorView<const float> values = batch.Pull(table);
      if (!std::all_of(values.begin(), values.end(), [](float x) { return x < kInitialValue; })) {
        return absl::DataLossError("a row has missed its step");
      }
    }
    const TensorView<float> gradient = batch.Gradient(table);
    std::fill(gradient.begin(), gradient.end(), 1.0f);
    return BatchResult{};
  };
  RETURN_IF_ERROR(worker.Run({.compute = compute, .name_rows = name_rows}));

  // Adagrad has one float of state for each value.
  const double share = 2.0 * table_rows * kCols * sizeof(float) / placement.workers;
  Report({{"step_seconds", (starts.back() - starts.front()) / static_cast<double>(steps)},
          {"share_bytes", share},
          {"peak_bytes", ResidentBytes("VmHWM:")}});
  return absl::OkStatus();
}

}  // namespace
}  // namespace peertrain::bench

int main(int argc, char** argv) {
  return peertrain::bench::Main(argc, argv, {{"bytes", 1e8}, {"batch_rows", 1024}, {"steps", 1000}},
                                peertrain::bench::Run);
}
