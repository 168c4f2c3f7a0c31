#include "deploy/doctor.hpp"

#include <chrono>
#include <optional>

#include <kiln/memory.hpp>
#include <kiln/ops/define/call.hpp>
#include <kiln/version.hpp>

#include "cache/inventory.hpp"
#include "compile/source/tree_reader.hpp"
#include "core/fail.hpp"
#include "core/size.hpp"
#include "core/text.hpp"
#include "cuda/cublaslt.hpp"
#include "cuda/install_advice.hpp"
#include "cuda/library_search.hpp"
#include "cuda/nccl.hpp"
#include "deploy/remote_health.hpp"
#include "device/launch.hpp"
#include "platform/paths.hpp"
#include "runtime/access.hpp"

namespace kiln::deploy {
namespace {

constexpr const char* trial_source = R"(extern "C" __global__ void trial(int* out) { *out = 42; })";
constexpr int trial_answer = 42;

/// On a machine without a GPU, the trial kernel is compiled for this one, which every NVRTC supports.
constexpr cuda::Capability fallback_gpu{9, 0};

/// Throws if kiln would refuse to read any part of a cache.
void require_trusted(const cache::Store& store) {
  const auto of_root = store.why_untrusted();
  if (const auto reason = of_root ? of_root : cache::why_partly_untrusted(store.root())) {
    fail(ErrorCode::system_failed, "{} is not read, or only in part: {}", text_of(store.root()), *reason);
  }
}

std::string describe_headers(const cuda::NvrtcFiles& nvrtc) {
  const auto headers = cuda::find_toolkit_headers(nvrtc);
  std::string text = "toolkit headers: ";
  text += headers ? text_of(headers->directories.front()) : "not found; kiln's operations need none";
  for (std::size_t i = 1; headers && i < headers->directories.size(); ++i) {
    std::error_code error;
    if (std::filesystem::exists(headers->directories[i], error)) {
      text += "\n  and " + text_of(headers->directories[i]);
    }
  }

  const auto missing = headers ? headers->missing : cuda::all_header_parts();
  if (!missing.empty()) {
    text +=
        formatted("\n  Missing: {}. {}", cuda::part_names(missing), cuda::advice_to_install(nvrtc, missing));
  }
  return text;
}

std::string describe_linker(const cuda::NvrtcFiles& nvrtc) {
  if (const auto linker = cuda::find_linker(nvrtc)) {
    return "nvJitLink: " + text_of(linker->library);
  }
  return "nvJitLink: not found; only programs that link need it\n  " +
         cuda::advice_to_install(nvrtc, {cuda::ToolkitPart::linker});
}

std::string describe_prebuilt(const cache::Store& store) {
  require_trusted(store);
  const std::filesystem::path& root = store.root();

  std::vector<std::string> names;
  for (const cache::TargetDirectory& it : cache::target_directories_in(root)) {
    names.push_back(it.target == cache::remote_folder ? "objects that were fetched"
                                                      : it.target + " by " + it.compiler);
  }
  if (names.empty()) {
    fail(ErrorCode::system_failed,
         "{} is no cache, or cannot be read. KILN_PREBUILT takes what `kiln warm` had as --cache-dir",
         text_of(root));
  }
  return text_of(root) + " has " + join(names, ", ");
}

class Doctor {
 public:
  explicit Doctor(const RuntimeOptions& options)
      : runtime_(options), state_(*detail::Access::state(runtime_)) {}

  std::vector<Finding> run() && {
    findings_.push_back({"kiln", Health::ok, formatted("version {}", version())});
    check_driver();
    check_compiler();
    check_cublaslt();
    check_nccl();
    check_cache();
    if (detail::RemoteCache& remote = state_.binaries().remote(); remote.has_server()) {
      findings_.push_back(examine_remote(remote));
    }

    bool launched = false;
    if (gpus_ != nullptr) {
      for (const detail::Device& device : gpus_->devices()) {
        launched = check_device(device) || launched;
      }
    } else if (compiler_ != nullptr) {
      attempt("compile",
              [&] { return compile_trial(target_for(fallback_gpu)).second + "; nothing was launched"; });
    }
    check_operations(launched);
    return std::move(findings_);
  }

 private:
  /// Records what `step` returns, or the error that it throws.
  template <class Step>
  bool attempt(std::string topic, Step step) {
    try {
      findings_.push_back({topic, Health::ok, step()});
      return true;
    } catch (const Error& error) {
      const bool lacks_gpu = error.code() == ErrorCode::no_driver || error.code() == ErrorCode::no_device;
      const bool does_without = error.code() == ErrorCode::no_library ||
                                (error.code() == ErrorCode::no_compiler &&
                                 (!state_.settings().prebuilt.empty() || state_.settings().remote.server));
      findings_.push_back(
          {std::move(topic), lacks_gpu || does_without ? Health::limited : Health::problem, error.what()});
      return false;
    }
  }

  void check_driver() {
    attempt("driver", [&] {
      gpus_ = &state_.gpus();
      driver_ = gpus_->driver().version();
      return formatted("supports CUDA {}, and shows {} GPU(s)", driver_->text(), gpus_->devices().size());
    });
  }

  void check_compiler() {
    attempt("NVRTC", [&] {
      compiler_ = &state_.compiler(driver_);
      const cuda::NvrtcFiles& files = compiler_->files();
      return formatted("version {}, build {}, in {}\n{}\n{}\nTried:\n  {}", files.version.text(),
                       files.build_id, text_of(files.library), describe_headers(files),
                       describe_linker(files),
                       join(cuda::search_nvrtc(state_.settings().nvrtc, driver_).tried, "\n  "));
    });
  }

