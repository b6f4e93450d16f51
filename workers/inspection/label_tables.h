#pragma once

#include "corpus/corpus.h"
#include "schema/doc.h"

namespace peertrain::trainer {

// For each kind of annotation that is `wanted`, how often each label occurs in the two corpora.
// Warns of labels that look like slips for each other.
void PrintLabelTables(const Labels& labels, const CorpusOptions& wanted, const CorpusSummary& train,
                      const CorpusSummary& dev);

}  // namespace peertrain::trainer
