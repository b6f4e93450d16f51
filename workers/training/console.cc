#include "training/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace peertrain::trainer {
namespace {

std::atomic<int64_t> warnings_printed = 0;

void Print(std::FILE* stream, const std::string& text) {
  std::string line;
  for (size_t i = 0; i < text.size(); ++i) {
    // U+0080 to U+009F steer terminals too.
    if (text[i] == '\xC2' && (text[i + 1] & 0xE0) == 0x80) {
      absl::StrAppendFormat(&line, "\\u%04x", text[++i] & 0xFF);
    } else if (absl::ascii_iscntrl(text[i]) && text[i] != '\n') {
      absl::StrAppendFormat(&line, "\\x%02x", text[i]);
    } else {
      line += text[i];
    }
  }
  line += '\n';
  std::fwrite(line.data(), 1, line.size(), stream);
  std::fflush(stream);
}

}  // namespace

void PrintLine(const std::string& text) { Print(stdout, text); }

void PrintWarning(const std::string& text) {
  ++warnings_printed;
  Print(stderr, "warning: " + text);
}

int64_t WarningsPrinted() { return warnings_printed; }

// The launcher knows by the indent that a line belongs to the error.
void PrintError(const std::string& text) {
  Print(stderr, "error: " + absl::StrReplaceAll(text, {{"\n", "\n  "}}));
}

void PrintScores(const Scores& scores) {
  for (const auto& [name, value] : scores.values) {
    if (name.starts_with("ents_") || std::isnan(value)) continue;  // The table ends with those.
    const std::string meaning = name == "cats_score" ? ", the " + scores.cats_score_desc : "";
    PrintLine(absl::StrFormat("%7.2f  %s%s", 100 * value, name, meaning));
  }
  const auto print = [](const MatchCounts& counts, const std::string& label) {
    PrintLine(absl::StrFormat("%7.2f %7.2f %7.2f %9s  %s", 100 * counts.precision(),
                              100 * counts.recall(), 100 * counts.f_score(),
                              FormatCount(counts.tp + counts.fn), label));
  };
  for (const LabelTable& table : scores.tables) {
    PrintLine(absl::StrFormat("%7s %7s %7s %9s  %s", "P", "R", "F", table.unit, "label"));
    for (size_t i = 0; i < table.labels.size(); ++i) print(table.counts[i], table.labels[i]);
    print(Total(table.counts), "(all)");
  }
}

std::string FormatCount(int64_t count) {
  std::string digits = absl::StrCat(count);
  for (int place = std::ssize(digits) - 3; place > 0; place -= 3) digits.insert(place, ",");
  return digits;
}

std::string FormatCount(int64_t count, const std::string& one, const std::string& many) {
  return absl::StrCat(FormatCount(count), " ", count == 1 ? one : many);
}

std::string FormatShare(int64_t part, int64_t whole) {
  const int64_t thousandths = 1000 * part / whole;
  return absl::StrCat(thousandths / 10, ".", thousandths % 10, "%");
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1e6) return absl::StrFormat("%.1f kB", bytes / 1e3);
  if (bytes < 1e9) return absl::StrFormat("%.1f MB", bytes / 1e6);
  return absl::StrFormat("%.1f GB", bytes / 1e9);
}

std::string FormatTime(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  if (whole < 3600) return absl::StrFormat("%d:%02d", whole / 60, whole % 60);
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

int TerminalColumns() {
  int columns = 0;
  if (const char* given = std::getenv("PEERTRAIN_TERMINAL_COLUMNS")) {
    return absl::SimpleAtoi(given, &columns) ? std::max(columns, 0) : 0;
  }
  if (isatty(STDOUT_FILENO) == 0) return 0;
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) columns = size.ws_col;
  return columns > 0 ? columns : 80;
}

}  // namespace peertrain::trainer
