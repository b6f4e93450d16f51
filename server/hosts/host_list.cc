#include "hosts/host_list.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "flags/job_flags.h"
#include "transport/host_network.h"

namespace peertrain::server {
namespace {

// ssh passes a name on to the shell of a ProxyCommand, and would take a dash for an option.
absl::Status CheckHostName(const std::string& name) {
  constexpr size_t kLongestName = 300;
  const std::string bare = name.substr(name.rfind('@') + 1);
  const auto allowed = [&](char c) {
    return absl::ascii_isalnum(c) || std::string_view("._-@").find(c) != std::string_view::npos ||
           (c == ':' && IsIpAddress(bare));
  };
  if (!bare.empty() && name.size() <= kLongestName && !name.starts_with('-') &&
      !bare.starts_with('-') && std::ranges::all_of(name, allowed)) {
    return absl::OkStatus();
  }
  return BadInput("\"", absl::Utf8SafeCEscape(name.substr(0, kLongestName)),
                  "\" is not a host's name or address");
}

absl::StatusOr<Host> ParseHostEntry(const std::string& entry) {
  Host host{.name = entry};
  const size_t colon = entry.rfind(':');
  if (colon != std::string::npos && !entry.ends_with(']') &&
      !IsIpAddress(entry.substr(entry.rfind('@') + 1))) {
    host.name.resize(colon);
    ASSIGN_OR_RETURN(host.workers,
                     ReadCount("the number of workers", entry.substr(colon + 1), 1, kMaxWorkers));
  }
  if (const size_t open = host.name.find('[');
      open != std::string::npos && host.name.ends_with(']')) {
    host.name.erase(open, 1).pop_back();
  }
  RETURN_IF_ERROR(CheckHostName(host.name));
  return host;
}

// Unset for a line with no host.
absl::StatusOr<std::optional<Host>> ParseHostLine(absl::string_view line) {
  std::string text;
  for (const char c : line.substr(0, line.find('#'))) {
    text += c == '=' ? " = " : std::string(1, c);
  }
  const std::vector<std::string> words =
      absl::StrSplit(text, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
  if (words.empty()) return std::nullopt;
  Host host{.name = words.front()};
  if (const absl::Status name = CheckHostName(host.name); !name.ok()) {
    return BadInput(name.message(), ": write HOST slots=N");
  }
  int most = 0;
  for (size_t at = 1; at < words.size(); at += 3) {
    const std::string& key = words[at];
    const bool is_most = key == "max_slots" || key == "max-slots";
    int& number = is_most ? most : host.workers;
    if ((key != "slots" && !is_most) || at + 2 >= words.size() || words[at + 1] != "=" ||
        number != 0) {
      return BadInput("\"", absl::Utf8SafeCEscape(key),
                      "\" is out of place: after the host, give slots=N and max_slots=N once at "
                      "most, and leave the rest to ssh's config");
    }
    ASSIGN_OR_RETURN(number, ReadCount(key.c_str(), words[at + 2], 1, kMaxWorkers));
  }
  if (most > 0 && host.workers > most) return BadInput("slots is more than max_slots");
  if (host.workers == 0) host.workers = most;
  return host;
}

std::string ShortName(const std::string& name) { return name.substr(0, name.find('.')); }

bool IsThisHost(const std::string& name, bool look_up) {
  if (IsIpAddress(name)) return IsOwnAddress(name);
  const std::string own = HostName();
  if (name == "localhost" || name == own || name == ShortName(own)) return true;
  if (!look_up) return false;
  const absl::StatusOr<Endpoint> endpoint = Resolve(JoinHostAndPort(name, 1));
  return endpoint.ok() && IsOwnAddress(endpoint->ip);
}

}  // namespace

absl::StatusOr<std::vector<Host>> ParseHosts(const std::string& list) {
  std::vector<Host> hosts;
  for (const absl::string_view entry : absl::StrSplit(list, ',')) {
    const absl::StatusOr<Host> host =
        ParseHostEntry(std::string(absl::StripAsciiWhitespace(entry)));
    if (!host.ok()) {
      return BadInput("in --hosts, ", host.status().message(), "; write a list such as a:4,b:4");
    }
    hosts.push_back(*host);
  }
  return hosts;
}

absl::StatusOr<std::vector<Host>> ReadHostfile(const std::string& path) {
  constexpr int kMostBytes = 4 << 20;
  const std::string subject = "the hostfile " + absl::Utf8SafeCEscape(path);
  std::ifstream file(path, std::ios::binary);
  std::string text(kMostBytes, '\0');
  if (file) text.resize(file.read(text.data(), kMostBytes).gcount());
  if (file.good()) return BadInput(subject, " is larger than 4 MiB");
  if (!file.eof()) return BadInput("cannot read ", subject, ": ", std::strerror(errno));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return BadInput(subject, " is UTF-16: save it as UTF-8");
  }

  std::vector<Host> hosts;
  int number = 0;
  const char ending = text.find('\n') == std::string::npos ? '\r' : '\n';
  for (const absl::string_view line :
       absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), ending)) {
    ++number;
    const absl::StatusOr<std::optional<Host>> read = ParseHostLine(line);
    if (!read.ok())
      return BadInput("in ", subject, ", line ", number, ": ", read.status().message());
    if (const std::optional<Host>& host = *read) hosts.push_back(*host);
  }
  if (hosts.empty()) return BadInput(subject, " names no host: write lines such as a slots=4");
  return hosts;
}

void MarkLocal(std::vector<Host>& hosts, bool look_up_names) {
  for (Host& host : hosts) host.local = IsThisHost(host.name, look_up_names);
}

absl::StatusOr<std::vector<Host>> DealRanks(const std::vector<Host>& entries,
                                            std::optional<int> workers) {
  std::vector<Host> hosts;
  int places = 0;
  for (const Host& entry : entries) {
    auto same = std::ranges::find_if(hosts, [&](const Host& each) {
      return each.name == entry.name || (each.local && entry.local);
    });
    if (same == hosts.end()) same = hosts.insert(same, {.name = entry.name, .local = entry.local});
    same->workers += std::max(1, entry.workers);
    places += std::max(1, entry.workers);
    if (hosts.size() > kMaxWorkers || (!workers && places > kMaxWorkers)) {
      return BadInput("the hosts have places for more than ", kMaxWorkers, " workers: list fewer");
    }
  }
  const int count = static_cast<int>(hosts.size()), total = workers.value_or(places);
  const bool spread =
      entries.size() == hosts.size() &&
      std::ranges::all_of(entries, [](const Host& each) { return each.workers == 0; });
  if (!spread && total > places) {
    return BadInput("--workers is ", total, ", but the hosts have places for ", places);
  }
  int next = 0;
  for (int i = 0; i < count; ++i) {
    Host& host = hosts[i];
    host.first_rank = next;
    host.workers =
        spread ? total / count + (i < total % count ? 1 : 0) : std::min(host.workers, total - next);
    next += host.workers;
  }
  std::erase_if(hosts, [](const Host& each) { return each.workers == 0; });
  return hosts;
}

std::string NameRanksOf(const Host& host) {
  if (host.workers == 1) return absl::StrCat("rank ", host.first_rank);
  return absl::StrCat("ranks ", host.first_rank, "-", host.first_rank + host.workers - 1);
}

}  // namespace peertrain::server
