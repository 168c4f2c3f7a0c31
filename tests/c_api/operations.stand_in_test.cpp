#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <utility>

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif

#include <kiln/ops/define.hpp>
#include <kiln/ops/norm.hpp>
#include <kiln/ops/optim.hpp>
#include <kiln/ops/tensor_list.hpp>

#include "c_api/c_test.hpp"

namespace kiln::test {
namespace {

struct ProbeLayer {
  ConstTensor weight = {};
  float gain = 2;
};

enum class ProbeMode : std::uint8_t { first, second, third };

/// Has a member of each type that an argument can have.
struct ProbeArgs {
  ConstTensor x = {};
  Tensor y = {};
  std::int32_t* status = nullptr;
  ops::Workspace workspace = {};
  ops::ListRef list = {};
  bool flag = true;
  ProbeMode mode = ProbeMode::second;
  std::int32_t small = 3;
  std::uint64_t seed = 0;
  float real = 0.5F;
  std::optional<std::int32_t> maybe_small = {};
  std::optional<float> maybe_real = {};
  ops::Scalar scalar = 0.25;
  std::optional<ops::Scalar> maybe_scalar = {};
  ops::Step step = {};
  void* handle = nullptr;
  std::span<const ProbeLayer> layers = {};
};

std::function<void(const ops::Call&, const ProbeArgs&)> on_probe;

/// Launches nothing, and shows a test the arguments that reached it.
struct CProbe {
  using Args = ProbeArgs;
  static constexpr std::string_view name = "c_probe";
  static constexpr std::string_view summary = "shows its arguments";

  static constexpr std::array members = {ops::input<&ProbeLayer::weight>("weight"),
                                         ops::setting<&ProbeLayer::gain>("gain")};
  static constexpr std::array arguments = {
      ops::input<&Args::x>("x", {.types = ops::any_type, .strides = ops::Strides::any}),
      ops::output<&Args::y>("y", {.type_of = "x", .optional = true, .may_be = "x"}),
      ops::status_word<Args>(),
      ops::workspace_argument<Args>(),
      ops::update<&Args::list>("list", {.optional = true}),
      ops::setting<&Args::flag>("flag"),
      ops::choice<&Args::mode>("mode", "first second third"),
      ops::setting<&Args::small>("small"),
      ops::setting<&Args::seed>("seed"),
      ops::setting<&Args::real>("real", ops::range::finite),
      ops::setting<&Args::maybe_small>("maybe_small"),
      ops::setting<&Args::maybe_real>("maybe_real"),
      ops::setting<&Args::scalar>("scalar"),
      ops::setting<&Args::maybe_scalar>("maybe_scalar"),
      ops::setting<&Args::step>("step"),
      ops::setting<&Args::handle>("handle"),
      ops::records<&Args::layers>("layers", members),
  };

  static std::vector<ops::KernelName> kernels(const ops::Problem<CProbe>& /*problem*/,
                                              const ops::Gpu& /*gpu*/) {
    return {};
  }

  static std::size_t workspace_bytes(const ops::Call& /*call*/, const ops::Checked<CProbe>& args) {
    return args->x.size() * sizeof(float);
  }

  static void run(const ops::Call& call, const ops::Checked<CProbe>& args) { on_probe(call, args.args()); }
};

class COperationTest : public CInterfaceTest {
 protected:
  COperationTest() {
    ops::register_operation(ops::operation_of<CProbe>());
    use("c_probe");
  }

  void use(const char* name) { EXPECT_TRUE(succeeds(kiln_operation_find(name, &operation))); }

  std::int32_t index(const char* name) const {
    std::int32_t found = -1;
    EXPECT_TRUE(succeeds(kiln_operation_find_argument(operation, name, &found)));
    return found;
  }

  kiln_value pointer(const char* name, kiln_value_kind kind, const void* address,
                     std::size_t count = 0) const {
    return {index(name), kind, address, count, 0, 0};
  }

  kiln_value tensor(const char* name, const void* view) const {
    return pointer(name, KILN_VALUE_TENSOR, view);
  }
  kiln_value integer(const char* name, std::int64_t number) const {
    return {index(name), KILN_VALUE_INTEGER, nullptr, 0, number, 0};
  }
  kiln_value real(const char* name, double number) const {
    return {index(name), KILN_VALUE_REAL, nullptr, 0, 0, number};
  }

