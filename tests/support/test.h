// Catch2, version 2 or 3, and checks on statuses.
#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
using Catch::Approx;  // NOLINT(misc-unused-using-decls)
#else
#include <catch2/catch.hpp>
#endif

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace peertrain::test {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

template <typename T>
T Unwrap(absl::StatusOr<T> result) {
  REQUIRE(result.status().ToString() == "OK");
  return *std::move(result);
}

// Checks for an error whose message has `text` in it.
template <typename Result>
void CheckError(const Result& result, absl::StatusCode code, const std::string& text) {
  const absl::Status status = StatusOf(result);
  INFO(status.ToString() << "\nshould say: " << text);
  CHECK(status.code() == code);
  CHECK(std::string(status.message()).find(text) != std::string::npos);
}

template <typename Result>
void CheckBadInput(const Result& result, const std::string& text) {
  CheckError(result, absl::StatusCode::kInvalidArgument, text);
}

}  // namespace peertrain::test

#define REQUIRE_OK(result) REQUIRE(::peertrain::test::StatusOf(result).ToString() == "OK")
