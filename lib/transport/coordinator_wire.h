// Conversions for coordinator.proto, which the link and the coordinator share.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "peertrain/v1/coordinator.pb.h"
#include "protocol/membership.h"

namespace peertrain {

inline void ToWire(const Member& member, v1::MemberInfo* wire) {
  wire->set_rank(member.rank);
  wire->set_address(member.address);
  wire->set_host(member.host);
  wire->set_device(member.device);
  wire->set_threads(member.threads);
}

inline Member FromWire(const v1::MemberInfo& wire) {
  return {.rank = wire.rank(),
          .address = wire.address(),
          .host = wire.host(),
          .device = wire.device(),
          .threads = wire.threads()};
}

inline void ToWire(const Application& application, v1::Join* wire) {
  wire->set_protocol_version(v1::PROTOCOL_VERSION);
  ToWire(application.member, wire->mutable_member());
  wire->set_workers(application.workers);
  for (const auto& [name, value] : application.facts) {
    v1::Fact* fact = wire->add_facts();
    fact->set_name(name);
    fact->set_value(value);
  }
}

inline Application FromWire(const v1::Join& wire) {
  Application application{.member = FromWire(wire.member()), .workers = wire.workers()};
  for (const v1::Fact& fact : wire.facts()) application.facts[fact.name()] = fact.value();
  return application;
}

inline void ToWire(const absl::Status& status, v1::Outcome* wire) {
  wire->set_code(static_cast<int>(status.code()));
  wire->set_message(std::string(status.message()));
}

inline absl::Status FromWire(const v1::Outcome& wire) {
  const bool known =
      wire.code() >= 0 && wire.code() <= static_cast<int>(absl::StatusCode::kUnauthenticated);
  return {known ? static_cast<absl::StatusCode>(wire.code()) : absl::StatusCode::kUnknown,
          wire.message()};
}

}  // namespace peertrain
