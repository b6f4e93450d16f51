// Components that come from a trained pipeline.
#pragma once

#include "absl/status/status.h"
#include "spacy_io/pipeline.h"

namespace peertrain::trainer {

// Of each encoder and head that has an origin, reads the labels and weights into `pipeline`, and
// has it keep the files of carried components. Its vectors must be in place. Of a transformer,
// with an origin or not, it finds the files and completes the spec, but reads no weights.
absl::Status ReadTrainedComponents(Pipeline& pipeline);

// Has a head that was read know the first `labels` of its kind in pipeline.labels. The new ones
// start with no weights and with the lowest bias, so that predictions hardly change until they are
// learned.
void AddLabels(int labels, HeadSpec& head, Pipeline& pipeline);

}  // namespace peertrain::trainer
