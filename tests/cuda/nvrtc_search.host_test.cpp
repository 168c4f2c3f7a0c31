#include "cuda/nvrtc_search.hpp"

#include <cstring>

#ifndef _WIN32
#include <elf.h>
#endif

#include "cuda/library_names.hpp"
#include "support/errors.hpp"
#include "support/nvrtc.hpp"
#include "support/process.hpp"

namespace kiln::test {
namespace {

using cuda::Version;

constexpr const char* loader_variable = is_windows ? "PATH" : "LD_LIBRARY_PATH";

class NvrtcSearchTest : public testing::Test {
 protected:
  /// Files that pass for NVRTC until they are loaded. There is no unversioned name.
  fs::path install_decoy(const fs::path& directory, Version version) {
    const std::string name = nvrtc_name(version.major);
    scratch.write(directory / builtins_name(version), "");
    return scratch.write(directory / name, read(built("decoy") / name));
  }

  static fs::path found(std::optional<Version> driver = {}, const std::optional<fs::path>& setting = {}) {
    return cuda::require_found(cuda::search_nvrtc(setting, driver)).library;
  }

  /// Runs a copy of the tool, so that no NVRTC lies beside it.
  Outcome compile_with(Environment environment, const std::string& loader_option = "") {
    const fs::path tool = scratch / "bin" / built_program("kiln").filename();
    fs::create_directories(tool.parent_path());
    fs::copy_file(built_program("kiln"), tool, fs::copy_options::skip_existing);

    environment.insert(
        {{"KILN_LOG", "info"}, {"KILN_NVRTC", std::nullopt}, {"KILN_CACHE_DIR", scratch / "cache"}});
    Command command{{tool, "compile", scratch.write("k.cu", "__global__ void k() {}"), "--arch", "9.0"},
                    environment};
    if (!is_windows && !loader_option.empty()) {
      command.arguments.insert(command.arguments.begin(), {"ld.so", loader_option});
    }
    return run(command);
  }

