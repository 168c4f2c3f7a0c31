// What a server's response means to kiln.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "remote/settings.hpp"

namespace kiln::remote {

struct Answer {
  enum class Kind : std::uint8_t {
    done,      ///< a download has its `body`, or an upload has arrived
    absent,    ///< the server has no such object
    nonsense,  ///< the server sent something that is too large, or is not of the format
    fault,     ///< the server could not be reached or was busy, so it may help to try again
    expired,   ///< the credentials were refused, and may have been renewed since they were read
    refusal,   ///< nothing will change until a person mends a setting or the server
  };

  Kind kind;
  std::string problem = {};  ///< says what went wrong and what to do, and is safe to print
  std::string body = {};
  Seconds retry_after = {};  ///< the least wait that the server asks for
  Seconds elapsed = {};      ///< over all attempts

  [[nodiscard]] bool is_failure() const { return kind >= Kind::fault; }
};

/// Judges a response whose `status` is not a success. Of its `body`, only S3's code for the error is shown.
Answer judge_error(long status, std::string_view body, bool is_upload, const Credentials& credentials);

}  // namespace kiln::remote
