#include "remote/curl.hpp"

#include "core/fail.hpp"
#include "core/lazy.hpp"
#include "platform/exit.hpp"
#include "platform/system.hpp"
#include "remote/library.hpp"

namespace kiln::remote::curl {
namespace {

Functions load_curl() {
  const Library library =
      platform::is_windows
          ? Library("libcurl", {"libcurl-x64.dll", "libcurl-4.dll", "libcurl.dll"}, "libcurl4")
          : Library("libcurl", {"libcurl.so.4", "libcurl-gnutls.so.4"}, "libcurl4");
  Functions it;
  library.resolve(it.easy_init, "curl_easy_init");
  library.resolve(it.easy_setopt, "curl_easy_setopt");
  library.resolve(it.easy_getinfo, "curl_easy_getinfo");
  library.resolve(it.easy_cleanup, "curl_easy_cleanup");
  library.resolve(it.easy_strerror, "curl_easy_strerror");
  library.resolve(it.slist_append, "curl_slist_append");
  library.resolve(it.slist_free_all, "curl_slist_free_all");
  library.resolve(it.multi_init, "curl_multi_init");
  library.resolve(it.multi_add_handle, "curl_multi_add_handle");
  library.resolve(it.multi_remove_handle, "curl_multi_remove_handle");
  library.resolve(it.multi_perform, "curl_multi_perform");
  library.resolve(it.multi_poll, "curl_multi_poll");
  library.resolve(it.multi_wakeup, "curl_multi_wakeup");
  library.resolve(it.multi_info_read, "curl_multi_info_read");
  library.resolve(it.multi_cleanup, "curl_multi_cleanup");

  Result (*initialise)(long flags) = nullptr;
  library.resolve(initialise, "curl_global_init");
  if (const Result result = initialise(global_default); result != Result::ok) {
    fail(ErrorCode::no_library, "libcurl could not be initialised: {}", it.easy_strerror(result));
  }

  // OpenSSL has just registered an exit handler, which must not run during a transfer.
  platform::watch_exit();
  return it;
}

}  // namespace

const Functions& functions() {
  // Before 7.84, two threads must not start libcurl at once.
  return made_once([] { return new Lazy<Functions>; })->get(load_curl);
}

}  // namespace kiln::remote::curl
