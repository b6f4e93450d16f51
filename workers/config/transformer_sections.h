// The sections of spacy-transformers' architectures.
#pragma once

#include <string>

#include "config/section.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

inline constexpr char kTransformerListener[] = "spacy-transformers.TransformerListener.v1";

// Whether a component's own encoder of this architecture is a transformer.
bool IsInnerTransformer(const std::string& architecture);

// The model of a `transformer` component, or with `inner` another component's own.
EncoderSpec ReadTransformer(Section model, bool inner);
// The keys of a `transformer` component besides its model.
void ReadTransformerComponent(Section component);

// Of a listener, or of a component's own transformer. Sets the head's grad_factor.
PiecePooling ReadPooling(Section input, HeadSpec& head);

// Fails if the factory or architecture under `key` is one of spacy-curated-transformers.
void RefuseCurated(Section& section, const std::string& key);

}  // namespace peertrain::trainer