  Scratch scratch;
};

TEST_F(NvrtcSearchTest, FollowsTheDocumentedOrder) {
  if (fs::exists(built("lib") / nvrtc_name(installed_nvrtc().version.major))) {
    GTEST_SKIP() << "this build has an NVRTC beside the program, which comes before all others";
  }
  const fs::path wheels = fs::path(is_windows ? "venv/Lib" : "venv/lib/python3.12") / "site-packages/nvidia";
  const std::vector<fs::path> in_order = {
      install_decoy(is_windows ? "home/bin" : "home/lib64", {12, 4}),
      install_decoy(is_windows ? "path/bin/x64" : "path/lib", {13, 0}),
      install_decoy(wheels / (is_windows ? "cu13/bin/x86_64" : "cu13/lib"), {13, 1}),
      install_decoy(wheels / (is_windows ? "cuda_nvrtc/bin" : "cuda_nvrtc/lib"), {12, 9}),
      install_decoy(is_windows ? "conda/Library/bin" : "conda/lib", {12, 8}),
  };
  const ScopedEnvironment environment({{"CUDA_HOME", scratch / "home"},
                                       {"CUDA_PATH", scratch / "path"},
                                       {"VIRTUAL_ENV", scratch / "venv"},
                                       {"CONDA_PREFIX", scratch / "conda"}});

  for (const fs::path& expected : in_order) {
    EXPECT_EQ(found(), expected);
    fs::remove(expected);
  }
}

TEST_F(NvrtcSearchTest, PassesOverAMajorVersionThatTheDriverCannotRun) {
  const fs::path newer = install_decoy("both", {13, 0});
  const fs::path older = install_decoy("both", {12, 9});
  EXPECT_EQ(found(Version{13, 0}, scratch / "both"), newer);
  EXPECT_EQ(found(Version{12, 4}, scratch / "both"), older);
  EXPECT_TRUE(fails([&] { found(Version{12, 4}, newer); }, ErrorCode::no_compiler, {"CUDA 13", "only 12.4"}));
}

TEST_F(NvrtcSearchTest, TriesNothingButTheSetting) {
  const auto refused = [&](const fs::path& setting, std::string_view reason) {
    EXPECT_EQ(cuda::search_nvrtc(setting, {}).tried.size(), 1);
    return fails([&] { found({}, setting); }, ErrorCode::no_compiler,
                 {setting.string(), "KILN_NVRTC", reason});
  };
  EXPECT_TRUE(refused("none", "turned off"));
  EXPECT_TRUE(refused(scratch.path(), "no NVRTC here"));
  EXPECT_TRUE(refused(scratch / "absent", "No such file"));
  EXPECT_TRUE(refused(scratch.write("notes.txt", "text"), "not named like NVRTC"));
  EXPECT_TRUE(refused(scratch.write(nvrtc_name(13), "text"), "not a readable 64-bit library"));
}

TEST_F(NvrtcSearchTest, CompilesOffTheLoadersPathAndNamesMissingBuiltins) {
  const fs::path wheel = scratch / "wheel";
  install_other_build(wheel);
  const Environment environment = {{"KILN_NVRTC", wheel}, {loader_variable, std::nullopt}};

  // The loader's cache would hide the fault, by finding the installed toolkit's builtins.
  const Outcome whole = compile_with(environment, "--inhibit-cache");
  EXPECT_EQ(whole.status, 0) << whole.err;

  fs::remove(wheel / installed_nvrtc().builtins.filename());
  const Outcome broken = compile_with(environment);
  EXPECT_EQ(broken.status, 1);
  EXPECT_TRUE(mentions(broken.err, {"nvrtc-builtins", wheel.string() + " has none"}));
}

TEST_F(NvrtcSearchTest, UsesTheChosenLibraryEvenIfAnotherIsOnThePathAndLoaded) {
  const fs::path chosen = scratch / "chosen" / cuda::toolkit_library_dirs.back();
  install_other_build(chosen);
  const fs::path old = install_decoy("old", installed_nvrtc().version);
  const Outcome outcome = compile_with({{"CUDA_HOME", scratch / "chosen"},
                                        {loader_variable, old.parent_path()},
                                        {"LD_PRELOAD", old},
                                        {"ASAN_OPTIONS", "verify_asan_link_order=0"}});

  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_TRUE(mentions(outcome.err, {"from " + text_of(chosen)}));
  const std::string build_id = cuda::require_found(cuda::search_nvrtc(chosen, {})).build_id;
  EXPECT_TRUE(mentions(entries_in(scratch / "cache").begin()->first, {build_id}));
}

TEST_F(NvrtcSearchTest, FindsTheLibraryBesideTheProgramOrOnTheLoadersPath) {
  install_other_build(scratch / "on-path");
  const Environment bare = {{loader_variable, scratch / "on-path"},
                            {"CUDA_HOME", std::nullopt},
                            {"CUDA_PATH", std::nullopt},
                            {"VIRTUAL_ENV", std::nullopt},
                            {"CONDA_PREFIX", std::nullopt}};
  EXPECT_TRUE(mentions(compile_with(bare).err, {"from " + (scratch / "on-path").string()}));

  fs::copy(scratch / "on-path", scratch / "lib",
           fs::copy_options::recursive | fs::copy_options::create_hard_links);
  EXPECT_TRUE(mentions(compile_with(bare).err, {"from " + (scratch / "lib").string()}));
}

TEST_F(NvrtcSearchTest, KeepsTwoBuildsOfOneVersionApartInTheCache) {
  install_other_build(scratch / "other");
  const Environment first = {{"KILN_NVRTC", installed_nvrtc().library}};
  EXPECT_TRUE(mentions(compile_with(first).out, {"1 compiled"}));
  EXPECT_TRUE(mentions(compile_with({{"KILN_NVRTC", scratch / "other"}}).out, {"1 compiled"}));
  EXPECT_TRUE(mentions(compile_with(first).out, {"1 cached"}));
  EXPECT_EQ(entries_in(scratch / "cache").size(), 2);
}

#ifndef _WIN32  // they are about ELF files and their links

TEST_F(NvrtcSearchTest, ReadsTheVersionFromAToolkitsRealFileName) {
  const fs::path link = install_decoy("lib", {12, 1});
  install_decoy("lib", {12, 6});
  EXPECT_TRUE(fails([&] { found({}, link); }, ErrorCode::no_compiler, {"several"}));

  fs::rename(link, scratch / "lib/libnvrtc.so.12.6.85");
  fs::create_symlink("libnvrtc.so.12.6.85", link);
  EXPECT_EQ(cuda::require_found(cuda::search_nvrtc(link, {})).version, (Version{12, 6}));
}

TEST_F(NvrtcSearchTest, ReadsTheBuildIdOfALibraryWhoseSegmentsDoNotLeadToIt) {
  const fs::path library = install_decoy("lib", {12, 8});
  const auto id = cuda::current_build_id(library);
  ASSERT_TRUE(id);

  std::string bytes = read(library);
  Elf64_Ehdr header;
  std::memcpy(&header, bytes.data(), sizeof header);
  std::memset(&bytes.at(header.e_phoff), 0, header.e_phnum * sizeof(Elf64_Phdr));
  EXPECT_EQ(cuda::current_build_id(scratch.write("lib/libnvrtc.so.12", bytes)), id);
}

#endif

}  // namespace
}  // namespace kiln::test
