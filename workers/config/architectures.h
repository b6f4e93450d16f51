// The sections of the components and models that peertrain runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/section.h"
#include "schema/model_spec.h"

namespace peertrain::trainer {

enum class Purpose { kTrain, kPredict };

// Far above real use, and low enough that no product of sizes overflows.
inline constexpr int kMaxWidth = 16'384;
inline constexpr int kMaxPieces = 64;

inline constexpr char kArchitectures[] = "@architectures";
inline constexpr char kListener[] = "spacy.Tok2VecListener.v1";

// Adds the path of the key that switches static vectors on, if one does, to `vector_switches`.
EncoderSpec ReadEncoder(Section model, std::vector<std::string>& vector_switches);

std::vector<std::string> HeadFactories();
std::optional<HeadKind> KindOfFactory(const std::string& factory);

// All but HeadSpec::encoder. If it has one, `tok2vec` gets that section, which is left unread.
HeadSpec ReadHead(HeadKind kind, Section component, Purpose purpose,
                  std::optional<Section>& tok2vec);

// Fails unless the section's width is this.
void RequireWidth(Section& section, int width);

}  // namespace peertrain::trainer
