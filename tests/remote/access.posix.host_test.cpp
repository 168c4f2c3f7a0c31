// Settings, keys and credentials of a remote cache, and the life of its thread.
#include <sys/wait.h>

#include "core/bytes.hpp"
#include "remote/curl.hpp"
#include "remote/fleet_test.hpp"
#include "remote/sodium.hpp"
#include "runtime/settings.hpp"

#if __has_include(<curl/curl.h>)
#define CURL_DISABLE_DEPRECATION
#include <curl/curl.h>
#endif

namespace kiln::test {
namespace {

using RemoteAccessTest = FleetTest;

TEST_F(RemoteAccessTest, AddressesAreThoseOfAmazonOrOfTheEndpoint) {
  const auto base_of = [](const std::string& remote, const Environment& variables) {
    const ScopedEnvironment changed(variables);
    return remote::Server::at(remote).base_url;
  };
  EXPECT_EQ(base_of("HTTPS://cache.test:8443/a/b//", {}), "https://cache.test:8443/a/b");
  EXPECT_EQ(base_of("s3://bucket/a/", {{"AWS_ENDPOINT_URL", "http://store.test/"}}),
            "http://store.test/bucket/a");

  const Environment amazon = {{"AWS_ENDPOINT_URL", std::nullopt}, {"AWS_REGION", "eu-west-1"}};
  EXPECT_EQ(base_of("s3://bucket", amazon), "https://bucket.s3.eu-west-1.amazonaws.com");
  EXPECT_EQ(base_of("s3://my.bucket/a", amazon), "https://s3.eu-west-1.amazonaws.com/my.bucket/a");
}

TEST_F(RemoteAccessTest, ABadSettingIsRefusedByName) {
  const std::vector<std::pair<std::string, std::optional<Word>>> settings = {
      {"KILN_REMOTE", "cache.test/a"},    {"KILN_REMOTE", "file:///tmp"},
      {"KILN_REMOTE", "s3://"},           {"KILN_REMOTE", "s3://b/a b"},
      {"KILN_REMOTE_KEYS", std::nullopt}, {"KILN_REMOTE_WAIT", "soon"},
      {"KILN_REMOTE_WAIT", "-1s"},        {"KILN_REMOTE_TIMEOUT", "0"},
      {"KILN_REMOTE_TIMEOUT", "5 years"}};
  for (const auto& [name, value] : settings) {
    const ScopedEnvironment changed(variables({{name, value}}));
    EXPECT_TRUE(fails([] { Runtime(); }, ErrorCode::invalid_argument, {name}));
  }

  const ScopedEnvironment changed(
      variables({{"KILN_REMOTE_WAIT", " 250 MS\r"}, {"KILN_REMOTE_TIMEOUT", "1.5"}}));
  const remote::Settings read = detail::resolve_settings({}).remote;
  EXPECT_EQ(read.wait, Seconds(0.25));
  EXPECT_EQ(read.timeout, Seconds(1.5));
}

TEST_F(RemoteAccessTest, FilesOfKeysMayBeSavedByAnyEditor) {
  const auto as_windows_saves = [](const std::string& text) {
    std::string bytes = "\xff\xfe";
    for (const char c : replace_all(text, "\n", "\r\n")) {
      bytes += {c, '\0'};
    }
    return bytes;
  };
  const remote::Keyring keyring(
      {.keys = "keys",
       .keys_file =
           scratch.write("keys", as_windows_saves("# ours\n\n " + key.public_key().text() + " # CI\n")),
       .signing_key = scratch.write("saved.key", as_windows_saves(read(key_file)))});
  EXPECT_EQ(keyring.trusted.at(0).bytes, key.public_key().bytes);
  EXPECT_TRUE(keyring.is_own(key.public_key().bytes));

  const std::string marked = "\xEF\xBB\xBF" + key.public_key().text();
  EXPECT_EQ(remote::parse_public_keys(marked + marked + "\xC2\xA0").size(), 2);
  const fs::path quoted = scratch.write("quoted.key", formatted("# ours\n'{}'", trim(read(key_file))));
  EXPECT_EQ(remote::SecretKey::read(quoted, "").public_key().bytes, key.public_key().bytes);
}

TEST_F(RemoteAccessTest, ATokenIsSentAndIsReadAgainWhenItHasExpired) {
  push();
  RuntimeOptions machine = reader_without_nvrtc();
  machine.remote.token_file = scratch.write("token", "Bearer old\r\n");
  server.set_fault([&](const HttpRequest& request, HttpResponse& it) {
    if (request.headers.at("authorization") == "Bearer old") {
      scratch.write("token", "user:pass\n");
      it = {401};
    }
  });
  EXPECT_EQ(warm_on(machine).fetched(), kernel_count);
  EXPECT_EQ(server.take_requests().back().headers.at("authorization"),
            "Basic " + remote::to_base64("user:pass"));
  EXPECT_TRUE(mentions(all_warnings(), {"without encryption"}));
}

TEST_F(RemoteAccessTest, RequestsToS3AreSignedWithAllThatAmazonRequires) {
  scratch.write("credentials",
                "[default]\naws_access_key_id=wrong\n[ci]\r\nAWS_ACCESS_KEY_ID = id\r\n"
                "aws_secret_access_key = secret\n; a comment\naws_session_token = session\n");
  const ScopedEnvironment aws(
      {{"AWS_ENDPOINT_URL", server.url()}, {"AWS_PROFILE", "ci"}, {"AWS_REGION", "eu-west-1"}});
  url = "s3://bucket/prefix";
  ASSERT_EQ(warm_on(writer(), {.push = true}).pushed(), kernel_count);

  for (const HttpRequest& request : server.take_requests()) {
    EXPECT_TRUE(request.path.starts_with("/bucket/prefix/ac/"));
    EXPECT_EQ(request.headers.at("x-amz-content-sha256"), to_hex(remote::sha256(request.body)));
    EXPECT_EQ(request.headers.at("x-amz-security-token"), "session");
    EXPECT_TRUE(mentions(request.headers.at("authorization"),
                         {"AWS4-HMAC-SHA256 Credential=id/", "/eu-west-1/s3/aws4_request",
                          "x-amz-content-sha256;x-amz-date;x-amz-security-token"}));
  }
}

TEST_F(RemoteAccessTest, NoSecretIsPrintedOrStoredWhereverItIsPut) {
  const std::string planted = "PlantedSecret";
  const std::string secret_key(trim(read(key_file)));
  server.set_fault([&](const HttpRequest&, HttpResponse& it) { it = {400, "<Code>" + planted + "</Code>"}; });

  const std::vector<Environment> mistakes = {
      {{"KILN_REMOTE_TOKEN_FILE", scratch.write("token", planted)}},
      {{"KILN_REMOTE_TOKEN_FILE", scratch.write("lines", planted + "\nHost: b")}},
      {{"KILN_REMOTE_TOKEN_FILE", planted}},
      {{"KILN_REMOTE", "http://me:" + planted + "@127.0.0.1:1"}},
      {{"KILN_REMOTE", url + "?token=" + planted}},
      {{"KILN_REMOTE", "s3://b"},
       {"AWS_ENDPOINT_URL", server.url()},
       {"AWS_ACCESS_KEY_ID", "id"},
       {"AWS_SECRET_ACCESS_KEY", planted}},
      {{"KILN_REMOTE_KEYS", secret_key}},
      {{"KILN_REMOTE_KEYS", key_file}},
      {{"KILN_REMOTE_SIGNING_KEY", secret_key}},
  };
  for (Environment mistake : mistakes) {
    mistake.insert({{"KILN_LOG", "debug"},
                    {"KILN_CACHE_DIR", cache},
                    {"KILN_RECORD", cache / "app.json"},
                    {"KILN_REMOTE_SIGNING_KEY", key_file}});
    const Outcome pushed = kiln_warm({"--push", "--json"}, mistake);
    EXPECT_NE(pushed.status, 0);
    const Outcome doctor = kiln({"doctor"}, mistake);
    std::string all = pushed.out + pushed.err + doctor.out + doctor.err + run(launcher(1, mistake)).err;
    for (const auto& [path, bytes] : files_in(cache)) {
      all += bytes;
    }
    EXPECT_FALSE(contains(all, planted) || contains(all, secret_key.substr(3, 20))) << pushed.err;
    fs::remove_all(cache);
  }
}

TEST_F(RemoteAccessTest, WithoutEitherLibraryALaunchWarnsAndCompiles) {
  for (const Words& files :
       {Words{"libcurl.so.4", "libcurl-gnutls.so.4"}, Words{"libsodium.so.23", "libsodium.so.26"}}) {
    const Scratch broken;
    for (const std::string& file : files) {
      broken.write(file, "");
    }
    Command command = launcher(2);
    command.environment["LD_LIBRARY_PATH"] = broken.path().string() + ':' + built("stand_in").string();
    const Outcome outcome = run(command);
    EXPECT_TRUE(mentions(outcome.out, {"compiles: 2"}));
    EXPECT_TRUE(mentions(outcome.err, {"cannot be loaded", "apt install"}));
  }
}

TEST_F(RemoteAccessTest, AProcessExitsAtOnceDuringATransfer) {
  for (const auto manner : {HttpResponse::Manner::drip, HttpResponse::Manner::endless}) {
    server.set_fault([manner](const HttpRequest&, HttpResponse& it) {
      it = {.body = "kiln-object-1\n", .manner = manner};
    });
    for (int trial = 0; trial < 15; ++trial) {
      const auto start = std::chrono::steady_clock::now();
      const Outcome outcome = run(
          launcher(1, {{"KILN_REMOTE_WAIT", formatted("{}ms", trial)}, {"KILN_REMOTE_TIMEOUT", "10min"}}));
      EXPECT_EQ(outcome.status, 0) << outcome.err;
      EXPECT_LT(std::chrono::steady_clock::now() - start, Seconds(20));
    }
  }
}

TEST_F(RemoteAccessTest, AForkedChildFetchesWithAThreadOfItsOwn) {
  push();
  Runtime own(reader_without_nvrtc());
  const Program program = own.program(Source::file(source_file));
  ASSERT_EQ(warm(program, {kernels[0]}, {.arch = "9.0"}).fetched(), 1);

  // A fork at the very moment when kiln's thread is within libcurl leaves the child only errors.
  const auto child_fetches = [&] {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      try {
        _exit(warm(program, {kernels[1]}, {.arch = "9.0"}).complete() ? 0 : 1);
      } catch (const Error&) {
        _exit(1);
      }
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFEXITED(status));
    return status == 0;
  };
  EXPECT_TRUE(eventually(child_fetches));
  EXPECT_EQ(warm(program, {kernels[2]}, {.arch = "9.0"}).fetched(), 1);
}

TEST(Curl, IsDeclaredAsInItsHeader) {
#if LIBCURL_VERSION_NUM >= 0x075700
  using namespace remote::curl;
  const auto expect_same = [](auto ours, auto theirs) {
    EXPECT_EQ(static_cast<long>(ours), static_cast<long>(theirs));
  };
  expect_same(Option::low_speed_limit, CURLOPT_LOW_SPEED_LIMIT);
  expect_same(Option::low_speed_time, CURLOPT_LOW_SPEED_TIME);
  expect_same(Option::no_signal, CURLOPT_NOSIGNAL);
  expect_same(Option::timeout_ms, CURLOPT_TIMEOUT_MS);
  expect_same(Option::connect_timeout_ms, CURLOPT_CONNECTTIMEOUT_MS);
  expect_same(Option::write_data, CURLOPT_WRITEDATA);
  expect_same(Option::url, CURLOPT_URL);
  expect_same(Option::post_fields, CURLOPT_POSTFIELDS);
  expect_same(Option::user_agent, CURLOPT_USERAGENT);
  expect_same(Option::http_header, CURLOPT_HTTPHEADER);
  expect_same(Option::custom_request, CURLOPT_CUSTOMREQUEST);
  expect_same(Option::ca_info, CURLOPT_CAINFO);
  expect_same(Option::ca_path, CURLOPT_CAPATH);
  expect_same(Option::user_name, CURLOPT_USERNAME);
  expect_same(Option::password, CURLOPT_PASSWORD);
  expect_same(Option::aws_sigv4, CURLOPT_AWS_SIGV4);
  expect_same(Option::write_function, CURLOPT_WRITEFUNCTION);
  expect_same(Option::socket_function, CURLOPT_SOCKOPTFUNCTION);
  expect_same(Option::max_file_size, CURLOPT_MAXFILESIZE_LARGE);
  expect_same(Option::post_field_size, CURLOPT_POSTFIELDSIZE_LARGE);
  expect_same(Option::protocols, CURLOPT_PROTOCOLS);
  expect_same(Option::quick_exit, CURLOPT_QUICK_EXIT);
  expect_same(Info::response_code, CURLINFO_RESPONSE_CODE);
  expect_same(Info::retry_after, CURLINFO_RETRY_AFTER);
  expect_same(Result::unsupported_protocol, CURLE_UNSUPPORTED_PROTOCOL);
  expect_same(Result::malformed_url, CURLE_URL_MALFORMAT);
  expect_same(Result::write_error, CURLE_WRITE_ERROR);
  expect_same(Result::peer_failed_verification, CURLE_PEER_FAILED_VERIFICATION);
  expect_same(Result::file_size_exceeded, CURLE_FILESIZE_EXCEEDED);
  expect_same(Result::bad_ca_file, CURLE_SSL_CACERT_BADFILE);
  expect_same(http_and_https, CURLPROTO_HTTP | CURLPROTO_HTTPS);
  expect_same(global_default, CURL_GLOBAL_DEFAULT);
  expect_same(offsetof(Message, easy), offsetof(CURLMsg, easy_handle));
  expect_same(offsetof(Message, data), offsetof(CURLMsg, data));
#else
  GTEST_SKIP() << "needs the header of libcurl 7.87 or later";
#endif
}

}  // namespace
}  // namespace kiln::test
