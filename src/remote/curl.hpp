// The part of libcurl that kiln calls. It is declared here, so that building needs no libcurl, and a test
// holds it to the real header.
#pragma once

#include <cstdint>

namespace kiln::remote::curl {

struct Easy;
struct Multi;
struct List;

// NOLINTBEGIN(performance-enum-size): these are libcurl's types

enum class Option : int {
  low_speed_limit = 19,
  low_speed_time = 20,
  no_signal = 99,
  timeout_ms = 155,
  connect_timeout_ms = 156,
  protocols = 181,
  quick_exit = 322,
  write_data = 10001,
  url = 10002,
  post_fields = 10015,
  user_agent = 10018,
  http_header = 10023,
  custom_request = 10036,
  ca_info = 10065,
  ca_path = 10097,
  user_name = 10173,
  password = 10174,
  aws_sigv4 = 10305,
  write_function = 20011,
  socket_function = 20148,
  max_file_size = 30117,
  post_field_size = 30120,
};

enum class Info : int { response_code = 0x200002, retry_after = 0x600039 };

enum class Result : int {
  ok = 0,
  unsupported_protocol = 1,
  malformed_url = 3,
  write_error = 23,
  peer_failed_verification = 60,
  file_size_exceeded = 63,
  bad_ca_file = 77,
};

// NOLINTEND(performance-enum-size)

inline constexpr long http_and_https = 3;
inline constexpr long global_default = 3;

/// Says that a transfer has ended, which is the only kind of message.
struct Message {
  int kind;
  Easy* easy;
  union {
    void* unused;
    Result result;
  } data;
};

struct Functions {
  Easy* (*easy_init)() = nullptr;
  Result (*easy_setopt)(Easy*, Option, ...) = nullptr;
  Result (*easy_getinfo)(Easy*, Info, ...) = nullptr;
  void (*easy_cleanup)(Easy*) = nullptr;
  const char* (*easy_strerror)(Result) = nullptr;
  List* (*slist_append)(List*, const char*) = nullptr;
  void (*slist_free_all)(List*) = nullptr;
  Multi* (*multi_init)() = nullptr;
  int (*multi_add_handle)(Multi*, Easy*) = nullptr;
  int (*multi_remove_handle)(Multi*, Easy*) = nullptr;
  int (*multi_perform)(Multi*, int* running) = nullptr;
  int (*multi_poll)(Multi*, void* more, unsigned more_count, int timeout_ms, int* ready) = nullptr;
  int (*multi_wakeup)(Multi*) = nullptr;
  Message* (*multi_info_read)(Multi*, int* left) = nullptr;
  int (*multi_cleanup)(Multi*) = nullptr;
};

/// Loads and starts libcurl at the first call, or throws.
const Functions& functions();

}  // namespace kiln::remote::curl
