#include "base/check.h"
#include "transport/transport.h"

namespace peertrain {
namespace {

// A node hands its own messages to itself, so there is nothing to carry.
class SoloTransport final : public Transport {
 public:
  std::string address() const override { return ""; }
  void Connect(const Membership& membership, int, Handlers) override {
    PEERTRAIN_CHECK(membership.members.size() == 1);
  }
  void Send(std::vector<Message> messages, Urgency) override { PEERTRAIN_CHECK(messages.empty()); }
};

}  // namespace

std::unique_ptr<Transport> MakeSoloTransport() { return std::make_unique<SoloTransport>(); }

}  // namespace peertrain
