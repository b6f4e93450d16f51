#include "cuda_emulator/core/fault.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "cuda_emulator/core/grid.h"

namespace peertrain::emulator {

void Die(const std::string& message) {
  std::fprintf(stderr, "CUDA emulator: %s\n", message.c_str());
  std::fputs(DescribeRunningThread().c_str(), stderr);
  std::abort();
}

std::string DescribeCode(const void* address) {
  Dl_info info;
  link_map* object = nullptr;
  if (dladdr1(address, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0) {
    return Text(address);
  }
  const std::string file =
      *object->l_name != '\0' ? object->l_name : std::filesystem::read_symlink("/proc/self/exe");
  const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - object->l_addr;

  std::string text;
  const std::string command = Text("addr2line -Cfips -e '", file, "' ", std::hex, offset, " 2>&-");
  if (FILE* output = popen(command.c_str(), "r")) {
    for (int c = 0; (c = std::fgetc(output)) != EOF;) {
      text += c == '\n' ? std::string("\n   ") : std::string(1, static_cast<char>(c));
    }
    pclose(output);
  }
  text.erase(text.find_last_not_of("\n ") + 1);
  return text.empty() ? Text(file, "+0x", std::hex, offset) : text;
}

}  // namespace peertrain::emulator
