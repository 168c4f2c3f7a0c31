#include <array>
#include <cstddef>
#include <thread>

#include "c_api/c_test.hpp"

namespace kiln::test {
namespace {

static_assert(KILN_ERROR_INVALID_ARGUMENT == static_cast<int>(ErrorCode::invalid_argument) + 1);
static_assert(KILN_ERROR_CANCELLED == static_cast<int>(ErrorCode::cancelled) + 1);
static_assert(KILN_PARAMETER_POINTER_OR_INTEGER == static_cast<int>(ParameterKind::pointer_or_integer));
static_assert(KILN_WARM_FAILED == static_cast<int>(WarmOutcome::failed));

constexpr std::array<kiln_parameter, 2> fill_parameters = {
    {KILN_PARAMETER(POINTER, int*), KILN_PARAMETER(INTEGER, int)}};

class CRuntimeTest : public CInterfaceTest {
 protected:
  Owned<kiln_program> program_of(const char* text, const kiln_program_options* given = nullptr) {
    return create(kiln_program_create, kiln_program_destroy, c_runtime.get(), kiln_source{"k.cu", text},
                  given);
  }

  Owned<kiln_kernel> kernel_of(const char* text, const kiln_program_options* given = nullptr) {
    return declared(program_of(text, given).get(), fill_parameters.data(), fill_parameters.size());
  }

  static Owned<kiln_kernel> declared(kiln_program* program, const kiln_parameter* parameters,
                                     std::size_t count) {
    return create(kiln_kernel_create, kiln_kernel_destroy, program, "fill", parameters, count);
  }

  Owned<kiln_manifest> manifest_for(const char* text) {
    scratch.write("k.cu", text);
    const std::string path = text_of(scratch / "manifest.json");
    return create(kiln_manifest_create, kiln_manifest_destroy,
                  kiln_source{path.c_str(), R"({"programs": [{"source": "k.cu"}]})"});
  }

  kiln_error* launch(const Owned<kiln_kernel>& kernel) {
    return kiln_kernel_launch(kernel.get(), &config, arguments.data(), arguments.size());
  }

