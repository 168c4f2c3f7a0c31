// What users stored with a release opens whole.
#include "deploy/resolved_manifest.hpp"
#include "support/command_test.hpp"

namespace kiln::test {
namespace {

class StoredByReleaseTest : public CommandTest {
 protected:
  StoredByReleaseTest() { fs::copy(release / "cache", cache, fs::copy_options::recursive); }

  Outcome run_app(Environment environment) {
    environment.emplace("KILN_CUBLASLT", stand_in_file());
    Command app = command("released_app", {}, with_stand_in("90", std::move(environment)));
    app.directory = release / "app";
    return run(app);
  }

  fs::path release = built("fixtures/0.1.0");
};

TEST_F(StoredByReleaseTest, ManifestsListAllThatTheyDid) {
  const std::map<std::string, std::pair<std::size_t, std::size_t>> problems_and_programs = {
      {"bench.json", {204, 0}}, {"every_field.json", {464, 0}}, {"gpt2.json", {30, 0}},
      {"llama.json", {34, 0}},  {"recorded_app.json", {1, 5}},  {"recorded_train.json", {8, 0}}};
  for (const auto& [name, counts] : problems_and_programs) {
    const Manifest manifest = Manifest::file(release / "manifests" / name);
    const deploy::ResolvedManifest& listing = deploy::ResolvedManifest::of(manifest);
    EXPECT_EQ(std::pair(listing.problems.size(), listing.programs.size()), counts) << name;
  }
}

TEST_F(StoredByReleaseTest, RecordingIntoAManifestKeepsItsEntries) {
  fs::copy(release / "manifests/recorded_train.json", scratch / "app.json");
  ASSERT_EQ(run_app({{"KILN_RECORD", scratch / "app.json"}}).status, 0);

  const Manifest manifest = Manifest::file(scratch / "app.json");
  EXPECT_EQ(deploy::ResolvedManifest::of(manifest).problems.size(), 8 + 1);
  EXPECT_EQ(deploy::ResolvedManifest::of(manifest).programs.size(),
            4);  // A winner that is never launched is not recorded.
}

TEST_F(StoredByReleaseTest, EveryEntryVerifies) {
  const auto before = entries_in(cache);
  const Outcome outcome = kiln({"cache", "verify"});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_TRUE(mentions(outcome.out, {"8 entries", "0 damaged"}));
  EXPECT_EQ(entries_in(cache), before);
}

// The key of a kernel that includes a header of the toolkit was incomplete. kiln's standard headers are
// inputs that have changed: their `int64_t` is now the host's.
TEST_F(StoredByReleaseTest, ADeploymentWithoutAToolkitHitsAndTimesNothing) {
  const auto before = entries_in(cache);
  EXPECT_EQ(run_app({{"KILN_NVRTC", "none"}, {"KILN_ON_MISS", "error"}}).out,
            "own_header.cu: stored\n"
            "standard_header.cu: missing\n"
            "toolkit_header.cu: missing\n"
            "linked.cu: stored\n"
            "0 candidates timed\n"
            "tuned kernel: stored\n"
            "tuned product: stored\n");
  EXPECT_EQ(entries_in(cache), before);
}

TEST_F(StoredByReleaseTest, OnlyAnEntryWithAnIncompleteKeyOrChangedInputsIsCompiledAgain) {
  EXPECT_TRUE(mentions(run_app({{"KILN_PREBUILT", cache}, {"KILN_CACHE_DIR", scratch / "new"}}).out,
                       {"own_header.cu: stored", "standard_header.cu: compiled",
                        "toolkit_header.cu: compiled", "0 candidates timed"}));
}

}  // namespace
}  // namespace kiln::test
