#include "cuda_emulator/core/image.h"

#include <link.h>

#include <algorithm>
#include <span>

namespace peertrain::emulator {

bool Image::IsConstant(const void* address) const {
  return std::any_of(constants.begin(), constants.end(),
                     [&](const Range& range) { return range.Has(address); });
}

Image ImageOf(const void* code) {
  struct Search {
    const void* code;
    Image image;
  } search{code};

  const auto visit = [](dl_phdr_info* object, size_t /*size*/, void* data) -> int {
    auto& [code, image] = *static_cast<Search*>(data);
    image = {};
    size_t count = 0;
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (segment.p_type == PT_TLS && object->dlpi_tls_data != nullptr) {
        image.shared = {static_cast<const std::byte*>(object->dlpi_tls_data), segment.p_memsz};
      } else if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) == 0) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        const auto* begin = reinterpret_cast<const std::byte*>(object->dlpi_addr + segment.p_vaddr);
        if (count < image.constants.size()) image.constants[count++] = {begin, segment.p_memsz};
      }
    }
    return image.IsConstant(code);
  };
  dl_iterate_phdr(visit, &search);
  return search.image;
}

}  // namespace peertrain::emulator
