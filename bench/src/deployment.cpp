// Warming, preloading, and a cache that has grown large.
#include <fstream>

#include "bare.hpp"
#include "cache/inventory.hpp"
#include "core/bytes.hpp"
#include "core/digest.hpp"
#include "core/format.hpp"
#include "jit/binary_record.hpp"
#include "trials.hpp"

namespace kiln::bench {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t listed_kernels = 200;

/// Each odd width has one kernel, whatever the alignment.
void list_norms(const fs::path& directory) {
  Json widths = Json::array();
  while (widths.size() < listed_kernels) {
    widths.push_back(101 + 2 * widths.size());
  }
  std::ofstream(directory / "app.json")
      << Json{{"ops", {{{"op", "rms_norm"}, {"dtype", "f32"}, {"cols", widths}}}}};
}

/// Each define makes a binary of its own.
void list_small_kernels(const fs::path& directory) {
  std::ofstream(directory / "saxpy.cu")
      << std::ranges::find(bench_files(), "saxpy.cu", &EmbeddedFile::path)->text;
  Json programs = Json::array();
  while (programs.size() < listed_kernels) {
    programs.push_back({{"source", "saxpy.cu"}, {"defines", {{"NUMBER", programs.size()}}}});
  }
  std::ofstream(directory / "app.json") << Json{{"programs", programs}};
}

/// The whole of a `kiln warm` on an empty cache, which it leaves in "cache".
double time_warming(const fs::path& directory, int jobs) {
  fs::remove_all(directory / "cache");
  const auto start = Clock::now();
  const Json report = output_of("kiln", {"warm", directory / "app.json", "--cache-dir", directory / "cache",
                                         "--jobs", std::to_string(jobs), "--json"});
  if (report["compiled"] != listed_kernels) {
    throw std::runtime_error("warming went wrong: " + report.dump());
  }
  return microseconds_since(start);
}

/// For the bare side: each cubin in a file that is named for its place in a list of symbols.
void unpack_cubins(const fs::path& directory) {
  std::ofstream symbols(directory / "symbols");
  std::size_t index = 0;
  for (const cache::StoredFile& entry : cache::take_inventory(directory / "cache").entries) {
    const Binary binary =
        detail::read_record(directory / "cache", entry.key).value_or(detail::BinaryRecord()).binary;
    std::ofstream(directory / std::to_string(index++), std::ios::binary) << binary.image;
    symbols << binary.kernels.at(0).symbol << '\n';
  }
}

double time_bare_loads(const cuda::Driver& driver, const fs::path& directory) {
  std::error_code error;
  const auto start = Clock::now();
  const std::string symbols = platform::read_file(directory / "symbols", error);
  std::size_t index = 0;
  for (const std::string_view symbol : split(symbols, "\n")) {
    bare_load(driver, platform::read_file(directory / std::to_string(index++), error),
              std::string(symbol).c_str());
  }
  return microseconds_since(start);
}

double time_preload(const fs::path& directory) {
  const auto start = Clock::now();
  Runtime runtime({.cache_dir = directory / "cache", .on_miss = OnMiss::error});
  const Preload loading = preload(runtime, Manifest::file(directory / "app.json"));
  loading.wait();
  if (loading.progress().done != listed_kernels) {
    throw std::runtime_error("the preload left kernels out");
  }
  return microseconds_since(start);
}

void bench_preload(Bench& bench, std::string_view name, const fs::path& directory) {
  constexpr int trials = 5;
  if (!fs::exists(directory / "cache")) {
    time_warming(directory, platform::usable_cores());
  }
  unpack_cubins(directory);
  std::vector<double> ours;
  std::vector<double> bare;
  for (int trial = 0; trial < trials; ++trial) {
    ours.push_back(output_of_self({"--preload", "kiln", directory}).front());
    bare.push_back(output_of_self({"--preload", "bare", directory}).front());
  }
  bench.report("runtime", name, median(ours), median(bare), {{"op", "preload"}});
}

/// One real entry, and beside it names that are links to a few files: a lookup reads only its own.
void fill_cache(const fs::path& root, std::size_t entries) {
  constexpr std::size_t links_per_file = 10'000;
  const cache::StoredFile real = cache::take_inventory(root).entries.at(0);
  fs::path original;
  for (std::size_t i = 0; i + 1 < entries; ++i) {
    const fs::path path =
        root / cache::Key{real.key.target_directory, to_hex(digest(std::to_string(i)))}.path();
    fs::create_directory(path.parent_path());
    if (i % links_per_file == 0) {
      fs::copy_file(root / real.path, original = path);
    } else {
      fs::create_hard_link(original, path);
    }
  }
}

/// From making a runtime to having the entry in memory.
double time_hit(const fs::path& root) {
  const auto start = Clock::now();
  Runtime runtime({.cache_dir = root});
  if (!warm(runtime.program(Source::embedded(bench_files(), "saxpy.cu")), {}, {.arch = "9.0"}).complete()) {
    throw std::runtime_error("a hit failed");
  }
  return microseconds_since(start);
}

void bench_large_cache(Bench& bench, std::string_view name) {
  constexpr int trials = 1001;
  const TrialDirectory small;
  const TrialDirectory large;
  for (const auto& [root, entries] : {std::pair(small.path(), 100), std::pair(large.path(), 100'000)}) {
    time_hit(root);
    fill_cache(root, entries);
  }

  std::vector<double> in_small;
  std::vector<double> in_large;
  for (int trial = 0; trial < trials; ++trial) {
    in_small.push_back(time_hit(small.path()));
    in_large.push_back(time_hit(large.path()));
  }
  bench.report("runtime", name, median(in_large), median(in_small), {{"op", "hit"}});
}

}  // namespace

/// Gets small kernels one by one, from the remote cache that the environment names or else from the compiler.
void run_small_kernel_trial(const fs::path& cache, bool pushes) {
  constexpr int kernels = 51;
  Runtime runtime({.cache_dir = cache});
  std::vector<double> times;
  for (int number = 0; number < kernels; ++number) {
    const auto start = Clock::now();
    const Program program = runtime.program(Source::embedded(bench_files(), "saxpy.cu"),
                                            {.defines = {{"NUMBER", std::to_string(number)}}});
    if (!warm(program, {}, {.arch = "9.0", .push = pushes}).complete()) {
      throw std::runtime_error("a small kernel failed");
    }
    times.push_back(microseconds_since(start));
  }
  std::puts(Json{{"us", median(times)}, {"compiles", runtime.counters().compiles}}.dump().c_str());
}

void run_preload_trial(std::string_view side, const fs::path& directory) {
  const cuda::Driver driver;
  enter_primary_context(driver);
  std::puts(Json::array({side == "kiln" ? time_preload(directory) : time_bare_loads(driver, directory)})
                .dump()
                .c_str());
}

void bench_deployment(Bench& bench) {
  for (const auto& [kind, list] :
       {std::pair("small kernels", &list_small_kernels), std::pair("norms", &list_norms)}) {
    const TrialDirectory directory;
    list(directory.path());

    const int cores = platform::usable_cores();
    if (const auto name = formatted("warming {} {}, {} jobs against 1", listed_kernels, kind, cores);
        bench.wants("runtime", name)) {
      const double alone = time_warming(directory.path(), 1);
      bench.report("runtime", name, time_warming(directory.path(), cores), alone, {{"op", "warm"}});
    }
    if (const auto name = formatted("preloading {} cached {}", listed_kernels, kind);
        bench.wants("runtime", name)) {
      bench_preload(bench, name, directory.path());
    }
  }

  if (constexpr std::string_view name = "a hit among 100,000 entries against 100";
      bench.wants("runtime", name)) {
    bench_large_cache(bench, name);
  }
}

}  // namespace kiln::bench