  int* out = nullptr;
  int value = 7;
  std::array<const void*, 2> arguments = {static_cast<const void*>(&out), &value};
  kiln_launch_config config{sizeof config, {3, 2, 1}, {32, 1, 1}, {}, 0, {}, 0, 0};
};

TEST_F(CRuntimeTest, LaunchesWithTheGivenShapeAndAllocatesNothing) {
  const auto fill = kernel_of(saxpy_source);
  const auto stream = create(kiln_stream_create, kiln_stream_destroy, c_runtime.get(), -1);
  config.stream = kiln_stream_get(stream.get());
  config.shared_bytes = 128;
  config.cooperative = 1;
  machine.on_launch = [&](const stand_in::Launch& it) {
    EXPECT_EQ(std::tuple(it.config.gridDimX, it.config.gridDimY, it.config.blockDimX), std::tuple(3, 2, 32));
    EXPECT_EQ(it.config.sharedMemBytes, 128);
    EXPECT_EQ(it.config.hStream, config.stream.handle);
    EXPECT_TRUE(it.config.numAttrs == 1 && it.config.attrs[0].id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
    EXPECT_EQ(it.argument<int>(1), 7);
  };
  EXPECT_TRUE(succeeds(launch(fill)));

  machine.on_launch = nullptr;
  const int before = heap_allocations();
  const kiln_error* const error = launch(fill);
  EXPECT_EQ(heap_allocations(), before);
  EXPECT_EQ(error, nullptr);
  EXPECT_EQ(machine.launches, 2);
}

TEST_F(CRuntimeTest, ADefaultStreamCanNameItsGpu) {
  machine.gpus = {90, 80};
  const auto fill = kernel_of(saxpy_source);
  std::vector<int> devices;
  machine.on_launch = [&](const stand_in::Launch& it) { devices.push_back(it.device); };
  for (const kiln_stream_ref stream : {kiln_stream_ref{}, {nullptr, 1, 1}, {CU_STREAM_PER_THREAD, 1, 1}}) {
    config.stream = stream;
    EXPECT_TRUE(succeeds(launch(fill)));
  }
  EXPECT_EQ(devices, (std::vector{0, 1, 1}));

  std::int32_t count = 0;
  auto info = sized<kiln_device_info>();
  EXPECT_TRUE(succeeds(kiln_device_count(c_runtime.get(), &count)));
  EXPECT_TRUE(succeeds(kiln_device_describe(c_runtime.get(), 1, &info)));
  EXPECT_EQ(count, 2);
  EXPECT_EQ(info.capability_major, 8);
  EXPECT_EQ(info.name, runtime.devices().at(1).name);
  EXPECT_TRUE(
      is_error(kiln_device_describe(c_runtime.get(), -1, &info), KILN_ERROR_NO_DEVICE, {"no GPU -1"}));
}

TEST_F(CRuntimeTest, AWaitForACompileCanBeEndedAndTriedAgain) {
  const std::string worker = text_of(built_program("kiln"));
  std::int32_t is_patient = 0;
  kiln_runtime_options given = c_options();
  given.worker = worker.c_str();
  given.keep_waiting = [](void* it) { return *static_cast<std::int32_t*>(it); };
  given.wait_context = &is_patient;
  c_runtime = runtime_with(given);

  // The header makes the compile outlast the time between two questions.
  const auto fill = kernel_of("#include <cuda_bf16.h>\n__global__ void fill(int*, int) {}");
  EXPECT_TRUE(is_error(launch(fill), KILN_ERROR_CANCELLED, {"cancelled"}));
  is_patient = 1;
  EXPECT_TRUE(succeeds(launch(fill)));
}

TEST_F(CRuntimeTest, TellsABindingOfCapturesAndOfWhatAPointerTakes) {
  const auto stream = create(kiln_stream_create, kiln_stream_destroy, c_runtime.get(), -1);
  std::int32_t answer = -1;
  for (const bool is_capturing : {true, false}) {
    machine.is_capturing = is_capturing;
    EXPECT_TRUE(succeeds(kiln_is_capturing(c_runtime.get(), kiln_stream_get(stream.get()), &answer)));
    EXPECT_EQ(answer, is_capturing ? 1 : 0);
  }

  for (const std::uint8_t code : {KILN_DTYPE_INT, KILN_DTYPE_FLOAT}) {
    EXPECT_TRUE(succeeds(kiln_parameter_takes(fill_parameters.data(), {code, 32, 1}, &answer)));
    EXPECT_EQ(answer, code == KILN_DTYPE_INT ? 1 : 0);
  }
}

TEST_F(CRuntimeTest, RefusesALaunchThatDoesNotFitTheKernel) {
  const auto program = program_of(saxpy_source);
  const auto fill = kernel_of(saxpy_source);
  const std::array<kiln_parameter, 2> wrong = {
      {KILN_PARAMETER(POINTER, float*), KILN_PARAMETER(INTEGER, int)}};
  constexpr int mismatch = KILN_ERROR_SIGNATURE_MISMATCH;
  EXPECT_TRUE(is_error(launch(declared(program.get(), wrong.data(), 2)), mismatch, {"argument 1", "float*"}));
  EXPECT_TRUE(is_error(launch(declared(program.get(), nullptr, KILN_UNDECLARED)), mismatch, {"declare"}));
  EXPECT_TRUE(
      is_error(kiln_kernel_launch(fill.get(), &config, arguments.data(), 1), mismatch, {"2 are declared"}));

  config.grid[2] = 0;
  EXPECT_TRUE(is_error(launch(fill), KILN_ERROR_INVALID_LAUNCH, {"3 x 2 x 0"}));
  arguments[1] = nullptr;
  EXPECT_TRUE(is_invalid(launch(fill), {"argument 2 is null"}));
  EXPECT_EQ(machine.launches, 0);
}

TEST_F(CRuntimeTest, DescribesAKernelWellEnoughToDeclareIt) {
  const auto program = program_of(
      "__device__ int table[4];\n__global__ void __launch_bounds__(64) fill(int* out, int value) { *out = "
      "table[value]; }");
  const auto undeclared = declared(program.get(), nullptr, KILN_UNDECLARED);
  auto info = sized<kiln_kernel_info>();
  ASSERT_TRUE(succeeds(kiln_kernel_load(undeclared.get(), {}, &info)));
  ASSERT_EQ(info.parameter_count, 2);
  EXPECT_STREQ(info.parameters[0].type, "int*");
  EXPECT_EQ(info.parameters[1].kind, KILN_PARAMETER_INTEGER);
  EXPECT_EQ(info.max_threads, 64);
  EXPECT_TRUE(succeeds(launch(declared(program.get(), info.parameters, info.parameter_count))));

  void* data = nullptr;
  std::size_t bytes = 0;
  EXPECT_TRUE(succeeds(kiln_kernel_variable(undeclared.get(), "table", {}, &data, &bytes)));
  EXPECT_TRUE(data != nullptr && bytes == 16);
  EXPECT_TRUE(succeeds(kiln_program_unload(program.get())));
  EXPECT_EQ(machine.libraries, 0);
}

TEST_F(CRuntimeTest, PassesOnAProgramsOptions) {
  const std::string directory =
      text_of(scratch.write("include/on_disk.h", "#define ON_DISK 4\n").parent_path());
  const std::array<const char*, 3> defines = {"PLAIN", "SUM=1==1", nullptr};
  const std::array<const char*, 2> directories = {directory.c_str(), nullptr};
  const std::array<const char*, 2> flags = {"-DFLAG=3", nullptr};
  const kiln_source header{"given.h", "#define GIVEN 2\n"};
  const kiln_program_options given{
      sizeof given, defines.data(), directories.data(), flags.data(), nullptr, &header, 1, nullptr, 0, 0};
  EXPECT_TRUE(succeeds(launch(kernel_of(R"(
#include "given.h"
#include "on_disk.h"
static_assert(PLAIN == 1 && (SUM) && GIVEN == 2 && FLAG == 3 && ON_DISK == 4, "");
__global__ void fill(int*, int) {})",
                                        &given))));
}

TEST_F(CRuntimeTest, AnErrorHasItsDetailsAndMayMoveToAnotherThread) {
  kiln_error* failure = nullptr;
  std::thread([&] {
    failure = launch(kernel_of("\n__global__ void fill(int*, int) { missing(); }"));
  }).join();
  const Owned<kiln_error> compile(failure, kiln_error_destroy);
  ASSERT_NE(compile, nullptr);
  EXPECT_EQ(compile->code, KILN_ERROR_COMPILE_FAILED);
  EXPECT_EQ(compile->line, 2);
  EXPECT_TRUE(mentions(compile->file, {"k.cu"}) && mentions(compile->log, {"missing"}));

  machine.launch_result = CUDA_ERROR_ILLEGAL_ADDRESS;
  const Owned<kiln_error> driver(launch(kernel_of(saxpy_source)), kiln_error_destroy);
  ASSERT_NE(driver, nullptr);
  EXPECT_EQ(driver->code, KILN_ERROR_DRIVER_FAILED);
  EXPECT_EQ(driver->driver_result, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(driver->context_lost, 1);
  EXPECT_STREQ(driver->file, "");
}

TEST_F(CRuntimeTest, NoExceptionOfAnyTypeCrosses) {
  const auto fill = kernel_of(saxpy_source);
  machine.on_launch = [](const stand_in::Launch&) { throw std::bad_alloc(); };
  EXPECT_TRUE(is_error(launch(fill), KILN_ERROR_SYSTEM_FAILED, {"alloc"}));
  machine.on_launch = [](const stand_in::Launch&) { throw 1; };  // NOLINT(bugprone-std-exception-baseclass)
  EXPECT_TRUE(is_error(launch(fill), KILN_ERROR_SYSTEM_FAILED, {"no std::exception"}));
}

TEST_F(CRuntimeTest, LogsAndRefusesMissesAsItsOptionsSay) {
  kiln_runtime_options given = c_options();
  given.on_miss = KILN_ON_MISS_ERROR;
  c_runtime = runtime_with(given);
  EXPECT_TRUE(is_error(launch(kernel_of(saxpy_source)), KILN_ERROR_CACHE_MISS, {"k.cu"}));

  given.on_miss = KILN_ON_MISS_WARN;
  given.log_level = KILN_LOG_WARN;
  given.cache_max_size = KILN_OFF;
  given.log_context = &warnings;
  given.log = [](void* context, std::int32_t level, const char* message) {
    EXPECT_EQ(level, KILN_LOG_WARN);
    static_cast<std::vector<std::string>*>(context)->emplace_back(message);
  };
  c_runtime = runtime_with(given);
  EXPECT_TRUE(succeeds(launch(kernel_of(saxpy_source))));
  ASSERT_EQ(warnings.size(), 1);
  EXPECT_TRUE(mentions(warnings.front(), {"k.cu"}));
  EXPECT_TRUE(files_in(cache).empty());

  EXPECT_TRUE(succeeds(kiln_runtime_shutdown(c_runtime.get())));
  EXPECT_TRUE(is_error(launch(kernel_of("__global__ void fill(int*, int) {}")), KILN_ERROR_SHUT_DOWN, {}));
}

TEST_F(CRuntimeTest, CopiesAndZeroesMemoryThatOutlivesTheRuntime) {
  auto buffer = buffer_of(8);
  std::array<int, 2> host = {1, 2};
  void* const data = kiln_buffer_data(buffer.get());
  EXPECT_TRUE(succeeds(kiln_copy(c_runtime.get(), data, host.data(), 8, {})));
  EXPECT_TRUE(succeeds(kiln_zero(c_runtime.get(), data, 4, {})));
  EXPECT_TRUE(succeeds(kiln_copy(c_runtime.get(), host.data(), data, 8, {})));
  EXPECT_TRUE(succeeds(kiln_synchronize(c_runtime.get(), {})));
  EXPECT_EQ(host, (std::array{0, 2}));

  c_runtime.reset();
  EXPECT_EQ(machine.allocations, 1);
  buffer.reset();
  EXPECT_EQ(machine.allocations + machine.primary_references, 0);
}

TEST_F(CRuntimeTest, ReadsAndWritesOnlyTheBytesOfAShorterStruct) {
  // What lies past the struct would be refused, if it were read.
  kiln_runtime_options older = c_options();
  older.struct_size = offsetof(kiln_runtime_options, on_miss);
  older.on_miss = 99;
  c_runtime = runtime_with(older);

  config.struct_size = offsetof(kiln_launch_config, cluster);
  config.cluster[0] = -1;
  EXPECT_TRUE(succeeds(launch(kernel_of(saxpy_source))));

  kiln_counters counters{offsetof(kiln_counters, compile_seconds), 9, 9, 9, -1, 9, 9, 9, 9};
  EXPECT_TRUE(succeeds(kiln_runtime_counters(c_runtime.get(), &counters)));
  EXPECT_EQ(counters.struct_size, offsetof(kiln_counters, compile_seconds));
  EXPECT_EQ(counters.compiles, 1);
  EXPECT_EQ(counters.compile_seconds, -1);
}

TEST_F(CRuntimeTest, TakesALongerStructUnlessItUsesWhatIsUnknown) {
  const auto fill = kernel_of(saxpy_source);
  struct {
    kiln_launch_config known;
    std::int64_t added;
  } newer{config, 0};
  newer.known.struct_size = sizeof newer;
  EXPECT_TRUE(succeeds(kiln_kernel_launch(fill.get(), &newer.known, arguments.data(), 2)));
  newer.added = 1;
  EXPECT_TRUE(
      is_invalid(kiln_kernel_launch(fill.get(), &newer.known, arguments.data(), 2), {"does not have"}));

  struct {
    kiln_counters known;
    std::int64_t added;
  } counters{{sizeof counters, 0, 0, 0, 0, 0, 0, 0, 0}, 5};
  EXPECT_TRUE(succeeds(kiln_runtime_counters(c_runtime.get(), &counters.known)));
  EXPECT_EQ(counters.known.compiles, 1);
  EXPECT_EQ(counters.added, 0);
}

TEST_F(CRuntimeTest, RefusesOptionsThatMakeNoSense) {
  const auto refuses = [&](auto member, auto wrong, std::string_view part) {
    kiln_runtime_options given = c_options();
    given.*member = wrong;
    kiln_runtime* made = c_runtime.get();
    EXPECT_TRUE(is_invalid(kiln_runtime_create(&given, &made), {part}));
    EXPECT_EQ(made, nullptr);
  };
  refuses(&kiln_runtime_options::struct_size, 0U, "struct_size is 0");
  refuses(&kiln_runtime_options::struct_size, 13U, "struct_size is 13");
  refuses(&kiln_runtime_options::struct_size, 1U << 20U, "struct_size is 1048576");
  refuses(&kiln_runtime_options::on_miss, 4, "on_miss is 4");
  refuses(&kiln_runtime_options::log_level, -1, "log_level is -1");
  refuses(&kiln_runtime_options::check, 2, "check is 2");
  refuses(&kiln_runtime_options::cache_max_size, -2, "cache_max_size is -2");
  refuses(&kiln_runtime_options::compile_jobs, -1, "compile_jobs is -1");
  refuses(&kiln_runtime_options::release_scratch, +[](void*, void*, void*) {}, "only one");
}

TEST_F(CRuntimeTest, RefusesNullPointers) {
  const auto program = program_of(saxpy_source);
  const auto fill = kernel_of(saxpy_source);
  kiln_runtime* const own = c_runtime.get();
  kiln_program* no_program = nullptr;
  kiln_kernel* no_kernel = nullptr;
  kiln_stream* no_stream = nullptr;
  kiln_buffer* no_buffer = nullptr;
  kiln_manifest* no_manifest = nullptr;
  kiln_preload* no_preload = nullptr;
  std::int32_t count = 0;
  void* data = nullptr;
  const kiln_source text{nullptr, ""};
  auto no_headers = sized<kiln_program_options>();
  no_headers.header_count = 1;

  int index = 0;
  for (kiln_error* const error : {
           kiln_runtime_create(nullptr, nullptr),
           kiln_runtime_shutdown(nullptr),
           kiln_runtime_counters(own, nullptr),
           kiln_device_count(nullptr, &count),
           kiln_device_describe(own, 0, nullptr),
           kiln_stream_create(nullptr, 0, &no_stream),
           kiln_synchronize(nullptr, {}),
           kiln_buffer_create(nullptr, 4, {}, &no_buffer),
           kiln_copy(own, nullptr, &count, 4, {}),
           kiln_zero(own, nullptr, 4, {}),
           kiln_program_create(nullptr, text, nullptr, &no_program),
           kiln_program_create(own, {}, nullptr, &no_program),
           kiln_program_create(own, text, &no_headers, &no_program),
           kiln_program_unload(nullptr),
           kiln_kernel_create(nullptr, "fill", nullptr, 0, &no_kernel),
           kiln_kernel_create(program.get(), nullptr, nullptr, 0, &no_kernel),
           kiln_kernel_create(program.get(), "fill", nullptr, 1, &no_kernel),
           kiln_kernel_load(nullptr, {}, nullptr),
           kiln_kernel_variable(fill.get(), nullptr, {}, &data, nullptr),
           kiln_kernel_launch(nullptr, &config, arguments.data(), 2),
           kiln_kernel_launch(fill.get(), nullptr, arguments.data(), 2),
           kiln_kernel_launch(fill.get(), &config, nullptr, 2),
           kiln_manifest_create({}, &no_manifest),
           kiln_warm(nullptr, nullptr, nullptr, nullptr),
           kiln_warm_program(nullptr, nullptr, nullptr, nullptr),
           kiln_preload_create(own, nullptr, nullptr, &no_preload),
           kiln_preload_wait(nullptr, 0, nullptr),
           kiln_preload_cancel(nullptr),
       }) {
    EXPECT_TRUE(is_invalid(error, {"is null"})) << index;
    ++index;
  }

  kiln_runtime_destroy(nullptr);
  kiln_error_destroy(nullptr);
  EXPECT_EQ(kiln_buffer_data(nullptr), nullptr);
  EXPECT_EQ(kiln_stream_get(nullptr).handle, nullptr);
}

TEST_F(CRuntimeTest, WarmsWithoutAGpuAndPreloadsWithoutACompiler) {
  const auto manifest = manifest_for(saxpy_source);
  std::vector<std::string> targets;
  kiln_warm_options warming{sizeof warming, "9.0", nullptr, 1, 0, nullptr, &targets, 0, 0};
  auto report = sized<kiln_warm_report>();
  EXPECT_TRUE(succeeds(kiln_warm(c_runtime.get(), manifest.get(), &warming, &report)));
  EXPECT_EQ(report.missing, 1);

  warming.check_only = 0;
  warming.on_result = [](void* context, const kiln_warm_result* result) {
    EXPECT_EQ(result->outcome, KILN_WARM_COMPILED);
    static_cast<std::vector<std::string>*>(context)->emplace_back(result->target);
  };
  EXPECT_TRUE(succeeds(kiln_warm(c_runtime.get(), manifest.get(), &warming, &report)));
  EXPECT_TRUE(report.compiled == 1 && report.missing == 0);
  EXPECT_EQ(targets, std::vector<std::string>{"sm_90a"});
  EXPECT_EQ(machine.inits, 0);

  const std::array<const char*, 2> prebuilt = {cache_text.c_str(), nullptr};
  kiln_runtime_options given = c_options();
  given.prebuilt = prebuilt.data();
  given.nvrtc = "none";
  c_runtime = runtime_with(given);
  machine.gpus = {80, 90};
  const std::int32_t device = 1;
  const kiln_preload_options where{sizeof where, &device, 1, nullptr, 0};
  const auto preload =
      create(kiln_preload_create, kiln_preload_destroy, c_runtime.get(), manifest.get(), &where);
  auto progress = sized<kiln_preload_progress>();
  EXPECT_TRUE(succeeds(kiln_preload_wait(preload.get(), -1, &progress)));
  EXPECT_TRUE(progress.is_finished == 1 && progress.done == 1 && progress.failed == 0);
  EXPECT_EQ(machine.loads, 1);
}

TEST_F(CRuntimeTest, WarmingAndPreloadingReturnTheirFirstFailure) {
  const std::array<const char*, 3> kernels = {"saxpy<missing>", "saxpy<float>", nullptr};
  auto report = sized<kiln_warm_report>();
  EXPECT_TRUE(is_error(kiln_warm_program(program_of(saxpy_source).get(), kernels.data(), nullptr, &report),
                       KILN_ERROR_UNKNOWN_KERNEL, {"missing"}));
  EXPECT_TRUE(report.compiled == 1 && report.failed == 1);

  const auto preload = create(kiln_preload_create, kiln_preload_destroy, c_runtime.get(),
                              manifest_for("broken").get(), nullptr);
  auto progress = sized<kiln_preload_progress>();
  EXPECT_TRUE(is_error(kiln_preload_wait(preload.get(), -1, &progress), KILN_ERROR_COMPILE_FAILED, {"k.cu"}));
  EXPECT_EQ(progress.failed, 1);

  kiln_manifest* manifest = nullptr;
  EXPECT_TRUE(is_error(kiln_manifest_create({"app.json", "{"}, &manifest), KILN_ERROR_INVALID_MANIFEST,
                       {"app.json"}));
}

}  // namespace
}  // namespace kiln::test
