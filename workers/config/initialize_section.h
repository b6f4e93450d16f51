#pragma once

#include "config/config.h"
#include "config/section.h"

namespace peertrain::trainer {

// The settings that say where the vectors and the tokenizer come from. Pretraining needs no others.
void ReadVocabSettings(Section& initialize, bool has_source, InitializeConfig& config);

// All of [initialize]. Sets the text categorizers' positive_label in `layout`.
InitializeConfig ReadInitializeSection(ConfigReader& reader, PipelineLayout& layout);

}  // namespace peertrain::trainer
