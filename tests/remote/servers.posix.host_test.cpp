// The remote cache on real servers, which scripts/test-fleet installs and names in KILN_TEST_NGINX and
// KILN_TEST_WEED.
#include <csignal>
#include <cstdlib>

#include "remote/fleet_test.hpp"

namespace kiln::test {
namespace {

int free_port() {
  const auto [listener, port] = listen_on_loopback();
  close(listener);
  return port;
}

class ServerTest : public FleetTest {
 protected:
  /// Says whether a process that may compile launches every kernel, and waits for the server no longer than
  /// it may.
  testing::AssertionResult does_no_harm(Environment more, std::initializer_list<std::string_view> warning) {
    more["KILN_REMOTE_WAIT"] = std::nullopt;
    const Outcome outcome = run(launcher(kernel_count, more));
    const std::string_view waited = trim(std::string_view(outcome.out).substr(outcome.out.rfind(':') + 1));
    if (outcome.status != 0 || parse_real(waited).value_or(1) > 0.6) {
      return testing::AssertionFailure() << outcome.out << outcome.err;
    }
    return mentions(outcome.err, warning);
  }

  /// Says whether a machine without NVRTC can both warm and launch from the server.
  testing::AssertionResult serves(Environment more) {
    more["KILN_NVRTC"] = "none";
    const Outcome warmed = kiln_warm({}, more);
    const Outcome launched = run(launcher(kernel_count, more));
    return mentions(warmed.out + warmed.err + launched.out + launched.err, {"6 fetched", "compiles: 0"});
  }

  std::unique_ptr<Process> process;
};

class NginxTest : public ServerTest {
 protected:
  void SetUp() override {
    if (std::getenv("KILN_TEST_NGINX") == nullptr) {
      GTEST_SKIP() << "needs KILN_TEST_NGINX, which scripts/test-fleet sets";
    }
    const Outcome made =
        run({{"openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-addext",
              "subjectAltName=IP:127.0.0.1", "-keyout", "tls.key", "-out", "tls.pem"},
             {},
             scratch.path()});
    ASSERT_EQ(made.status, 0) << made.err;
    scratch.write("users", "ci:{PLAIN}password\n");

    // The locations after the first serve the same files, each with a fault.
    const fs::path configuration = scratch.write("nginx.conf", formatted(R"(
      daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
      http {{
        access_log off; client_body_temp_path body; proxy_temp_path body; fastcgi_temp_path body;
        uwsgi_temp_path body; scgi_temp_path body; limit_req_zone $server_port zone=all:1m rate=1r/m;
        server {{
          listen 127.0.0.1:{}; listen 127.0.0.1:{} ssl; ssl_certificate tls.pem; ssl_certificate_key tls.key;
          root data; create_full_put_path on; client_max_body_size 512m;
          location /kiln/ {{ dav_methods PUT; limit_except GET {{ auth_basic kiln; auth_basic_user_file users; }} }}
          location /read-only/ {{ alias data/kiln/; }}
          location /small/ {{ dav_methods PUT; client_max_body_size 1k; }}
          location /slow/ {{ alias data/kiln/; limit_rate 100; }}
          location /throttled/ {{ alias data/kiln/; limit_req zone=all; limit_req_status 429; }}
          location /failing/ {{ return 503; }}
          location /portal/ {{ return 200 "<html>Sign in</html>"; }}
          location /moved/ {{ return 302 {}/; }}
        }}
      }})",
                                                                         port, tls_port, server.url()));
    process = std::make_unique<Process>(
        Command{{std::getenv("KILN_TEST_NGINX"), "-p", scratch.path(), "-c", configuration}});

    url = at("kiln");
    pusher = {{"KILN_REMOTE_SIGNING_KEY", key_file},
              {"KILN_REMOTE_TOKEN_FILE", scratch.write("token", "ci:password\n")}};
    ASSERT_TRUE(eventually([&] { return fs::exists(scratch / "nginx.pid"); })) << process->so_far().err;
    ASSERT_TRUE(mentions(kiln_warm({"--push"}, pusher).out, {"6 pushed"})) << process->so_far().err;
  }

  [[nodiscard]] std::string at(std::string_view path) const {
    return formatted("http://127.0.0.1:{}/{}", port, path);
  }

