#include "remote/server.hpp"

#include <algorithm>

#include "core/bytes.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "platform/environment.hpp"
#include "platform/files.hpp"
#include "remote/secret_file.hpp"

namespace kiln::remote {
namespace {

bool has_only(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](char c) {
    return (is_word_character(c) && static_cast<unsigned char>(c) < 0x80) || punctuation.find(c) != npos;
  });
}

/// A URL's scheme in lower case, and all that follows it, without slashes at the end.
struct Url {
  std::string scheme;
  std::string_view rest;
};

/// An error does not quote the URL, since what is refused may be a password.
Url parse_url(std::string_view text, std::string_view setting, std::string_view schemes) {
  const std::size_t colon = text.find("://");
  Url url{to_lower(text.substr(0, colon)), colon == npos ? "" : text.substr(colon + 3)};
  url.rest = url.rest.substr(0, url.rest.find_last_not_of('/') + 1);
  if (!is_listed(schemes, url.scheme) || url.rest.empty() || url.rest.front() == '/') {
    fail(ErrorCode::invalid_argument, "{} must start with {}:// and a name", setting,
         replace_all(std::string(schemes), " ", ":// or "));
  }
  if (url.rest.find_first_of("@?#") != npos) {
    fail(ErrorCode::invalid_argument,
         "{} must have no user, password or query. Put a token, or user:password, into a file that "
         "KILN_REMOTE_TOKEN_FILE names",
         setting);
  }
  if (const std::string_view punctuation = url.scheme == "s3" ? "-./" : "-./~:%[]+=";
      !has_only(url.rest, punctuation)) {
    fail(ErrorCode::invalid_argument, "{} may have only letters, digits and _{} after its scheme", setting,
         punctuation);
  }
  return url;
}

std::optional<std::string> first_variable(const char* name, const char* other) {
  const auto value = platform::trimmed_variable(name);
  return value ? value : platform::trimmed_variable(other);
}

std::string s3_url(std::string_view bucket_and_prefix, std::string_view region) {
  if (const auto endpoint = first_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")) {
    const Url url = parse_url(*endpoint, "AWS_ENDPOINT_URL", "https http");
    return formatted("{}://{}/{}", url.scheme, url.rest, bucket_and_prefix);
  }

  // Amazon's certificate does not cover a host name for a bucket that has a dot.
  const std::string host = formatted("s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
  const std::string_view bucket = bucket_and_prefix.substr(0, bucket_and_prefix.find('/'));
  return contains(bucket, ".")
             ? formatted("https://{}/{}", host, bucket_and_prefix)
             : formatted("https://{}.{}{}", bucket, host, bucket_and_prefix.substr(bucket.size()));
}

Credentials read_token(const std::filesystem::path& file) {
  std::string text(trim(read_secret_file(file, "KILN_REMOTE_TOKEN_FILE")));
  if (constexpr std::string_view scheme = "bearer "; to_lower(text).starts_with(scheme)) {
    text.erase(0, scheme.size());
  }
  if (text.empty()) {
    fail(ErrorCode::invalid_argument, "the file that KILN_REMOTE_TOKEN_FILE names is empty");
  }
  const std::size_t colon = text.find(':');
  return colon == npos ? Credentials{.token = text}
                       : Credentials{text.substr(0, colon), text.substr(colon + 1)};
}

Credentials read_profile(const Server& server) {
  const std::string text = platform::stat_file(server.profiles_file)
                               ? read_secret_file(server.profiles_file, "AWS_SHARED_CREDENTIALS_FILE")
                               : "";
  const auto found = find_profile(text, server.profile.value_or("default"));
  if (!found && server.profile) {
    fail(ErrorCode::invalid_argument,
         "there is no profile '{}' in AWS_SHARED_CREDENTIALS_FILE, or else in ~/.aws/credentials",
         *server.profile);
  }
  return found.value_or(Credentials());
}

}  // namespace

Server Server::at(std::string_view url) {
  const auto [scheme, rest] = parse_url(url, "KILN_REMOTE", "https http s3");
  const std::string name = formatted("{}://{}", scheme, rest);
  Server server{name, name};
  if (scheme != "s3") {
    return server;
  }

  server.region = first_variable("AWS_REGION", "AWS_DEFAULT_REGION").value_or("us-east-1");
  if (server.region.empty() || !has_only(server.region, "-")) {
    fail(ErrorCode::invalid_argument, "AWS_REGION is '{}', but must be a name such as us-east-1",
         server.region);
  }
  server.base_url = s3_url(rest, server.region);

  const auto value_of = [](const char* variable) {
    return platform::trimmed_variable(variable).value_or("");
  };
  server.from_environment = {value_of("AWS_ACCESS_KEY_ID"), value_of("AWS_SECRET_ACCESS_KEY"),
                             value_of("AWS_SESSION_TOKEN")};
  server.profile = platform::trimmed_variable("AWS_PROFILE");
  const auto home = platform::home_directory();
  server.profiles_file = platform::absolute_path(platform::path_variable("AWS_SHARED_CREDENTIALS_FILE")
                                                     .value_or(home ? *home / ".aws/credentials" : ""));
  return server;
}

/// bazel-remote takes such data under no other path.
std::string Server::url_of(std::string_view object_name) const {
  return formatted("{}/ac/{}", base_url, to_hex(object_name));
}

Credentials Server::read_credentials() const {
  Credentials found = from_environment;
  if (is_s3() && found.user.empty()) {
    found = read_profile(*this);
  } else if (!is_s3() && token_file) {
    found = read_token(*token_file);
  }

  // A line break would start a header of its own.
  const auto is_control = [](char c) { return static_cast<unsigned char>(c) < ' '; };
  if (std::ranges::any_of(found.user + found.password + found.token, is_control)) {
    fail(ErrorCode::invalid_argument, "its credentials have more than one line");
  }
  return found;
}

std::optional<Credentials> find_profile(std::string_view text, std::string_view profile) {
  std::optional<Credentials> found;
  bool is_within = false;
  for (std::string_view line : split(text, "\n")) {
    line = trim(line);
    const std::size_t equals = line.find('=');
    if (consume(line, "[")) {
      is_within = trim(line.substr(0, line.find(']'))) == profile;
    } else if (is_within && equals != npos) {
      Credentials& it = found ? *found : found.emplace();
      const std::string name = to_lower(trim(line.substr(0, equals)));
      const std::string_view value = trim(line.substr(equals + 1));
      if (name == "aws_access_key_id") {
        it.user = value;
      } else if (name == "aws_secret_access_key") {
        it.password = value;
      } else if (name == "aws_session_token") {
        it.token = value;
      }
    }
  }
  return found;
}

}  // namespace kiln::remote
