#include "text/spacy_tables.h"

#include <string>
#include <unordered_map>

namespace peertrain::trainer {
namespace {

constexpr std::string_view kSymbols =
#include "symbols.tsv.inc"
    ;
constexpr std::string_view kBaseNorms =
#include "base_norms.tsv.inc"
    ;

using Table = std::unordered_map<std::string_view, std::string_view>;

Table ParseTwoColumns(std::string_view rows) {
  Table table;
  while (!rows.empty()) {
    const std::string_view row = rows.substr(0, rows.find('\n'));
    const size_t tab = row.find('\t');
    table[row.substr(0, tab)] = row.substr(tab + 1);
    rows.remove_prefix(std::min(row.size() + 1, rows.size()));
  }
  return table;
}

}  // namespace

std::optional<uint64_t> FindSymbol(std::string_view text) {
  static const Table symbols = ParseTwoColumns(kSymbols);
  const auto found = symbols.find(text);
  if (found == symbols.end()) return std::nullopt;
  return std::stoull(std::string(found->second));
}

std::optional<std::string_view> FindBaseNorm(std::string_view text) {
  static const Table norms = ParseTwoColumns(kBaseNorms);
  const auto found = norms.find(text);
  if (found == norms.end()) return std::nullopt;
  return found->second;
}

}  // namespace peertrain::trainer
