#pragma once

#include <string>

#include "remote/answer.hpp"
#include "remote/curl.hpp"
#include "remote/request.hpp"

namespace kiln::remote {

/// One HTTP request, from its start in `multi` until it is destroyed. Only the thread of the transfers may
/// use it.
class Attempt {
 public:
  /// A download of an object may take `time_limit`. A pack or an upload may go that long without progress.
  Attempt(curl::Multi* multi, const Server& server, Credentials credentials, Request request,
          Seconds time_limit);
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt();

  [[nodiscard]] curl::Easy* handle() const { return easy_; }

  /// Takes libcurl's `result` for the ended request.
  Answer finish(curl::Result result);

 private:
  template <class Value>
  curl::Result set(curl::Option option, Value value) const {  // NOLINT(modernize-use-nodiscard)
    return curl_.easy_setopt(easy_, option, value);
  }

  void add_header(const std::string& line);
  void set_limits(Seconds time_limit) const;
  void authorise(const Server& server);
  [[nodiscard]] long status() const;
  [[nodiscard]] bool is_success() const;
  static std::size_t receive(const char* bytes, std::size_t one, std::size_t size, void* self) noexcept;

  const curl::Functions& curl_ = curl::functions();
  curl::Multi* multi_;
  curl::Easy* easy_;
  curl::List* headers_ = nullptr;
  Credentials credentials_;
  Request request_;
  std::string body_;
  bool cannot_sign_ = false;
};

}  // namespace kiln::remote
