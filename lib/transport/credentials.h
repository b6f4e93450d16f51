// What credentials hold. access.h makes, loads and saves them.
#pragma once

#include <string>
#include <string_view>

#include "transport/access.h"

namespace peertrain {

// The name in every job's certificate. A job's members are known by their key, not by address.
inline constexpr char kCertifiedName[] = "peertrain";
inline constexpr int kSecretBytes = 32;

struct Credentials {
  std::string secret;
  // PEM. The certificate signs itself: all members show it, and trust no other.
  std::string certificate;
  std::string private_key;
};

// Hexadecimal digits that nobody can guess.
std::string RandomHex(int bytes);

// HMAC-SHA256 of `text` under the secret, in hexadecimal.
std::string Sign(const Credentials& credentials, std::string_view text);

// Whether the certificate and the key can be read, and belong together.
bool KeyFitsCertificate(const Credentials& credentials);

}  // namespace peertrain
