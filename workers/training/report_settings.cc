#include "training/report_settings.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "training/console.h"

namespace peertrain::trainer {
namespace {

// A schedule's keys begin with these too.
constexpr const char* kMainKeys[] = {"training.batcher.size",   "training.dropout",
                                     "training.eval_frequency", "training.max_",
                                     "training.optimizer.@",    "training.optimizer.learn_rate",
                                     "training.patience",       "training.seed"};

std::string DescribeCorpus(const CorpusConfig& config, const StoredCorpus& corpus) {
  return absl::StrCat(config.path, " (", FormatCount(corpus.docs.size(), "document", "documents"),
                      ", ", FormatCount(corpus.words, "word", "words"), ")");
}

std::string DescribeModel(const ModelSpec& spec) {
  std::vector<std::string> parts;
  for (const EncoderSpec& encoder : spec.encoders) {
    if (encoder.transformer) {
      parts.push_back(absl::StrCat(encoder.frozen ? "frozen " : "", "transformer of width ",
                                   encoder.width, ", depth ", encoder.transformer->shape.depth));
      continue;
    }
    parts.push_back(absl::StrCat(encoder.frozen ? "frozen " : "", "tok2vec of width ",
                                 encoder.width, ", depth ", encoder.depth, ", rows ",
                                 absl::StrJoin(encoder.rows, " + "),
                                 encoder.static_vectors ? ", with static vectors" : ""));
  }
  for (const HeadSpec& head : spec.heads) parts.push_back(head.name());
  return absl::StrJoin(parts, "; ");
}

std::string DescribeWorkers(const TrainingParts& parts) {
  const int workers = std::ssize(parts.worker.workers());
  std::string text = FormatCount(workers);
  if (!parts.worker.device().is_gpu()) {
    const int threads = parts.worker.workers()[0].threads;
    absl::StrAppend(&text, ", with ", FormatCount(threads, "thread", "threads"),
                    workers > 1 ? " each" : "");
  }
  const int owners = parts.options.exchange.OwnersAmong(workers);
  if (owners < workers) absl::StrAppend(&text, "; ", FormatCount(owners, "owner", "owners"));
  return absl::StrCat(text, "; ", NameOf(parts.options.compute.precision), " arithmetic");
}

std::string DescribeUpdates(const TrainingParts& parts) {
  std::string text = FormatCount(parts.worker.batches_per_update(), "batch each", "batches each");
  if (parts.rate_scale == 1) return text;
  return absl::StrCat(text,
                      absl::StrFormat("; Adam's rate is multiplied by %.3g", parts.rate_scale));
}

}  // namespace

std::vector<ReportSetting> MainSettings(const TrainingParts& parts) {
  const TrainingConfig& training = parts.config.training;
  std::vector<ReportSetting> settings = {
      {"config", parts.options.config_file},
      {"training data", DescribeCorpus(training.train, parts.data.train)}};
  if (!parts.data.pretrains()) {
    settings.push_back({"dev data", DescribeCorpus(training.dev, parts.data.dev)});
  }
  settings.insert(settings.end(), {{"model", DescribeModel(parts.data.spec())},
                                   {"workers", DescribeWorkers(parts)},
                                   {"mode", parts.options.exchange.Describe()},
                                   {"updates", DescribeUpdates(parts)}});
  for (const auto& setting : parts.config.values) {
    const auto begins = [&](const char* key) { return setting.first.starts_with(key); };
    if (std::ranges::any_of(kMainKeys, begins)) settings.push_back({setting.first, setting.second});
  }
  return settings;
}

}  // namespace peertrain::trainer
