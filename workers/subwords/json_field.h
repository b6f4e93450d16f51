#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace peertrain::trainer {

// A value in a JSON file, or the lack of one; null counts as that. A read of the wrong type gives
// a default and records bad input, so that a reader can check status() once, when it is done.
class JsonField {
 public:
  // The object that `text` must be. `file` begins every message.
  static JsonField Parse(std::string_view text, std::string file);

  bool present() const;
  bool is_string() const;
  bool is_object() const;
  bool is_array() const;
  // Its name in its object.
  const std::string& key() const { return key_; }

  JsonField operator[](const std::string& key) const;
  // None where it is absent.
  std::vector<JsonField> Members() const;
  std::vector<JsonField> Items() const;

  // Without a fallback, it must be present.
  bool Bool(bool fallback) const;
  double Number(double fallback) const;
  std::string String(const std::string& fallback) const;
  std::string String() const;
  int32_t Id() const;

  // Records "file: path `problem`", unless the file has an error already.
  void Refuse(const std::string& problem) const;
  absl::Status status() const;

 private:
  struct Document;

  JsonField Child(const nlohmann::json* value, std::string key, const std::string& step) const;
  // Whether it can be read as `type`, which it `matches` or not.
  bool Holds(bool matches, const char* type) const;

  std::shared_ptr<Document> document_;
  const nlohmann::json* value_ = nullptr;
  std::string key_;
  std::string path_;
};

}  // namespace peertrain::trainer
