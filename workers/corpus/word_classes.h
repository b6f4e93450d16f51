// The annotation that puts each word in one class, as spaCy's taggers learn it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "corpus/label_index.h"
#include "formats/annotated_doc.h"

namespace peertrain::trainer {

// A morphologizer's label, such as "Case=Nom|POS=PRON". Empty if neither part is annotated.
std::string MorphLabel(std::string_view features, std::string_view pos);

// The class of each of the file's tokens, or kNoLabel. Empty if no token has one.
absl::StatusOr<std::vector<int16_t>> TokenClasses(const AnnotatedDoc& doc, WordTask task,
                                                  LabelIndex& labels);

// A word takes the class that all the tokens it overlaps agree on. `overlaps` is as in Reference.
std::vector<int16_t> WordClasses(std::span<const int16_t> token_classes,
                                 std::span<const TokenRange> overlaps);

}  // namespace peertrain::trainer
