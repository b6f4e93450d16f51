#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace peertrain::trainer {

// A pattern in the syntax of Python's `re`, run by PCRE2. Texts must be valid UTF-8.
// Not thread-safe.
class Regex {
 public:
  // Bytes [begin, end).
  struct Match {
    size_t begin = 0;
    size_t end = 0;

    size_t size() const { return end - begin; }
  };

  enum class Anchor { kAnywhere, kAtStart };

  static absl::StatusOr<Regex> Compile(std::string_view pattern, Anchor anchor);

  // Matches nothing.
  Regex();
  Regex(Regex&&) noexcept;
  Regex& operator=(Regex&&) noexcept;
  ~Regex();

  std::optional<Match> Find(std::string_view text);
  // As Python's finditer.
  std::vector<Match> FindAll(std::string_view text);

  // Whether a search since the last call ran out of steps or memory, and so reported no match.
  bool TakeGaveUp();

 private:
  struct Compiled;

  std::unique_ptr<Compiled> compiled_;
};

}  // namespace peertrain::trainer
