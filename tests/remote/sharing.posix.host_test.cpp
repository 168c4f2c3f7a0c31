// Pushing to a remote cache, and warming from it.
#include <nlohmann/json.hpp>

#include "remote/fleet_test.hpp"
#include "remote/object.hpp"
#include "support/nvrtc.hpp"
#include "support/real_kernels.hpp"

namespace kiln::test {
namespace {

class SharingTest : public FleetTest {
 protected:
  void remove_packs() {
    MockServer::Objects objects = server.objects();
    std::erase_if(objects, [](const auto& it) { return it.second.starts_with(remote::pack_format.magic); });
    server.set_objects(objects);
  }
};

TEST_F(SharingTest, AManifestArrivesInOneRequestWithOrWithoutNvrtc) {
  const WarmReport pushed = warm_on(writer(), {.push = true});
  EXPECT_EQ(pushed.count(WarmOutcome::compiled), kernel_count);
  server.take_requests();

  for (const RuntimeOptions& machine : {reader(), reader_without_nvrtc()}) {
    const WarmReport report = warm_on(machine);
    ASSERT_EQ(report.fetched(), kernel_count) << report.results.at(0).error;
    EXPECT_EQ(*report.results.back().binary, *pushed.results.back().binary);
    EXPECT_EQ(server.take_requests().size(), 1);

    EXPECT_EQ(warm_on(machine).count(WarmOutcome::cached), kernel_count);
    EXPECT_TRUE(warm_on(machine, {.check_only = true}).complete());
    EXPECT_TRUE(server.take_requests().empty());
  }
  EXPECT_EQ(all_warnings(), "");
}

TEST_F(SharingTest, WhatThePackLacksIsFetchedAloneOrCompiled) {
  push();
  remove_packs();
  EXPECT_EQ(warm_on(reader()).fetched(), kernel_count);

  const WarmReport other_gpu = warm_on(reader(), {.arch = "8.0;9.0+PTX"});
  EXPECT_EQ(other_gpu.fetched(), kernel_count);
  EXPECT_EQ(other_gpu.count(WarmOutcome::compiled), 2 * kernel_count);

  scratch.write("k.cu", read(source_file) + " ");
  EXPECT_EQ(warm_on(reader()).fetched(), 0);
  EXPECT_TRUE(
      mentions(warm_on(reader_without_nvrtc()).results.at(0).error, {"NVRTC", url, "does not have it"}));
}

TEST_F(SharingTest, LinksAndSourcesWithTheToolkitsHeadersAreShared) {
  const auto warm_both = [&](const RuntimeOptions& machine, bool pushes) {
    Runtime own(machine);
    const WarmOptions how{.arch = "9.0", .push = pushes};
    const Source callback = Source::text("__device__ float callback(float x) { return 3 * x; }");
    const WarmReport linked =
        warm(own.program(Source::text(apply_source), {.link = {callback}}), {"apply<float>"}, how);
    const WarmReport half =
        warm(own.program(Source::text("#include <cuda_fp16.h>\n__global__ void k(half*) {}")), {}, how);
    return linked.fetched() + half.fetched() + linked.pushed() + half.pushed();
  };
  EXPECT_EQ(warm_both(writer(), true), 2);
  EXPECT_EQ(warm_both(reader(), false), 2);
  EXPECT_EQ(warm_both(reader_without_nvrtc(), false), 2);
}

TEST_F(SharingTest, APushCompilesWhateverItCannotVouchFor) {
  RuntimeOptions machine = writer();
  machine.remote.url = "";
  ASSERT_TRUE(warm_on(machine).complete());
  machine.remote.url = url;
  EXPECT_EQ(warm_on(machine, {.push = true}).count(WarmOutcome::compiled), kernel_count)
      << "the entries had no request";
  EXPECT_EQ(warm_on(machine, {.push = true}).count(WarmOutcome::compiled), 0);

  const WarmReport again = warm_on(writer(), {.push = true});
  EXPECT_EQ(again.fetched(), kernel_count) << "its own key has signed them";
  EXPECT_EQ(again.pushed(), kernel_count);

  RuntimeOptions successor = writer();
  remote::SecretKey::generate("next").write(*(successor.remote.signing_key = scratch / "next.key"));
  EXPECT_EQ(warm_on(successor).fetched(), kernel_count);
  EXPECT_EQ(warm_on(successor, {.push = true}).count(WarmOutcome::compiled), kernel_count);
}

TEST_F(SharingTest, SeveralKeysAreTrustedAndRemovingOneDisownsTheCopiesOnDisk) {
  push();
  const std::string other = remote::SecretKey::generate("other").public_key().text();
  RuntimeOptions machine = reader_without_nvrtc();
  machine.remote.keys = other + ", " + key.public_key().text();
  EXPECT_EQ(warm_on(machine).fetched(), kernel_count);

  machine.remote.keys = other;
  EXPECT_EQ(warm_on(machine).count(WarmOutcome::failed), kernel_count);
  EXPECT_TRUE(mentions(all_warnings(), {"fetched into", "KILN_REMOTE_KEYS does not have", "'ci'"}));

  machine.remote.keys = "any";
  EXPECT_TRUE(warm_on(machine).complete());
  EXPECT_TRUE(mentions(all_warnings(), {"is any"}));
}

TEST_F(SharingTest, AfterAChangeOfKeyTheManifestStillArrivesInOneRequest) {
  push();
  RuntimeOptions machine = reader_without_nvrtc();
  ASSERT_EQ(warm_on(machine).fetched(), kernel_count);

  key = remote::SecretKey::generate("next");
  key.write(key_file = scratch / "next.key");
  push();
  machine.remote.keys = key.public_key().text();
  EXPECT_EQ(warm_on(machine).fetched(), kernel_count);
  EXPECT_EQ(server.take_requests().size(), 1);
}

TEST_F(SharingTest, APushRefusesTwoTargetsThatWouldReplaceEachOther) {
  if (installed_nvrtc().version < cuda::Version{12, 9}) {
    GTEST_SKIP() << "this NVRTC has no targets for families";
  }
  const WarmReport report = warm_on(writer(), {.arch = "10.0;sm_100f", .push = true});
  EXPECT_EQ(report.count(WarmOutcome::failed), kernel_count);
  EXPECT_TRUE(mentions(report.results.back().error, {"both", "sm_100f"}));
}

TEST_F(SharingTest, APushToAServerThatStoresNothingFails) {
  server.set_fault([](const HttpRequest&, HttpResponse& it) { it = {.body = "<html>Sign in</html>"}; });
  EXPECT_TRUE(fails([&] { push(); }, ErrorCode::remote_failed, {"does not return"}));
}

TEST_F(SharingTest, ACheckOfTheRemoteFindsEachObjectThatIsMissingAndWritesNothing) {
  const RuntimeOptions machine = reader_without_nvrtc();
  const WarmOptions check{.check_only = true, .remote = true};
  EXPECT_EQ(warm_on(machine, check).count(WarmOutcome::missing), kernel_count);
  push();
  EXPECT_TRUE(warm_on(machine, check).complete());

  MockServer::Objects objects = server.objects();
  std::erase_if(objects, [](const auto& it) {
    return it.second.starts_with("kiln-object") && contains(it.second, "k<2>");
  });
  server.set_objects(objects);
  EXPECT_EQ(warm_on(machine, check).count(WarmOutcome::missing), 1);
  EXPECT_FALSE(fs::exists(machine.cache_dir.value_or("")));
}

TEST_F(SharingTest, APushFailsUnlessAllArrives) {
  EXPECT_TRUE(fails([&] { std::ignore = warm_on(reader(), {.push = true}); }, ErrorCode::invalid_argument,
                    {"SIGNING_KEY"}));

  server.set_fault([](const HttpRequest&, HttpResponse& it) { it.status = 405; });
  EXPECT_TRUE(fails([&] { std::ignore = warm_on(writer(), {.push = true}); }, ErrorCode::remote_failed,
                    {"405", "PUT"}));
  EXPECT_EQ(server.take_requests().size(), 1) << "it fails before it compiles";

  server.set_fault([](const HttpRequest& request, HttpResponse& it) {
    it.status = contains(request.body, "k<5>") ? 413 : it.status;
  });
  const WarmReport report = warm_on(writer(), {.push = true});
  EXPECT_EQ(report.pushed(), kernel_count - 1);
  EXPECT_TRUE(mentions(report.results.back().error, {"413", "limit"}));
}

TEST_F(SharingTest, TheCommandsDoItAll) {
  const Outcome generated = kiln({"key", "generate", "team"});
  ASSERT_EQ(generated.status, 0) << generated.err;
  EXPECT_EQ(fs::status(scratch / "team.key").permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(kiln({"key", "show", "team.key"}).out, generated.out);
  EXPECT_TRUE(mentions(kiln({"key", "generate", "team"}).err, {"exists already"}));
  EXPECT_EQ(kiln({"key", "generate", "a b"}).status, 2);

  const Environment trusting = {{"KILN_REMOTE_KEYS", scratch.write("team.pub", generated.out)},
                                {"KILN_NVRTC", "none"},
                                {"KILN_CACHE_DIR", cache}};
  EXPECT_TRUE(mentions(kiln({"doctor"}, trusting).out, {"is empty"}));
  EXPECT_EQ(kiln_warm({"--check", "--remote"}, trusting).status, 1);
  EXPECT_TRUE(mentions(
      kiln_warm({"--push"}, {{"KILN_REMOTE_SIGNING_KEY", "team.key"}, {"KILN_REMOTE_KEYS", std::nullopt}})
          .out,
      {"6 compiled", "6 pushed"}));
  EXPECT_EQ(kiln_warm({"--check", "--remote"}, trusting).status, 0);
  EXPECT_EQ(nlohmann::json::parse(kiln_warm({"--json"}, trusting).out)["fetched"], kernel_count);

  EXPECT_TRUE(mentions(kiln({"doctor"}, trusting).out, {"with the key team"}));
  EXPECT_TRUE(mentions(kiln({"doctor"}).out, {"is untrusted"}));
  EXPECT_TRUE(mentions(kiln({"doctor"}, {{"KILN_REMOTE", "http://127.0.0.1:1"}}).out, {"is unreachable"}));
  server.set_fault([](const HttpRequest&, HttpResponse& it) { it = {401}; });
  EXPECT_TRUE(mentions(kiln({"doctor"}).out, {"is refused", "401"}));

  EXPECT_TRUE(mentions(kiln({"cache", "list"}, trusting).out, {"remote", "k.cu (k<3>)"}));
  EXPECT_TRUE(mentions(kiln({"cache", "verify"}, trusting).out, {"6 entries", "0 damaged"}));
  EXPECT_TRUE(mentions(kiln({"cache", "clear"}, trusting).out, {"Removed 6"}));
}

TEST_F(SharingTest, ADirectoryThatWasFetchedIsPrebuiltForWhoeverHasTheKeys) {
  push();
  ASSERT_EQ(kiln_warm({"--cache-dir", cache}).status, 0);
  Environment production = {
      {"KILN_PREBUILT", cache}, {"KILN_REMOTE", std::nullopt}, {"KILN_ON_MISS", "error"}};
  EXPECT_TRUE(mentions(run(launcher(2, production)).out, {"compiles: 0"}));
  production["KILN_REMOTE_KEYS"] = std::nullopt;
  EXPECT_TRUE(mentions(run(launcher(2, production)).err, {"fetched", "set KILN_REMOTE_KEYS"}));
}

TEST_F(SharingTest, NeitherLibraryIsLoadedWithoutARemoteOrForALocalHit) {
  const auto loaded_by = [&](const Environment& more) {
    Environment traced = more;
    traced.insert({{"LD_DEBUG", "files"}, {"KILN_CACHE_DIR", cache}});
    const std::string trace = run(launcher(1, traced)).err;
    return contains(trace, "libcurl") || contains(trace, "libsodium");
  };
  EXPECT_FALSE(loaded_by({{"KILN_REMOTE", std::nullopt}}));
  EXPECT_FALSE(loaded_by({}));
  fs::remove_all(cache);
  EXPECT_TRUE(loaded_by({}));
}

TEST_F(SharingTest, TheProcessesOfOneMachineShareTheRequests) {
  push();
  std::list<Process> processes;
  for (int i = 0; i < 8; ++i) {
    processes.emplace_back(launcher(kernel_count, {{"KILN_CACHE_DIR", cache}, {"KILN_NVRTC", "none"}}));
  }
  for (Process& process : processes) {
    EXPECT_TRUE(mentions(process.wait().out, {"compiles: 0"}));
  }
  EXPECT_LE(server.take_requests().size(), 2 * kernel_count);
}

}  // namespace
}  // namespace kiln::test
