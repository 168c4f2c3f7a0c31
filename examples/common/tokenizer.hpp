// Turns text into tokens and back with Hugging Face's `tokenizers`, the library that defines tokenizer.json.
// It has no C interface, so its Python package runs in a child process, and each line between the two is
// JSON.
#pragma once

#include <array>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

#include <nlohmann/json.hpp>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace example {

class Tokenizer {
 public:
  Tokenizer(std::string python, const std::filesystem::path& file) : python_(std::move(python)), file_(file) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot talk to the tokenizer");
    }
    socket_ = ends[0];

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    std::array<std::string, 2> script = {"-c", server};
    const std::array<char*, 5> arguments = {python_.data(), script[0].data(), script[1].data(), file_.data()};
    const int error = posix_spawnp(&child_, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error != 0) {
      close(socket_);
      throw std::system_error(error, std::generic_category(), "cannot start " + python_);
    }
  }

  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;

  ~Tokenizer() {
    close(socket_);
    waitpid(child_, nullptr, 0);
  }

  /// Throws unless the text is UTF-8.
  [[nodiscard]] std::vector<int> encode(const std::string& text) const try {
    return ask(text);
  } catch (const nlohmann::json::type_error&) {
    throw std::runtime_error("the text is not UTF-8. Save it in that encoding");
  }

  /// Returns the text that these tokens add to those of earlier calls. It holds back half a character.
  [[nodiscard]] std::string decode(const std::vector<int>& tokens) const { return ask(tokens); }

 private:
  static constexpr const char* server = R"(
import json, sys, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1])
tokenizer.no_truncation()
tokenizer.no_padding()
stream = tokenizers.decoders.DecodeStream(skip_special_tokens=True)
for request in map(json.loads, sys.stdin.buffer):
    if isinstance(request, str):
        answer = tokenizer.encode(request).ids
    else:
        answer = "".join(stream.step(tokenizer, token) or "" for token in request)
    print(json.dumps(answer), flush=True)
)";

  [[nodiscard]] nlohmann::json ask(const nlohmann::json& request) const {
    const std::string line = request.dump() + '\n';
    bool is_running = send(socket_, line.data(), line.size(), MSG_NOSIGNAL) == std::ssize(line);

    std::string answer;
    std::array<char, 4096> part{};
    while (is_running && !answer.ends_with('\n')) {
      const ssize_t count = recv(socket_, part.data(), part.size(), 0);
      is_running = count > 0;
      answer.append(part.data(), is_running ? count : 0);
    }
    if (!is_running) {
      throw std::runtime_error("the tokenizer has stopped. It needs " + file_ + ", and `" + python_ +
                               " -m pip install 'tokenizers>=0.21'`");
    }
    return nlohmann::json::parse(answer);
  }

  std::string python_;
  std::string file_;
  int socket_ = -1;
  pid_t child_ = 0;
};

}  // namespace example
