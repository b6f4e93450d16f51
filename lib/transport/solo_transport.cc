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
  void Send(const Message&) override { CheckFailed(__FILE__, __LINE__, "no peer to send to"); }
};

}  // namespace

std::unique_ptr<Transport> MakeSoloTransport() { return std::make_unique<SoloTransport>(); }

}  // namespace peertrain
