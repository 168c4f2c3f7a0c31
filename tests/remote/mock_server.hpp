// An HTTP server on loopback that stores what is put, and misbehaves as a test tells it to. It needs POSIX.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/format.hpp"
#include "core/text.hpp"

namespace kiln::test {

/// Returns a socket that listens on a free port of loopback, and that port.
inline std::pair<int, int> listen_on_loopback() {
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof address;
  if (listener < 0 || bind(listener, reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      listen(listener, SOMAXCONN) != 0 ||
      getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    throw std::runtime_error("cannot listen on loopback");
  }
  return {listener, ntohs(address.sin_port)};
}

struct HttpRequest {
  std::string method;
  std::string path;
  std::map<std::string, std::string> headers = {};  ///< by their names in lower case
  std::string body = {};
};

struct HttpResponse {
  enum class Manner { whole, cut, drip, endless, hang_up };

  int status = 200;
  std::string body = {};
  std::string headers = {};  ///< whole lines
  std::chrono::milliseconds delay = {};
  Manner manner = Manner::whole;
};

class MockServer {
 public:
  /// This is given each request with the answer of a sound server, which it may change.
  using Fault = std::function<void(const HttpRequest&, HttpResponse&)>;
  using Objects = std::map<std::string, std::string>;

  MockServer() {
    std::tie(listener_, port_) = listen_on_loopback();
    acceptor_ = std::thread([this] {
      while (is_readable(listener_)) {
        const int connection = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
        connections_.emplace_back([this, connection] {
          while (serve(connection)) {
          }
          close(connection);
        });
      }
    });
  }

  MockServer(const MockServer&) = delete;
  MockServer& operator=(const MockServer&) = delete;

  ~MockServer() {
    is_stopping_ = true;
    acceptor_.join();
    for (std::thread& connection : connections_) {
      connection.join();
    }
    close(listener_);
  }

  [[nodiscard]] std::string url() const { return formatted("http://127.0.0.1:{}", port_); }

  void set_fault(Fault fault) {
    const std::scoped_lock lock(mutex_);
    fault_ = std::move(fault);
  }

  /// Returns the requests since the last call.
  std::vector<HttpRequest> take_requests() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(requests_, {});
  }

  Objects objects() {
    const std::scoped_lock lock(mutex_);
    return objects_;
  }

  void set_objects(Objects objects) {
    const std::scoped_lock lock(mutex_);
    objects_ = std::move(objects);
  }

 private:
  [[nodiscard]] bool is_readable(int descriptor) const {
    pollfd wanted{descriptor, POLLIN, 0};
    while (!is_stopping_ && poll(&wanted, 1, 5) <= 0) {
    }
    return !is_stopping_;
  }

  bool receive(int connection, std::string& bytes) const {
    std::string part(1 << 16, '\0');
    const ssize_t size = is_readable(connection) ? recv(connection, part.data(), part.size(), 0) : 0;
    bytes.append(part, 0, std::max<ssize_t>(size, 0));
    return size > 0;
  }

  [[nodiscard]] bool send_all(int connection, std::string_view bytes) const {
    return !is_stopping_ && send(connection, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
  }

  void sleep_for(std::chrono::milliseconds time) const {
    for (const auto end = std::chrono::steady_clock::now() + time;
         !is_stopping_ && std::chrono::steady_clock::now() < end;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  [[nodiscard]] std::optional<HttpRequest> read_request(int connection) const {
    std::string bytes;
    while (!contains(bytes, "\r\n\r\n")) {
      if (!receive(connection, bytes)) {
        return std::nullopt;
      }
    }

    const std::size_t end = bytes.find("\r\n\r\n");
    const std::vector<std::string_view> lines = split(std::string_view(bytes).substr(0, end), "\r\n");
    const std::vector<std::string_view> words = split(lines.at(0), " ");
    HttpRequest request{std::string(words.at(0)), std::string(words.at(1)), {}, bytes.substr(end + 4)};
    for (const std::string_view line : std::span(lines).subspan(1)) {
      request.headers[to_lower(line.substr(0, line.find(':')))] = trim(line.substr(line.find(':') + 1));
    }

    bool is_open =
        !request.headers.contains("expect") || send_all(connection, "HTTP/1.1 100 Continue\r\n\r\n");
    const auto length =
        request.method == "PUT" ? parse_integer(request.headers["content-length"]).value_or(0) : 0;
    while (is_open && std::ssize(request.body) < length) {
      is_open = receive(connection, request.body);
    }
    return is_open ? std::optional(request) : std::nullopt;
  }

  HttpResponse respond_to(const HttpRequest& request) {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
    HttpResponse response;
    if (request.method == "GET") {
      response =
          objects_.contains(request.path) ? HttpResponse{200, objects_[request.path]} : HttpResponse{404};
    }
    if (fault_) {
      fault_(request, response);
    }
    if (request.method == "PUT" && response.status == 200) {
      objects_[request.path] = request.body;
    }
    return response;
  }

  /// Answers one request, and returns whether the connection stays open.
  bool serve(int connection) {
    const std::optional<HttpRequest> request = read_request(connection);
    if (!request) {
      return false;
    }

    using enum HttpResponse::Manner;
    const HttpResponse it = respond_to(*request);
    sleep_for(it.delay);
    const std::size_t length = it.manner == drip ? 1 << 20 : it.body.size();
    const std::string head =
        formatted("HTTP/1.1 {} Mock\r\n{}{}\r\n", it.status, it.headers,
                  it.manner == endless ? "" : formatted("Content-Length: {}\r\n", length));
    if (it.manner == hang_up ||
        !send_all(connection, head + it.body.substr(0, it.body.size() / (it.manner == cut ? 2 : 1)))) {
      return false;
    }

    const std::string more(it.manner == drip ? 1 : 1 << 16, 'x');
    while ((it.manner == drip || it.manner == endless) && send_all(connection, more)) {
      sleep_for(std::chrono::milliseconds(it.manner == drip ? 20 : 0));
    }
    return it.manner == whole;
  }

  int listener_ = -1;
  int port_ = 0;
  std::atomic<bool> is_stopping_ = false;
  std::thread acceptor_;
  std::list<std::thread> connections_;

  std::mutex mutex_;
  Fault fault_;
  Objects objects_;
  std::vector<HttpRequest> requests_;
};

}  // namespace kiln::test
