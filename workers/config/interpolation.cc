#include "config/interpolation.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "config/json_value.h"
#include "config/wording.h"

namespace peertrain::trainer {
namespace {

// References to references can multiply a small file.
constexpr size_t kMaxResolvedBytes = 4 << 20;

std::string Parent(const std::string& path) {
  const size_t dot = path.rfind('.');
  return dot == std::string::npos ? "" : path.substr(0, dot);
}

std::string SuggestTarget(const ConfigNode& root, const std::string& target) {
  const std::string parent = Parent(target);
  const ConfigNode* section = parent.empty() ? &root : root.Find(parent);
  if (section == nullptr) return absl::StrCat("add the section [", parent, "]");
  std::vector<std::string> names;
  names.reserve(section->children.size());
  for (const ConfigNode& child : section->children) names.push_back(child.name);
  const std::string nearest = NearMiss(target.substr(target.rfind('.') + 1), names);
  if (nearest.empty()) return "define it";
  return absl::StrCat("did you mean ${", JoinPath(parent, nearest), "}?");
}

}  // namespace

absl::StatusOr<Json> Interpolator::Resolve(const std::string& name) {
  return ResolveNode(*tree_.root().Find(name), name, 0);
}

bool Interpolator::IsReferenced(const std::string& path) const {
  return std::any_of(referenced_.begin(), referenced_.end(), [&](const std::string& target) {
    return target == path || target.starts_with(path + ".") || path.starts_with(target + ".");
  });
}

absl::StatusOr<Json> Interpolator::ResolveNode(const ConfigNode& node, const std::string& path,
                                               int depth) {
  resolved_bytes_ += path.size() + node.text.size();
  if (resolved_bytes_ > kMaxResolvedBytes) {
    return BadInput(tree_.Locate(path), " grows past 4 MB through references: use fewer of them");
  }
  if (node.is_section) {
    Json section = Json::object();
    for (const ConfigNode& child : node.children) {
      ASSIGN_OR_RETURN(section[child.name], ResolveNode(child, JoinPath(path, child.name), depth));
    }
    return section;
  }

  const Json literal = ParseJson(node.text);
  const std::string text = literal.is_string() ? literal.get<std::string>() : node.text;
  if (IsReference(text)) return Follow(text.substr(2, text.size() - 3), path, depth);
  const bool as_json = node.text.starts_with('[') || node.text.starts_with('{');
  ASSIGN_OR_RETURN(const std::string filled, Substitute(text, as_json, path, depth));
  const Json value = ParseJson(filled);
  // spaCy reads a list in quotes as a list.
  const bool stays_text = value.is_discarded() || (literal.is_string() && !value.is_array());
  return stays_text ? Json(filled) : value;
}

absl::StatusOr<Json> Interpolator::Follow(const std::string& reference, const std::string& from,
                                          int depth) {
  if (depth >= kMaxConfigDepth) {
    return BadInput(tree_.Locate(from), " is in a circle of references: give it a value");
  }
  std::string target = absl::StrReplaceAll(reference, {{":", "."}});
  const std::string sibling = JoinPath(Parent(from), target);
  if (Parent(target).empty() && tree_.root().Find(sibling) != nullptr) target = sibling;
  const ConfigNode* node = tree_.root().Find(target);
  if (node == nullptr) {
    return BadInput(tree_.Locate(from), " refers to ${", reference,
                    "}, which does not exist: ", SuggestTarget(tree_.root(), target));
  }
  referenced_.insert(target);
  return ResolveNode(*node, target, depth + 1);
}

absl::StatusOr<std::string> Interpolator::Substitute(const std::string& text, bool as_json,
                                                     const std::string& from, int depth) {
  std::string filled;
  bool in_quotes = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "${") != 0) {
      filled += text[i];
      if (text[i] == '"') in_quotes = !in_quotes;
      if (text.compare(i, 2, "$$") == 0) {
        ++i;
      } else if (as_json && text[i] == '\\' && i + 1 < text.size()) {
        filled += text[++i];
      }
      continue;
    }
    const size_t close = text.find('}', i);
    if (close == std::string::npos) {
      return BadInput(tree_.Locate(from), " has a ${ that is never closed: add the }");
    }
    ASSIGN_OR_RETURN(const Json value, Follow(text.substr(i + 2, close - i - 2), from, depth));
    i = close;
    const std::string dumped = Dump(value);
    if (value.is_object() && (in_quotes || !as_json)) {
      return BadInput(tree_.Locate(from), " puts a whole section in a string: refer to one key");
    }
    if (value.is_string()) {
      filled += as_json ? dumped.substr(1, dumped.size() - 2) : value.get<std::string>();
    } else {
      filled += dumped;
    }
  }
  return filled;
}

}  // namespace peertrain::trainer
