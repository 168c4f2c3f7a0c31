/// @file
/// What an operation chooses its kernels from, and how it names them.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <kiln/export.hpp>
#include <kiln/launch.hpp>
#include <kiln/ops/define/resolve.hpp>
#include <kiln/program.hpp>
#include <kiln/source.hpp>
#include <kiln/template_argument.hpp>

namespace kiln::ops {

/// The values of an operation's fields. A call and a manifest's entry both come to one of these.
template <class Op>
struct Problem {
  using Field = detail::NameIn<Op, detail::Named::field>;  ///< the name of a field, as a literal

  FieldValues values = {};  ///< in the order of the fields

  /// Returns a type field.
  [[nodiscard]] DType dtype(Field field) const { return static_cast<DType>(values[field.index]); }

  /// Returns a count field.
  [[nodiscard]] std::int64_t count(Field field) const { return values[field.index]; }

  /// Returns a flag field.
  [[nodiscard]] bool flag(Field field) const { return values[field.index] != 0; }

  /// Returns a flag field, or false if the operation has none of this name.
  [[nodiscard]] bool flag_if_declared(detail::NameIfIn<Op, detail::Named::field> field) const {
    return field.index >= 0 && values[static_cast<std::size_t>(field.index)] != 0;
  }

  /// Sets a field to a type, count or flag.
  template <class Value>
  void set(Field field, Value value) {
    values[field.index] = static_cast<std::int64_t>(value);
  }
};

/// The GPU that a plan is for. It may be absent, as when a cache is warmed for another machine.
struct Gpu {
  int major = 0;  ///< of the compute capability
  int minor = 0;  ///< of the compute capability

  /// This is a guess for an absent GPU, so it may size a grid but must not choose a kernel.
  int multiprocessors = 128;

  /// This is set when a cache is warmed for a target that later GPUs run too, such as compute_90.
  bool is_baseline = false;

  /// Says whether blocks can form clusters.
  [[nodiscard]] constexpr bool has_clusters() const noexcept { return major >= 9; }

  /// Says whether kernels can use `wgmma`, which only sm_90a has.
  [[nodiscard]] constexpr bool has_wgmma() const noexcept { return major == 9 && minor == 0 && !is_baseline; }
};

/// Says whether every row of every tensor starts where a kernel can use its widest accesses.
enum class Alignment : std::uint8_t { packs, elements };

/// What changes from call to call of one problem. Warming plans for every power of two of rows up to
/// `many_rows`, for both alignments, and with and without clusters. A kernel that none of these batches gets
/// is not warmed.
struct Batch {
  static constexpr std::int64_t many_rows = 1 << 20;  ///< enough to fill any GPU

  std::int64_t rows = 1;                   ///< the operation's measure of the batch
  Alignment alignment = Alignment::packs;  ///< of the tensors
  std::int64_t cols = 0;                   ///< the width, where that is no field of the problem
  int largest_cluster = 16;                ///< the most blocks in a cluster, which MIG can lower
};

/// The text of some kernels. Make it `static constexpr`, because kernels are looked up by its address.
struct KernelFile {
  std::string_view path;       ///< within the folder, or else what messages call the text
  std::string_view text = {};  ///< the source, unless it is in a folder

  /// Returns the embedded folder that holds the file and its headers.
  std::span<const EmbeddedFile> (*folder)() = nullptr;
  std::string_view flags = {};  ///< for NVRTC, with spaces between

  /// Goes before "f32", "bf16" and so on to spell a `DType`. Without it, those are CUDA's own types.
  std::string_view type_prefix = {};

  /// Gives every launch `LaunchConfig::early_start`, for kernels that wait for the previous one by
  /// themselves.
  bool starts_early = false;

  /// Returns the file as `Runtime::program` takes it.
  [[nodiscard]] KILN_API Source source() const;

  /// Returns the options that it is compiled with.
  [[nodiscard]] KILN_API ProgramOptions options() const;
};

/// A string literal. Its address stands for its text, so it cannot be made at run time.
struct Literal {
  /// Takes the literal.
  consteval Literal(const char* literal) : text(literal) {}

