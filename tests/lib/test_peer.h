#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "support/test.h"
#include "transport/transport.h"

namespace peertrain::test {

inline Access NewAccess(bool tls = false) {
  return {.credentials = Unwrap(MakeCredentials()), .tls = tls};
}

inline Gradient GradientOf(const std::vector<float>& floats) {
  Gradient gradient{.batch = 9, .version = 4, .pieces = {{.chunk = 3, .rows = {1, 300}}}};
  gradient.payload.Append(floats.data(), static_cast<int64_t>(floats.size()));
  return gradient;
}

inline std::vector<float> FloatsOf(const MessageBody& body) {
  const Payload& payload = *PayloadOf(body);
  std::vector<float> floats(payload.bytes() / sizeof(float));
  const Region all{floats.data(), std::ssize(floats)};
  MakeCpuDevice()->Import(payload.parts, {&all, 1});
  return floats;
}

// A transport, and what its handlers have been told.
class TestPeer {
 public:
  explicit TestPeer(const Access& access, bool shared_memory = false)
      : transport(Unwrap(MakeGrpcTransport(shared_memory, access))) {}

  void Send(int to, const std::vector<float>& floats) const {
    transport->Send({{.to = to, .body = GradientOf(floats)}}, Urgency::kNow);
  }

  void Connect(const Membership& membership, int rank) {
    const auto note = [this](auto& list, auto item) {
      const std::lock_guard lock(mutex_);
      list.push_back(std::move(item));
      changed_.notify_all();
    };
    transport->Connect(membership, rank,
                       {.connected = [=, this](int peer) { note(connected, peer); },
                        .received =
                            [=, this](std::vector<Message> messages) {
                              for (Message& message : messages) note(received, std::move(message));
                            },
                        .lost = [=, this](int peer, const absl::Status&) { note(lost, peer); }});
  }

  template <typename T>
  std::vector<T> Await(const std::vector<T>& list, size_t count) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::seconds(60), [&] { return list.size() >= count; });
    REQUIRE(list.size() == count);
    return list;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;

 public:
  std::vector<int> connected, lost;
  std::vector<Message> received;
  std::unique_ptr<Transport> transport;
};

}  // namespace peertrain::test