  int port = free_port();
  int tls_port = free_port();
  Environment pusher;
};

TEST_F(NginxTest, ServesOverHttpAndOverHttpsWithATrustedCertificate) {
  EXPECT_TRUE(serves({}));
  url = formatted("https://127.0.0.1:{}/kiln", tls_port);
  EXPECT_TRUE(serves({{"KILN_REMOTE_CA", scratch / "tls.pem"}}));
  EXPECT_TRUE(mentions(run(launcher(1)).err, {"KILN_REMOTE_CA"}));
}

TEST_F(NginxTest, APushThatIsRefusedNamesTheCause) {
  EXPECT_TRUE(mentions(kiln_warm({"--push"}, {{"KILN_REMOTE_SIGNING_KEY", key_file}}).err,
                       {"401", "KILN_REMOTE_TOKEN_FILE"}));
  url = at("read-only");
  EXPECT_TRUE(mentions(kiln_warm({"--push"}, pusher).err, {"405", "PUT"}));
  url = at("small");
  EXPECT_TRUE(mentions(kiln_warm({"--push"}, pusher).err, {"413", "limit"}));
}

TEST_F(NginxTest, NoFaultHarmsALaunch) {
  EXPECT_TRUE(does_no_harm({{"KILN_REMOTE", at("slow")}}, {"did not answer"}));
  EXPECT_TRUE(does_no_harm({{"KILN_REMOTE", at("throttled")}}, {"the remote cache"}));
  EXPECT_TRUE(does_no_harm({{"KILN_REMOTE", at("failing")}}, {"the remote cache"}));
  EXPECT_TRUE(does_no_harm({{"KILN_REMOTE", at("portal")}}, {"not in kiln's format"}));
  EXPECT_TRUE(does_no_harm({{"KILN_REMOTE", at("moved")}}, {"redirect"}));
  EXPECT_TRUE(server.take_requests().empty());

  for (const auto& [path, bytes] : files_in(scratch / "data")) {
    scratch.write(fs::path("data") / path, replace_all(bytes, "k.cu", "j.cu"));
  }
  EXPECT_TRUE(does_no_harm({}, {"altered"}));
  kill(process->id(), SIGSTOP);
  EXPECT_TRUE(does_no_harm({}, {"did not answer"}));
  process.reset();
  EXPECT_TRUE(does_no_harm({}, {"the remote cache"}));
}

class SeaweedTest : public ServerTest {
 protected:
  void SetUp() override {
    if (std::getenv("KILN_TEST_WEED") == nullptr) {
      GTEST_SKIP() << "needs KILN_TEST_WEED, which scripts/test-fleet sets";
    }
    const fs::path identities = scratch.write("s3.json", R"({"identities": [
      {"name": "ci", "credentials": [{"accessKey": "ci", "secretKey": "ci-secret"}], "actions": ["Admin", "Read", "Write"]},
      {"name": "fleet", "credentials": [{"accessKey": "fleet", "secretKey": "fleet-secret"}], "actions": ["Read"]}]})");
    Words arguments = {std::getenv("KILN_TEST_WEED"),
                       "server",
                       "-dir=.",
                       "-ip=127.0.0.1",
                       "-ip.bind=127.0.0.1",
                       "-master.telemetry=false",
                       "-master.volumeSizeLimitMB=16",
                       "-volume.max=32",
                       "-volume.minFreeSpace=0",
                       "-s3",
                       "-s3.port.iceberg=0",
                       "-s3.config=" + identities.string(),
                       formatted("-s3.port={}", port)};
    for (const char* const option : {"master.port", "master.port.grpc", "volume.port", "volume.port.grpc",
                                     "filer.port", "filer.port.grpc", "s3.port.grpc"}) {
      arguments.emplace_back(formatted("-{}={}", option, free_port()));
    }
    process = std::make_unique<Process>(Command{arguments, {}, scratch.path()});

    url = "s3://kernels/kiln";
    const Command create{{"curl", "--fail", "--max-time", "10", "-X", "PUT", "--aws-sigv4",
                          "aws:amz:us-east-1:s3", "--user", "ci:ci-secret",
                          formatted("http://127.0.0.1:{}/kernels", port)}};
    ASSERT_TRUE(eventually([&] { return run(create).status == 0; })) << process->so_far().err;
  }

  Environment as(const std::string& user, Environment more = {}) {
    more.insert({{"AWS_ENDPOINT_URL", formatted("http://127.0.0.1:{}", port)},
                 {"AWS_ACCESS_KEY_ID", user},
                 {"AWS_SECRET_ACCESS_KEY", user + "-secret"},
                 {"KILN_REMOTE_SIGNING_KEY", key_file}});
    return more;
  }

  int port = free_port();
};

// The server is slow to start, so this is one test.
TEST_F(SeaweedTest, ServesAsS3AndNoFaultOfItHarmsALaunch) {
  const Outcome pushed = kiln_warm({"--push"}, as("ci"));
  ASSERT_TRUE(mentions(pushed.out, {"6 pushed"})) << pushed.err;
  EXPECT_TRUE(serves(as("fleet")));
  EXPECT_EQ(kiln_warm({"--check", "--remote"}, as("fleet")).status, 0);
  EXPECT_TRUE(mentions(kiln_warm({"--push"}, as("fleet")).err, {"403 AccessDenied"}));

  EXPECT_TRUE(does_no_harm(as("fleet", {{"AWS_SECRET_ACCESS_KEY", "wrong"}}), {"SignatureDoesNotMatch"}));
  EXPECT_TRUE(does_no_harm(as("nobody"), {"InvalidAccessKeyId"}));
  EXPECT_TRUE(does_no_harm(as("fleet", {{"KILN_REMOTE", "s3://absent"}}), {"NoSuchBucket"}));
  kill(process->id(), SIGSTOP);
  EXPECT_TRUE(does_no_harm(as("fleet"), {"did not answer"}));
}

}  // namespace
}  // namespace kiln::test
