#include "text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <string>
#include <utility>

#include "base/status.h"
#include "text/python_pattern.h"

namespace peertrain::trainer {
namespace {

template <typename T, void (*kFree)(T*)>
struct Freer {
  void operator()(T* object) const { kFree(object); }
};
template <typename T, void (*kFree)(T*)>
using Owned = std::unique_ptr<T, Freer<T, kFree>>;

constexpr size_t kFirstStackBytes = 32 << 10;
constexpr size_t kMaxStackBytes = 64 << 20;
constexpr uint32_t kMaxSteps = 1'000'000'000;
constexpr size_t kPartBytes = 8 << 10;

using Code = Owned<pcre2_code, pcre2_code_free>;

// ResourceExhausted if it is too large.
absl::StatusOr<Code> CompileCode(const std::string& pattern, Regex::Anchor anchor) {
  const Owned<pcre2_compile_context, pcre2_compile_context_free> settings(
      pcre2_compile_context_create(nullptr));
  pcre2_set_newline(settings.get(), PCRE2_NEWLINE_LF);
  pcre2_set_compile_extra_options(settings.get(), PCRE2_EXTRA_ALLOW_SURROGATE_ESCAPES);
  const uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C |
                           (anchor == Regex::Anchor::kAtStart ? PCRE2_ANCHORED : 0);
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  Code code(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), options,
                          &error, &error_offset, settings.get()));
  if (!code) {
    char message[256];
    pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message), sizeof(message));
    return error == PCRE2_ERROR_PATTERN_TOO_LARGE ? absl::ResourceExhaustedError(message)
                                                  : absl::InvalidArgumentError(message);
  }
  // Where machine code cannot be made, PCRE2 interprets the pattern.
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  return code;
}

// Starts a new part whenever one has reached `part_bytes`.
absl::StatusOr<std::vector<Code>> CompileParts(const PcrePattern& pattern, size_t part_bytes,
                                               Regex::Anchor anchor) {
  std::vector<Code> parts;
  for (size_t i = 0; i < pattern.branches.size();) {
    std::string part = pattern.flags + pattern.branches[i++];
    while (i < pattern.branches.size() && part.size() < part_bytes) {
      absl::StrAppend(&part, "|", pattern.branches[i++]);
    }
    ASSIGN_OR_RETURN(parts.emplace_back(), CompileCode(part, anchor));
    uint32_t back_references = 0;
    pcre2_pattern_info(parts.back().get(), PCRE2_INFO_BACKREFMAX, &back_references);
    if (parts.size() > 1 && back_references > 0) return BadInput("it is too large");
  }
  return parts;
}

}  // namespace

struct Regex::Compiled {
  // Alternatives, in order.
  std::vector<Code> parts;
  Owned<pcre2_match_data, pcre2_match_data_free> data{pcre2_match_data_create(1, nullptr)};
  Owned<pcre2_match_context, pcre2_match_context_free> context{pcre2_match_context_create(nullptr)};
  Owned<pcre2_jit_stack, pcre2_jit_stack_free> stack{
      pcre2_jit_stack_create(kFirstStackBytes, kMaxStackBytes, nullptr)};
  bool gave_up = false;

  std::optional<Match> Find(std::string_view text, size_t offset, uint32_t options) {
    std::optional<Match> leftmost;
    for (const Code& part : parts) {
      const int result =
          pcre2_match(part.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), offset,
                      options | PCRE2_NO_UTF_CHECK, data.get(), context.get());
      if (result < 0) {
        gave_up |= result != PCRE2_ERROR_NOMATCH;
        continue;
      }
      const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data.get());
      if (!leftmost || bounds[0] < leftmost->begin) leftmost = Match{bounds[0], bounds[1]};
    }
    return leftmost;
  }
};

absl::StatusOr<Regex> Regex::Compile(std::string_view pattern, Anchor anchor) {
  const PcrePattern translated = TranslatePattern(pattern);
  absl::StatusOr<std::vector<Code>> parts = CompileParts(translated, SIZE_MAX, anchor);
  // PCRE2 is usually built for up to 64 KiB of code, which spaCy's French rules exceed.
  if (absl::IsResourceExhausted(parts.status())) {
    parts = CompileParts(translated, kPartBytes, anchor);
  }
  if (!parts.ok()) return BadInput(parts.status().message());
  Regex regex;
  regex.compiled_ = std::make_unique<Compiled>();
  Compiled& compiled = *regex.compiled_;
  compiled.parts = *std::move(parts);
  pcre2_jit_stack_assign(compiled.context.get(), nullptr, compiled.stack.get());
  pcre2_set_match_limit(compiled.context.get(), kMaxSteps);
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
