// The data of text_classifier.cc: CSV files whose header has the columns "text" and "category".
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "text_files.h"

struct Example {
  std::vector<uint32_t> words;
  int label = 0;
};

// Words and labels are those of the training file, numbered in sorted order.
struct Dataset {
  std::map<std::string, int> words;
  std::map<std::string, int> labels;
  std::vector<Example> train;
  std::vector<Example> test;
};

struct LabelledText {
  int line = 0;
  std::vector<std::string> words;
  std::string label;
};

inline absl::StatusOr<std::vector<LabelledText>> ReadLabelledTexts(const std::string& path) {
  const absl::StatusOr<std::vector<CsvRow>> rows = ReadCsv(path);
  if (!rows.ok()) return rows.status();
  if (rows->size() < 2) return BadFile(path, "needs a header and at least one example");

  const std::vector<std::string>& header = rows->front().fields;
  const auto column = [&](const std::string& name) -> size_t {
    const auto has_name = [&](const std::string& field) {
      return SplitWords(field) == std::vector{name};
    };
    if (std::count_if(header.begin(), header.end(), has_name) != 1) return header.size();
    return std::find_if(header.begin(), header.end(), has_name) - header.begin();
  };
  const size_t text = column("text");
  const size_t label = column("category");
  if (text == header.size() || label == header.size()) {
    return BadLine(path, rows->front().line,
                   "the header must name one column text and one category, with commas between");
  }

  std::vector<LabelledText> texts;
  for (auto row = rows->begin() + 1; row != rows->end(); ++row) {
    if (row->fields.size() != header.size()) {
      return BadLine(path, row->line,
                     "has " + std::to_string(row->fields.size()) + " fields, but the header has " +
                         std::to_string(header.size()));
    }
    if (row->fields == header) return BadLine(path, row->line, "repeats the header");
    if (row->fields[label].empty()) return BadLine(path, row->line, "has no category");
    texts.push_back({row->line, SplitWords(row->fields[text]), row->fields[label]});
  }
  return texts;
}

inline absl::StatusOr<Dataset> ReadDataset(const std::string& train_path,
                                           const std::string& test_path) {
  const auto train = ReadLabelledTexts(train_path);
  if (!train.ok()) return train.status();
  const auto test = ReadLabelledTexts(test_path);
  if (!test.ok()) return test.status();

  Dataset data;
  for (const LabelledText& text : *train) {
    data.labels[text.label] = 0;
    for (const std::string& word : text.words) data.words[word] = 0;
  }
  if (data.words.empty()) return BadFile(train_path, "has no words in its column text");
  for (auto* names : {&data.words, &data.labels}) {
    int next = 0;
    for (auto& [name, number] : *names) number = next++;
  }

  const auto encode = [&](const LabelledText& text) {
    Example example{.label = data.labels.at(text.label)};
    for (const std::string& word : text.words) {
      if (data.words.contains(word)) example.words.push_back(data.words.at(word));
    }
    return example;
  };
  for (const LabelledText& text : *train) data.train.push_back(encode(text));
  for (const LabelledText& text : *test) {
    if (!data.labels.contains(text.label)) {
      return BadLine(test_path, text.line,
                     "the category " + text.label + " is not in " + train_path);
    }
    data.test.push_back(encode(text));
  }
  return data;
}
