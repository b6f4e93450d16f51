#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "schema/subword.h"

namespace peertrain::trainer {

// What a Hugging Face model's config.json says of its layers.
struct TransformerShape {
  enum class Kind : uint8_t { kBert, kRoberta, kDistilBert };

  Kind kind = Kind::kBert;
  // The rows of the three tables. DistilBERT has no token types.
  int vocabulary = 0;
  int positions = 0;
  int token_types = 0;
  // RoBERTa counts positions from the one after this id.
  int padding_id = 0;
  int width = 0;
  int heads = 1;
  int inner_width = 0;
  int depth = 0;
  float epsilon = 1e-12f;
  float hidden_dropout = 0;
  float attention_dropout = 0;

  int first_position() const { return kind == Kind::kRoberta ? padding_id + 1 : 0; }
};

// How a word's vector is made of its pieces', in all the spans that it lies in.
enum class PiecePooling : uint8_t { kMean, kSum, kFirst, kLast };

// spacy-transformers' TransformerModel, and the pooling of its listeners.
struct TransformerSpec {
  // A folder, or a model's name on the Hugging Face Hub.
  std::string name;
  // JSON objects, whose keys replace those of the model's files.
  std::string tokenizer_config = "{}";
  std::string transformer_config = "{}";
  bool mixed_precision = false;
  // The version of Tok2VecTransformer where it lies inside a component, or else 0.
  int inner_version = 0;
  // Spans of `window` words begin every `stride` words. With 0 a document is one span.
  int32_t window = 0;
  int32_t stride = 0;
  PiecePooling pooling = PiecePooling::kMean;

  // The rest comes from the model's files.
  TransformerShape shape;
  // A span loses the pieces beyond this many.
  int32_t most_pieces = 0;
  // Replaces `pieces` by those of a span's text. Thread-safe.
  std::function<void(std::string_view text, std::vector<Subword>& pieces)> split;
  // The memory that it holds.
  int64_t tokenizer_bytes = 0;
};

}  // namespace peertrain::trainer