  void check_cublaslt() {
    can_multiply_ = attempt("cuBLASLt", [&] {
      const detail::Settings& settings = state_.settings();
      const cuda::CublasLt& library =
          cuda::CublasLt::open(cuda::find_cublaslt(settings.cublaslt, driver_, settings.nvrtc));
      if (gpus_ != nullptr) {
        ops::find_operation("matmul")->prepare(ops::Call(runtime_, {}, "matmul"));
      }
      return formatted("version {}, in {}", library.version(), text_of(library.file()));
    });
  }

  void check_nccl() {
    const bool is_found = attempt("NCCL", [&] {
      const cuda::Nccl library(cuda::find_nccl(state_.settings().nccl, state_.settings().nvrtc));
      return formatted("version {}, in {}", library.version(), text_of(library.file()));
    });
    if (!is_found) {
      findings_.push_back({"NCCL", Health::limited, "only batch_norm and halos across GPUs need it"});
    }
  }

  void check_cache() {
    for (const cache::Store& prebuilt : state_.binaries().disk().prebuilt()) {
      attempt("prebuilt", [&] { return describe_prebuilt(prebuilt); });
    }

    const cache::Store& store = state_.binaries().disk().writable();
    attempt("cache", [&]() -> std::string {
      if (!store.is_on()) {
        return "is off";
      }
      if (state_.settings().on_miss == OnMiss::error) {
        // A deployment that runs from prebuilt directories may have no cache of its own.
        if (!store.root().empty()) {
          require_trusted(store);
        }
        return "is only read, since KILN_ON_MISS=error";
      }

      store.require_writable();
      require_trusted(store);
      return formatted("{} is writable, up to {}", text_of(store.root()), size_text(store.max_bytes()));
    });
  }

  /// Returns whether a kernel ran on the device.
  bool check_device(const detail::Device& device) {
    const std::string topic = formatted("GPU {}", device.ordinal);
    attempt(topic, [&] {
      const DeviceInfo info = gpus_->describe(device);
      return formatted("{}, compute capability {}, {} multiprocessors, {} MiB", info.name,
                       device.capability.text(), info.multiprocessors, info.memory_bytes >> 20U);
    });

    return compiler_ != nullptr && attempt(topic, [&] {
             auto [binary, report] = compile_trial(target_for(device.capability));
             launch_trial(device, std::move(binary));
             return report + ", launched it and got the right result";
           });
  }

  void check_operations(bool launched) {
    std::vector<std::string> names;
    std::vector<std::string> unavailable;
    for (const ops::Operation* const operation : ops::operations()) {
      if (operation->kernels != nullptr) {
        (operation->needs_cublaslt && !can_multiply_ ? unavailable : names).emplace_back(operation->name);
      }
    }
    if (!unavailable.empty()) {
      findings_.push_back(
          {"operations", Health::limited,
           "cannot run without cuBLASLt: " + join(unavailable, ", ") + ", and those made of them"});
    }

    if (launched) {
      findings_.push_back({"operations", Health::ok, "can run: " + join(names, ", ")});
    } else {
      const std::string_view verdict = compiled_ ? "can be warmed here with --arch, but not run"
                                                 : "cannot be compiled, so only cached ones can run";
      findings_.push_back({"operations", Health::limited, formatted("{}: {}", verdict, join(names, ", "))});
    }
  }

  compile::Target target_for(cuda::Capability gpu) {
    return compile::choose_target(gpu, compiler_->support(gpu), driver_);
  }

  /// Compiles without the cache, since a hit would say nothing of NVRTC.
  std::pair<Binary, std::string> compile_trial(const compile::Target& target) {
    const compile::SourceTree tree = compile::read_source_tree(Source::text(trial_source), {});
    const std::vector<std::string> options;
    const auto start = std::chrono::steady_clock::now();
    Binary binary = compiler_->compile({tree, options, {}, target});
    const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;

    compiled_ = true;
    return {std::move(binary),
            formatted("compiled a kernel for the target {} in {:.0f} ms", target.name(), elapsed.count())};
  }

  void launch_trial(const detail::Device& device, Binary binary) {
    const StreamRef stream = StreamRef::legacy(device.ordinal);
    DeviceBuffer<int> out(runtime_, std::vector{0}, stream);
    const detail::ContextScope scope(*gpus_, stream);
    detail::LoadedBinary trial(std::make_shared<const Binary>(std::move(binary)));

    int* address = out.data();
    void* argument = static_cast<void*>(&address);
    detail::launch_function(scope, trial.load(scope, trial.binary().kernels.front(), state_.counters()), {},
                            &argument, "the trial");
    if (const int answer = out.to_vector(stream).front(); answer != trial_answer) {
      fail(ErrorCode::system_failed, "a kernel wrote {} in place of {}. Check the GPU with nvidia-smi",
           answer, trial_answer);
    }
  }

  Runtime runtime_;
  detail::RuntimeState& state_;
  detail::Gpus* gpus_ = nullptr;
  std::optional<cuda::Version> driver_;
  compile::Compiler* compiler_ = nullptr;
  bool compiled_ = false;
  bool can_multiply_ = false;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> diagnose(const RuntimeOptions& options) {
  return Doctor(options).run();
}

}  // namespace kiln::deploy
