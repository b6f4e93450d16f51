// The Ledger's job, and what it notes. ledger_audit.cc draws the conclusions.
#include "sim/ledger.h"

#include <cmath>
#include <limits>
#include <memory>

#include "base/status.h"

namespace peertrain::test {

class Ledger::Recorder final : public CustomOptimizer {
 public:
  explicit Recorder(Ledger& ledger) : ledger_(ledger) {}

  std::string Describe() const override { return "recorder"; }
  int state_width() const override { return 0; }
  void Step(const OptimizerSlice& slice) const override { ledger_.Record(slice); }

 private:
  Ledger& ledger_;
};

Ledger::Ledger(const Scenario& scenario, int dense_lines)
    : scenario_(scenario), width_(static_cast<int>(scenario.batches()) + 1) {
  Dice dice(Random(scenario.seed).Fork("ledger"));
  limits_ = {.smallest = width_, .largest = width_ * dice.Between(1, 4), .sparse_per_owner = 2};
  const auto add = [&](int rows, ParamOptions options) {
    const int tensor = static_cast<int>(first_lines_.size());
    model_.Add({"ledger", std::to_string(tensor)}, {rows, width_}, Constant(0), options);
    first_lines_.push_back(static_cast<int>(lines_.size()));
    for (int row = 0; row < rows; ++row) {
      lines_.push_back({.tensor = tensor, .row = row, .entry_of = std::vector<int>(columns(), -1)});
    }
  };
  for (int line = 0; line < dense_lines; ++line) add(1, {.frozen = line > 0 && dice.Chance(0.1)});
  for (int table = 0; table < 2; ++table) {
    const bool sparse = dice.Chance(0.5) && !is(Mode::kLocal);
    // kLocal cuts a table as it would any tensor, and so could cut a line.
    add(is(Mode::kLocal) ? 1 : dice.Between(1, 6),
        {.row_transport = !sparse, .sparse = sparse, .frozen = dice.Chance(0.15)});
  }
}

Optimizer Ledger::optimizer() {
  return is(Mode::kLocal) ? Sgd({.learn_rate = 1}) : outer_optimizer();
}

Optimizer Ledger::outer_optimizer() {
  const Optimizer recorder = Custom(std::make_shared<Recorder>(*this));
  // Owners exchange their norms, but never clip.
  return scenario_.seed % 3 == 1 && !is(Mode::kAsync) ? recorder.WithMeanClip(1e9) : recorder;
}

std::vector<uint32_t> Ledger::RowsUsed(int64_t batch, int tensor) const {
  if (!OptionsOf(tensor).sparse && !OptionsOf(tensor).row_transport) return {0};
  const Random random = Random(3).Fork(batch).Fork(tensor);
  std::vector<uint32_t> rows;
  for (uint32_t row = 0; row < model_.params()[tensor].rows(); ++row) {
    if (random.Uniform(row) < 0.5) rows.push_back(row);
  }
  return rows;
}

RowSets Ledger::Rows(int64_t batch) const {
  RowSets rows(first_lines_.size());
  for (const size_t table : {rows.size() - 2, rows.size() - 1}) {
    rows[table] = RowsUsed(batch, static_cast<int>(table));
  }
  return rows;
}

BatchResult Ledger::Result(int64_t batch) const {
  return {.loss = 1, .weight = scenario_.weightless.contains(batch) ? 0.0 : 1.0 + batch % 4};
}

absl::Status Ledger::Begin(const BegunBatch& batch, const Tensors& seen) {
  RETURN_IF_ERROR(recorded_);
  Column column{batch, scenario_.poisoned.contains(batch.index) ? 0 : Result(batch.index).weight};
  for (int tensor = 0; tensor < seen.size(); ++tensor) {
    const float* values = seen[tensor].data();
    for (const uint32_t row : RowsUsed(batch.index, tensor)) {
      const int line = first_lines_[tensor] + static_cast<int>(row);
      ASSIGN_OR_RETURN(const int entries, EntriesIn(line, values, &column));
      if (!OptionsOf(tensor).frozen) column.entries_seen[line] = entries;
      values += width_;
    }
  }
  update_weights_[batch.update] += column.weight;
  round_weights_[{batch.update, batch.rank}] += column.weight;
  column_of_[batch.index] = static_cast<int>(columns_.size());
  columns_.push_back(std::move(column));
  return absl::OkStatus();
}

void Ledger::AddGradient(int64_t batch, int tensor, const float*, float* gradient) const {
  const int column = column_of_.at(batch);
  int64_t used = 0;
  for (const uint32_t row : RowsUsed(batch, tensor)) {
    gradient[(OptionsOf(tensor).sparse ? used++ : row) * width_ + column] += kMark;
  }
  if (tensor == 0 && scenario_.poisoned.contains(batch)) {
    gradient[column] = std::numeric_limits<float>::infinity();
  }
}

void Ledger::Record(const OptimizerSlice& slice) {
  for (int64_t i = 0; i < std::ssize(slice.values); ++i) {
    // Less is what Wire::kInt8 feeds back.
    if (std::abs(slice.gradient[i]) < 1e-3) continue;
    Line& line = lines_[first_lines_[slice.param.index] + (slice.offset + i) / width_];
    const int column = static_cast<int>((slice.offset + i) % width_);
    if (column >= columns_.size()) {
      return recorded_.Update(Broken("a gradient was applied that no batch pushed"));
    }
    if (line.entry_of[column] >= 0) {
      return recorded_.Update(Broken("batch ", columns_[column].batch.index, " was applied twice"));
    }
    if (line.entries.empty() || line.entries.back().step != slice.step) {
      line.entries.push_back({.step = slice.step});
    }
    line.entries.back().shares[column] = slice.gradient[i] / kMark;
    line.entry_of[column] = static_cast<int>(line.entries.size()) - 1;
    slice.values[i] += 1;
  }
}

absl::StatusOr<int> Ledger::EntriesIn(int line, const float* values, const Column* reader) const {
  if (values[columns()] != assigned_) return Broken("line ", line, " lacks what a pause assigned");
  const std::vector<int>& entry_of = lines_[line].entry_of;
  int entries = 0;
  for (int column = 0; column < columns(); ++column) {
    if (values[column] == 1) entries = std::max(entries, entry_of[column] + 1);
  }
  const auto is_readers_step = [&](int column) {
    if (!is(Mode::kLocal) || reader == nullptr || column >= columns_.size()) return false;
    const auto& [batch, weight, lines] = columns_[column];
    return batch.rank == reader->batch.rank && batch.update == reader->batch.update && weight > 0 &&
           lines.contains(line);
  };
  for (int column = 0; column < columns(); ++column) {
    const bool applied = entry_of[column] >= 0 && entry_of[column] < entries;
    const float expected = is_readers_step(column) ? -kMark : applied ? 1 : 0;
    if (!(std::abs(values[column] - expected) < 1e-3)) {
      return Broken("line ", line, " was seen as no update left it");
    }
  }
  return entries;
}

std::vector<Assignment> Ledger::Assign(int stop) {
  if (stop % 3 == 0) return {};
  assigned_ = static_cast<float>(stop % 200);
  std::vector<Assignment> assignments;
  assignments.reserve(lines_.size());
  for (const Line& line : lines_) {
    assignments.push_back({line.tensor, line.row * width_ + columns(), {assigned_}});
  }
  return assignments;
}

}  // namespace peertrain::test
