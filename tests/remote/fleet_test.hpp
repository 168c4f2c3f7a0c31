#pragma once

#include <chrono>

#include "remote/keys.hpp"
#include "remote/mock_server.hpp"
#include "support/fixture.hpp"
#include "support/process.hpp"

namespace kiln::test {

/// For machines that share a remote cache. Each has a cache directory of its own, and trusts the key "ci".
class FleetTest : public RuntimeTest {
 protected:
  using Seconds = std::chrono::duration<double>;

  FleetTest() {
    key.write(key_file);
    for (int i = 0; i < kernel_count; ++i) {
      kernels.push_back(formatted("k<{}>", i));
    }
    manifest_file = scratch.write(
        "app.json",
        formatted(R"({{"programs": [{{"source": "k.cu", "kernels": ["{}"]}}]}})", join(kernels, R"(", ")")));
  }

  /// The wait is long, so that a busy machine does not compile.
  RuntimeOptions reader() {
    RuntimeOptions it = options();
    it.cache_dir = scratch / formatted("machine{}", machines_++);
    it.remote = {.url = url, .keys = key.public_key().text(), .wait = Seconds(60)};
    return it;
  }

  RuntimeOptions reader_without_nvrtc() {
    RuntimeOptions it = reader();
    it.nvrtc = "none";
    return it;
  }

  RuntimeOptions writer() {
    RuntimeOptions it = reader();
    it.remote.signing_key = key_file;
    return it;
  }

  [[nodiscard]] WarmReport warm_on(const RuntimeOptions& machine, WarmOptions how = {}) const {
    Runtime own(machine);
    how.arch = how.arch == "native" ? "9.0" : how.arch;
    return warm(own, Manifest::file(manifest_file), how);
  }

  void push() {
    const WarmReport report = warm_on(writer(), {.push = true});
    ASSERT_EQ(report.pushed(), kernel_count) << report.results.at(0).error;
    server.take_requests();
  }

  /// Returns the variables of a machine, for a process of its own.
  Environment variables(Environment more = {}) {
    more.insert({{"KILN_CACHE_DIR", scratch / formatted("machine{}", machines_++)},
                 {"KILN_REMOTE", url},
                 {"KILN_REMOTE_KEYS", key.public_key().text()},
                 {"KILN_REMOTE_WAIT", "60s"}});
    return more;
  }

  /// Runs the kiln command.
  Outcome kiln(Words arguments, const Environment& more = {}) {
    arguments.insert(arguments.begin(), built_program("kiln"));
    return run({arguments, variables(more), scratch.path()});
  }

  Outcome kiln_warm(const Words& flags = {}, const Environment& more = {}) {
    Words arguments = {"warm", manifest_file, "--arch", "9.0"};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    return kiln(arguments, more);
  }

  /// Returns the command of a process that launches the first `count` kernels on the stand-in driver.
  Command launcher(int count, const Environment& more = {}) {
    Words arguments = {built_program("kiln_launcher"), source_file};
    arguments.insert(arguments.end(), kernels.begin(), kernels.begin() + count);
    return {arguments, with_stand_in("90", variables(more))};
  }

  [[nodiscard]] std::string all_warnings() const { return join(warnings, "\n"); }

  static constexpr int kernel_count = 6;

  // No test may reach past loopback, through a proxy or with the credentials of whoever runs it.
  ScopedEnvironment isolation{{{"no_proxy", "*"},
                               {"AWS_ENDPOINT_URL", "http://127.0.0.1:1"},
                               {"AWS_ENDPOINT_URL_S3", std::nullopt},
                               {"AWS_ACCESS_KEY_ID", std::nullopt},
                               {"AWS_SECRET_ACCESS_KEY", std::nullopt},
                               {"AWS_SESSION_TOKEN", std::nullopt},
                               {"AWS_PROFILE", std::nullopt},
                               {"AWS_REGION", "us-east-1"},
                               {"AWS_SHARED_CREDENTIALS_FILE", scratch / "credentials"}}};
  MockServer server;
  std::string url = server.url() + "/fleet";
  remote::SecretKey key = remote::SecretKey::generate("ci");
  fs::path key_file = scratch / "ci.key";
  fs::path source_file =
      scratch.write("k.cu", "__device__ int out;\ntemplate <int N> __global__ void k() { out = N; }");
  fs::path manifest_file;
  std::vector<std::string> kernels;

 private:
  int machines_ = 0;
};

}  // namespace kiln::test
