#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "cuda_emulator/tests/child.h"
#include "support/scratch_dir.h"
#include "support/test.h"

namespace peertrain::test {
namespace {

Outcome List(const std::string& variables, const std::string& device = "") {
  return RunChild("CUDA_EMULATOR_DEVICES=3 " + variables, "emulated_list_devices " + device);
}

std::string Visible(const std::string& list) { return List("CUDA_VISIBLE_DEVICES=" + list).output; }

TEST_CASE("CUDA_VISIBLE_DEVICES picks devices by number, UUID or the start of one") {
  const std::string fine = "CUDA_SUCCESS cudaSuccess ";
  const std::string all = List("").output;
  REQUIRE(all.starts_with(fine + "3 "));
  std::string uuids[3];
  std::istringstream(all.substr(all.find("GPU"))) >> uuids[0] >> uuids[1] >> uuids[2];

  const std::string last_and_first = fine + "2 " + uuids[2] + " " + uuids[0];
  CHECK(Visible("2,0") == last_and_first);
  CHECK(Visible(uuids[2] + "," + uuids[0].substr(0, 12)) == last_and_first);
  for (const std::string nothing : {"-1", "3", "GPU-", "GPU-nonsense"}) {
    CHECK(Visible("2,0," + nothing + ",1") == last_and_first);
  }
  CHECK(Visible("") == "CUDA_ERROR_NO_DEVICE cudaErrorNoDevice -1");
  CHECK(Visible("1,1") == "CUDA_ERROR_INVALID_DEVICE cudaErrorInvalidDevice -1");
}

TEST_CASE("An old driver lists its devices, but the runtime refuses it") {
  CHECK(
      List("CUDA_EMULATOR_DRIVER=11080").Says("CUDA_SUCCESS cudaErrorInsufficientDriver -1 GPU-"));
}

TEST_CASE("A process leaves its counts, and only a device that it used has a context") {
  const ScratchDir scratch;
  const std::string folder = scratch / "";
  const std::string device = GENERATE("", "1");
  REQUIRE(List("CUDA_VISIBLE_DEVICES=0,2 CUDA_EMULATOR_COUNTS='" + folder + "'", device).succeeded);
  std::string json;
  std::getline(std::ifstream(std::filesystem::directory_iterator(folder)->path()), json);
  INFO(json);
  CHECK(json.ends_with(device.empty() ? "\"contexts\": []}" : "\"contexts\": [2]}"));
  CHECK(json.find(device.empty() ? "\"host_syncs\": 0," : "\"host_syncs\": 1,") !=
        std::string::npos);
}

TEST_CASE("Another process can be made to fail a call") {
  CHECK(List("CUDA_EMULATOR_FAIL=cudaGetDeviceCount").Says("cudaErrorUnknown"));
  CHECK(List("CUDA_EMULATOR_FAIL=cudaGetDeviceCount:2").Says("cudaSuccess"));
}

TEST_CASE("A malformed setting is refused by name") {
  const Outcome outcome = List("CUDA_EMULATOR_ORDER=lasy");
  CHECK_FALSE(outcome.succeeded);
  CHECK(outcome.Says("CUDA_EMULATOR_ORDER has 'lasy'"));
}

}  // namespace
}  // namespace peertrain::test
