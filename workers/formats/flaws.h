// What files hold that cannot be used as it stands.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace peertrain::trainer {

struct Flaw {
  static constexpr size_t kExamples = 3;

  int64_t count = 0;
  // The first few, each with its place.
  std::vector<std::string> examples;
};

struct ReadFlaws {
  // These spans are left out, and their words count as not annotated.
  Flaw misaligned_spans;
  Flaw overlapping_spans;
  Flaw out_of_range_spans;
  Flaw misquoted_spans;
  // Trimmed and kept.
  Flaw whitespace_edged_spans;
  // In the further tag columns of a file with layers.
  Flaw nested_spans;

  Flaw rejected_records;
  Flaw mismatched_tokens;
  Flaw blank_words;
  Flaw unknown_pos;
  Flaw malformed_features;
  Flaw malformed_categories;
  Flaw unread_files;
  // Titles, repeated headers, and comments that could be rows.
  Flaw skipped_lines;
  // One for each file in which other columns could have been meant.
  Flaw column_choices;
  Flaw missing_labels;

  // Sound annotation that no component learns, such as "lemmas". Describe leaves it out.
  std::set<std::string> unused_annotation;

  // A message for each flaw that was met, with its count and examples.
  std::vector<std::string> Describe() const;
};

}  // namespace peertrain::trainer
