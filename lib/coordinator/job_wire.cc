#include "coordinator/job_wire.h"

#include "absl/strings/str_cat.h"
#include "transport/coordinator_wire.h"

namespace peertrain::server {
namespace {

struct ReplyEncoder {
  v1::CoordinatorMessage& message;

  void operator()(const Membership& body) const { ToWire(body, message.mutable_welcome()); }
  void operator()(const Gathered& body) const {
    message.mutable_gathered()->set_round(body.round);
    for (const std::string& value : body.values) message.mutable_gathered()->add_values(value);
  }
  void operator()(const Regroup& body) const { message.mutable_regroup()->set_cause(body.cause); }
  void operator()(Hurry) const { message.mutable_hurry(); }
  void operator()(const Settlement& body) const { ToWire(body, message.mutable_settlement()); }
  void operator()(const Warning& body) const { message.set_warning(body.text); }
  void operator()(Noted) const { message.mutable_noted(); }
  void operator()(const Description& body) const { ToWire(body, message.mutable_description()); }
  void operator()(const absl::Status& body) const { ToWire(body, message.mutable_dismissal()); }
};

}  // namespace

void Deliver(const v1::WorkerMessage& message, CallId call, Job& job) {
  if (message.protocol_version() != v1::PROTOCOL_VERSION) {
    return job.Reject(call, absl::StrCat("speaks version ", message.protocol_version(),
                                         " of the protocol, but the coordinator speaks ",
                                         static_cast<int>(v1::PROTOCOL_VERSION),
                                         ": build both from the same release of peertrain"));
  }
  const Job::Origin from{call, message.job(), message.epoch()};
  switch (message.body_case()) {
    case v1::WorkerMessage::kJoin:
      return job.Join(call, FromWire(message.join()));
    case v1::WorkerMessage::kInquiry:
      return job.Inquire(call, FromWire(message.inquiry()));
    case v1::WorkerMessage::kContribution:
      return job.Contribute(from, message.contribution().round(), message.contribution().value());
    case v1::WorkerMessage::kHeld:
      return job.Hold(from, FromWire(message.held()));
    case v1::WorkerMessage::kAttempt:
      return job.Attempt(from, message.attempt().batch());
    case v1::WorkerMessage::kSaved:
      return job.Saved(from, FromWire(message.saved()));
    case v1::WorkerMessage::kPulse:
      return job.Hear(call, FromWire(message.pulse()));
    case v1::WorkerMessage::kGiveUp:
      return job.GiveUp(call, message.give_up().round());
    case v1::WorkerMessage::kDepart:
      return job.Depart(call);
    case v1::WorkerMessage::kLeave:
      return job.Leave(call, FromWire(message.leave()));
    case v1::WorkerMessage::BODY_NOT_SET:
      return job.Reject(call, "sent a message that the coordinator does not know");
  }
}

v1::CoordinatorMessage Encode(uint64_t job, const Reply& reply) {
  v1::CoordinatorMessage message;
  message.set_job(job);
  message.set_epoch(reply.epoch);
  std::visit(ReplyEncoder{message}, reply.body);
  return message;
}

}  // namespace peertrain::server
