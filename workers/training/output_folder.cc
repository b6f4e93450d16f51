#include "training/output_folder.h"

#include <filesystem>
#include <utility>

#include "absl/strings/strip.h"
#include "base/staging_folder.h"
#include "base/status.h"
#include "spacy_io/model_file.h"
#include "training/output_check.h"
#include "training/reports.h"

namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;

absl::Status WriteError(const std::string& path, const absl::Status& cause) {
  return absl::InternalError(absl::StrCat("cannot write ", path, ": ", cause.message()));
}

// The modelN.bin of an earlier pretraining, which would pass for later epochs of this one.
absl::Status DeleteEpochFiles(const fs::path& root, StagingFolder& staging) {
  std::error_code error;
  if (!fs::exists(root / kPretrainedConfig, error)) return absl::OkStatus();
  std::vector<fs::path> found;
  for (fs::directory_iterator entry(root, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    absl::string_view number = name;
    if (absl::ConsumePrefix(&number, "model") && absl::ConsumeSuffix(&number, ".bin") &&
        !number.empty() && number.find_first_not_of("0123456789") == number.npos) {
      found.push_back(entry->path());
    }
  }
  for (const fs::path& path : found) RETURN_IF_ERROR(staging.Delete(path));
  return absl::OkStatus();
}

}  // namespace

OutputFolder::OutputFolder(std::string path) : path_(std::move(path)) {}

OutputFolder::~OutputFolder() { Release(); }

absl::Status OutputFolder::Claim(int64_t evaluated_at) {
  if (staging_ == nullptr) {
    absl::StatusOr<std::unique_ptr<StagingFolder>> staging = StagingFolder::Create(path_);
    if (!staging.ok()) return WriteError(path_, staging.status());
    staging_ = *std::move(staging);
    kept_batches_ = evaluated_at;
  }
  fenced_off_before_claim_ = staging_->fenced_off();
  return absl::OkStatus();
}

absl::Status OutputFolder::TakeOver() {
  const fs::path root = path_;
  absl::Status status = staging_->FenceOffEarlierWriters([&](const fs::path& taken) {
    for (const char* model : {kBestModel, kLastModel, kBestTransformer})
      PutBackFolder(root / model, taken);
  });
  if (status.ok()) status = staging_->Delete(root / kSummaryFile);
  if (!status.ok()) return WriteError(path_, status);

  // An earlier writer may have the file open, so a copy takes its place.
  std::string lines;
  if (std::error_code ignored; kept_batches_ > 0 && fs::exists(root / kMetricsFile, ignored)) {
    ASSIGN_OR_RETURN(lines, ReadFile(root / kMetricsFile));
  }
  lines = MetricsUpTo(lines, kept_batches_);
  ASSIGN_OR_RETURN(metrics_, ReplaceFile(root / kMetricsFile, lines, *staging_));
  AppendMetricsRows(lines, history_);
  return absl::OkStatus();
}

absl::Status OutputFolder::WriteModels(const SavedWeights& saved) {
  const FileContents files = SerializePipeline(saved.pipeline);
  const bool first_save = written_.empty();
  for (const char* name : {kBestModel, kLastModel}) {
    if (std::string_view(name) == kBestModel && !saved.best) continue;
    RETURN_IF_ERROR(WritePipeline(fs::path(path_) / name, saved.pipeline, files, *staging_,
                                  written_.contains(name)));
    written_.insert(name);
  }
  if (!saved.best) return absl::OkStatus();
  const fs::path transformer = fs::path(path_) / kBestTransformer;
  if (saved.pipeline.transformer) return WriteTransformer(transformer, saved.pipeline, *staging_);
  // One from a run that was overwritten would pass for this one's.
  return first_save && kept_batches_ == 0 ? staging_->Delete(transformer) : absl::OkStatus();
}

absl::Status OutputFolder::WritePretrained(const Pipeline& pipeline, int64_t epoch) {
  const fs::path root = path_;
  const ModelSpec& spec = pipeline.layout.spec;
  const std::string bytes =
      SerializeModel(EncoderNodes(spec.encoders[0], spec.vectors.width), pipeline.tensors);
  RETURN_IF_ERROR(ReplaceFile(root / kPretrainedConfig, pipeline.config, *staging_).status());
  RETURN_IF_ERROR(
      ReplaceFile(root / absl::StrCat("model", epoch, ".bin"), bytes, *staging_).status());
  return ReplaceFile(root / kLastWeights, bytes, *staging_).status();
}

absl::Status OutputFolder::Write(const SavedWeights& saved, const std::string& metrics_line,
                                 const Overview& overview) {
  const fs::path root = path_;
  if (metrics_ == nullptr) {
    RETURN_IF_ERROR(TakeOver());
    if (saved.pretraining_epoch && kept_batches_ == 0) {
      RETURN_IF_ERROR(DeleteEpochFiles(root, *staging_));
    }
  }
  RETURN_IF_ERROR(saved.pretraining_epoch
                      ? WritePretrained(saved.pipeline, *saved.pretraining_epoch)
                      : WriteModels(saved));
  RETURN_IF_ERROR(AppendWhole(metrics_, root / kMetricsFile, metrics_line));
  AppendMetricsRows(metrics_line, history_);
  RETURN_IF_ERROR(WriteEvents());
  return ReplaceFile(root / kReportFile, ToHtml(overview, history_), *staging_).status();
}

absl::Status OutputFolder::WriteEvents() {
  if (events_) return events_->Append(history_.back());
  ASSIGN_OR_RETURN(events_, EventFile::Replace(path_, history_, *staging_));
  return absl::OkStatus();
}

absl::Status OutputFolder::Save(SavedWeights saved, std::string metrics_line, Overview overview) {
  // This worker was rank 0 after that, so it was no other writer's doing.
  if (fenced_off_before_claim_) return Lost();
  RETURN_IF_ERROR(FinishSaving());
  saving_ = std::async(std::launch::async, &OutputFolder::Write, this, std::move(saved),
                       std::move(metrics_line), std::move(overview));
  return absl::OkStatus();
}

absl::Status OutputFolder::FinishSaving() {
  return saving_.valid() ? UnlessFencedOff(saving_.get()) : absl::OkStatus();
}

absl::Status OutputFolder::WriteSummary(const std::string& json) {
  RETURN_IF_ERROR(FinishSaving());
  return UnlessFencedOff(ReplaceFile(fs::path(path_) / kSummaryFile, json, *staging_).status());
}

absl::Status OutputFolder::UnlessFencedOff(const absl::Status& status) {
  if (status.ok() || !staging_->fenced_off()) return status;
  save_was_fenced_off_ = true;
  return absl::OkStatus();
}

absl::Status OutputFolder::CheckKept() const {
  return save_was_fenced_off_ ? Lost() : absl::OkStatus();
}

absl::Status OutputFolder::Lost() const {
  return absl::InternalError(absl::StrCat("cannot write ", path_, ": ", staging_->path().string(),
                                          " was moved or deleted while the job ran"));
}

void OutputFolder::Release() {
  FinishSaving().IgnoreError();
  metrics_.reset();
  written_.clear();
  history_.clear();
  events_.reset();
  staging_.reset();
  fenced_off_before_claim_ = save_was_fenced_off_ = false;
}

}  // namespace peertrain::trainer
