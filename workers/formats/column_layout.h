#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "formats/entity_tags.h"
#include "formats/fields.h"

namespace peertrain::trainer {

// Which of a file's columns hold what, counting from 0.
struct ColumnLayout {
  size_t columns = 2;
  size_t word = 0;
  size_t tag = 1;
  std::optional<size_t> part_of_speech;
  // The further columns of entity tags.
  std::vector<size_t> layers;
  // Whether tags may be labels alone, as in "PERSON".
  bool bare_labels = false;
  // Whether tabs only line the columns up, so that two of them enclose no field.
  bool padded = false;

  void Split(std::string_view line, Fields& fields) const;
  // Nothing if the row has no valid tag.
  std::optional<EntityTag> TagOf(const Fields& fields) const;
};

// From the first rows. Nothing unless most of them have an entity tag in one column.
std::optional<ColumnLayout> FindColumnLayout(std::string_view head);

// Whether it names the columns, as "token tag" does.
bool IsColumnHeader(const Fields& fields);

}  // namespace peertrain::trainer
