#include "subwords/json_field.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "io/files.h"
#include "subwords/tokenizer_spec.h"

namespace peertrain::trainer {
namespace {

// A key can also be a token, of any characters.
std::string StepTo(const std::string& key, bool from_root) {
  const bool plain = !key.empty() && key.size() <= 40 && std::ranges::all_of(key, [](char c) {
    return absl::ascii_isalnum(c) || c == '_';
  });
  if (!plain) return "[" + Quoted(key) + "]";
  return from_root ? key : "." + key;
}

}  // namespace

struct JsonField::Document {
  std::string file;
  nlohmann::json root;
  absl::Status status;
};

JsonField JsonField::Parse(std::string_view text, std::string file) {
  JsonField field;
  field.document_ = std::make_shared<Document>();
  Document& document = *field.document_;
  document.file = std::move(file);
  // Only the exception tells where the fault is.
  try {
    document.root = nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    document.status = BadInput(document.file, " is not valid JSON, at byte ", error.byte);
  } catch (const nlohmann::json::exception&) {
    document.status = BadInput(document.file, " has a number that is out of range");
  }
  if (document.root.is_object()) {
    field.value_ = &document.root;
  } else {
    document.status.Update(BadInput(document.file, " is not a JSON object"));
  }
  return field;
}

bool JsonField::present() const { return value_ != nullptr && !value_->is_null(); }
bool JsonField::is_string() const { return present() && value_->is_string(); }
bool JsonField::is_object() const { return present() && value_->is_object(); }
bool JsonField::is_array() const { return present() && value_->is_array(); }

JsonField JsonField::operator[](const std::string& key) const {
  const nlohmann::json* member = nullptr;
  if (Holds(is_object(), "an object")) {
    if (const auto found = value_->find(key); found != value_->end()) member = &*found;
  }
  return Child(member, key, StepTo(key, path_.empty()));
}

std::vector<JsonField> JsonField::Members() const {
  std::vector<JsonField> members;
  if (!Holds(is_object(), "an object")) return members;
  members.reserve(value_->size());
  for (auto member = value_->begin(); member != value_->end(); ++member) {
    members.push_back(Child(&*member, member.key(), StepTo(member.key(), path_.empty())));
  }
  return members;
}

std::vector<JsonField> JsonField::Items() const {
  std::vector<JsonField> items;
  if (!Holds(is_array(), "a list")) return items;
  items.reserve(value_->size());
  for (const nlohmann::json& item : *value_) {
    items.push_back(Child(&item, "", absl::StrCat("[", items.size(), "]")));
  }
  return items;
}

bool JsonField::Bool(bool fallback) const {
  return Holds(present() && value_->is_boolean(), "true or false") ? value_->get<bool>() : fallback;
}

double JsonField::Number(double fallback) const {
  return Holds(present() && value_->is_number(), "a number") ? value_->get<double>() : fallback;
}

std::string JsonField::String(const std::string& fallback) const {
  return Holds(is_string(), "a string") ? value_->get<std::string>() : fallback;
}

std::string JsonField::String() const {
  if (!present()) Refuse("is missing");
  return String("");
}

int32_t JsonField::Id() const {
  if (present() && value_->is_number_unsigned() && value_->get<uint64_t>() <= kMaxSubwordId) {
    return value_->get<int32_t>();
  }
  Refuse(absl::StrCat("must be a whole number from 0 to ", kMaxSubwordId));
  return 0;
}

void JsonField::Refuse(const std::string& problem) const {
  if (!document_->status.ok()) return;
  document_->status = BadInput(document_->file, path_.empty() ? "" : ": ", path_, " ", problem);
}

absl::Status JsonField::status() const { return document_->status; }

JsonField JsonField::Child(const nlohmann::json* value, std::string key,
                           const std::string& step) const {
  JsonField child;
  child.document_ = document_;
  child.value_ = value;
  child.key_ = std::move(key);
  child.path_ = path_ + step;
  return child;
}

bool JsonField::Holds(bool matches, const char* type) const {
  if (present() && !matches) Refuse(absl::StrCat("must be ", type));
  return matches;
}

}  // namespace peertrain::trainer
