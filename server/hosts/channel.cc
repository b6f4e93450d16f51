#include "hosts/channel.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "launch/process.h"

namespace peertrain::server {
namespace {

struct LetterHead {
  int32_t kind;
  int32_t rank;
  uint32_t size;
};

constexpr size_t kLongestLetter = 64 << 20;

}  // namespace

std::string Dialect() { return "1 of version " PEERTRAIN_MODULE_VERSION; }

Channel::Channel(Descriptor in, Descriptor out) : in_(std::move(in)), out_(std::move(out)) {
  NeverBlock(in_);
  NeverBlock(out_);
}

void Channel::Send(const Letter& letter) {
  const LetterHead head{static_cast<int32_t>(letter.kind), letter.rank,
                        static_cast<uint32_t>(letter.text.size())};
  outgoing_.append(reinterpret_cast<const char*>(&head), sizeof head).append(letter.text);
}

void Channel::SendLine(const std::string& line) { outgoing_.append(line).push_back('\n'); }

void Channel::AddToPoll(std::vector<pollfd>& events, bool reading) const {
  if (reading) events.push_back({.fd = in_.get(), .events = POLLIN});
  if (!outgoing_.empty()) events.push_back({.fd = out_.get(), .events = POLLOUT});
}

void Channel::Exchange(bool reading) {
  const std::chrono::milliseconds now = clock_.awake();
  if (now - pinged_at_ >= std::chrono::seconds(1) && outgoing_.empty()) {
    pinged_at_ = now;
    Send({});
  }
  if (out_.open() && !outgoing_.empty()) {
    const ssize_t size = write(out_.get(), outgoing_.data(), outgoing_.size());
    if (size > 0) outgoing_.erase(0, size);
    if (size < 0 && errno != EAGAIN && errno != EINTR) out_.Close();
  }
  if (!out_.open()) outgoing_.clear();
  const std::string bytes = reading ? ReadAvailable(in_) : "";
  if (!reading || !bytes.empty()) heard_at_ = now;
  incoming_ += bytes;
  if (incoming_.size() > kLongestLetter) Close();
}

std::optional<std::string> Channel::TakeLineAfter(const std::string& start) {
  const size_t first = incoming_.find(start), last = incoming_.find('\n', first);
  if (last == std::string::npos) return std::nullopt;
  std::string rest = incoming_.substr(first + start.size(), last - first - start.size());
  incoming_.erase(0, last + 1);
  return rest;
}

std::optional<Letter> Channel::Take() {
  LetterHead head{};
  while (incoming_.size() >= sizeof head) {
    std::memcpy(&head, incoming_.data(), sizeof head);
    if (incoming_.size() - sizeof head < head.size) break;
    Letter letter{static_cast<Letter::Kind>(head.kind), incoming_.substr(sizeof head, head.size),
                  head.rank};
    incoming_.erase(0, sizeof head + head.size);
    if (letter.kind != Letter::Kind::kPing) return letter;
  }
  return std::nullopt;
}

void Channel::Close() {
  in_.Close();
  out_.Close();
  incoming_.clear();
}

std::string JoinFields(const std::vector<std::string>& fields) {
  return absl::StrJoin(fields, std::string(1, '\0'));
}

std::vector<std::string> SplitFields(const std::string& text) { return absl::StrSplit(text, '\0'); }

std::string Assignment::Encode() const {
  std::vector<std::string> fields = {
      absl::StrCat(plan.workers, " ", plan.first_rank, " ", plan.own_workers, " ", plan.threads,
                   " ", plan.binds ? 1 : 0, " ", plan.may_use_gpus ? 1 : 0, " ",
                   plan.job.heartbeat.value_or(kDefaultHeartbeat).count(), " ",
                   plan.variables.size()),
      plan.gpus, folder};
  for (const auto& [name, value] : plan.variables) fields.insert(fields.end(), {name, value});
  fields.insert(fields.end(), plan.command.begin(), plan.command.end());
  return JoinFields(fields);
}

std::optional<Assignment> Assignment::Decode(const std::string& text) {
  const std::vector<std::string> fields = SplitFields(text);
  std::vector<int> numbers;
  for (const absl::string_view word : absl::StrSplit(fields.front(), ' ')) {
    if (!absl::SimpleAtoi(word, &numbers.emplace_back()) || numbers.back() < 0) return std::nullopt;
  }
  if (numbers.size() != 8) return std::nullopt;
  const size_t command = 3 + 2 * static_cast<size_t>(numbers[7]);
  if (fields.size() <= command) return std::nullopt;
  Assignment assignment{.folder = fields[2]};
  Plan& plan = assignment.plan;
  plan.workers = numbers[0];
  plan.first_rank = numbers[1];
  plan.own_workers = numbers[2];
  plan.threads = numbers[3];
  plan.binds = numbers[4] != 0;
  plan.may_use_gpus = numbers[5] != 0;
  plan.job.heartbeat = std::chrono::milliseconds(numbers[6]);
  plan.gpus = fields[1];
  for (size_t at = 3; at < command; at += 2) plan.variables[fields[at]] = fields[at + 1];
  plan.command.assign(fields.begin() + static_cast<ptrdiff_t>(command), fields.end());
  return assignment;
}

std::chrono::milliseconds LongestSilence(const Plan& plan) {
  // Longer than the job's own, so that a worker that was cut off for a while can come back.
  return std::max<std::chrono::milliseconds>(std::chrono::seconds(5),
                                             3 * plan.job.heartbeat.value_or(kDefaultHeartbeat));
}

}  // namespace peertrain::server
