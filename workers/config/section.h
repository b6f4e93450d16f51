#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "config/config_tree.h"

namespace peertrain::trainer {

// The numbers that a key may hold, and how to say so: "from 0 to below 1".
struct Bounds {
  double low = 0;
  double high = 0;
  const char* wording = "";
};

inline constexpr Bounds kNotNegative{0, 1e30, "of 0 or more"};
inline constexpr Bounds kPositive{1e-30, 1e30, "above 0"};
inline constexpr int64_t kMaxCount = 1'000'000'000'000'000;

class Section;

// Reads an interpolated config into typed values. It keeps the first error, after which reads
// return values within their bounds that mean nothing, so that callers need only check Finish().
class ConfigReader {
 public:
  // Interpolates the top-level sections in `names`. `tree` must outlive the reader.
  ConfigReader(const ConfigTree& tree, const std::vector<std::string>& names);
  ~ConfigReader();

  bool HasSection(const std::string& path) const;
  // "" is the root.
  Section Open(const std::string& path);

  // Whether `path` was asked for, or a ${reference} names it, a part of it or a section around it.
  bool IsUsed(const std::string& path) const;

  // The first error; a key of an opened section that nobody asked for is one.
  absl::Status Finish();

  bool failed() const { return !error_.ok(); }
  const std::vector<std::string>& warnings() const { return warnings_; }
  // What was read, by path, with defaults included and ignored keys left out.
  const std::map<std::string, std::string>& values() const { return values_; }

 private:
  friend class Section;
  struct Interpolated;

  const ConfigTree& tree_;
  std::unique_ptr<Interpolated> interpolated_;
  absl::Status error_;
  std::vector<std::string> warnings_;
  std::map<std::string, std::string> values_;
  // By section: the keys that it has, and those that were asked for or ignored.
  std::map<std::string, std::vector<std::string>> present_;
  std::map<std::string, std::vector<std::string>> asked_;
};

// A view of one section. A read without a fallback requires its key.
class Section {
 public:
  const std::string& path() const { return path_; }
  std::vector<std::string> Keys() const;

  // Whether `key` holds anything but null, an empty list or an empty section.
  bool IsSet(const std::string& key) const;
  bool IsSection(const std::string& key) const;
  bool IsList(const std::string& key) const;

  // The path that `key` takes its value from: "paths.train" for ${paths.train}, or else its own.
  std::string Source(const std::string& key) const;

  Section Open(const std::string& key);
  bool Bool(const std::string& key, std::optional<bool> fallback = std::nullopt);
  int64_t Integer(const std::string& key, int64_t low, int64_t high,
                  std::optional<int64_t> fallback = std::nullopt);
  double Number(const std::string& key, Bounds bounds,
                std::optional<double> fallback = std::nullopt);
  std::string String(const std::string& key,
                     const std::optional<std::string>& fallback = std::nullopt);
  // A string that may differ between workers, such as a file's name. It stays out of values().
  std::string LocalString(const std::string& key);
  // A string that is one of `choices`, such as the name under "@architectures".
  std::string Choice(const std::string& key, const std::vector<std::string>& choices);
  std::vector<std::string> Strings(const std::string& key);
  std::vector<int64_t> Integers(const std::string& key, int64_t low, int64_t high);
  // Any value, as JSON.
  std::string Dumped(const std::string& key);
  std::vector<double> Numbers(const std::string& key, Bounds bounds);

  // Accepts a key that cannot change the result.
  void Ignore(const std::string& key);
  void IgnoreAll();
  // Accepts `key` only while it is not set; `feature` is what it would need.
  void RefuseIfSet(const std::string& key, const std::string& feature);

  // `complaint` goes on from the key's name: "must be ...".
  void Fail(const std::string& key, const std::string& complaint);
  void Warn(const std::string& key, const std::string& complaint);

 private:
  friend class ConfigReader;
  Section(ConfigReader& reader, const nlohmann::json& values, std::string path)
      : reader_(&reader), values_(&values), path_(std::move(path)) {}

  const nlohmann::json* Peek(const std::string& key) const;
  const nlohmann::json* Ask(const std::string& key, bool required);
  template <typename T, typename Convert>
  T Read(const std::string& key, const std::optional<T>& fallback, T after_error,
         const std::string& expected, Convert convert);

  ConfigReader* reader_;
  const nlohmann::json* values_;
  std::string path_;
};

}  // namespace peertrain::trainer
