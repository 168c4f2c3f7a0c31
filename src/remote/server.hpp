// Where a remote cache is, and what kiln says to be let in. No error of these functions quotes a secret.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::remote {

struct Credentials {
  std::string user = {};      ///< or the id of an access key for S3
  std::string password = {};  ///< or the secret of that access key
  std::string token = {};     ///< a bearer token, or S3's session token
};

struct Server {
  /// Takes the value of `KILN_REMOTE`, and for S3 reads AWS's variables. It opens no file.
  static Server at(std::string_view url);

  [[nodiscard]] bool is_s3() const { return !region.empty(); }
  [[nodiscard]] std::string url_of(std::string_view object_name) const;

  /// Reads the files anew at each call, since something else may renew them.
  [[nodiscard]] Credentials read_credentials() const;

  std::string name;      ///< as the user gave it, for messages
  std::string base_url;  ///< starts with http:// or https://, and does not end in a slash
  std::optional<std::filesystem::path> token_file = {};
  std::optional<std::filesystem::path> ca_file = {};

  // These are only for S3.
  std::string region = {};
  Credentials from_environment = {};
  std::filesystem::path profiles_file = {};
  std::optional<std::string> profile = {};
};

/// Returns one profile of AWS's file of credentials, or nothing if the text has none of that name.
std::optional<Credentials> find_profile(std::string_view text, std::string_view profile);

}  // namespace kiln::remote
