#include "config/section.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "config/interpolation.h"
#include "config/json_value.h"
#include "config/wording.h"

namespace peertrain::trainer {
namespace {

bool Contains(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// Like spaCy, these take "96", ".5" and True, which are strings to JSON.
std::optional<double> ToNumber(const Json& value, double low, double high) {
  double number = 0;
  if (value.is_number()) {
    number = value.get<double>();
  } else if (!value.is_string() || !absl::SimpleAtod(value.get<std::string>(), &number)) {
    return std::nullopt;
  }
  if (number >= low && number <= high) return number;
  return std::nullopt;
}

std::optional<int64_t> ToInteger(const Json& value, int64_t low, int64_t high) {
  const std::optional<double> number = ToNumber(value, low, high);
  if (!number || *number != std::floor(*number)) return std::nullopt;
  return static_cast<int64_t>(*number);
}

std::optional<bool> ToBool(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  bool flag = false;
  if (value.is_string() && absl::SimpleAtob(value.get<std::string>(), &flag)) return flag;
  return std::nullopt;
}

// A quote at the start means a string that was quoted wrongly.
std::optional<std::string> ToString(const Json& value) {
  if (!value.is_string()) return std::nullopt;
  std::string text = value.get<std::string>();
  if (text.starts_with('\'') || text.starts_with('"')) return std::nullopt;
  return text;
}

template <typename T, typename Convert>
auto ListOf(Convert convert) {
  return [convert](const Json& value) -> std::optional<std::vector<T>> {
    if (!value.is_array()) return std::nullopt;
    std::vector<T> list;
    for (const Json& item : value) {
      const std::optional<T> converted = convert(item);
      if (!converted) return std::nullopt;
      list.push_back(*converted);
    }
    return list;
  };
}

std::string WholeRange(int64_t low, int64_t high) {
  if (high == kMaxCount) return absl::StrCat("of ", low, " or more");
  return absl::StrCat("from ", low, " to ", high);
}

std::string Show(const Json& value) {
  if (value.is_object()) return "a section";
  return Excerpt(value.is_string() ? value.get<std::string>() : Dump(value));
}

bool HasContent(const Json& value) {
  if (value.is_object()) return std::any_of(value.begin(), value.end(), HasContent);
  return !value.empty();
}

}  // namespace

struct ConfigReader::Interpolated {
  Interpolator interpolator;
  Json root = Json::object();
  const Json no_section = Json::object();
};

ConfigReader::ConfigReader(const ConfigTree& tree, const std::vector<std::string>& names)
    : tree_(tree), interpolated_(new Interpolated{Interpolator(tree)}) {
  for (const std::string& name : names) {
    absl::StatusOr<Json> section = interpolated_->interpolator.Resolve(name);
    error_.Update(section.status());
    if (section.ok()) interpolated_->root[name] = *std::move(section);
  }
}

ConfigReader::~ConfigReader() = default;

Section ConfigReader::Open(const std::string& path) {
  Section section(*this, interpolated_->root, "");
  for (const absl::string_view name : absl::StrSplit(path, '.', absl::SkipEmpty())) {
    section = section.Open(std::string(name));
  }
  return section;
}

bool ConfigReader::HasSection(const std::string& path) const {
  const Json* section = &interpolated_->root;
  for (const absl::string_view name : absl::StrSplit(path, '.')) {
    const auto child = section->find(std::string(name));
    if (child == section->end()) return false;
    section = &*child;
  }
  return section->is_object();
}

bool ConfigReader::IsUsed(const std::string& path) const {
  return present_.contains(path) || values_.contains(path) ||
         interpolated_->interpolator.IsReferenced(path);
}

absl::Status ConfigReader::Finish() {
  RETURN_IF_ERROR(error_);
  for (const auto& [section, keys] : present_) {
    for (const std::string& key : keys) {
      if (Contains(asked_[section], key)) continue;
      return BadInput(tree_.Locate(JoinPath(section, key)),
                      " is an unknown key: ", Suggest(key, asked_[section]));
    }
  }
  return absl::OkStatus();
}

std::vector<std::string> Section::Keys() const {
  std::vector<std::string> keys;
  for (const auto& item : values_->items()) keys.push_back(item.key());
  return keys;
}

const Json* Section::Peek(const std::string& key) const {
  const auto value = values_->find(key);
  return value == values_->end() ? nullptr : &*value;
}

bool Section::IsSet(const std::string& key) const {
  return Peek(key) != nullptr && HasContent(*Peek(key));
}

bool Section::IsSection(const std::string& key) const {
  return Peek(key) != nullptr && Peek(key)->is_object();
}

bool Section::IsList(const std::string& key) const {
  return Peek(key) != nullptr && Peek(key)->is_array();
}

std::string Section::Source(const std::string& key) const {
  std::string path = JoinPath(path_, key);
  const ConfigNode* node = reader_->tree_.root().Find(path);
  if (node == nullptr || !IsReference(node->text)) return path;
  return absl::StrReplaceAll(node->text.substr(2, node->text.size() - 3), {{":", "."}});
}

void Section::Ignore(const std::string& key) {
  std::vector<std::string>& asked = reader_->asked_[path_];
  if (!Contains(asked, key)) asked.push_back(key);
}

void Section::IgnoreAll() {
  for (const std::string& key : Keys()) Ignore(key);
}

std::string Section::Dumped(const std::string& key) {
  return Read<std::string>(key, std::nullopt, "null", "",
                           [](const Json& value) { return std::optional(Dump(value)); });
}

const Json* Section::Ask(const std::string& key, bool required) {
  const Json* value = Peek(key);
  if (value == nullptr && required) {
    std::vector<std::string> unread = Keys();
    std::erase_if(unread, [&](const auto& name) { return Contains(reader_->asked_[path_], name); });
    const std::string misspelt = NearMiss(key, unread);
    if (misspelt.empty()) {
      Fail(key, absl::StrCat("is missing: add it under [", path_, "]"));
    } else {
      Fail(misspelt, absl::StrCat("is an unknown key: did you mean ", key, "?"));
    }
  }
  Ignore(key);
  return value;
}

Section Section::Open(const std::string& key) {
  const Json* value = Ask(key, /*required=*/true);
  if (value != nullptr && !value->is_object()) {
    Fail(key, absl::StrCat("must be a section, not ", Show(*value)));
  }
  Section section(*reader_, IsSection(key) ? *value : reader_->interpolated_->no_section,
                  JoinPath(path_, key));
  reader_->present_[section.path_] = section.Keys();
  return section;
}

template <typename T, typename Convert>
T Section::Read(const std::string& key, const std::optional<T>& fallback, T after_error,
                const std::string& expected, Convert convert) {
  const Json* value = Ask(key, /*required=*/!fallback);
  const std::optional<T> result = value == nullptr ? fallback : convert(*value);
  if (!result) {
    if (value != nullptr) Fail(key, absl::StrCat("must be ", expected, ", not ", Show(*value)));
    return after_error;
  }
  reader_->values_[JoinPath(path_, key)] = Dump(Json(*result));
  return *result;
}

bool Section::Bool(const std::string& key, std::optional<bool> fallback) {
  return Read(key, fallback, false, "true or false", ToBool);
}

int64_t Section::Integer(const std::string& key, int64_t low, int64_t high,
                         std::optional<int64_t> fallback) {
  return Read(key, fallback, low, "a whole number " + WholeRange(low, high),
              [&](const Json& value) { return ToInteger(value, low, high); });
}

double Section::Number(const std::string& key, Bounds bounds, std::optional<double> fallback) {
  return Read(key, fallback, bounds.low, absl::StrCat("a number ", bounds.wording),
              [&](const Json& value) { return ToNumber(value, bounds.low, bounds.high); });
}

std::string Section::String(const std::string& key, const std::optional<std::string>& fallback) {
  return Read<std::string>(key, fallback, "", "a string in double quotes", ToString);
}

std::string Section::LocalString(const std::string& key) {
  std::string text = String(key);
  reader_->values_.erase(JoinPath(path_, key));
  return text;
}

std::string Section::Choice(const std::string& key, const std::vector<std::string>& choices) {
  std::string name = String(key);
  if (Contains(choices, name)) return name;
  Fail(key, absl::StrCat("is ", Excerpt(name),
                         ", which peertrain does not have: ", Suggest(name, choices)));
  return choices.front();
}

std::vector<std::string> Section::Strings(const std::string& key) {
  return Read<std::vector<std::string>>(key, std::nullopt, {}, R"(a list such as ["a", "b"])",
                                        ListOf<std::string>(ToString));
}

std::vector<int64_t> Section::Integers(const std::string& key, int64_t low, int64_t high) {
  return Read<std::vector<int64_t>>(
      key, std::nullopt, {}, "a list of whole numbers " + WholeRange(low, high),
      ListOf<int64_t>([&](const Json& value) { return ToInteger(value, low, high); }));
}

std::vector<double> Section::Numbers(const std::string& key, Bounds bounds) {
  return Read<std::vector<double>>(
      key, std::nullopt, {}, absl::StrCat("a list of numbers ", bounds.wording),
      ListOf<double>([&](const Json& value) { return ToNumber(value, bounds.low, bounds.high); }));
}

void Section::RefuseIfSet(const std::string& key, const std::string& feature) {
  Ignore(key);
  if (!IsSet(key)) return;
  Fail(key,
       absl::StrCat("is ", Show(*Peek(key)), ", but this version lacks ", feature, ": remove it"));
}

void Section::Fail(const std::string& key, const std::string& complaint) {
  reader_->error_.Update(BadInput(reader_->tree_.Locate(JoinPath(path_, key)), " ", complaint));
}

void Section::Warn(const std::string& key, const std::string& complaint) {
  reader_->warnings_.push_back(
      absl::StrCat(reader_->tree_.Locate(JoinPath(path_, key)), " ", complaint));
}

}  // namespace peertrain::trainer
