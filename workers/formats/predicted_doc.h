#pragma once

#include "formats/annotated_doc.h"
#include "schema/doc.h"

namespace peertrain::trainer {

// Gives `doc`, which has only its tokens, what a pipeline says of them. Without `finds_entities`,
// the entity tags stay missing.
void SetPrediction(const Prediction& prediction, const Labels& labels, bool finds_entities,
                   AnnotatedDoc& doc);

}  // namespace peertrain::trainer
