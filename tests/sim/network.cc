#include "sim/network.h"

#include <cmath>
#include <cstring>
#include <utility>

namespace peertrain::test {
namespace {

bool Holds(const Payload& payload, const std::vector<std::byte>& bytes) {
  size_t offset = 0;
  for (const auto& part : payload.parts) {
    if (!part.empty() && std::memcmp(part.data(), &bytes[offset], part.size()) != 0) return false;
    offset += part.size();
  }
  return true;
}

}  // namespace

Network::Network(const Scenario& scenario)
    : scenario_(scenario), dice_(Random(scenario.seed).Fork("network")) {
  const auto pace = [&] { return std::pow(100.0, dice_.Uniform()); };
  const double network = pace() / 30;
  paces_.resize(scenario.layout.workers);
  for (Paces& paces : paces_) paces = {pace(), network * pace(), network * pace()};
}

void Network::Schedule(double pace, Pending pending) {
  if (vacant_.empty()) {
    vacant_.push_back(pending_.size());
    pending_.emplace_back();
  }
  pending_[vacant_.back()] = std::move(pending);
  if (dice_.Chance(0.01)) pace *= 100;
  queue_.emplace(now_ - pace * std::log(1 - dice_.Uniform()), vacant_.back());
  vacant_.pop_back();
}

void Network::GiveTurn(int rank) { Schedule(paces_[rank].steps, {{rank}}); }

void Network::Send(Message message) {
  if (scenario_.faults.tamper && !scenario_.faults.tamper(message)) return;
  ++traffic_.messages;
  traffic_.credits += std::holds_alternative<Credit>(message.body);
  std::shared_ptr<Bytes> bytes;
  Payload* payload = PayloadOf(message.body);
  if (payload != nullptr) {
    bytes = std::make_shared<Bytes>();
    for (const auto& part : payload->parts) bytes->insert(bytes->end(), part.begin(), part.end());
  }
  const int to = message.to;
  const double pace = paces_[message.from].outbound + paces_[to].inbound;
  const bool may_repeat =
      std::holds_alternative<Gradient>(message.body) || std::holds_alternative<Seal>(message.body);
  if (may_repeat && dice_.Chance(scenario_.duplicates)) {
    // Whichever comes first frees the sender's memory, so neither can lie there.
    if (payload != nullptr) *payload = {{*bytes}, bytes};
    Schedule(pace, {{to, message}, bytes});
    ++traffic_.duplicates;
  }
  Schedule(pace, {{to, std::move(message)}, std::move(bytes)});
}

absl::StatusOr<Event> Network::Next() {
  now_ = queue_.top().first;
  vacant_.push_back(queue_.top().second);
  queue_.pop();
  auto [event, bytes] = std::move(pending_[vacant_.back()]);
  if (bytes == nullptr) return std::move(event);

  Payload& payload = *PayloadOf(event.message->body);
  if (!Holds(payload, *bytes)) return absl::InternalError("a payload changed in flight");
  // As through shared memory, or as through a socket.
  if (dice_.Chance(0.5)) {
    payload = {.parts = {*bytes}, .storage = bytes, .readable_in_place = true};
  } else {
    const int cut = dice_.Between(0, static_cast<int>(bytes->size()));
    payload = {{std::span(*bytes).first(cut), std::span(*bytes).subspan(cut)}, bytes};
  }
  return std::move(event);
}

}  // namespace peertrain::test
