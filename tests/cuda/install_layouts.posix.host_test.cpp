// Toolkits as installers and package managers lay them out, and the advice for a part that is missing.
#include "compile/advice.hpp"
#include "compile/source/tree_reader.hpp"
#include "core/text.hpp"
#include "cuda/install_advice.hpp"
#include "cuda/library_search.hpp"
#include "cuda/toolkit_search.hpp"
#include "support/errors.hpp"
#include "support/nvrtc.hpp"
#include "support/process.hpp"

namespace kiln::test {
namespace {

using cuda::ToolkitPart;
using Parts = std::vector<ToolkitPart>;

/// There is no such release, so the toolkits of this machine never supply a part for it.
constexpr cuda::Version unreleased{12, 7};

class ToolkitLayout : public testing::Test {
 protected:
  /// Each of these writes the files by which a part is known into the package at `root`.
  fs::path add_nvrtc(const fs::path& root, cuda::Version version = unreleased) {
    scratch.write(root / "lib" / builtins_name(version), "");
    return add_library(root, nvrtc_name(version.major));
  }

  fs::path add_library(const fs::path& root, const std::string& name) {
    return scratch.write(root / "lib" / name, read(built("decoy") / nvrtc_name(12)));
  }

  void add_runtime(const fs::path& root, cuda::Version version = unreleased) {
    scratch.write(root / "include/cuda.h",
                  "#define CUDA_VERSION " + std::to_string(version.major * 1000 + version.minor * 10) + '\n');
  }

  void add_cccl(const fs::path& root) { scratch.write(root / "include/cuda/std/limits", ""); }
  void add_crt(const fs::path& root) { scratch.write(root / "include/crt/host_defines.h", ""); }
  void add_curand(const fs::path& root) { scratch.write(root / "include/curand_kernel.h", ""); }

  /// Installs a whole toolkit into folders whose names are `prefix` and each of `names`.
  void add_packages(const std::string& prefix, std::string_view names) {
    const auto root = [&](std::size_t index) { return prefix + std::string(split(names, " ").at(index)); };
    add_nvrtc(root(0));
    add_runtime(root(1));
    add_cccl(root(2));
    add_crt(root(3));
    add_curand(root(4));
    add_library(root(5), "libnvJitLink.so.12");
  }

  /// Links each file of `package` into `tree`.
  void link_into(const fs::path& tree, const fs::path& package) {
    for (const auto& [name, contents] : files_in(scratch / package)) {
      fs::create_directories((scratch / tree / name).parent_path());
      fs::create_symlink(scratch / package / name, scratch / tree / name);
    }
  }

  void add_link_tree() {
    const std::string_view names = "a-nvrtc b-cudart c-cccl d-crt e-curand f-nvjitlink";
    add_packages("store/", names);
    for (const std::string_view name : split(names, " ")) {
      link_into("tree", fs::path("store") / name);
    }
  }

  cuda::NvrtcFiles named(const fs::path& setting) {
    return cuda::require_found(cuda::search_nvrtc(scratch / setting, {}));
  }

  static cuda::NvrtcFiles searched() { return cuda::require_found(cuda::search_nvrtc({}, unreleased)); }

  testing::AssertionResult is_whole(const cuda::NvrtcFiles& nvrtc) {
    const auto headers = cuda::find_toolkit_headers(nvrtc);
    if (!headers || !headers->missing.empty()) {
      return testing::AssertionFailure()
             << "it lacks " << cuda::part_names(headers ? headers->missing : cuda::all_header_parts());
    }
    return mentions(cuda::find_linker(nvrtc).value_or(cuda::LinkerFile()).library.string(),
                    {scratch.path().string()});
  }

  static Parts missing(const cuda::NvrtcFiles& nvrtc) {
    const auto headers = cuda::find_toolkit_headers(nvrtc);
    return headers ? headers->missing : cuda::all_header_parts();
  }

  /// Returns the advice for a source that includes `header`, which NVRTC could not open.
  static std::string advice_without(const std::string& header, const cuda::NvrtcFiles& nvrtc) {
    return advice_for_log("k.cu(1): catastrophic error: cannot open source file \"" + header + '"', nvrtc);
  }

  static std::string advice_for_log(const std::string& log, const cuda::NvrtcFiles& nvrtc) {
    const auto headers = cuda::find_toolkit_headers(nvrtc);
    const compile::SourceTree tree = compile::read_source_tree(Source::text("#include <cuda_fp16.h>"), {});
    return compile::advice_for(log, tree, nvrtc, headers ? &*headers : nullptr);
  }

