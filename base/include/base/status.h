#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace peertrain {

// The user's mistake: bad usage, config or data.
template <typename... Parts>
absl::Status BadInput(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// 0 when done, 2 for the user's mistake, and 1 for any other failure.
inline int ExitStatus(const absl::Status& status) {
  if (status.ok()) return 0;
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

}  // namespace peertrain

#define RETURN_IF_ERROR(expression)                                              \
  do {                                                                           \
    if (::absl::Status failure_ = (expression); !failure_.ok()) return failure_; \
  } while (false)

#define PEERTRAIN_JOIN_INNER(a, b) a##b
#define PEERTRAIN_JOIN(a, b) PEERTRAIN_JOIN_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define PEERTRAIN_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                                  \
  if (!result.ok()) return result.status();                    \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSIGN_OR_RETURN(target, expression) \
  PEERTRAIN_ASSIGN_OR_RETURN(PEERTRAIN_JOIN(result_, __LINE__), target, expression)