  const char* text;  ///< never null
};

/// Names a kernel, or an instantiation of a kernel template. It keeps the template's arguments as their
/// bytes, and spells them only when the kernel is first needed, so a call builds no string.
class KernelName {
 public:
  /// Each value is an integer, a `bool`, a `DType`, an enumerator or a `Literal`. It may also be a struct
  /// without padding. Define `std::string template_argument(const T&)` beside a type to choose its spelling.
  template <class... Values>
  KernelName(const KernelFile& file, Literal function, const Values&... values) noexcept
      : file_(&file), function_(function.text), spell_(spell<Values...>) {
    static_assert(((std::has_unique_object_representations_v<Values> && !std::is_pointer_v<Values> &&
                    !std::is_array_v<Values>) &&
                   ...),
                  "equal values must have equal bytes");
    static_assert((sizeof(Values) + ... + 0) <= sizeof words_, "the template's arguments are too large");
    [[maybe_unused]] auto* next = reinterpret_cast<std::byte*>(words_.data());
    ((std::memcpy(next, &values, sizeof values), next += sizeof values), ...);
  }

  /// The file must outlive the runtime.
  template <class... Values>
  KernelName(KernelFile&& file, Literal function, const Values&... values) = delete;

  /// Returns the file that has the kernel.
  [[nodiscard]] const KernelFile& file() const noexcept { return *file_; }

  /// Returns a name such as "scale<float, 4>".
  [[nodiscard]] std::string text() const { return instantiation(function_, spell_(*this)); }

  /// Returns a number that equal names share.
  [[nodiscard]] std::uint64_t hash() const noexcept {
    std::uint64_t sum{reinterpret_cast<std::uintptr_t>(function_)};
    for (const std::uint64_t word : words_) {
      sum += word;
    }
    return sum;
  }

  /// Says whether both were made from the same literal and values.
  bool operator==(const KernelName&) const = default;

 private:
  template <class... Values>
  static std::vector<TemplateArgument> spell(const KernelName& name) {
    [[maybe_unused]] const auto* next = reinterpret_cast<const std::byte*>(name.words_.data());
    return {name.spell_next<Values>(next)...};
  }

  template <class Value>
  TemplateArgument spell_next(const std::byte*& next) const {
    std::array<std::byte, sizeof(Value)> bytes{};
    std::memcpy(bytes.data(), next, bytes.size());
    next += bytes.size();

    const auto value = std::bit_cast<Value>(bytes);
    if constexpr (requires { template_argument(value); }) {
      return template_argument(value);
    } else if constexpr (std::same_as<Value, Literal>) {
      return value.text;
    } else if constexpr (std::same_as<Value, DType>) {
      const std::string prefix(file_->type_prefix);
      return prefix.empty() ? TemplateArgument(value) : prefix + std::string(name_of(value));
    } else {
      return value;
    }
  }

  const KernelFile* file_;
  const char* function_;
  std::vector<TemplateArgument> (*spell_)(const KernelName&);
  std::array<std::uint64_t, 5> words_ = {};
};

/// A kernel and its launch. An operation that has more to plan derives from it.
struct Plan {
  KernelName kernel;    ///< what to launch
  LaunchConfig config;  ///< how to launch it. The call gives the stream
};

/// Returns the batches that warming plans for, with this width.
KILN_API std::vector<Batch> all_batches(std::int64_t cols = 0);

/// Returns the kernels that `Op::plan` chooses for the batches of these `widths`, with repeats.
template <class Op>
std::vector<KernelName> planned_kernels(const Problem<Op>& problem, const Gpu& gpu,
                                        const std::vector<std::int64_t>& widths = {0}) {
  std::vector<KernelName> kernels;
  for (const std::int64_t cols : widths) {
    for (const Batch& batch : all_batches(cols)) {
      kernels.push_back(Op::plan(problem, batch, gpu).kernel);
    }
  }
  return kernels;
}

}  // namespace kiln::ops
