// Plain text and CSV, for text_classifier.cc and word2vec.cc. Nothing here is about peertrain.
#pragma once

#include <absl/status/statusor.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

inline absl::Status BadFile(const std::string& path, const std::string& problem) {
  return absl::InvalidArgumentError(path + ": " + problem);
}

inline absl::Status BadLine(const std::string& path, int line, const std::string& problem) {
  return BadFile(path + ":" + std::to_string(line), problem);
}

// Guards an input against being written over.
inline absl::Status CheckDistinct(const std::string& input, const std::string& output) {
  std::error_code missing;
  if (!std::filesystem::equivalent(input, output, missing)) return absl::OkStatus();
  return BadFile(output, "is both an input and the output");
}

// Without a byte-order mark, and with \n for each line's end.
inline absl::StatusOr<std::string> ReadText(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return BadFile(path, std::strerror(errno));
  // Every worker reads it, so a pipe would not do.
  if (!std::filesystem::is_regular_file(path)) return BadFile(path, "is not a regular file");
  std::string text;
  for (char letter = 0; file.get(letter);) {
    if (letter == '\0') return BadFile(path, "is binary or UTF-16: save it as UTF-8 text");
    if (letter != '\r' || file.peek() != '\n') text += letter == '\r' ? '\n' : letter;
  }
  if (file.bad()) return BadFile(path, "cannot be read");
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

// Splits UTF-8 at spaces, punctuation and symbols, and puts A to Z in lower case.
inline std::vector<std::string> SplitWords(std::string text) {
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    if (byte < 0x80) text[at] = std::isalnum(byte) ? static_cast<char>(std::tolower(byte)) : ' ';
    // U+0080 to U+00BF and U+2000 to U+2FFF, such as £ and curly quotes.
    const size_t symbol = std::min<size_t>(byte == 0xC2   ? 2
                                           : byte == 0xE2 ? 3
                                                          : 0,
                                           text.size() - at);
    std::fill_n(text.begin() + at, symbol, ' ');
  }
  std::vector<std::string> words;
  std::istringstream stream(text);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

struct CsvRow {
  int line = 1;
  std::vector<std::string> fields = {""};
};

// RFC 4180: commas, and quotes around a field that has commas, line ends or doubled quotes. Fields
// are trimmed, and empty rows left out.
inline absl::StatusOr<std::vector<CsvRow>> ReadCsv(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadText(path);
  if (!text.ok()) return text.status();
  std::vector<CsvRow> rows(1);
  enum { kPlain, kQuoted, kClosed } state = kPlain;
  int line = 1;
  for (const char letter : *text) {
    std::string& field = rows.back().fields.back();
    if (letter == '\n') ++line;
    if (state == kQuoted) {
      if (letter == '"') state = kClosed;
      if (letter != '"') field += letter;
    } else if (letter == ',' || letter == '\n') {
      state = kPlain;
      if (letter == ',') rows.back().fields.emplace_back();
      if (letter == '\n') rows.push_back({.line = line});
    } else if (letter == '"' && (state == kClosed || field.empty())) {
      if (state == kClosed) field += '"';
      state = kQuoted;
    } else if (letter != ' ' || (state == kPlain && !field.empty())) {
      if (state == kClosed) return BadLine(path, line, "expected a comma after a quoted field");
      field += letter;
    }
  }
  if (state == kQuoted) return BadLine(path, rows.back().line, "a quote is never closed");
  for (CsvRow& row : rows) {
    for (std::string& field : row.fields) {
      field.erase(field.find_last_not_of(" \t") + 1).erase(0, field.find_first_not_of(" \t"));
    }
  }
  std::erase_if(rows, [](const CsvRow& row) {
    return std::count(row.fields.begin(), row.fields.end(), "") == std::ssize(row.fields);
  });
  return rows;
}
