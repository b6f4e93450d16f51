#include "text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <string>

#include "base/status.h"

namespace peertrain::trainer {
namespace {

// Rewrites the few things that Python and PCRE2 spell or mean differently.
class Translator {
 public:
  explicit Translator(std::string_view python) : rest_(python) {}

  std::string Run() && {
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
      } else {
        out_ += Take(1);
      }
    }
    return std::move(out_);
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
    if (flags.empty() && Skip(")")) return;
    out_ += "(?" + flags;
  }

  std::string_view rest_;
  std::string out_;
  bool in_class_ = false;
};

template <typename T, void (*kFree)(T*)>
struct Freer {
  void operator()(T* object) const { kFree(object); }
};
template <typename T, void (*kFree)(T*)>
using Owned = std::unique_ptr<T, Freer<T, kFree>>;

constexpr size_t kFirstStackBytes = 32 << 10;
constexpr size_t kMaxStackBytes = 64 << 20;
constexpr uint32_t kMaxSteps = 1'000'000'000;

}  // namespace

struct Regex::Compiled {
  Owned<pcre2_code, pcre2_code_free> code;
  Owned<pcre2_match_data, pcre2_match_data_free> data{pcre2_match_data_create(1, nullptr)};
  Owned<pcre2_match_context, pcre2_match_context_free> context{pcre2_match_context_create(nullptr)};
  Owned<pcre2_jit_stack, pcre2_jit_stack_free> stack{
      pcre2_jit_stack_create(kFirstStackBytes, kMaxStackBytes, nullptr)};
  bool gave_up = false;

  std::optional<Match> Find(std::string_view text, size_t offset, uint32_t options) {
    const int result =
        pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), offset,
                    options | PCRE2_NO_UTF_CHECK, data.get(), context.get());
    if (result < 0) {
      gave_up |= result != PCRE2_ERROR_NOMATCH;
      return std::nullopt;
    }
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data.get());
    return Match{bounds[0], bounds[1]};
  }
};

absl::StatusOr<Regex> Regex::Compile(std::string_view pattern, Anchor anchor) {
  const std::string translated = Translator(pattern).Run();
  const Owned<pcre2_compile_context, pcre2_compile_context_free> settings(
      pcre2_compile_context_create(nullptr));
  pcre2_set_newline(settings.get(), PCRE2_NEWLINE_LF);
  pcre2_set_compile_extra_options(settings.get(), PCRE2_EXTRA_ALLOW_SURROGATE_ESCAPES);
  const uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C |
                           (anchor == Anchor::kAtStart ? PCRE2_ANCHORED : 0);

  auto compiled = std::make_unique<Compiled>();
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  compiled->code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()),
                                     translated.size(), options, &error, &error_offset,
                                     settings.get()));
  if (!compiled->code) {
    PCRE2_UCHAR message[256];
    pcre2_get_error_message(error, message, sizeof(message));
    return BadInput(reinterpret_cast<const char*>(message));
  }
  // Where machine code cannot be made, PCRE2 interprets the pattern.
  pcre2_jit_compile(compiled->code.get(), PCRE2_JIT_COMPLETE);
  pcre2_jit_stack_assign(compiled->context.get(), nullptr, compiled->stack.get());
  pcre2_set_match_limit(compiled->context.get(), kMaxSteps);
  Regex regex;
  regex.compiled_ = std::move(compiled);
  return regex;
}

Regex::Regex() = default;
Regex::Regex(Regex&&) noexcept = default;
Regex& Regex::operator=(Regex&&) noexcept = default;
Regex::~Regex() = default;

std::optional<Regex::Match> Regex::Find(std::string_view text) {
  return compiled_ ? compiled_->Find(text, 0, 0) : std::nullopt;
}

std::vector<Regex::Match> Regex::FindAll(std::string_view text) {
  std::vector<Match> matches;
  for (std::optional<Match> match = Find(text); match;) {
    matches.push_back(*match);
    match = compiled_->Find(text, match->end, match->size() == 0 ? PCRE2_NOTEMPTY_ATSTART : 0);
  }
  return matches;
}

bool Regex::TakeGaveUp() { return compiled_ && std::exchange(compiled_->gave_up, false); }

}  // namespace peertrain::trainer
