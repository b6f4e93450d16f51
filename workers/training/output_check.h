// The names in the folder given by --output, and whether a job may start there.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "peertrain/recovery.h"
#include "spacy_io/pipeline_layout.h"

namespace peertrain::trainer {

inline constexpr char kBestModel[] = "model-best";
inline constexpr char kLastModel[] = "model-last";
// The best model's transformer, as a Hugging Face folder.
inline constexpr char kBestTransformer[] = "transformer-best";
// Pretraining writes these two in their place.
inline constexpr char kLastWeights[] = "model-last.bin";
inline constexpr char kPretrainedConfig[] = "pretrained.cfg";
inline constexpr char kMetricsFile[] = "metrics.jsonl";
inline constexpr char kSummaryFile[] = "summary.json";
inline constexpr char kReportFile[] = "report.html";

std::string CheckpointFolder(const std::string& output);

// Refuses a folder that cannot be written, or whose results `start` would destroy unasked. Changes
// nothing.
absl::Status CheckOutput(const std::string& output, Recovery::Start start);
// Refuses a source pipeline that the job would save over. Workers that come later must read it too.
absl::Status CheckSparesSources(const std::string& output, const PipelineLayout& layout);

}  // namespace peertrain::trainer
