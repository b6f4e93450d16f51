#include "transport/credentials.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/check.h"

namespace peertrain {
namespace {

template <auto Free>
struct Deleter {
  void operator()(auto* object) const { Free(object); }
};
using PrivateKey = std::unique_ptr<EVP_PKEY, Deleter<EVP_PKEY_free>>;
using Certificate = std::unique_ptr<X509, Deleter<X509_free>>;
using Extension = std::unique_ptr<X509_EXTENSION, Deleter<X509_EXTENSION_free>>;
using Buffer = std::unique_ptr<BIO, Deleter<BIO_free>>;

const unsigned char* Bytes(const char* text) {
  return reinterpret_cast<const unsigned char*>(text);
}

// It is valid at all times, since hosts' clocks may be wrong and a job may run for long.
bool Certify(X509* certificate, EVP_PKEY* key) {
  const Extension host_name(X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name,
                                                absl::StrCat("DNS:", kCertifiedName).c_str()));
  X509_NAME* name = X509_NAME_new();
  const bool named =
      name != nullptr &&
      X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, Bytes(kCertifiedName), -1, -1, 0) &&
      X509_set_subject_name(certificate, name) && X509_set_issuer_name(certificate, name);
  X509_NAME_free(name);
  return named && host_name && X509_set_version(certificate, X509_VERSION_3) &&
         ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) &&
         ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19700101000000Z") &&
         ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") &&
         X509_add_ext(certificate, host_name.get(), -1) && X509_set_pubkey(certificate, key) &&
         X509_sign(certificate, key, EVP_sha256()) > 0;
}

std::string TextOf(const Buffer& buffer) {
  char* data = nullptr;
  const size_t size = BIO_get_mem_data(buffer.get(), &data);
  return {data, size};
}

Buffer Reading(const std::string& text) {
  return Buffer(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

// Without this, OpenSSL would ask at the terminal for the password of an encrypted key.
int NoPassword(char*, int, int, void*) { return -1; }

}  // namespace

std::string RandomHex(int bytes) {
  std::string random(bytes, '\0');
  PEERTRAIN_CHECK(RAND_bytes(reinterpret_cast<unsigned char*>(random.data()), bytes) == 1);
  return absl::BytesToHexString(random);
}

std::string Sign(const Credentials& credentials, std::string_view text) {
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned int size = 0;
  PEERTRAIN_CHECK(HMAC(EVP_sha256(), credentials.secret.data(),
                       static_cast<int>(credentials.secret.size()), Bytes(text.data()), text.size(),
                       digest, &size) != nullptr);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest), size});
}

bool KeyFitsCertificate(const Credentials& credentials) {
  const Certificate certificate(
      PEM_read_bio_X509(Reading(credentials.certificate).get(), nullptr, NoPassword, nullptr));
  const PrivateKey key(PEM_read_bio_PrivateKey(Reading(credentials.private_key).get(), nullptr,
                                               NoPassword, nullptr));
  const bool fits = certificate && key &&
                    X509_check_private_key(certificate.get(), key.get()) == 1 &&
                    X509_verify(certificate.get(), key.get()) == 1;
  ERR_clear_error();
  return fits;
}

absl::StatusOr<std::shared_ptr<const Credentials>> MakeCredentials() {
  const PrivateKey key(EVP_EC_gen("P-256"));
  const Certificate certificate(X509_new());
  const Buffer key_text(BIO_new(BIO_s_mem())), certificate_text(BIO_new(BIO_s_mem()));
  if (!key || !certificate || !key_text || !certificate_text ||
      !Certify(certificate.get(), key.get()) ||
      !PEM_write_bio_X509(certificate_text.get(), certificate.get()) ||
      !PEM_write_bio_PrivateKey(key_text.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr)) {
    char cause[256];
    ERR_error_string_n(ERR_get_error(), cause, sizeof cause);
    return absl::InternalError(absl::StrCat("OpenSSL cannot make the job's certificate: ", cause));
  }
  return std::make_shared<const Credentials>(Credentials{.secret = RandomHex(kSecretBytes),
                                                         .certificate = TextOf(certificate_text),
                                                         .private_key = TextOf(key_text)});
}

}  // namespace peertrain
