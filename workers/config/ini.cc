#include "config/ini.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "config/wording.h"

namespace peertrain::trainer {
namespace {

bool IsDottedName(absl::string_view name) {
  for (const absl::string_view part : absl::StrSplit(name, '.')) {
    if (part.empty()) return false;
  }
  return true;
}

bool IsComment(absl::string_view line) {
  return absl::StartsWith(line, "#") || absl::StartsWith(line, ";");
}

absl::StatusOr<IniEntry> ParseHeader(absl::string_view line) {
  const size_t close = line.find(']');
  if (close != absl::string_view::npos) {
    const absl::string_view name = absl::StripAsciiWhitespace(line.substr(1, close - 1));
    const absl::string_view rest = absl::StripAsciiWhitespace(line.substr(close + 1));
    if (IsDottedName(name) && (rest.empty() || IsComment(rest))) {
      return IniEntry{.path = std::string(name), .is_section = true};
    }
  }
  return BadInput("cannot read ", Excerpt(std::string(line)),
                  ": write a section as [name] or [name.part], on a line of its own");
}

absl::StatusOr<IniEntry> ParseKey(const std::string& section, absl::string_view line) {
  const size_t sign = line.find_first_of("=:");
  if (sign == absl::string_view::npos || sign == 0) {
    return BadInput("cannot read ", Excerpt(std::string(line)),
                    ": write key = value, indent the lines that continue a value, and start "
                    "comments with #");
  }
  const std::string key(absl::StripAsciiWhitespace(line.substr(0, sign)));
  if (section.empty()) {
    return BadInput(Excerpt(key), " stands before any section: put it under one, such as [paths]");
  }
  if (!IsDottedName(key)) return BadInput(Excerpt(key), " is no key: remove the stray dot");
  return IniEntry{.path = absl::StrCat(section, ".", key),
                  .value = std::string(absl::StripAsciiWhitespace(line.substr(sign + 1)))};
}

}  // namespace

absl::StatusOr<std::vector<IniEntry>> ParseIni(const std::string& file, const std::string& text) {
  if (text.find('\0') != std::string::npos) {
    return BadInput(file, " is binary or UTF-16: give a spaCy config, saved as UTF-8 text");
  }
  const std::string lines =
      absl::StrReplaceAll(absl::StripPrefix(text, "\xEF\xBB\xBF"), {{"\r\n", "\n"}, {"\r", "\n"}});

  std::vector<IniEntry> entries;
  std::map<std::string, int> first_lines;
  std::string section;
  size_t key_indent = 0;
  int number = 0;
  for (const absl::string_view whole : absl::StrSplit(lines, '\n')) {
    ++number;
    const absl::string_view line = absl::StripAsciiWhitespace(whole);
    if (line.empty() || IsComment(line)) continue;
    const size_t indent = line.data() - whole.data();
    if (!entries.empty() && !entries.back().is_section && indent > key_indent) {
      std::string& value = entries.back().value;
      absl::StrAppend(&value, value.empty() ? "" : "\n", line);
      continue;
    }
    absl::StatusOr<IniEntry> entry = line[0] == '[' ? ParseHeader(line) : ParseKey(section, line);
    if (!entry.ok()) return BadInput(file, ":", number, ": ", entry.status().message());
    const auto [first, is_new] = first_lines.emplace(entry->path, number);
    if (!is_new) {
      return BadInput(file, ":", number, ": ", entry->path, " is already on line ", first->second,
                      ": keep one of the two");
    }
    entry->line = number;
    key_indent = indent;
    if (entry->is_section) section = entry->path;
    entries.push_back(*std::move(entry));
  }
  return entries;
}

}  // namespace peertrain::trainer
