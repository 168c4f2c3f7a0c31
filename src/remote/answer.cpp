#include "remote/answer.hpp"

#include <algorithm>
#include <array>

#include "core/format.hpp"
#include "core/text.hpp"

namespace kiln::remote {
namespace {

using enum Answer::Kind;

struct Meaning {
  std::string_view names;  ///< S3's codes, or HTTP's statuses
  Answer::Kind kind;
  std::string_view advice;
};

/// S3's code decides before the status, since a missing bucket is a 404 too. The faults are those that AWS's
/// own clients try again.
constexpr auto meanings = std::to_array<Meaning>({
    {"RequestTimeout SlowDown InternalError", fault, ""},
    {"ExpiredToken InvalidToken TokenRefreshRequired", expired, "Renew the credentials"},
    {"NoSuchBucket", refusal, "Create the bucket, or correct KILN_REMOTE"},
    {"InvalidAccessKeyId SignatureDoesNotMatch", expired, "Check the access key and its secret"},
    {"RequestTimeTooSkewed", refusal, "Set this machine's clock"},
    {"AuthorizationHeaderMalformed PermanentRedirect TemporaryRedirect", refusal,
     "Set AWS_REGION to the bucket's"},
    {"408 429 500 502 503 504", fault, ""},
    {"401", expired, "Check KILN_REMOTE_TOKEN_FILE"},
    {"301 302 303 307 308", refusal, "kiln follows no redirect, so set KILN_REMOTE to where it leads"},
    {"403", refusal, "Check the credentials, and what they are allowed"},
    {"404 405 409", refusal, "Let the server take PUT below this path"},
    {"413", refusal, "Raise the server's limit on the size of a request"},
});

/// Returns S3's code for an error, or "". A server must not get a terminal's commands or a secret printed.
std::string_view code_in(std::string_view body, const Credentials& credentials) {
  constexpr std::string_view opening = "<Code>";
  constexpr std::size_t longest_code = 48;
  const std::size_t at = body.find(opening);
  const std::string_view rest = at == npos ? "" : body.substr(at + opening.size());
  const std::string_view code = rest.substr(0, rest.find('<'));

  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const auto has = [&](const std::string& secret) { return !secret.empty() && contains(code, secret); };
  const bool is_safe = code.size() <= longest_code && std::ranges::all_of(code, is_letter) &&
                       !has(credentials.password) && !has(credentials.token);
  return is_safe ? code : "";
}

}  // namespace

Answer judge_error(long status, std::string_view body, bool is_upload, const Credentials& credentials) {
  const std::string_view code = code_in(body, credentials);
  const std::string number = std::to_string(status);
  const std::string said = formatted("it answered {}{}{}", number, code.empty() ? "" : " ", code);

  // To a reader that may not list the bucket, S3 denies access to a key that is missing.
  if (!is_upload && ((number == "404" && code != "NoSuchBucket") || code == "AccessDenied")) {
    return {absent, said};
  }
  const auto meaning = std::ranges::find_if(
      meanings, [&](const Meaning& it) { return is_listed(it.names, code) || is_listed(it.names, number); });
  if (meaning == meanings.end()) {
    return {refusal, said};
  }
  return {meaning->kind, formatted("{}{}{}", said, meaning->advice.empty() ? "" : ". ", meaning->advice)};
}

}  // namespace kiln::remote
