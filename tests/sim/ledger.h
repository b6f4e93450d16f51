#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "sim/scenario.h"
#include "sim/workload.h"

namespace peertrain::test {

// A workload that audits a job by its values alone.
//
// The model's tensors are made of lines, each of which lies with one owner. Every batch has a
// column of its own, and its gradient marks that column in the lines that it uses. The owners'
// optimizer adds 1 wherever it finds a mark, and notes the step. So a line shows which batches have
// been applied to it, and with that, which version a batch really saw. It checks that:
//   - no gradient is applied twice, to the wrong line, or with other than its share of the mean
//   - an update takes its own batches; in kAsync, at most K
//   - a line is always seen as some update left it, and with what the last pause assigned
//   - no batch is computed on values staler than the bound, or than the version that it was told
//   - what an owner counts as used was applied, and what it counts as dropped was not
class Ledger final : public Workload {
 public:
  // The model has this many dense lines, and two tables.
  Ledger(const Scenario& scenario, int dense_lines);

  const Model& model() const override { return model_; }
  Optimizer optimizer() override;
  Optimizer outer_optimizer() override;
  ChunkLimits limits() const override { return limits_; }

  RowSets Rows(int64_t batch) const override;
  absl::Status Begin(const BegunBatch& batch, const Tensors& seen) override;
  void AddGradient(int64_t batch, int tensor, const float* values, float* gradient) const override;
  BatchResult Result(int64_t batch) const override;
  absl::Status Check(const Stop& stop, const ShardPlan& plan) override;
  std::vector<Assignment> Assign(int stop) override;

  // The most updates that an applied batch had not seen.
  int64_t worst_staleness() const { return worst_staleness_; }

 private:
  class Recorder;

  // Every wire format holds it exactly.
  static constexpr float kMark = 127;

  // One step of a line that had marks in it.
  struct Entry {
    int64_t step = 0;
    // By column, the mark's part in the mean.
    std::map<int, double> shares;
  };
  struct Line {
    int tensor = 0;
    int64_t row = 0;
    std::vector<Entry> entries;
    // By column, its entry or -1.
    std::vector<int> entry_of;
  };
  struct Column {
    BegunBatch batch;
    // 0 unless it is finite.
    double weight = 0;
    // By line that it used, how many entries it saw.
    std::map<int, int> entries_seen;
  };

  bool is(Mode mode) const { return scenario_.layout.mode == mode; }
  const ParamOptions& OptionsOf(int tensor) const { return model_.params()[tensor].options; }
  std::vector<uint32_t> RowsUsed(int64_t batch, int tensor) const;
  // Each line's last value is not a column. Pauses assign it.
  int columns() const { return width_ - 1; }

  void Record(const OptimizerSlice& slice);
  // How many entries the values hold. In kLocal they also hold the reader's own round.
  absl::StatusOr<int> EntriesIn(int line, const float* values, const Column* reader) const;
  int64_t UpdateOf(const Entry& entry) const;
  absl::Status CheckShares(const Line& line) const;
  absl::Status CheckStaleness(int column);
  absl::Status CheckOwner(const std::vector<int>& lines, const JobStats& stats) const;

  const Scenario& scenario_;
  const int width_;
  ChunkLimits limits_;
  Model model_;
  // By tensor.
  std::vector<int> first_lines_;
  std::vector<Line> lines_;
  std::vector<Column> columns_;
  std::map<int64_t, int> column_of_;
  // By update: its weight, and each rank's part of that.
  std::map<int64_t, double> update_weights_;
  std::map<std::pair<int64_t, int>, double> round_weights_;
  float assigned_ = 0;
  int64_t worst_staleness_ = 0;
  // The first thing that the optimizer found wrong.
  absl::Status recorded_;
};

}  // namespace peertrain::test
