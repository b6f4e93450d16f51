#include "text/python_rules.h"

#include <unistd.h>

#include <filesystem>
#include <optional>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "io/files.h"
#include "io/subprocess.h"
#include "io/user_cache.h"
#include "text/string_id.h"

namespace peertrain::trainer {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kPythonTimeout{120};

// Answers with the paths that the result depends on and "spaCy <version>", each ended by a zero
// byte, and then the rules. Installing or removing a package changes its folder's time.
constexpr char kScript[] = R"(
import sys
sys.path = [p for p in sys.path if p]
import importlib.util, os, site
paths = [sys.executable, os.path.join(sys.prefix, "pyvenv.cfg"), site.getusersitepackages()]
paths += sys.path
version, rules = "", b""
if importlib.util.find_spec("spacy"):
    import spacy
    version = spacy.__version__
    paths.append(spacy.about.__file__)
    try:
        language = spacy.util.get_lang_class(sys.argv[1])
    except ImportError:
        pass
    else:
        rules = language().tokenizer.to_bytes(exclude=["vocab"])
with os.fdopen(3, "wb") as out:
    fields = [os.fsencode(os.path.abspath(p)) for p in paths]
    out.write(b"\0".join(fields + [b"spaCy " + version.encode(), rules]))
)";

struct Answer {
  std::vector<std::string> paths;
  PythonRules rules;
};

std::optional<Answer> ParseAnswer(std::string_view bytes) {
  constexpr std::string_view kLastField = "spaCy ";
  Answer answer;
  for (size_t end = 0; (end = bytes.find('\0')) != std::string_view::npos;) {
    const std::string_view field = bytes.substr(0, end);
    bytes.remove_prefix(end + 1);
    if (field.starts_with(kLastField)) {
      answer.rules = {std::string(field.substr(kLastField.size())), std::string(bytes)};
      return answer;
    }
    answer.paths.emplace_back(field);
  }
  return std::nullopt;
}

std::string Env(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

constexpr size_t kDigestSize = 16;

std::string Digest(std::string_view bytes) {
  return absl::StrCat(absl::Hex(Hash64(bytes, 0), absl::kZeroPad16));
}

// Heads a cache file, and so shows both damage and staleness.
std::string Seal(const std::string& python, const Answer& answer) {
  std::string state = FileStamp(python) + answer.rules.spacy_version + answer.rules.bytes;
  for (const std::string& path : answer.paths) state += FileStamp(path);
  return Digest(state);
}

bool IsScript(const std::string& program) {
  const absl::StatusOr<File> file = OpenToRead(program);
  return file.ok() && std::fgetc(file->get()) == '#';
}

// Empty if there is no folder for it.
std::string CachePath(const std::string& python, const std::string& lang) {
  const fs::path dir = UserCacheFolder();
  if (dir.empty()) return "";

  std::string key = python + kScript;
  for (const char* name : {"PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE"}) {
    absl::StrAppend(&key, "\n", Env(name));
  }
  if (IsScript(python)) {  // A version manager's shim, which picks an interpreter by these.
    std::error_code error;
    const std::string root =
        Env("PYENV_ROOT").empty() ? Env("HOME") + "/.pyenv" : Env("PYENV_ROOT");
    absl::StrAppend(&key, fs::current_path(error).string(), FileStamp(".python-version"),
                    FileStamp(".tool-versions"), FileStamp(root + "/version"),
                    Env("PYENV_VERSION"));
  }
  return dir / absl::StrCat("tokenizer-", lang, "-", Digest(key));
}

std::optional<PythonRules> ReadCache(const std::string& path, const std::string& python) {
  const absl::StatusOr<std::string> bytes = ReadFile(path);
  if (!bytes.ok() || bytes->size() < kDigestSize) return std::nullopt;
  std::optional<Answer> answer = ParseAnswer(std::string_view(*bytes).substr(kDigestSize));
  if (!answer || !bytes->starts_with(Seal(python, *answer))) return std::nullopt;
  return std::move(answer->rules);
}

}  // namespace

std::string PythonName() {
  const std::string named = Env("PEERTRAIN_PYTHON");
  return named.empty() ? "python3" : named;
}

std::string FindProgram(const std::string& name) {
  std::vector<std::string> folders = {""};
  if (name.find('/') == std::string::npos) folders = absl::StrSplit(Env("PATH"), ':');
  for (const std::string& folder : folders) {
    std::error_code ignored;
    // Links stay unresolved, since a virtual environment is known by its link's place.
    const fs::path path = fs::absolute(fs::path(folder) / name, ignored);
    if (fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0) return path;
  }
  return "";
}

absl::StatusOr<PythonRules> AskPython(const std::string& python, const std::string& lang) {
  const std::string cache = CachePath(python, lang);
  File lock;
  if (!cache.empty()) {
    if (std::optional<PythonRules> rules = ReadCache(cache, python)) return *std::move(rules);
    // Its holder waits for nothing but Python, which has a deadline.
    lock = LockExclusively(cache + ".lock");
    if (std::optional<PythonRules> rules = ReadCache(cache, python)) return *std::move(rules);
  }
  ASSIGN_OR_RETURN(const std::string bytes,
                   RunForAnswer({python, "-c", kScript, lang}, kPythonTimeout));
  std::optional<Answer> answer = ParseAnswer(bytes);
  if (!answer) return absl::UnavailableError("it did not answer as Python would");
  // Without the cache, the next start merely asks again.
  if (!cache.empty()) WriteFileAtomically(cache, Seal(python, *answer) + bytes).IgnoreError();
  return std::move(answer->rules);
}

}  // namespace peertrain::trainer
