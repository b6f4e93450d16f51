#include "training/job_state.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "base/status.h"
#include "training/job_time.h"

namespace peertrain::trainer {
namespace {

using Json = nlohmann::json;

// Checkpoints hold this for good: a change of meaning takes a new number, and the old stays read.
constexpr int kFormat = 1;
constexpr char kFormatKey[] = "trainer_state";
// Older checkpoints of this format lack it.
constexpr char kTimeSplitKey[] = "time_split";

// For `State` const or not.
template <typename State, typename Visit>
void ForEachField(State& state, Visit visit) {
  visit("evaluations", state.evaluations);
  visit("batches", state.batches);
  visit("words", state.words);
  visit("loss", state.loss);
  visit("best_score", state.best.score);
  visit("best_batches", state.best.batches);
  visit("improved_at", state.best.improved_at);
  visit("train_seconds", state.train_seconds);
  visit("evaluation_seconds", state.evaluation_seconds);
  visit("first_batch_at", state.first_batch_at);
  visit("resumed_at", state.resumed_at);
  visit("saved_at", state.saved_at);
  visit("rollbacks", state.rollbacks);
}

bool Read(const Json& json, int64_t& count) {
  if (json.is_number_integer()) count = json.get<int64_t>();
  return json.is_number_integer();
}

// JSON has null for a sum that overflowed. Every other double comes back bit for bit.
bool Read(const Json& json, double& number) {
  number = json.is_number() ? json.get<double>() : std::numeric_limits<double>::infinity();
  return json.is_number() || json.is_null();
}

}  // namespace

std::string Serialize(const JobState& state) {
  Json json = {{kFormatKey, kFormat}};
  ForEachField(state, [&](const char* key, auto value) { json[key] = value; });
  for (const TimePart& part : kTimeParts) {
    json[kTimeSplitKey][part.name] = state.time_split.*part.seconds;
  }
  return json.dump();
}

absl::StatusOr<JobState> ParseJobState(const std::string& bytes) {
  const Json json = Json::parse(bytes, nullptr, /*allow_exceptions=*/false);
  int64_t format = 0;
  if (!json.contains(kFormatKey) || !Read(json[kFormatKey], format)) {
    return BadInput("the checkpoint is not from `peertrain train`: give --output another folder");
  }
  if (format != kFormat) {
    return BadInput("the checkpoint has the trainer's state in format ", format,
                    ", and this peertrain reads format ", kFormat, ". Upgrade peertrain.");
  }
  JobState state;
  std::string lacking;
  ForEachField(state, [&](const char* key, auto& value) {
    if (!json.contains(key) || !Read(json[key], value)) lacking = key;
  });
  if (const auto split = json.find(kTimeSplitKey); split != json.end()) {
    for (const TimePart& part : kTimeParts) {
      if (!split->contains(part.name) ||
          !Read(split->at(part.name), state.time_split.*part.seconds)) {
        lacking = kTimeSplitKey;
      }
    }
  }
  if (lacking.empty()) return state;
  return BadInput("the trainer's state in the checkpoint has no number for ", lacking,
                  ": give --overwrite to start anew");
}

}  // namespace peertrain::trainer
