#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace peertrain::trainer {

// The sizes of a tok2vec + ner pipeline.
struct ModelSpec {
  // MultiHashEmbed: a table of rows[i] × width for each attribute, in upper case ("ORTH").
  std::vector<std::string> attrs;
  std::vector<int> rows;
  // MaxoutWindowEncoder
  int width = 96;
  int depth = 4;
  int window_size = 1;
  int maxout_pieces = 3;
  // TransitionBasedParser
  int hidden_width = 64;
  int hidden_pieces = 2;
  int oracle_cut_size = 100;
};

struct SpacyTensor {
  std::vector<int64_t> shape;
  std::vector<float> values;
};

// A pipeline's weights in spaCy's shapes, by "layer/name":
//   embed.<table>/E
//   mix/W  mix/b  mix.norm/G  mix.norm/b
//   encode.<layer>/W  encode.<layer>/b  encode.<layer>.norm/G  encode.<layer>.norm/b
//   ner.reduce/W  ner.reduce/b  ner.lower/W  ner.lower/b  ner.lower/pad  ner.upper/W  ner.upper/b
using SpacyTensors = std::map<std::string, SpacyTensor>;

}  // namespace peertrain::trainer
