// Launches beside a remote cache that is sound, broken or hostile.
#include <future>
#include <random>

#include <kiln/kiln.h>

#include "jit/binary_record.hpp"
#include "remote/fleet_test.hpp"
#include "remote/object.hpp"
#include "remote/wait_budget.hpp"

namespace kiln::test {
namespace {

using namespace std::chrono_literals;
using Manner = HttpResponse::Manner;

class RemoteFaultTest : public FleetTest {
 protected:
  RuntimeCounters launch_on(const RuntimeOptions& machine, int count = kernel_count) {
    Runtime own(machine);
    const Program program = own.program(Source::file(source_file));
    for (int i = 0; i < count; ++i) {
      program.kernel<void()>(kernels.at(i)).launch({});
    }
    return own.counters();
  }

  /// Has the default wait.
  RuntimeOptions usual_reader() {
    RuntimeOptions it = reader();
    it.remote.wait.reset();
    return it;
  }

  /// Returns one of the server's objects for a kernel.
  std::string object_of(const std::string& kernel) {
    for (const auto& [path, bytes] : server.objects()) {
      if (bytes.starts_with(remote::object_format.magic) && contains(bytes, kernel)) {
        return bytes;
      }
    }
    return "";
  }

  void answer_with(const HttpResponse& response) {
    server.set_fault([response](const HttpRequest&, HttpResponse& it) { it = response; });
  }
};

TEST_F(RemoteFaultTest, LaunchesAndPreloadsOfAMachineWithoutNvrtcRunFromTheRemote) {
  push();
  const RuntimeOptions machine = reader_without_nvrtc();
  EXPECT_EQ(launch_on(machine).remote_hits, kernel_count);
  EXPECT_EQ(launch_on(machine).disk_hits, kernel_count);

  RuntimeOptions without_cache = reader_without_nvrtc();
  without_cache.cache_max_size = 0;
  EXPECT_EQ(launch_on(without_cache).remote_hits, kernel_count);

  Runtime service(reader_without_nvrtc());
  preload(service, Manifest::file(manifest_file)).wait();
  EXPECT_EQ(service.counters().remote_hits, kernel_count);
  EXPECT_EQ(all_warnings(), "");
}

TEST_F(RemoteFaultTest, TheCInterfacePushesAndFetches) {
  const auto warm_through_c = [&](const char* nvrtc, std::int32_t pushes) {
    const std::string directory = reader().cache_dir.value_or("");
    kiln_runtime_options given{};
    given.struct_size = sizeof given;
    given.cache_dir = directory.c_str();
    given.nvrtc = nvrtc;
    given.remote = url.c_str();
    given.remote_signing_key = key_file.c_str();

    kiln_runtime* own = nullptr;
    kiln_manifest* manifest = nullptr;
    const kiln_warm_options how{sizeof how, "9.0", nullptr, 0, 0, nullptr, nullptr, pushes, 0};
    kiln_warm_report report{sizeof report, 0, 0, 0, 0, 0, 0};
    EXPECT_EQ(kiln_runtime_create(&given, &own), nullptr);
    EXPECT_EQ(kiln_manifest_create({manifest_file.c_str(), nullptr}, &manifest), nullptr);
    EXPECT_EQ(::kiln_warm(own, manifest, &how, &report), nullptr);
    kiln_manifest_destroy(manifest);
    kiln_runtime_destroy(own);
    return report;
  };
  EXPECT_EQ(warm_through_c(nullptr, 1).pushed, kernel_count);
  EXPECT_EQ(warm_through_c("none", 0).fetched, kernel_count);
}

TEST_F(RemoteFaultTest, NoServerFailsALaunchOrCostsMoreThanTheWait) {
  const std::string magic(remote::object_format.magic);
  const std::map<std::string, HttpResponse> faults = {
      {"stalls", {.delay = 1min}},
      {"misses slowly", {.status = 404, .delay = 200ms}},
      {"drips", {.body = magic, .manner = Manner::drip}},
      {"hangs up", {.manner = Manner::hang_up}},
      {"throttles", {.status = 503, .body = "<Code>SlowDown</Code>", .headers = "Retry-After: 2\r\n"}},
      {"fails", {.status = 500}},
      {"sends a page", {.body = "<html>Sign in</html>"}},
      {"never ends", {.body = magic, .manner = Manner::endless}},
      {"never ends an error", {.status = 502, .manner = Manner::endless}},
  };
  for (const auto& [name, response] : faults) {
    answer_with(response);
    const RuntimeCounters counters = launch_on(usual_reader());
    EXPECT_EQ(counters.compiles, kernel_count) << name;
    EXPECT_LT(counters.remote_time, 600ms) << name;
  }

  url = "http://127.0.0.1:1";
  EXPECT_LT(launch_on(usual_reader()).remote_time, 600ms);
}

TEST_F(RemoteFaultTest, HitsThatAreSlowerThanCompilesSoonStopBeingWaitedFor) {
  push();
  server.set_fault([](const HttpRequest&, HttpResponse& it) { it.delay = 450ms; });
  Runtime own(usual_reader());
  const Program program = own.program(Source::file(source_file));
  for (const std::string& kernel : kernels) {
    program.kernel<void()>(kernel).launch({});
  }

  // Each hit is credited with its compile, which may have been slow on a busy machine.
  const RuntimeCounters counters = own.counters();
  EXPECT_GE(counters.remote_hits, 1);
  Seconds saved{};
  for (std::size_t i = 0; i < counters.remote_hits; ++i) {
    const std::string object = object_of(kernels[i]);
    const auto record = detail::decode_record(remote::read_object(object).value_or(remote::Object()).payload);
    saved += std::chrono::microseconds(record.value_or(detail::BinaryRecord()).note.compile_microseconds);
  }
  EXPECT_LT(counters.remote_time - saved, 600ms);
}

TEST(WaitBudget, LateHitsBetweenSlowMissesOverdrawItByATenthAtMost) {
  remote::WaitBudget budget(500ms);
  remote::Seconds waited{};
  for (int i = 0; i < 100; ++i) {
    waited += budget.available();
    budget.note_wait(budget.available(), {});
    budget.note_late_answer(10ms);
  }
  EXPECT_NEAR(waited.count(), 0.55, 1e-9);
}

TEST(WaitBudget, ALateHitLetsHitsRefillIt) {
  remote::WaitBudget budget(500ms);
  budget.note_wait(500ms, {});
  EXPECT_EQ(budget.available(), 0ms);
  budget.note_late_answer(1ms);
  EXPECT_GT(budget.available(), 1ms);
  budget.note_wait(1ms, 101ms);
  EXPECT_NEAR(budget.available().count(), 0.1, 1e-9);
}

TEST_F(RemoteFaultTest, AServerThatSendsLargeForgeriesIsSoonAskedNoMore) {
  push();
  const std::string payload(std::size_t{48} << 20U, 'x');
  server.set_fault([&](const HttpRequest&, HttpResponse& it) {
    if (std::optional<remote::Object> object = remote::read_object(it.body)) {
      object->payload = payload;
      it.body = seal(*object, key);
      it.body[it.body.size() / 2] = 'y';
    }
  });
  const RuntimeCounters counters = launch_on(reader());
  EXPECT_EQ(counters.compiles, kernel_count);
  EXPECT_LE(counters.remote_rejections, 2);
}

TEST_F(RemoteFaultTest, AnObjectThatWouldTakeTooLongToVerifyIsPassedOver) {
  const std::string payload(std::size_t{63} << 20U, 'x');
  answer_with({200, seal({"", "", "", payload}, key)});
  RuntimeOptions machine = reader();
  machine.remote.wait = Seconds(0.22);

  // Looked at, the object would be rejected as another kernel's.
  const RuntimeCounters counters = launch_on(machine, 1);
  EXPECT_EQ(counters.compiles, 1);
  EXPECT_EQ(counters.remote_rejections, 0);
}

TEST_F(RemoteFaultTest, ThreadsThatCannotCompileShareOneWaitForAServerThatStalls) {
  answer_with({.delay = 1min});
  RuntimeOptions machine = reader_without_nvrtc();
  machine.remote.timeout = Seconds(1);
  Runtime own(machine);
  const auto kernel = own.program(Source::file(source_file)).kernel<void()>(kernels.front());

  std::vector<std::future<void>> threads(6);
  for (std::future<void>& thread : threads) {
    thread = std::async(std::launch::async, [&] { EXPECT_THROW(kernel.launch({}), Error); });
  }
  threads.clear();
  EXPECT_LE(own.counters().remote_faults, 2);
}

TEST_F(RemoteFaultTest, AnObjectThatIsTooLargeToPrefetchIsAskedForAgain) {
  push();
  server.set_fault(
      [tries = std::map<std::string, int>()](const HttpRequest& request, HttpResponse& it) mutable {
        if (it.body.starts_with(remote::pack_format.magic)) {
          it = {404};
        } else if (it.status == 200 && tries[request.path]++ == 0) {
          it.body.resize(std::size_t{16} << 20U);
        }
      });
  EXPECT_EQ(warm_on(reader_without_nvrtc()).fetched(), kernel_count);
  EXPECT_EQ(all_warnings(), "");
}

TEST_F(RemoteFaultTest, NoLaunchQueuesBehindAProcessThatWaitsInFull) {
  answer_with({.delay = 1min});
  const RuntimeOptions machine = usual_reader();
  RuntimeOptions strict = machine;
  strict.on_miss = OnMiss::error;
  strict.remote.timeout = Seconds(4);
  const auto holder = std::async(std::launch::async, [&] { EXPECT_THROW(launch_on(strict, 1), Error); });
  ASSERT_TRUE(eventually([&] { return !server.take_requests().empty(); }));
  EXPECT_LT(launch_on(machine, 1).wait_time, 1s);
  holder.wait();
}

TEST_F(RemoteFaultTest, OneProcessesWrongTokenDoesNotPauseTheOthers) {
  push();
  const RuntimeOptions machine = reader_without_nvrtc();
  answer_with({401});
  EXPECT_EQ(warm_on(machine).fetched(), 0);

  server.set_fault({});
  RuntimeOptions other = reader();
  other.cache_dir = machine.cache_dir;
  EXPECT_EQ(launch_on(other).remote_hits, kernel_count);
}

TEST_F(RemoteFaultTest, CredentialsForS3ThatAppearLaterAreUsed) {
  const ScopedEnvironment aws(Environment{{"AWS_ENDPOINT_URL", server.url()}});
  url = "s3://bucket";
  answer_with({403, "<Code>AccessDenied</Code>"});
  Runtime own(reader());
  const Program program = own.program(Source::file(source_file));
  program.kernel<void()>(kernels[0]).launch({});
  scratch.write("credentials", "[default]\naws_access_key_id=id\naws_secret_access_key=secret\n");
  program.kernel<void()>(kernels[1]).launch({});
  EXPECT_TRUE(server.take_requests().back().headers.contains("authorization"));
}

TEST_F(RemoteFaultTest, AWorkerInheritsNoConnection) {
  RuntimeOptions machine = reader();
  machine.isolation = Isolation{
      scratch.write("worker", formatted("#!/bin/sh\ncat /proc/net/tcp >{0}/tcp\nls -l /proc/$$/fd >{0}/open",
                                        scratch.path().string()))};
  fs::permissions(machine.isolation->worker, fs::perms::owner_all);
  EXPECT_THROW(launch_on(machine, 1), Error);

  const std::string open = read(scratch / "open");
  const std::string connections = read(scratch / "tcp");
  ASSERT_TRUE(mentions(open, {"socket:["}));
  for (const std::string_view word : split(open, " \n")) {
    if (std::string_view inode = word; consume(inode, "socket:[")) {
      EXPECT_FALSE(contains(connections, formatted(" {} ", inode.substr(0, inode.size() - 1))));
    }
  }
}

TEST_F(RemoteFaultTest, UploadsThatTheEndOfARuntimeDropsAreReported) {
  RuntimeOptions machine = writer();
  machine.remote.timeout = Seconds(3000);
  launch_on(machine, 3);
  EXPECT_TRUE(mentions(all_warnings(), {"was not sent", "--push"}));
}

TEST_F(RemoteFaultTest, AWarmingCompilesWhileTheServerStalls) {
  answer_with({.delay = 1min});
  RuntimeOptions machine = usual_reader();
  machine.compile_jobs = 1;
  Runtime own(machine);
  EXPECT_EQ(warm(own, Manifest::file(manifest_file)).count(WarmOutcome::compiled), kernel_count);
  EXPECT_LT(own.counters().remote_time, 600ms);
}

TEST_F(RemoteFaultTest, AfterAStallTheMachinesOtherProcessesDoNotAsk) {
  answer_with({.delay = 1min});
  const RuntimeOptions machine = usual_reader();
  EXPECT_EQ(launch_on(machine, 1).remote_faults, 1);
  EXPECT_TRUE(mentions(all_warnings(), {url, "did not answer"}));

  server.set_fault({});
  server.take_requests();
  EXPECT_EQ(launch_on(machine, 2).compiles, 1);
  EXPECT_TRUE(server.take_requests().empty());

  // A warming still asks, and an answer ends the pause.
  push();
  Runtime own(machine);
  EXPECT_EQ(warm(own.program(Source::file(source_file)), {kernels[2]}).fetched(), 1);
  EXPECT_EQ(launch_on(machine).compiles, 0);
}

TEST_F(RemoteFaultTest, AWorkersCompileIsGivenUpForAnObjectThatComesFirst) {
  push();
  RuntimeOptions machine = reader();
  machine.remote.wait = Seconds(0);
  machine.isolation = Isolation{
      scratch.write("worker", "#!/bin/sh\nenv >" + (scratch / "seen").string() + "\nexec sleep 60")};
  fs::permissions(machine.isolation->worker, fs::perms::owner_all);
  server.set_fault([&](const HttpRequest&, HttpResponse& it) { it.delay = 300ms; });
  const ScopedEnvironment secret(Environment{{"AWS_SECRET_ACCESS_KEY", "planted"}});

  EXPECT_EQ(launch_on(machine, 1).remote_hits, 1);
  EXPECT_TRUE(mentions(read(scratch / "seen"), {"PATH="}));
  EXPECT_FALSE(contains(read(scratch / "seen"), "planted"));
}

TEST_F(RemoteFaultTest, PassingFaultsAreTriedThreeTimes) {
  push();
  for (const HttpResponse& fault : {HttpResponse{429},
                                    {500},
                                    {502},
                                    {503},
                                    {504},
                                    {400, "<Code>RequestTimeout</Code>"},
                                    {.manner = Manner::hang_up}}) {
    server.set_fault(
        [fault, tries = std::map<std::string, int>()](const HttpRequest& request, HttpResponse& it) mutable {
          it = ++tries[request.path] < 3 ? fault : it;
        });
    EXPECT_EQ(launch_on(reader_without_nvrtc(), 1).remote_hits, 1) << fault.status;
  }

  server.set_fault([](const HttpRequest&, HttpResponse& it) { it.manner = Manner::cut; });
  EXPECT_TRUE(
      fails([&] { launch_on(reader_without_nvrtc(), 1); }, ErrorCode::no_compiler, {url, "cannot be used"}));

  answer_with({.status = 503, .headers = "Retry-After: 1\r\n"});
  RuntimeOptions machine = reader();
  machine.on_miss = OnMiss::error;
  const auto start = std::chrono::steady_clock::now();
  EXPECT_TRUE(fails([&] { launch_on(machine, 1); }, ErrorCode::cache_miss, {"answered 503"}));
  EXPECT_GT(std::chrono::steady_clock::now() - start, 2s);
}

TEST_F(RemoteFaultTest, ARefusalIsSaidOnceWithItsFixAndNoRedirectIsFollowed) {
  MockServer elsewhere;
  const std::map<std::string, HttpResponse> refusals = {
      {"redirect", {.status = 307, .headers = "Location: " + elsewhere.url() + "/\r\n"}},
      {"Create the bucket", {404, "<Error><Code>NoSuchBucket</Code></Error>"}},
      {"clock", {403, "<Code>RequestTimeTooSkewed</Code>"}},
      {"access key", {403, "<Code>InvalidAccessKeyId</Code>"}},
  };
  for (const auto& [fix, response] : refusals) {
    warnings.clear();
    answer_with(response);
    EXPECT_EQ(launch_on(reader(), 3).remote_faults, 1) << fix;
    ASSERT_EQ(warnings.size(), 1) << fix;
    EXPECT_TRUE(mentions(warnings.front(), {fix}));
  }
  EXPECT_TRUE(elsewhere.take_requests().empty());

  answer_with({403, "<Code>AccessDenied</Code>"});
  EXPECT_EQ(launch_on(reader(), 2).remote_misses, 2);
}

TEST_F(RemoteFaultTest, AnObjectThatIsCutSwappedOrAStrangersIsAMissWithAWarning) {
  push();
  const std::string good = object_of("k<0>");
  remote::Object fields = remote::read_object(good).value_or(remote::Object());
  const std::string strangers = seal(fields, remote::SecretKey::generate("ci"));
  fields.target = "sm_80";
  const std::map<std::string, std::string> objects = {{"cut short", good.substr(0, good.size() - 1)},
                                                      {"altered", replace_all(good, "k<0>", "k<9>")},
                                                      {"another kernel", object_of("k<1>")},
                                                      {"KILN_REMOTE_KEYS does not have", strangers},
                                                      {"cannot run", seal(fields, key)}};
  for (const auto& [reason, object] : objects) {
    answer_with({.body = object});
    const RuntimeCounters counters = launch_on(reader(), 1);
    EXPECT_EQ(counters.remote_rejections, 1) << reason;
    EXPECT_EQ(counters.compiles, 1) << reason;
    EXPECT_TRUE(mentions(all_warnings(), {reason}));
  }
}

TEST_F(RemoteFaultTest, NoneOfAThousandAlteredObjectsLoads) {
  push();
  const std::string good = object_of("k<0>");
  RuntimeOptions machine = reader_without_nvrtc();
  machine.cache_max_size = 0;
  Runtime own(machine);
  const Program program = own.program(Source::file(source_file));

  std::mt19937 random(5);
  constexpr int trials = 1000;
  for (int trial = 0; trial < trials; ++trial) {
    // The first and last bytes hold the fields and the signature, so each of them gets its turn.
    const std::size_t at = (trial < 500 ? good.size() - 200 + trial : random()) % good.size();
    std::string altered = good;
    altered[at] = static_cast<char>(altered[at] ^ 1 << random() % 8);
    answer_with({.body = altered});
    ASSERT_THROW(program.kernel<void()>("k<0>").launch({}), Error) << at;
  }
  EXPECT_EQ(own.counters().remote_rejections, trials);

  answer_with({.body = good});
  EXPECT_NO_THROW(program.kernel<void()>("k<0>").launch({}));
}

TEST_F(RemoteFaultTest, ADamagedMemberOfAPackIsFetchedAlone) {
  push();
  server.set_fault([](const HttpRequest&, HttpResponse& it) {
    it.body = it.body.starts_with(remote::pack_format.magic) ? replace_all(it.body, "k<3>", "k<9>") : it.body;
  });
  EXPECT_EQ(warm_on(reader_without_nvrtc()).fetched(), kernel_count);
  EXPECT_LE(server.take_requests().size(), 3);
  EXPECT_TRUE(mentions(all_warnings(), {"altered"}));
}

TEST_F(RemoteFaultTest, ARuntimeWithASigningKeyPushesWhatItCompiles) {
  RuntimeOptions machine = writer();
  machine.remote.timeout = Seconds(0.5);
  Runtime own(machine);
  own.program(Source::file(source_file)).kernel<void()>("k<0>").launch({});
  ASSERT_TRUE(eventually([&] { return server.objects().size() == 2; }));
  EXPECT_EQ(launch_on(reader_without_nvrtc(), 1).remote_hits, 1);
}

}  // namespace
}  // namespace kiln::test
