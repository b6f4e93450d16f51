#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/column_dialect.h"
#include "formats/column_ids.h"
#include "formats/entity_tags.h"
#include "formats/fields.h"

namespace peertrain::trainer {

// Which of a file's columns hold what, counting from 0.
struct ColumnLayout {
  ColumnDialect dialect;
  size_t columns = 2;
  size_t word = 0;
  size_t tag = 1;
  std::optional<size_t> part_of_speech;
  // The further columns of entity tags.
  std::vector<size_t> layers;
  // Those that divide sentences.
  std::vector<IdColumn> ids;
  // Whether the words could be ids, with the true words in a later column.
  bool doubts_word = false;
  // Where tags are labels alone, as in "PERSON": those of the first rows.
  std::set<std::string, std::less<>> bare_labels;

  // `fields` may point into `unquoted`.
  void Split(std::string_view line, Fields& fields, std::vector<std::string>& unquoted) const;
  // Nothing if the row has no valid tag.
  std::optional<EntityTag> TagOf(const Fields& fields) const;
};

// From the first rows. Nothing unless most of them have an entity tag in one column. Unless the
// file `is_known` to have columns, words such as "e-mail" and "U-turn" do not suffice.
std::optional<ColumnLayout> FindColumnLayout(std::string_view head, bool is_known);

// Whether it names the columns, as "token tag" does.
bool IsColumnHeader(const Fields& fields);

}  // namespace peertrain::trainer