  /// Runs the tool at `program`, whose report says where it takes NVRTC from.
  Outcome doctor(const fs::path& program) {
    return run({{scratch / program, "doctor"},
                without_driver(scratch, {{"KILN_NVRTC", {}},
                                         {"KILN_CUBLASLT", "none"},
                                         {"KILN_NCCL", "none"},
                                         {"KILN_CACHE_MAX_SIZE", "0"}})});
  }

  /// Returns the places of a search that finds nothing, which are all.
  static std::string all_places() { return join(cuda::search_nvrtc({}, cuda::Version{11, 0}).tried, "\n"); }

  Scratch scratch;
  const std::string wheels = "venv/lib/python3.12/site-packages/nvidia/";
  const std::string_view wheel_names = "cuda_nvrtc cuda_runtime cuda_cccl cuda_nvcc curand nvjitlink";
  ScopedEnvironment bare{{{"CUDA_HOME", {}},
                          {"CUDA_PATH", {}},
                          {"VIRTUAL_ENV", {}},
                          {"CONDA_PREFIX", {}},
                          {"PYTHONPATH", {}},
                          {"CPATH", {}},
                          {"CPLUS_INCLUDE_PATH", {}}}};
};

/// For tests that leave NVRTC to the search, which a build's own NVRTC of CUDA 12 would end early.
class SearchedLayout : public ToolkitLayout {
 protected:
  void SetUp() override {
    if (fs::exists(built("lib") / nvrtc_name(12))) {
      GTEST_SKIP() << "this build has an NVRTC beside the program, which comes before all others";
    }
  }
};

TEST_F(ToolkitLayout, ATreeOfLinksIsWholeHoweverItIsNamed) {
  add_link_tree();
  fs::create_directories(scratch / "profile/lib");
  fs::create_symlink("../../tree/lib/libnvrtc.so.12", scratch / "profile/lib/libnvrtc.so.12");
  fs::create_directory_symlink("tree/lib", scratch / "shortcut");

  for (const char* const setting : {"tree", "tree/lib", "tree/lib/", "tree/lib/.", "tree/lib/libnvrtc.so.12",
                                    "profile/lib", "shortcut"}) {
    EXPECT_TRUE(is_whole(named(setting))) << setting;
  }
}

TEST_F(ToolkitLayout, ANamedNvrtcTakesPartsOnlyFromAPlaceThatLinksToIt) {
  add_link_tree();
  const ScopedEnvironment environment(Environment{{"CUDA_HOME", scratch / "tree"}});
  EXPECT_TRUE(is_whole(named("store/a-nvrtc/lib")));

  add_nvrtc("other");
  EXPECT_EQ(missing(named("other/lib")), cuda::all_header_parts());
}

TEST_F(ToolkitLayout, TheFilesOfAStoreMayBeNamedByTheirHashes) {
  const fs::path link = add_nvrtc("tree");
  fs::rename(link, scratch / "3f9a");
  fs::create_symlink(scratch / "3f9a", link);
  EXPECT_EQ(named(link).builtins, scratch / "tree/lib" / builtins_name(unreleased));
}

TEST_F(ToolkitLayout, PackagesMayLieSideBySide) {
  add_packages(wheels, wheel_names);
  EXPECT_TRUE(is_whole(named(wheels + "cuda_nvrtc/lib")));
  EXPECT_TRUE(is_whole(named("venv")));

  add_packages("external/rules++redist+",
               "cuda_nvrtc cuda_cudart cuda_cccl cuda_nvcc cuda_curand cuda_nvjitlink");
  EXPECT_TRUE(is_whole(named("external/rules++redist+cuda_nvrtc/lib")));

  add_packages("sdk/", "cuda/12.7 cuda/12.7 cuda/12.7 cuda/12.7 math_libs/12.7 cuda/12.7");
  EXPECT_TRUE(is_whole(named("sdk/cuda/12.7")));
}

TEST_F(ToolkitLayout, TheHostCompilersIncludePathMayNameEachPackage) {
  add_packages("store/", "a b c d e a");
  const ScopedEnvironment environment(
      {{"CPATH", text_of(scratch / "store/c/include") + ':' + text_of(scratch / "store/b/include/")},
       {"CPLUS_INCLUDE_PATH",
        text_of(scratch / "store/d/include") + ':' + text_of(scratch / "store/e/include")}});
  EXPECT_TRUE(is_whole(named("store/a/lib")));
}

TEST_F(ToolkitLayout, TheWheelsOfTwoMajorVersionsKeepToThemselves) {
  add_packages(wheels, wheel_names);
  add_nvrtc(wheels + "cu13", {13, 99});
  add_runtime(wheels + "cu13", {13, 99});

  const auto headers =
      cuda::find_toolkit_headers(named(wheels + "cu13/lib")).value_or(cuda::ToolkitHeaders());
  EXPECT_EQ(headers.version, (cuda::Version{13, 99}));
  EXPECT_EQ(headers.missing, (Parts{ToolkitPart::cccl, ToolkitPart::crt, ToolkitPart::curand}));
}

TEST_F(SearchedLayout, APartMayComeFromAnotherInstallationOfTheSameRelease) {
  add_nvrtc(wheels + "cuda_nvrtc");
  add_runtime(wheels + "cuda_runtime");
  add_packages("conda", "/ / / / / /");
  const ScopedEnvironment environment(
      {{"VIRTUAL_ENV", scratch / "venv"}, {"CONDA_PREFIX", scratch / "conda"}});
  EXPECT_TRUE(mentions(searched().library.string(), {wheels}));
  EXPECT_TRUE(is_whole(searched()));
  EXPECT_EQ(cuda::find_nearby_headers(searched()).value_or(cuda::ToolkitHeaders()).missing,
            (Parts{ToolkitPart::cccl, ToolkitPart::crt, ToolkitPart::curand}));

  add_runtime("conda", {12, 4});
  for (const fs::path& directory :
       cuda::find_toolkit_headers(searched()).value_or(cuda::ToolkitHeaders()).directories) {
    EXPECT_FALSE(contains(directory.string(), text_of(scratch / "conda")));
  }
}

TEST_F(ToolkitLayout, AnEnvironmentNeedNotBeActivatedForAProgramInIt) {
  if (fs::exists(built("lib") / nvrtc_name(installed_nvrtc().version.major))) {
    GTEST_SKIP() << "this build has an NVRTC beside the program, which comes before all others";
  }
  add_packages(wheels, wheel_names);
  const std::string expected =
      text_of(scratch / wheels / "cuda_nvrtc/lib/libnvrtc.so.12") + " (the program's environment): found";

  // A virtual environment's Python is such a link.
  fs::create_directories(scratch / "venv/bin");
  fs::create_symlink(built_program("kiln"), scratch / "venv/bin/linked");
  EXPECT_TRUE(mentions(doctor("venv/bin/linked").out, {expected}));

  for (const fs::path copy : {"venv/bin/copied", "venv/lib/python3.12/site-packages/app/tool"}) {
    fs::create_directories((scratch / copy).parent_path());
    link_or_copy(built_program("kiln"), scratch / copy);
    EXPECT_TRUE(mentions(doctor(copy).out, {expected})) << copy;
  }
}

TEST_F(ToolkitLayout, WheelsAreFoundWhereverPipPutsThem) {
  const fs::path in_venv = add_nvrtc(wheels + "cuda_nvrtc");
  const fs::path in_target = add_nvrtc("target/nvidia/cuda_nvrtc");
  const fs::path in_home = add_nvrtc("home/.local/lib/python3.11/site-packages/nvidia/cuda_nvrtc");
  const ScopedEnvironment environment(
      {{"PATH", scratch / "venv/bin/"}, {"PYTHONPATH", scratch / "target"}, {"HOME", scratch / "home"}});
  EXPECT_TRUE(mentions(all_places(), {in_venv.string(), in_target.string(), in_home.string()}));
}

TEST_F(ToolkitLayout, ARelativeEntryOfASearchPathLoadsNothingFromTheWorkingDirectory) {
  add_nvrtc(wheels + "cuda_nvrtc");
  const fs::path venv = fs::relative(scratch / "venv");
  const ScopedEnvironment environment(
      {{"PATH", venv / "bin"}, {"PYTHONPATH", venv / "lib/python3.12/site-packages"}});
  EXPECT_FALSE(contains(all_places(), wheels));
}

TEST_F(ToolkitLayout, CublasLtAndNcclAreFoundFromTheRootOfAnEnvironmentAndBesideANamedNvrtc) {
  add_nvrtc(wheels + "cuda_nvrtc");
  const fs::path cublaslt = add_library(wheels + "cublas", "libcublasLt.so.12");
  const fs::path nccl = add_library(wheels + "nccl", "libnccl.so.2");
  EXPECT_EQ(cuda::find_cublaslt(scratch / "venv", unreleased), cublaslt);
  EXPECT_EQ(cuda::find_nccl(scratch / "venv"), nccl);

  // One that this machine has installed comes first.
  const fs::path beside_nvrtc = cuda::find_cublaslt({}, unreleased, scratch / "venv");
  EXPECT_TRUE(beside_nvrtc == cublaslt || beside_nvrtc == cuda::find_cublaslt({}, unreleased));
}

TEST_F(ToolkitLayout, AdviceNamesTheWheelsOfNvrtcsRelease) {
  const auto advice = [&](cuda::Version version) {
    const fs::path root = version.text() + (version.major == 12 ? "/nvidia/cuda_nvrtc" : "/nvidia/cu13");
    return advice_without("cuda_fp16.h", named(add_nvrtc(root, version)));
  };
  EXPECT_TRUE(
      advice({12, 8}).ends_with("pip install 'nvidia-cuda-runtime-cu12==12.8.*' "
                                "'nvidia-cuda-nvcc-cu12==12.8.*' 'nvidia-cuda-cccl-cu12==12.8.*'"));
  EXPECT_TRUE(advice({13, 0}).ends_with(
      "pip install 'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-crt==13.0.*' 'nvidia-cuda-cccl==13.0.*'"));

  // CCCL's wheel of 12.1 is incomplete, and there is none of 13.4.
  EXPECT_TRUE(mentions(advice({12, 1}), {"runtime-cu12==12.1.*", "cccl-cu12==12.3.*"}));
  EXPECT_TRUE(mentions(advice({13, 4}), {"runtime==13.4.*", "cccl==13.*"}));
}

TEST_F(ToolkitLayout, AdviceNamesOnlyWhatIsMissingAndOnlyIfItIsTheCause) {
  // These are the wheels that PyTorch brings.
  const cuda::NvrtcFiles nvrtc = named(add_nvrtc(wheels + "cuda_nvrtc"));
  add_runtime(wheels + "cuda_runtime");

  const std::string both = "pip install 'nvidia-cuda-cccl-cu12==12.7.*' 'nvidia-cuda-nvcc-cu12==12.7.*'";
  EXPECT_TRUE(advice_without("crt/mma.h", nvrtc).ends_with(both));
  EXPECT_TRUE(advice_without("nv/target", nvrtc).ends_with(both));
  EXPECT_TRUE(advice_for_log("error: namespace \"std\" has no member \"is_same\"", nvrtc).ends_with(both));
  EXPECT_TRUE(advice_without("curand_kernel.h", nvrtc).ends_with(both + " nvidia-curand-cu12"));

  EXPECT_EQ(advice_for_log("error: identifier \"misspelt\" is undefined", nvrtc), "");
  EXPECT_TRUE(mentions(advice_without("cuda_fp4.h", nvrtc), {"`include_dirs`", "later CUDA than 12.7"}));
}

TEST_F(ToolkitLayout, AdviceForCondaIsACommandWithTheEnvironmentAsOneWord) {
  const fs::path prefix = scratch / "it's $(mine)";
  scratch.write(prefix / "conda-meta/history", "");
  EXPECT_TRUE(
      mentions(cuda::advice_to_install(named(add_nvrtc(prefix)), {ToolkitPart::cccl, ToolkitPart::linker}),
               {"conda install -p " + shell_word(prefix.string()) +
                " -c conda-forge cuda-version=12.7 cuda-cccl libnvjitlink"}));
}

TEST_F(ToolkitLayout, AdviceForNvrtcHeedsTheDriverAndTheSetting) {
  const auto refusal = [&](std::optional<cuda::Version> driver) {
    return cuda::search_nvrtc(scratch.path(), driver).advice;
  };
  EXPECT_TRUE(mentions(refusal(cuda::Version{12, 4}), {"Unset KILN_NVRTC", "nvidia-cuda-nvrtc-cu12"}));
  EXPECT_FALSE(contains(refusal(cuda::Version{12, 4}), "CUDA 13"));
  EXPECT_TRUE(mentions(refusal({}), {"nvidia-cuda-nvrtc for CUDA 13"}));
}

TEST_F(ToolkitLayout, AdviceForCubIsANewerNvrtcWhereNoHeaderWouldHelp) {
  EXPECT_TRUE(mentions(advice_without("cub/block/block_load.cuh", named(add_nvrtc("old", {12, 4}))),
                       {"CUB only from CUDA 12.6"}));
}

}  // namespace
}  // namespace kiln::test
