#pragma once

#include <string>
#include <vector>

#include "schema/model_spec.h"

namespace peertrain::trainer {

// A tok2vec and an NER that listens to it.
struct NerSizes {
  std::vector<std::string> attrs;
  std::vector<int> rows;
  int width = 96;
  int depth = 4;
  int window_size = 1;
  int maxout_pieces = 3;
  int hidden_width = 64;
  int hidden_pieces = 2;
  int oracle_cut_size = 100;

  ModelSpec With(const std::vector<Tag>& classes) const {
    return {.encoders = {{.attrs = attrs,
                          .rows = rows,
                          .width = width,
                          .depth = depth,
                          .window_size = window_size,
                          .maxout_pieces = maxout_pieces}},
            .heads = {{.labels = static_cast<int>(classes.size() / 4),
                       .ner = {hidden_width, hidden_pieces, oracle_cut_size, true, classes}}}};
  }
};

}  // namespace peertrain::trainer
