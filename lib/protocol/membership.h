#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace peertrain {

struct Member {
  int rank = 0;
  // host:port of its Peer service.
  std::string address;
  std::string host;
  std::string device;
  int threads = 1;
};

// What a worker tells the coordinator when it arrives.
struct Application {
  Member member;
  int workers = 1;
  // What all workers must agree on, by a name that a person can read.
  std::map<std::string, std::string> facts;
};

// Who is in the job. Only the coordinator issues one.
struct Membership {
  uint64_t job = 0;
  uint32_t epoch = 0;
  // By rank.
  std::vector<Member> members;
};

}  // namespace peertrain
