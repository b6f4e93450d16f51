// The labels that a job's heads learn, which follow from the training data.
#pragma once

#include "absl/status/status.h"
#include "config/config.h"
#include "corpus/corpus.h"
#include "spacy_io/pipeline.h"

namespace peertrain::trainer {

// Has each head know all of its labels so far in pipeline.labels, and sizes the bags of words.
// Refuses data that a head cannot learn from.
absl::Status FitHeads(const Config& config, const StoredCorpus& train, const WordTable& words,
                      Pipeline& pipeline);

// Prints each head's labels, and warns of dev data that cannot be scored well.
void PrintLabels(const Pipeline& pipeline, const CorpusSummary& train, const CorpusSummary& dev,
                 const std::string& dev_path);

}  // namespace peertrain::trainer
