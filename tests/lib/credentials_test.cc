#include "transport/credentials.h"

#include <sys/stat.h>

#include <iterator>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "support/scratch_dir.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

namespace fs = std::filesystem;

struct SavedCredentials {
  SavedCredentials() { REQUIRE_OK(SaveCredentials(*made, path)); }

  std::string Text() const {
    std::ifstream file(path);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  const ScratchDir folder;
  const std::string path = folder / "job";
  const std::shared_ptr<const Credentials> made = Unwrap(MakeCredentials());
};

TEST_CASE("Credentials are new each time, and are saved whole and for their owner alone") {
  const SavedCredentials saved;
  const auto next = Unwrap(MakeCredentials());
  CHECK(next->secret != saved.made->secret);
  CHECK(next->private_key != saved.made->private_key);

  chmod(saved.path.c_str(), 0666);
  REQUIRE_OK(SaveCredentials(*next, saved.path));
  CHECK(fs::status(saved.path).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  const auto loaded = Unwrap(LoadCredentials(saved.path));
  CHECK(loaded->secret == next->secret);
  CHECK(loaded->certificate == next->certificate);
  CHECK(loaded->private_key == next->private_key);

  fs::create_directory(saved.folder / "folder");
  CheckBadInput(SaveCredentials(*next, saved.folder / "folder"), saved.folder / "folder");
  CheckBadInput(SaveCredentials(*next, saved.folder / "no/job"), "No such file");
  CHECK(saved.folder.List() == std::set<std::string>{"folder", "job"});
}

TEST_CASE("A credentials file may be a link that its group reads, but not open to others") {
  const SavedCredentials saved;
  fs::create_symlink(saved.path, saved.folder / "link");
  for (const mode_t mode : {0400, 0440, 0640}) {
    chmod(saved.path.c_str(), mode);
    REQUIRE_OK(LoadCredentials(saved.folder / "link"));
  }
  for (const mode_t mode : {0604, 0602, 0620}) {
    chmod(saved.path.c_str(), mode);
    CheckBadInput(LoadCredentials(saved.path), saved.path + " is open to other users");
  }
}

TEST_CASE("A bad credentials file is named, and not quoted") {
  const SavedCredentials saved;
  const std::string text = saved.Text();
  const auto check = [&](const std::string& bad, const std::string& words) {
    saved.folder.Write("job", bad);
    const absl::Status status = LoadCredentials(saved.path).status();
    CheckBadInput(status, saved.path + words);
    CHECK_FALSE(absl::StrContains(status.message(), saved.made->secret.substr(0, 8)));
  };
  const auto with = [&](const std::string& from, const std::string& to) {
    return absl::StrReplaceAll(text, {{from, to}});
  };
  check("", " is not one of peertrain's");
  check(saved.made->secret, " is not one of peertrain's");
  check(with("credentials 1", "credentials 2"), " has a format other than 1");
  check(with(saved.made->secret, ""), " is damaged");
  check(with(saved.made->private_key, Unwrap(MakeCredentials())->private_key), " is damaged");
  for (size_t size = 24; size + 2 < text.size(); size += 41)
    check(text.substr(0, size), " is damaged");

  CheckError(LoadCredentials(saved.folder / "none"), absl::StatusCode::kNotFound, "none does not");
  CheckBadInput(LoadCredentials(saved.folder / ""), "is not a plain file");
  REQUIRE(mkfifo((saved.folder / "pipe").c_str(), 0600) == 0);
  CheckBadInput(LoadCredentials(saved.folder / "pipe"), "is not a plain file");
}

TEST_CASE("Each coordinator has a default file of its own, in a private folder") {
  const fs::path path = Unwrap(DefaultCredentialsFile("127.0.0.1:9"));
  CHECK(fs::status(path.parent_path()).permissions() == fs::perms::owner_all);
  CHECK(path == Unwrap(DefaultCredentialsFile("localhost:9")));
  for (const char* other : {"127.0.0.1:10", "127.0.0.2:9", "192.0.2.1:9"}) {
    CHECK(path != Unwrap(DefaultCredentialsFile(other)));
  }
  CheckError(AccessFor({.coordinator = "127.0.0.1:9"}), absl::StatusCode::kNotFound,
             "no coordinator at 127.0.0.1:9");
}

TEST_CASE("Access on loopback stays on loopback, without TLS") {
  const SavedCredentials saved;
  const Access access = Unwrap(AccessFor({.coordinator = "localhost:9",
                                          .credentials = saved.path,
                                          .heartbeat = std::chrono::milliseconds(300)}));
  CHECK(access.credentials->secret == saved.made->secret);
  CHECK_FALSE(access.tls);
  CHECK(access.host == "127.0.0.1");
  CHECK(access.heartbeat.count() == 300);
  CHECK(IsLoopback("127.3.2.1:0"));
  CHECK_FALSE(IsLoopback("192.0.2.1:9"));
  CHECK(Unwrap(AccessFor({.coordinator = "[::1]:9", .credentials = saved.path})).host == "::1");
}

TEST_CASE("A job's name depends on its secret and its coordinator") {
  const Access access{Unwrap(MakeCredentials())}, other{Unwrap(MakeCredentials())};
  const std::string name = JobName(access, "127.0.0.1:9");
  CHECK(name == JobName(access, "localhost:9"));
  CHECK(name != JobName(access, "127.0.0.1:10"));
  CHECK(name != JobName(other, "127.0.0.1:9"));
  CHECK_FALSE(absl::StrContains(access.credentials->secret, name));
}

}  // namespace
}  // namespace peertrain::test
