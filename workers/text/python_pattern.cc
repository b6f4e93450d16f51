#include "text/python_pattern.h"

#include <utility>

namespace peertrain::trainer {
namespace {

class Translator {
 public:
  explicit Translator(std::string_view python) : rest_(python) {}

  PcrePattern Run() && {
    while (!rest_.empty()) {
      if (Skip("\\")) {
        Escape();
      } else if (in_class_) {
        ClassMember();
      } else if (Skip("[")) {
        OpenClass();
      } else if (Skip("(?")) {
        Group();
      } else if (Skip("{,")) {
        out_ += "{0,";
      } else if (depth_ == 0 && Skip("|")) {
        pattern_.branches.push_back(std::exchange(out_, ""));
      } else {
        depth_ += (rest_[0] == '(') - (rest_[0] == ')');
        out_ += Take(1);
      }
    }
    pattern_.branches.push_back(std::move(out_));
    return std::move(pattern_);
  }

 private:
  std::string Take(size_t size) {
    std::string taken(rest_.substr(0, size));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool Skip(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  void Escape() {
    if (Skip("u")) {
      out_ += "\\x{" + Take(4) + "}";
    } else if (Skip("U")) {
      out_ += "\\x{" + Take(8) + "}";
    } else if (Skip("Z")) {
      out_ += "\\z";
    } else if (Skip("v")) {
      out_ += "\\x0b";
    } else if (Skip("w")) {  // From version 10.43, PCRE2's \w takes combining marks too.
      out_ += in_class_ ? "_\\p{L}\\p{N}" : "[_\\p{L}\\p{N}]";
    } else {
      out_ += "\\" + Take(1);
    }
  }

  void OpenClass() {
    in_class_ = true;
    out_ += Skip("^") ? "[^" : "[";
    // First in a class these are plain characters, which PCRE2 might take for [:alpha:].
    if (rest_.find_first_of("]:.=") == 0) out_ += "\\" + Take(1);
  }

  void ClassMember() {
    if (rest_[0] == '[') out_ += '\\';
    in_class_ = rest_[0] != ']';
    out_ += Take(1);
  }

  // Drops the flag u, which is always on.
  void Group() {
    std::string flags = Take(rest_.find_first_not_of("imsux"));
    std::erase(flags, 'u');
    if (Skip(")")) {  // Python applies such flags to the whole pattern.
      if (!flags.empty()) pattern_.flags += "(?" + flags + ")";
    } else {
      out_ += "(?" + flags;
      ++depth_;
    }
  }

  std::string_view rest_;
  PcrePattern pattern_;
  // The branch so far.
  std::string out_;
  int depth_ = 0;
  bool in_class_ = false;
};

}  // namespace

PcrePattern TranslatePattern(std::string_view python) { return Translator(python).Run(); }

}  // namespace peertrain::trainer