  /// Runs the operation with `x` and these values.
  kiln_error* call(std::vector<kiln_value> values = {}) {
    values.insert(values.begin(), tensor("x", &x));
    return kiln_operation_run(operation, c_runtime.get(), values.data(), values.size(), {});
  }

  /// Runs the probe, and gives `inspect` the arguments that reach it.
  void probe(const std::vector<kiln_value>& values, const std::function<void(const ProbeArgs&)>& inspect) {
    int calls = 0;
    on_probe = [&](const ops::Call&, const ProbeArgs& args) {
      inspect(args);
      ++calls;
    };
    EXPECT_TRUE(succeeds(call(values)));
    EXPECT_EQ(calls, 1);
    on_probe = nullptr;
  }

  [[nodiscard]] kiln_tensor view_at(std::uint64_t offset) const {
    return {data, KILN_DEVICE_CUDA, 0, 2, {KILN_DTYPE_FLOAT, 32, 1}, shape.data(), nullptr, offset};
  }

  const kiln_operation* operation = nullptr;
  Owned<kiln_buffer> memory = buffer_of(4096);
  char* data = static_cast<char*>(kiln_buffer_data(memory.get()));
  std::array<std::int64_t, 2> shape = {4, 8};
  kiln_tensor x = view_at(0);
  kiln_tensor y = view_at(1024);
};

TEST_F(COperationTest, TakesDlpacksOwnTensor) {
#if __has_include(<dlpack/dlpack.h>)
  static_assert(sizeof(kiln_tensor) == sizeof(DLTensor) && alignof(kiln_tensor) == alignof(DLTensor));
  static_assert(offsetof(kiln_tensor, data) == offsetof(DLTensor, data));
  static_assert(offsetof(kiln_tensor, device_type) == offsetof(DLTensor, device.device_type));
  static_assert(offsetof(kiln_tensor, device_id) == offsetof(DLTensor, device.device_id));
  static_assert(offsetof(kiln_tensor, ndim) == offsetof(DLTensor, ndim));
  static_assert(offsetof(kiln_tensor, dtype.code) == offsetof(DLTensor, dtype.code));
  static_assert(offsetof(kiln_tensor, dtype.bits) == offsetof(DLTensor, dtype.bits));
  static_assert(offsetof(kiln_tensor, dtype.lanes) == offsetof(DLTensor, dtype.lanes));
  static_assert(offsetof(kiln_tensor, shape) == offsetof(DLTensor, shape));
  static_assert(offsetof(kiln_tensor, strides) == offsetof(DLTensor, strides));
  static_assert(offsetof(kiln_tensor, byte_offset) == offsetof(DLTensor, byte_offset));

  std::array<std::int64_t, 2> strides = {1, 4};
  const auto types = std::to_array<std::pair<DLDataType, DType>>({{{kDLFloat, 32, 1}, DType::f32},
                                                                  {{kDLFloat, 16, 1}, DType::f16},
                                                                  {{kDLBfloat, 16, 1}, DType::bf16},
                                                                  {{kDLUInt, 8, 1}, DType::u8},
                                                                  {{kDLInt, 16, 1}, DType::i16},
                                                                  {{kDLInt, 32, 1}, DType::i32},
                                                                  {{kDLInt, 64, 1}, DType::i64}});
  for (const DLDeviceType device : {kDLCUDA, kDLCUDAHost, kDLCUDAManaged}) {
    for (const auto& type : types) {
      const DLTensor given{data, {device, 0}, 2, type.first, shape.data(), strides.data(), 64};
      probe({tensor("x", &given)}, [&](const ProbeArgs& args) {
        EXPECT_EQ(args.x.data(), data + 64);
        EXPECT_EQ(args.x.dtype(), type.second);
        EXPECT_TRUE(args.x.shape() == Dims(4, 8) && args.x.strides() == Dims(1, 4));
      });
    }
  }
#else
  GTEST_SKIP() << "needs dlpack/dlpack.h";
#endif
}

TEST_F(COperationTest, PassesOnSettingsAndLeavesTheRestAtTheirDefaults) {
  probe({kiln_value{}}, [](const ProbeArgs& args) {
    EXPECT_TRUE(args.flag && args.mode == ProbeMode::second && args.small == 3 && args.real == 0.5F);
    EXPECT_FALSE(args.y.has_value() || args.maybe_small || args.maybe_real || args.maybe_scalar);
    EXPECT_EQ(args.x.strides(), Dims(8, 1));
  });
  probe(
      {integer("flag", 0), integer("mode", 2), integer("small", -5), integer("seed", -1), integer("real", 2),
       integer("maybe_small", 0), real("maybe_real", 1.5), pointer("handle", KILN_VALUE_ADDRESS, this)},
      [&](const ProbeArgs& args) {
        EXPECT_TRUE(!args.flag && args.mode == ProbeMode::third && args.small == -5 && args.real == 2);
        EXPECT_TRUE(args.seed == UINT64_MAX && args.maybe_small == 0 && args.maybe_real == 1.5F);
        EXPECT_EQ(args.handle, this);
      });
}

TEST_F(COperationTest, PassesOnEachFormOfAScalarAStepAndAWord) {
  const std::array each = {1.0F, 2.0F};
  const kiln_tensor word{data, KILN_DEVICE_CUDA, 0, 0, {KILN_DTYPE_INT, 32, 1}, nullptr, nullptr, 2048};
  probe({real("scalar", 3), pointer("maybe_scalar", KILN_VALUE_REALS, each.data(), 2), integer("step", 9),
         tensor("status", &word)},
        [&](const ProbeArgs& args) {
          EXPECT_EQ(args.scalar.value(), 3);
          EXPECT_EQ(args.maybe_scalar.value_or(0).each().data(), each.data());
          EXPECT_EQ(args.step.value(), 9);
          EXPECT_EQ(static_cast<void*>(args.status), data + 2048);
        });
  probe({tensor("scalar", &y), pointer("step", KILN_VALUE_COUNTERS, &word),
         pointer("workspace", KILN_VALUE_ADDRESS, data + 3072, 64)},
        [&](const ProbeArgs& args) {
          EXPECT_EQ(args.scalar.on_device().data(), data + 1024);
          EXPECT_TRUE(args.step.is_counted());
          EXPECT_TRUE(args.workspace.data == data + 3072 && args.workspace.bytes == 64);
        });
}

TEST_F(COperationTest, PassesOnEachFormOfAList) {
  const std::array tensors = {view_at(1024), kiln_tensor{}, view_at(2048)};
  const auto has_all_three = [](const ProbeArgs& args) {
    EXPECT_EQ(args.list.size(), 3);
    EXPECT_EQ(args.list.elements(), 64);
  };
  const auto list = create(kiln_tensor_list_create, kiln_tensor_list_destroy, c_runtime.get(), tensors.data(),
                           tensors.size(), kiln_stream_ref{});
  probe({pointer("list", KILN_VALUE_TENSOR_LIST, list.get())}, has_all_three);
  probe({pointer("list", KILN_VALUE_TENSORS, tensors.data(), 3)}, has_all_three);
  probe({tensor("list", &y)}, [](const ProbeArgs& args) { EXPECT_TRUE(args.list.is_flat()); });
}

TEST_F(COperationTest, PassesOnRecords) {
  const std::array<kiln_value, 2> members = {
      {{0, KILN_VALUE_TENSOR, &y, 0, 0, 0}, {1, KILN_VALUE_REAL, nullptr, 0, 0, 7}}};
  std::array<kiln_record, 2> layers = {{{members.data(), 1}, {members.data(), 2}}};
  probe({pointer("layers", KILN_VALUE_RECORDS, layers.data(), 2)}, [&](const ProbeArgs& args) {
    ASSERT_EQ(args.layers.size(), 2);
    EXPECT_TRUE(args.layers[0].gain == 2 && args.layers[1].gain == 7);
    EXPECT_EQ(args.layers[1].weight.data(), data + 1024);
  });

  layers[1].values = nullptr;
  EXPECT_TRUE(
      is_invalid(call({pointer("layers", KILN_VALUE_RECORDS, layers.data(), 2)}), {"layers", "null"}));
}

TEST_F(COperationTest, DescribesArgumentsWellEnoughToGenerateBindings) {
  ASSERT_EQ(operation->argument_count, CProbe::arguments.size());
  EXPECT_STREQ(operation->summary, "shows its arguments");

  const kiln_argument& output = *operation->arguments[index("y")];
  EXPECT_TRUE(output.type == KILN_ARGUMENT_TENSOR && output.is_optional == 1);
  EXPECT_TRUE(output.is_read == 0 && output.is_written == 1 && output.dtype_count == 3);
  EXPECT_EQ(output.dtypes[2].code, KILN_DTYPE_BFLOAT);
  EXPECT_STREQ(output.shape, "rows..., cols");
  EXPECT_STREQ(output.may_be, "x");

  const kiln_argument& mode = *operation->arguments[index("mode")];
  EXPECT_STREQ(mode.choices, "first second third");
  EXPECT_TRUE(mode.default_value.integer == 1 && mode.default_value.argument == index("mode"));
  EXPECT_EQ(operation->arguments[index("scalar")]->default_value.real, 0.25);
  EXPECT_EQ(operation->arguments[index("maybe_real")]->default_value.kind, KILN_VALUE_NONE);

  const kiln_argument& layers = *operation->arguments[index("layers")];
  ASSERT_EQ(layers.member_count, 2);
  EXPECT_STREQ(layers.members[1]->name, "gain");
  EXPECT_EQ(layers.members[1]->default_value.real, 2);
}

TEST_F(COperationTest, ListsEveryOperationAndNoneRunsWithoutItsArguments) {
  std::size_t count = 0;
  for (const ops::Operation* const expected : ops::operations()) {
    ASSERT_EQ(expected->run == nullptr, expected->name == "list_update") << expected->name;
    if (expected->run != nullptr) {
      const kiln_operation* listed = nullptr;
      ASSERT_TRUE(succeeds(kiln_operation_at(count++, &listed)));
      use(listed->name);
      EXPECT_EQ(listed, operation);
      EXPECT_EQ(listed->name, expected->name);
      EXPECT_TRUE(is_invalid(kiln_operation_run(listed, c_runtime.get(), nullptr, 0, {}), {listed->name}));
    }
  }
  EXPECT_GT(count, 1);
  EXPECT_TRUE(succeeds(kiln_operation_at(count, &operation)));
  EXPECT_EQ(operation, nullptr);
}

TEST_F(COperationTest, LaunchesTheKernelThatCppDoesAndAllocatesNothing) {
  std::vector<std::string> symbols;
  machine.on_launch = [&](const stand_in::Launch& it) { symbols.push_back(it.symbol); };
  use("rms_norm");
  EXPECT_TRUE(succeeds(call({tensor("y", &y)})));
  ops::rms_norm(runtime, {.x = {data, DType::f32, {4, 8}}, .y = {data + 1024, DType::f32, {4, 8}}});
  ASSERT_EQ(symbols.size(), 2);
  EXPECT_EQ(symbols[0], symbols[1]);

  machine.on_launch = nullptr;
  const std::array values = {tensor("x", &x), tensor("y", &y), real("eps", 1e-3)};
  const int before = heap_allocations();
  const kiln_error* const error =
      kiln_operation_run(operation, c_runtime.get(), values.data(), values.size(), {});
  EXPECT_EQ(heap_allocations(), before);
  EXPECT_EQ(error, nullptr);
}

TEST_F(COperationTest, AnOptimizerOnListsLaunchesTheKernelsThatCppDoes) {
  std::vector<std::string> symbols;
  machine.on_launch = [&](const stand_in::Launch& it) { symbols.push_back(it.symbol); };
  const auto list_at = [&](int offset) { return std::vector{Tensor(data + offset, DType::f32, {4, 8})}; };
  ops::adam(runtime, {.grads = list_at(0),
                      .params = list_at(256),
                      .m = list_at(512),
                      .v = list_at(768),
                      .step = 1,
                      .scaling = {.max_norm = 1}});
  const std::vector<std::string> from_cpp = std::exchange(symbols, {});

  use("adam");
  const std::array tensors = {view_at(0), view_at(256), view_at(512), view_at(768)};
  const auto list = [&](const char* name, int i) {
    return pointer(name, KILN_VALUE_TENSORS, &tensors[i], 1);
  };
  const std::array values = {list("grads", 0), list("params", 1),  list("m", 2),
                             list("v", 3),     integer("step", 1), real("max_norm", 1)};
  EXPECT_TRUE(succeeds(kiln_operation_run(operation, c_runtime.get(), values.data(), values.size(), {})));
  EXPECT_GT(symbols.size(), 1);
  EXPECT_EQ(symbols, from_cpp);
}

TEST_F(COperationTest, RunsTheLayersOfAnMlp) {
  const std::string library = text_of(cublaslt);
  kiln_runtime_options given = c_options();
  given.cublaslt = library.c_str();
  c_runtime = runtime_with(given);

  // The stand-in runs no kernel, but its cuBLASLt does multiply. It gets layers with this many rows.
  shape[0] = 32;
  std::vector<float> host(1024, 0.5F);
  ASSERT_TRUE(succeeds(kiln_copy(c_runtime.get(), data, host.data(), 4096, {})));
  const std::array<std::int64_t, 2> square = {8, 8};
  kiln_tensor weight = view_at(3072);
  weight.shape = square.data();
  const kiln_tensor hidden = view_at(2048);

  use("mlp");
  const kiln_argument& layers = *operation->arguments[index("layers")];
  const auto member = [&](std::string_view name, const kiln_tensor& view) {
    const std::span all(layers.members, layers.member_count);
    const auto found = std::ranges::find_if(all, [&](const kiln_argument* it) { return it->name == name; });
    return kiln_value{static_cast<std::int32_t>(found - all.begin()), KILN_VALUE_TENSOR, &view, 0, 0, 0};
  };
  const std::array first = {member("weight", weight), member("y", hidden)};
  const std::array second = {member("weight", weight), member("y", y)};
  const std::array<kiln_record, 2> records = {{{first.data(), 2}, {second.data(), 2}}};
  EXPECT_TRUE(succeeds(call({pointer("layers", KILN_VALUE_RECORDS, records.data(), 2)})));

  host.resize(256);
  EXPECT_TRUE(succeeds(kiln_copy(c_runtime.get(), host.data(), data + 1024, 1024, {})));
  EXPECT_EQ(host, std::vector(256, 8.0F));
}

TEST_F(COperationTest, TakesAFormulaAndItsNamesAsTextThatNeedsNoTerminator) {
  use("map");
  const std::string_view text = "y = xz";
  const auto named = [](const char* name, const kiln_tensor& view) {
    return std::array{kiln_value{0, KILN_VALUE_TEXT, name, 1, 0, 0},
                      kiln_value{1, KILN_VALUE_TENSOR, &view, 0, 0, 0}};
  };
  const std::array input = named(&text[4], x);
  const std::array output = named(text.data(), y);
  const kiln_record inputs{input.data(), input.size()};
  const kiln_record outputs{output.data(), output.size()};
  const auto run_with = [&](const char* formula) {
    const std::array values = {pointer("formula", KILN_VALUE_TEXT, formula, 5),
                               pointer("inputs", KILN_VALUE_RECORDS, &inputs, 1),
                               pointer("outputs", KILN_VALUE_RECORDS, &outputs, 1)};
    return kiln_operation_run(operation, c_runtime.get(), values.data(), values.size(), {});
  };

  EXPECT_TRUE(succeeds(run_with(text.data())));
  EXPECT_EQ(machine.launches, 1);
  EXPECT_TRUE(is_invalid(run_with(nullptr), {"formula", "null"}));
}

TEST_F(COperationTest, TellsWhatACallerMustAllocate) {
  x.dtype = {KILN_DTYPE_BFLOAT, 16, 1};
  std::size_t bytes = 0;
  kiln_value input = tensor("x", &x);
  EXPECT_TRUE(succeeds(kiln_operation_workspace_bytes(operation, c_runtime.get(), &input, 1, {}, &bytes)));
  EXPECT_EQ(bytes, 128);

  use("rms_norm");
  input = tensor("x", &x);
  auto info = sized<kiln_output_info>();
  EXPECT_TRUE(succeeds(kiln_operation_output(operation, &input, 1, index("y"), &info)));
  EXPECT_TRUE(info.dtype.code == KILN_DTYPE_BFLOAT && info.ndim == 2 && info.shape[1] == 8);
  EXPECT_TRUE(succeeds(kiln_operation_output(operation, &input, 1, index("rstd"), &info)));
  EXPECT_TRUE(info.dtype.bits == 32 && info.ndim == 1 && info.shape[0] == 4);
  EXPECT_TRUE(
      is_invalid(kiln_operation_output(operation, &input, 1, index("eps"), &info), {"not an output"}));
  EXPECT_TRUE(is_invalid(kiln_operation_output(operation, nullptr, 0, index("y"), &info), {"rms_norm", "x"}));
}

TEST_F(COperationTest, TakesScratchMemoryFromTheHostsAllocator) {
  struct Books {
    void* memory;
    std::size_t bytes;
    void* released;
  } books{data + 2048, 0, nullptr};
  kiln_runtime_options given = c_options();
  given.scratch_context = &books;
  given.allocate_scratch = [](void* context, std::size_t bytes, void* /*stream*/) {
    static_cast<Books*>(context)->bytes = bytes;
    return static_cast<Books*>(context)->memory;
  };
  given.release_scratch = [](void* context, void* address, void* /*stream*/) {
    static_cast<Books*>(context)->released = address;
  };
  c_runtime = runtime_with(given);

  on_probe = [](const ops::Call& it, const ProbeArgs& args) {
    const ops::Scratch taken(it, args.workspace, 96);
  };
  EXPECT_TRUE(succeeds(call()));
  EXPECT_TRUE(books.bytes == 96 && books.released == books.memory);

  books.memory = nullptr;
  const Owned<kiln_error> error(call(), kiln_error_destroy);
  ASSERT_NE(error, nullptr);
  EXPECT_TRUE(mentions(error->message, {"c_probe", "96"}));
}

TEST_F(COperationTest, NamesTheArgumentWhoseValueMakesNoSense) {
  EXPECT_TRUE(is_invalid(call({{99, KILN_VALUE_REAL, nullptr, 0, 0, 0}}), {"c_probe", "no argument 99"}));
  EXPECT_TRUE(is_invalid(call({{-1, KILN_VALUE_REAL, nullptr, 0, 0, 0}}), {"no argument -1"}));
  EXPECT_TRUE(is_invalid(call({real("y", 1)}), {"c_probe: y:", "KILN_VALUE_TENSOR"}));
  EXPECT_TRUE(is_invalid(call({real("small", 1)}), {"small", "KILN_VALUE_INTEGER"}));
  EXPECT_TRUE(is_invalid(call({integer("small", 1LL << 32)}), {"small", "4294967296"}));
  EXPECT_TRUE(is_invalid(call({integer("flag", 2)}), {"flag", "from 0 to 1"}));
  EXPECT_TRUE(is_invalid(call({integer("mode", 256)}), {"mode", "from 0 to 2"}));
  EXPECT_TRUE(is_invalid(call({real("real", 1e300)}), {"real", "finite"}));
  EXPECT_TRUE(is_invalid(call({tensor("y", nullptr)}), {"y", "null"}));
  EXPECT_TRUE(is_invalid(call({tensor("status", &y)}), {"status", "one i32"}));
  EXPECT_TRUE(is_invalid(call({pointer("list", KILN_VALUE_TENSORS, nullptr, 2)}), {"list", "null"}));
  EXPECT_TRUE(is_invalid(call({pointer("list", KILN_VALUE_TENSOR_LIST, nullptr)}), {"list", "null"}));
  EXPECT_TRUE(is_invalid(kiln_operation_run(operation, c_runtime.get(), nullptr, 1, {}), {"values is null"}));
  EXPECT_TRUE(is_invalid(kiln_operation_run(operation, nullptr, nullptr, 0, {}), {"runtime is null"}));
  EXPECT_TRUE(
      is_invalid(kiln_operation_run(nullptr, c_runtime.get(), nullptr, 0, {}), {"operation is null"}));

  std::int32_t found = 0;
  EXPECT_TRUE(
      is_invalid(kiln_operation_find_argument(operation, "flagg", &found), {"c_probe", "mean 'flag'"}));
  EXPECT_TRUE(is_invalid(kiln_operation_find("rmsnorm", &operation), {"mean 'rms_norm'"}));
  EXPECT_TRUE(is_invalid(kiln_operation_find(nullptr, &operation), {"name is null"}));
}

TEST_F(COperationTest, RefusesATensorThatMakesNoSense) {
  const auto refuses = [&](auto member, auto wrong, std::string_view part) {
    x = view_at(0);
    x.*member = wrong;
    EXPECT_TRUE(is_invalid(call(), {"c_probe: x", part}));
  };
  const std::array<std::int64_t, 2> negative = {4, -8};
  refuses(&kiln_tensor::device_type, 1, "device type is 1");
  refuses(&kiln_tensor::ndim, -1, "-1 axes");
  refuses(&kiln_tensor::ndim, 9, "has 9");
  refuses(&kiln_tensor::shape, nullptr, "shape is null");
  refuses(&kiln_tensor::shape, negative.data(), "negative");
  refuses(&kiln_tensor::dtype, kiln_dtype{KILN_DTYPE_FLOAT, 64, 1}, "64 bits");
  refuses(&kiln_tensor::dtype, kiln_dtype{KILN_DTYPE_FLOAT, 32, 4}, "4 lanes");
  refuses(&kiln_tensor::data, nullptr, "null");
}

}  // namespace
}  // namespace kiln::test
