#include "compile/compiler.hpp"

#include <algorithm>
#include <future>
#include <iterator>
#include <utility>

#include "compile/advice.hpp"
#include "compile/images.hpp"
#include "compile/link.hpp"
#include "compile/options/flags.hpp"
#include "compile/output/compile_log.hpp"
#include "compile/output/kernel_names.hpp"
#include "compile/output/ptx.hpp"
#include "compile/output/unused_constants.hpp"
#include "compile/source/standard_headers.hpp"
#include "compile/syntax/portability.hpp"
#include "compile/toolkit/device_runtime.hpp"
#include "compile/toolkit/header_scan.hpp"
#include "core/bytes.hpp"
#include "core/digest.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "cuda/install_advice.hpp"
#include "platform/paths.hpp"
#include "platform/thread.hpp"

namespace kiln::compile {
namespace {

/// NVRTC recurses on its caller's stack: 1 MiB is too little for a template 190 deep. Pages that it does not
/// touch cost nothing.
constexpr std::size_t stack_bytes = std::size_t{32} << 20U;

[[noreturn]] void fail_rejected(const Job& job, const PreparedSource& source, const std::string& raw_log,
                                const cuda::NvrtcFiles& nvrtc, const cuda::ToolkitHeaders* headers) {
  const std::string log = source.diagnostics.restore(warnings_in(raw_log), job.tree);
  const std::string reasons = job.tree.with_origins(source.diagnostics.explain(raw_log));
  const ErrorPlace place = first_error(log).value_or(ErrorPlace{job.tree.files.front().origin, 0});
  if (place.file == name_expression_file) {
    constexpr std::string_view overloads =
        "\nIf it is overloaded, add the parameters to its name, as in f<float>(float*, int)";
    fail_unknown_kernel(
        join(job.instantiations, "' or '"), job.tree, {{}, {}, {}, source.kernel_templates},
        formatted("{}{}{}", trim(log), reasons, contains(log, "overloaded") ? overloads : ""));
  }

  throw CompileError(formatted("cannot compile {}:\n{}{}{}", job.describe(), trim(log), reasons,
                               advice_for(log, source.tree, nvrtc, headers)),
                     place.file, place.line, log);
}

/// Returns the symbol that stands for host code which a kernel can get to, or "". Only ptxas would notice it,
/// and that does not run for PTX.
std::string find_call_of_host_code(std::string_view ptx) {
  const std::size_t at = std::min(ptx.find("__kiln_host_function_"), ptx.find("__kiln_device_code_throws"));
  return at == npos ? "" : formatted("{}{}", trailing_word(ptx.substr(0, at)), leading_word(ptx.substr(at)));
}

cuda::NvrtcRequest request_for(const Job& job, const PreparedSource& source, Version nvrtc,
                               IncludePath toolkit) {
  cuda::NvrtcRequest request;
  for (const SourceFile& file : source.tree.files) {
    request.headers.push_back({file.name.c_str(), file.text->c_str()});
  }
  for (const auto& [name, text] : source.tree.forwarding_headers) {
    request.headers.push_back({name.c_str(), text.c_str()});
  }
  request.source = request.headers.front();  // It stays a header too, since one may include it.
  request.options = nvrtc_options(source.options, job.target, nvrtc, source.prelude, toolkit);
  std::ranges::transform(job.instantiations, std::back_inserter(request.name_expressions), name_expression);
  return request;
}

/// Returns a header of the toolkit that is no longer what its edited form was made from, if there is one.
std::optional<std::string> find_outdated_edit(const PreparedSource& source, IncludePath toolkit) {
  for (const auto& [name, digest] : source.edited_headers) {
    if (read_toolkit_header(name, toolkit).digest != digest) {
      return name;
    }
  }
  return std::nullopt;
}

/// Returns the cubin or PTX, without unused constants if they would slow its loading.
std::string image_of(const cuda::NvrtcFunctions& nvrtc, Version version, const Job& job,
                     cuda::NvrtcOutput output) {
  const auto options = assembly_options(job.options, job.target, version);
  const auto lean = options ? without_unused_constants(output.ptx, job.tree) : std::nullopt;
  if (job.target.output == Output::ptx) {
    return lean.value_or(std::move(output.ptx));
  }

  if (options && lean) {
    const std::string source = as_inline_assembly(*lean);
    if (cuda::NvrtcOutput again = cuda::run_nvrtc(nvrtc, {{"assembly.cu", source.c_str()}, {}, *options, {}});
        again.accepted) {
      return std::move(again.cubin);
    }
  }
  return std::move(output.cubin);
}

}  // namespace

Compiler::Compiler(cuda::NvrtcFiles files) : files_(std::move(files)) {}

std::string Compiler::identity() const {
  return formatted("cuda-{}-{}", files_.version.text(), files_.build_id);
}

std::optional<Version> Compiler::version_in(std::string_view identity) {
  const std::vector<std::string_view> parts = split(identity, "-");
  return parts.size() == 3 ? Version::parse(parts[1]) : std::nullopt;
}

CompilerSupport Compiler::support(std::optional<Capability> wanted) {
  CompilerSupport known = known_support(files_.version);
  if (!is_newer_than_known(files_.version) || (wanted && known.has({*wanted}))) {
    return known;
  }
  return {files_.version, cuda::supported_capabilities(library())};
}

std::string Compiler::linker_build() {
  const auto& file = linker_file();
  return file ? file->build_id : "";
}

std::string Compiler::toolkit_version() {
  return headers() != nullptr ? headers()->version.text() : "";
}

const std::string& Compiler::builtins_build() {
  return builtins_build_.get([&] { return cuda::current_build_id(files_.builtins).value_or(""); });
}

std::optional<std::string> Compiler::find_changed_header(ToolkitSnapshot& snapshot, MissingHeader missing) {
  const cuda::ToolkitHeaders* const toolkit = headers_for(snapshot);
  if (toolkit == nullptr) {
    return std::nullopt;
  }

  std::pair key(digest_of(snapshot), missing);

  const std::scoped_lock lock(mutex_);
  if (passed_snapshots_.contains(key)) {
    return std::nullopt;
  }
  auto changed = compile::find_changed_header(snapshot, toolkit->directories, missing);
  if (!changed) {
    passed_snapshots_.insert(std::move(key));
  }
  return changed;
}

Compiled Compiler::compile(const Job& job) {
  Compiled binary;
  platform::run_on_compile_thread(stack_bytes, [&] {
    if (!job.objects.empty()) {
      binary = link_here(job);
    } else {
      binary = job.tree.image.empty() ? compile_here(job) : take_image_here(job);
    }
  });
  binary.dependencies.system = host_system;
  binary.dependencies.builtins = builtins_build();
  binary.dependencies.preparation = preparation_digest;
  return binary;
}

std::shared_ptr<const Compiler::Input> Compiler::prepare(const Job& job) {
  const bool may_come_again = !job.instantiations.empty();
  const std::string digest =
      may_come_again ? digest_of_inputs(job.tree, job.options, job.instantiations, job.target) : "";
  if (const std::scoped_lock lock(mutex_); last_input_ && last_input_->digest == digest) {
    return last_input_;
  }

  const auto input = std::make_shared<Input>(
      Input{digest, prepare_source(job.tree, job.options, job.instantiations, job.target, files_.version,
                                   [this] { return toolkit(); })});
  if (input->source.tree.needs_toolkit) {
    input->snapshot = snapshot_toolkit(input->source.tree, input->source.options, toolkit());
  }
  if (may_come_again) {
    const std::scoped_lock lock(mutex_);
    last_input_ = input;
  }
  return input;
}

/// Hides the preparation of a process's first source behind the loading of NVRTC, which takes longer.
std::shared_ptr<const Compiler::Input> Compiler::prepare_while_loading(const Job& job) {
  std::shared_ptr<const Input> input;
  std::packaged_task<void()> loading([this] { library(); });
  platform::run_on_compile_thread(stack_bytes, [&] { input = prepare(job); }, std::ref(loading));
  loading.get_future().get();
  return input;
}

Compiler::Run Compiler::run(const Job& job) {
  // NVRTC reads the toolkit's headers itself. The snapshot tells what it read only if they stayed as they
  // were.
  constexpr int most_runs = 3;
  for (int runs = 1;; ++runs) {
    Run run{library_.peek() != nullptr ? prepare(job) : prepare_while_loading(job)};
    const PreparedSource& source = run.input->source;
    run.snapshot = run.input->snapshot;
    if (!run.snapshot) {
      run.output = precompiled_.compile(library(), request_for(job, source, files_.version, {}), {},
                                        source.token_count);
      return run;
    }

    run.output = precompiled_.compile(library(), request_for(job, source, files_.version, toolkit()),
                                      digest_of(*run.snapshot), source.token_count);
    auto changed = compile::find_changed_header(*run.snapshot, toolkit(), MissingHeader::is_change);
    changed = changed ? changed : find_outdated_edit(source, toolkit());
    if (!changed) {
      return run;
    }

    // What is kept for the next compile may hold what was there in between.
    precompiled_.clear();
    const std::scoped_lock lock(mutex_);
    last_input_.reset();
    if (runs == most_runs) {
      fail(ErrorCode::system_failed, "cannot compile {}: the toolkit's header <{}> keeps changing",
           job.describe(), *changed);
    }
  }
}

Compiled Compiler::link_here(Job job) {
  Dependencies all{.linker = linker_build()};
  for (const Object& object : job.objects) {
    const Dependencies& own = object.binary->dependencies;
    all.toolkit_version = std::max(all.toolkit_version, own.toolkit_version);
    all.toolkit_snapshots.insert(all.toolkit_snapshots.end(), own.toolkit_snapshots.begin(),
                                 own.toolkit_snapshots.end());
  }

  // Only the linker can tell whether an image needs the device runtime, which would slow the loading of any
  // other.
  const bool has_runtime =
      std::ranges::any_of(job.objects, [](const Object& it) { return contains(it.origin, "cudadevrt."); });
  if (has_runtime || std::ranges::none_of(all.toolkit_snapshots, is_of_device_runtime)) {
    try {
      return {link_objects(linker(), job), all};
    } catch (const CompileError& error) {
      if (has_runtime || !misses_device_runtime(error.log())) {
        throw;
      }
    }
  }

  DeviceRuntime runtime = device_runtime(job);
  job.objects.push_back(Object::of_image(text_of(runtime.path.lexically_normal()), std::move(runtime.bytes)));
  all.toolkit_snapshots.push_back(std::move(runtime.snapshot));
  return {link_objects(linker(), job), std::move(all)};
}

Compiled Compiler::compile_here(const Job& job) {
  auto [input, output, snapshot] = run(job);
  const PreparedSource& source = input->source;
  if (!output.accepted) {
    fail_rejected(job, source, output.log, files_, headers());
  }
  if (const std::string call = find_call_of_host_code(output.ptx);
      !call.empty() && !makes_object(source.options)) {
    fail_rejected(job, source, formatted("error: Unresolved extern function '{}'", call), files_, headers());
  }

  Compiled binary;
  binary.templates = source.kernel_templates;
  if (snapshot) {
    binary.dependencies.toolkit_version = toolkit_version();
    binary.dependencies.toolkit_snapshots.push_back(std::move(*snapshot));
  }

  binary.warnings = replace_all(warnings_in(output.log), tree_root, "");
  if (makes_lto_object(job.options)) {
    for (std::size_t i = 0; i < output.symbols.size(); ++i) {
      binary.kernels.push_back({job.instantiations[i], output.symbols[i], {}});  // The link adds the rest.
    }
    binary.image = std::move(output.lto_object);
  } else {
    binary.kernels = job.name_kernels(read_ptx_kernels(output.ptx), output.log, output.symbols);
    binary.image = source.needs_device_runtime ? std::move(output.cubin)
                                               : image_of(library(), files_.version, job, std::move(output));
  }

  // An object only notes the device runtime, for the link that follows.
  if (source.needs_device_runtime) {
    binary.dependencies.toolkit_snapshots.push_back(device_runtime(job).snapshot);
  }
  return source.needs_device_runtime && !makes_object(job.options) ? link_alone(job, std::move(binary))
                                                                   : binary;
}

DeviceRuntime Compiler::device_runtime(const Job& job) {
  std::optional<DeviceRuntime> runtime = read_device_runtime(toolkit());
  if (!runtime) {
    fail(ErrorCode::no_compiler,
         "a kernel of {} launches another or calls the CUDA runtime. That needs the library cudadevrt, which "
         "was not found. {}",
         job.tree.files.front().origin, cuda::advice_to_install(files_, {cuda::ToolkitPart::runtime}));
  }
  return std::move(*runtime);
}

Compiled Compiler::take_image_here(const Job& job) {
  if (std::optional<Binary> binary = take_loadable_image(job)) {
    return {std::move(*binary)};
  }

  Compiled binary = link_alone(job, {{job.tree.image, {}, {}}});
  if (binary.kernels.empty()) {
    fail(ErrorCode::invalid_source,
         "{} has no kernel for {} that kiln can take. Build an object or a library with -rdc=true, and a "
         "fatbin with that or without compression",
         job.tree.files.front().origin, job.target.name());
  }
  return binary;
}

Compiled Compiler::link_alone(Job job, Compiled object) {
  job.objects.push_back({job.tree.files.front().origin, std::make_shared<const Compiled>(std::move(object))});
  return link_here(std::move(job));
}

IncludePath Compiler::toolkit() {
  return headers() != nullptr ? IncludePath(headers()->directories) : IncludePath();
}

const cuda::NvrtcFunctions& Compiler::library() {
  return library_.get([&] { return cuda::load_nvrtc(files_); });
}

const cuda::ToolkitHeaders* Compiler::headers() {
  const auto& found = headers_.get([&] { return cuda::find_toolkit_headers(files_); });
  return found ? &*found : nullptr;
}

/// Returns the toolkit's directories, without the long search for parts of it that the snapshot does not use.
const cuda::ToolkitHeaders* Compiler::headers_for(const ToolkitSnapshot& snapshot) {
  const auto& nearby = nearby_headers_.get([&] { return cuda::find_nearby_headers(files_); });
  if (!nearby) {
    return nullptr;
  }

  const auto is_elsewhere = [&](std::string_view name) {
    return std::ranges::count(nearby->missing, cuda::part_with_header(name)) > 0;
  };

  // A folder belongs to one part, so only the few headers outside all folders need unpacking.
  const bool is_enough = std::ranges::none_of(snapshot.folders, [&](const ToolkitFolder& folder) {
    return folder.path.empty()
               ? std::ranges::any_of(unpack_headers({folder}), is_elsewhere, &ToolkitHeader::name)
               : is_elsewhere(folder.path);
  });
  return is_enough ? &*nearby : headers();
}

const std::optional<cuda::LinkerFile>& Compiler::linker_file() {
  return linker_file_.get([&] { return cuda::find_linker(files_); });
}

const cuda::NvJitLink& Compiler::linker() {
  const auto& file = linker_file();
  if (!file) {
    fail(ErrorCode::no_compiler, "linking needs nvJitLink, which was not found. {}",
         cuda::advice_to_install(files_, {cuda::ToolkitPart::linker}));
  }
  return linker_.get([&] { return cuda::NvJitLink(file->library, files_.version); });
}

}  // namespace kiln::compile
