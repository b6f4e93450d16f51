#include "training/reports.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace peertrain::trainer {
namespace {

using OrderedJson = nlohmann::ordered_json;

// Raised when a key changes its meaning or goes; not when one is added.
constexpr int kFormatVersion = 1;

std::string Dump(const OrderedJson& value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/false, OrderedJson::error_handler_t::replace) +
         "\n";
}

int64_t NotUsed(const JobStats& stats) {
  return stats.gradients_dropped + stats.gradients_nonfinite;
}

OrderedJson OrNull(std::optional<int> value) { return value ? OrderedJson(*value) : OrderedJson(); }

OrderedJson SecondsByPart(const TimeSplit& split) {
  OrderedJson parts;
  for (const TimePart& part : kTimeParts) parts[part.name] = split.*part.seconds;
  return parts;
}

}  // namespace

std::string ToJson(const Evaluation& evaluation, const ModeOptions& exchange) {
  OrderedJson line = {{"format_version", kFormatVersion},
                      {"mode", NameOf(exchange.mode)},
                      {"wire", NameOf(exchange.wire)},
                      {"seconds", evaluation.seconds},
                      {"epoch", evaluation.epoch},
                      {"batches", evaluation.batches},
                      {"words", evaluation.words},
                      {"loss", evaluation.loss},
                      {"words_per_second", evaluation.words_per_second},
                      {"grads_used", evaluation.gradients.gradients_used},
                      {"grads_dropped", NotUsed(evaluation.gradients)},
                      {"grads_nonfinite", evaluation.gradients.gradients_nonfinite},
                      {"score", evaluation.score.value_or(NAN)},
                      {"best", evaluation.best}};
  line.update(OrderedJson::parse(evaluation.scores.ToJson()));
  return Dump(line, -1);
}

std::string ToJson(const Summary& summary) {
  OrderedJson workers = OrderedJson::array();
  for (const WorkerSummary& worker : summary.workers) {
    workers.push_back({{"rank", worker.info.rank},
                       {"host", worker.info.host},
                       {"device", worker.info.device},
                       {"threads", worker.info.threads},
                       {"batches", worker.batches},
                       {"shard_bytes", worker.info.shard_bytes},
                       {"payload_bytes_sent", worker.payload_bytes_sent},
                       {"peak_rss_mb", worker.peak_rss_mb},
                       {"time_split", SecondsByPart(worker.time_split)}});
  }
  OrderedJson plan;
  if (summary.memory_plan) {
    for (const auto& [name, bytes] : summary.memory_plan->parts()) plan[name] = bytes;
    plan["total"] = summary.memory_plan->total();
    plan["kept_layers"] = summary.memory_plan->choice.kept_layers;
  }
  const bool scored = summary.best_batches >= 0;
  const OrderedJson file = {
      {"format_version", kFormatVersion},
      {"stopped_by", summary.stopped_by},
      {"best_score", scored ? OrderedJson(summary.best_score) : OrderedJson()},
      {"best_batches", scored ? OrderedJson(summary.best_batches) : OrderedJson()},
      {"batches", summary.batches},
      {"batches_per_update", summary.batches_per_update},
      {"mode", NameOf(summary.exchange.mode)},
      {"staleness", OrNull(summary.exchange.StalenessInUse())},
      {"local_steps", OrNull(summary.exchange.LocalStepsInUse())},
      {"memory_plan", plan},
      {"wire", NameOf(summary.exchange.wire)},
      {"owners", summary.exchange.OwnersAmong(std::ssize(summary.workers))},
      {"precision", summary.precision},
      {"micro_batch", summary.micro_batch},
      {"words", summary.words},
      {"seconds", summary.seconds},
      {"first_batch_seconds", summary.first_batch_seconds},
      {"train_words_per_second", summary.words / summary.train_seconds},
      {"evaluations", summary.evaluations},
      {"evaluation_seconds", summary.evaluation_seconds},
      {"time_split", SecondsByPart(summary.time_split)},
      {"advice", summary.advice.empty() ? OrderedJson() : OrderedJson(summary.advice)},
      {"rollbacks", summary.rollbacks},
      {"grads_used", summary.gradients.gradients_used},
      {"grads_dropped", NotUsed(summary.gradients)},
      {"grads_nonfinite", summary.gradients.gradients_nonfinite},
      {"params_sha256", summary.params_sha256},
      {"workers", workers}};
  return Dump(file, 2);
}

std::string MetricsUpTo(const std::string& lines, int64_t batches) {
  std::string kept;
  for (size_t begin = 0, end = 0; (end = lines.find('\n', begin)) != std::string::npos;
       begin = end + 1) {
    const std::string line = lines.substr(begin, end + 1 - begin);
    const OrderedJson json = OrderedJson::parse(line, nullptr, /*allow_exceptions=*/false);
    const auto at = json.find("batches");
    if (at != json.end() && at->is_number_integer() && at->get<int64_t>() <= batches) kept += line;
  }
  return kept;
}

std::string ScoresFileJson(const Scores& scores, double speed) {
  OrderedJson file = OrderedJson::parse(scores.ToJson());
  file["speed"] = speed;
  return Dump(file, 2);
}

}  // namespace peertrain::trainer
