// A credentials file is text: the line "peertrain-credentials 1", the line "secret " and 64
// hexadecimal digits, the certificate and the private key.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "transport/credentials.h"
#include "transport/endpoint.h"

namespace peertrain {
namespace {

constexpr char kTitle[] = "peertrain-credentials ";
constexpr char kVersion[] = "1";
constexpr char kSecretLabel[] = "secret ";
constexpr char kKeyStart[] = "-----BEGIN PRIVATE KEY-----";
constexpr size_t kMaxFileBytes = 16 << 10;

// These two give the rest of a sentence about the file. No error quotes what is in it.

absl::StatusOr<std::string> ReadPrivate(int file) {
  struct stat facts {};
  if (fstat(file, &facts) != 0 || !S_ISREG(facts.st_mode)) return BadInput("is not a plain file");
  if ((facts.st_mode & (S_IWGRP | S_IROTH | S_IWOTH)) != 0) {
    return BadInput("is open to other users: run chmod 600 on it, or mount it with mode 0440");
  }
  std::string text(kMaxFileBytes, '\0');
  const ssize_t size = read(file, text.data(), text.size());
  if (size < 0) return BadInput("cannot be read: ", std::strerror(errno));
  text.resize(size);
  return text;
}

absl::StatusOr<Credentials> Parse(const std::string& text) {
  std::vector<absl::string_view> parts = absl::StrSplit(text, absl::MaxSplits('\n', 2));
  parts.resize(3);
  absl::string_view version = parts[0], secret = parts[1];
  if (!absl::ConsumePrefix(&version, kTitle)) {
    return BadInput("is not one of peertrain's: name the file that --credentials made");
  }
  const bool numbered = !version.empty() && std::ranges::all_of(version, absl::ascii_isdigit);
  if (numbered && version != kVersion) {
    return BadInput("has a format other than ", kVersion,
                    ": use the version of peertrain that made it");
  }
  const size_t key = parts[2].find(kKeyStart);
  if (numbered && absl::ConsumePrefix(&secret, kSecretLabel) && secret.size() == 2 * kSecretBytes &&
      std::ranges::all_of(secret, absl::ascii_isxdigit) && key != absl::string_view::npos) {
    Credentials credentials{.secret = std::string(secret),
                            .certificate = std::string(parts[2].substr(0, key)),
                            .private_key = std::string(parts[2].substr(key))};
    if (KeyFitsCertificate(credentials)) return credentials;
  }
  return BadInput("is damaged: copy it again, or remove it so that a new job makes another");
}

// Sets errno on failure.
bool WriteAll(int file, absl::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(file, text.data(), text.size());
    if (written < 0) return false;
    text.remove_prefix(written);
  }
  return true;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Credentials>> LoadCredentials(const std::string& path) {
  const std::string subject =
      absl::StrCat("the credentials file ", absl::Utf8SafeCEscape(path), " ");
  // Opening a pipe would otherwise wait.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) {
    const int error = errno;
    if (error == ENOENT) return absl::NotFoundError(subject + "does not exist");
    return BadInput(subject, "cannot be read: ", std::strerror(error));
  }
  const absl::StatusOr<std::string> text = ReadPrivate(file);
  close(file);
  absl::StatusOr<Credentials> credentials = text.ok() ? Parse(*text) : text.status();
  if (!credentials.ok()) return BadInput(subject, credentials.status().message());
  return std::make_shared<const Credentials>(*std::move(credentials));
}

absl::Status SaveCredentials(const Credentials& credentials, const std::string& path) {
  const std::string text = absl::StrCat(kTitle, kVersion, "\n", kSecretLabel, credentials.secret,
                                        "\n", credentials.certificate, credentials.private_key);
  std::string draft = path + ".XXXXXX";
  const int file = mkostemp(draft.data(), O_CLOEXEC);  // Its mode is 0600.
  const bool saved = file >= 0 && WriteAll(file, text) && fsync(file) == 0 &&
                     std::rename(draft.c_str(), path.c_str()) == 0;
  const int error = errno;
  if (file >= 0) close(file);
  if (saved) return absl::OkStatus();
  if (file >= 0) unlink(draft.c_str());
  return BadInput("cannot write the credentials file ", absl::Utf8SafeCEscape(path), ": ",
                  std::strerror(error));
}

absl::StatusOr<std::string> PrivateFolder() {
  // TMPDIR and XDG_RUNTIME_DIR may differ between the coordinator's shell and a worker's.
  std::string folder = absl::StrCat("/tmp/peertrain-", geteuid());
  constexpr char kOtherWay[] = "name a file with --credentials or PEERTRAIN_CREDENTIALS";
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    return BadInput("cannot make ", folder, " for the job's credentials: ", std::strerror(errno),
                    "; ", kOtherWay);
  }
  struct stat facts {};
  if (lstat(folder.c_str(), &facts) != 0 || !S_ISDIR(facts.st_mode) || facts.st_uid != geteuid() ||
      (facts.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return BadInput(folder,
                    " is not a folder of this user alone, so it cannot hold the job's credentials: "
                    "remove it, or ",
                    kOtherWay);
  }
  return folder;
}

absl::StatusOr<std::string> DefaultCredentialsFile(const std::string& coordinator) {
  ASSIGN_OR_RETURN(const Endpoint endpoint, Resolve(coordinator));
  ASSIGN_OR_RETURN(const std::string folder, PrivateFolder());
  std::string path = absl::StrCat(folder, "/", endpoint.ip, "-", endpoint.port);
  // Each network namespace has a loopback of its own.
  struct stat facts {};
  if (endpoint.Dialable().loopback() && stat("/proc/self/ns/net", &facts) == 0) {
    absl::StrAppend(&path, "-", facts.st_ino);
  }
  return path + ".credentials";
}

}  // namespace peertrain
