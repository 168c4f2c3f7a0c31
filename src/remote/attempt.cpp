#include "remote/attempt.hpp"

#include <algorithm>
#include <cmath>
#include <new>
#include <utility>

#include <kiln/version.hpp>

#include "core/bytes.hpp"
#include "core/format.hpp"
#include "core/size.hpp"
#include "platform/descriptor.hpp"
#include "platform/paths.hpp"
#include "remote/sodium.hpp"

namespace kiln::remote {
namespace {

using curl::Option;
using curl::Result;

/// A large transfer that is slower than this makes no progress.
constexpr long least_bytes_per_second = 16 << 10;

/// S3's code comes at the start of an error's body.
constexpr std::size_t longest_error = 16 << 10;

int prepare_socket(void* /*data*/, platform::NativeHandle socket, int /*purpose*/) {
  platform::keep_from_children(socket);
  return 0;
}

}  // namespace

Attempt::Attempt(curl::Multi* multi, const Server& server, Credentials credentials, Request request,
                 Seconds time_limit)
    : multi_(multi),
      easy_(curl_.easy_init()),
      credentials_(std::move(credentials)),
      request_(std::move(request)) {
  if (easy_ == nullptr) {
    throw std::bad_alloc();
  }

  set(Option::url, server.url_of(request_.name).c_str());
  set(Option::protocols, curl::http_and_https);
  set(Option::user_agent, formatted("kiln/{}", version()).c_str());
  set(Option::no_signal, 1L);
  set(Option::quick_exit, 1L);  // A name lookup that hangs is then left behind, and not waited for.
  set(Option::socket_function, &prepare_socket);
  set(Option::write_function, &receive);
  set(Option::write_data, this);
  set_limits(time_limit);
  if (server.ca_file) {
    set(Option::ca_info, code_page_text_of(*server.ca_file).c_str());
    set(Option::ca_path, nullptr);
  }

  // libcurl can sign a body for S3 only if it is given in this way.
  if (request_.upload) {
    set(Option::custom_request, "PUT");
    set(Option::post_field_size, static_cast<std::int64_t>(request_.upload->size()));
    set(Option::post_fields, request_.upload->data());
    add_header("Content-Type: application/octet-stream");
  }
  authorise(server);
  set(Option::http_header, headers_);
  curl_.multi_add_handle(multi_, easy_);
}

Attempt::~Attempt() {
  curl_.multi_remove_handle(multi_, easy_);
  curl_.easy_cleanup(easy_);
  curl_.slist_free_all(headers_);
}

void Attempt::add_header(const std::string& line) {
  headers_ = curl_.slist_append(headers_, line.c_str());
}

void Attempt::set_limits(Seconds time_limit) const {
  const long milliseconds = std::max(std::lround(time_limit.count() * 1e3), 1L);
  set(Option::max_file_size, static_cast<std::int64_t>(request_.format.max_bytes));
  if (request_.upload || request_.is_pack()) {
    set(Option::connect_timeout_ms, milliseconds);
    set(Option::low_speed_limit, least_bytes_per_second);
    set(Option::low_speed_time, std::lround(std::ceil(time_limit.count())));
  } else {
    set(Option::timeout_ms, milliseconds);
  }
}

void Attempt::authorise(const Server& server) {
  const bool signs = server.is_s3() && !credentials_.user.empty();
  if (signs && set(Option::aws_sigv4, formatted("aws:amz:{}:s3", server.region).c_str()) != Result::ok) {
    // The secret would be sent as a password.
    cannot_sign_ = true;
    set(Option::protocols, 0L);
    return;
  }

  if (!credentials_.user.empty()) {
    set(Option::user_name, credentials_.user.c_str());
    set(Option::password, credentials_.password.c_str());
  }
  if (signs) {
    add_header("x-amz-content-sha256: " +
               to_hex(sha256(request_.upload ? *request_.upload : std::string_view(""))));
  }
  if (!credentials_.token.empty()) {
    add_header((server.is_s3() ? "x-amz-security-token: " : "Authorization: Bearer ") + credentials_.token);
  }
}

long Attempt::status() const {
  long status = 0;
  curl_.easy_getinfo(easy_, curl::Info::response_code, &status);
  return status;
}

bool Attempt::is_success() const {
  return status() / 100 == 2;
}

/// Returning less than `size` ends the transfer, so nonsense costs only its first bytes.
std::size_t Attempt::receive(const char* bytes, std::size_t /*one*/, std::size_t size, void* self) noexcept
    try {
  Attempt& it = *static_cast<Attempt*>(self);
  const bool is_wanted = it.is_success() && !it.request_.upload;
  const auto [magic, max_bytes] = is_wanted ? it.request_.format : Format{"", longest_error};

  it.body_.append(bytes, size);
  const bool starts_well = magic.starts_with(std::string_view(it.body_).substr(0, magic.size()));
  return starts_well && it.body_.size() <= max_bytes ? size : 0;
} catch (const std::exception&) {
  return 0;
}

Answer Attempt::finish(Result result) {
  using enum Answer::Kind;
  if (cannot_sign_) {
    return {refusal, "this libcurl cannot sign requests for S3. Install 7.87 or later"};
  }

  constexpr long least_final_status = 200;
  if (status() >= least_final_status && !is_success()) {
    Answer answer = judge_error(status(), body_, request_.upload != nullptr, credentials_);
    std::int64_t seconds = 0;
    curl_.easy_getinfo(easy_, curl::Info::retry_after, &seconds);
    answer.retry_after = Seconds(static_cast<double>(seconds));
    return answer;
  }

  const std::string reason = curl_.easy_strerror(result);
  switch (result) {
    case Result::ok:
      return {done, "", std::move(body_)};
    case Result::write_error:
    case Result::file_size_exceeded:
      return {nonsense, formatted("it is not in kiln's format, or has more than {}",
                                  size_text(request_.format.max_bytes))};
    case Result::peer_failed_verification:
    case Result::bad_ca_file:
      return {refusal, reason + ". Name a file with the certificate of its authority in KILN_REMOTE_CA"};
    case Result::unsupported_protocol:
    case Result::malformed_url:
      return {refusal, reason + ". Check KILN_REMOTE"};
    default:
      return {fault, reason};
  }
}

}  // namespace kiln::remote
