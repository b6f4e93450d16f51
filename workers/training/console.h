// Text for people. Control characters in it, other than newlines, are shown as escapes.
#pragma once

#include <cstdint>
#include <string>

#include "corpus/scores.h"

namespace peertrain::trainer {

// To stdout, at once.
void PrintLine(const std::string& text);
// To stderr, after "warning: " and "error: ".
void PrintWarning(const std::string& text);
void PrintError(const std::string& text);
// By this process, so far.
int64_t WarningsPrinted();

// The scores by name, and precision, recall and F for each label that was predicted or expected.
void PrintScores(const Scores& scores);

// "12,345"
std::string FormatCount(int64_t count);
// "1 document", "2 documents"
std::string FormatCount(int64_t count, const std::string& one, const std::string& many);
// "99.9%". Rounded down, so that 100% means all.
std::string FormatShare(int64_t part, int64_t whole);
// "4.8 MB"
std::string FormatBytes(int64_t bytes);
// "0:07", "1:02:03"
std::string FormatTime(double seconds);

// The width of the terminal that stdout reaches, directly or through the launcher; 0 for none.
int TerminalColumns();

}  // namespace peertrain::trainer
