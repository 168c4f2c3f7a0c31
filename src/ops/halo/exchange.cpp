#include <algorithm>
#include <bit>

#include "core/tensor.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/families.hpp"
#include "ops/halo/link.hpp"

namespace kiln::ops {
namespace {

// A kernel that started early would hold multiprocessors during the meeting, which a rank on the same GPU
// needs.
constexpr KernelFile halo_file = shipped_file("halo/exchange.cu", Start::in_turn);

KernelName move_halos_kernel(bool receives) {
  return {halo_file, "kiln::move_halos", receives};
}

KernelName meeting_kernel() {
  return {halo_file, "kiln::meet_neighbours", 1};
}

void check_halos(const CheckedArguments& a, const ConstTensor& tensor, const Neighbours* neighbours) {
  if (neighbours == nullptr) {
    a.refuse("neighbours is required");
  }
  if (tensor.rank() < 1 || tensor.rank() > halo_axes) {
    refuse(a, "the tensors have {} axes, but must have 1 to {}", tensor.rank(), int{halo_axes});
  }
}

/// Describes how to move both halos, in the widest units that their layouts allow.
HaloMoveParams move_params_of(const std::array<ConstTensor, 2>& halos) {
  const int last = halos[0].rank() - 1;
  const std::size_t element_bytes = size_of(halos[0].dtype());
  std::size_t byte_counts = access_bytes | halos[0].shape()[last] * element_bytes;
  for (const ConstTensor& halo : halos) {
    byte_counts |=
        reinterpret_cast<std::uintptr_t>(halo.data()) | (halo.strides()[last] == 1 ? 0 : element_bytes);
    for (int axis = 0; axis < last; ++axis) {
      byte_counts |= halo.shape()[axis] > 1 ? halo.strides()[axis] * element_bytes : 0;
    }
  }

  HaloMoveParams params{};
  params.unit_bytes = 1 << std::countr_zero(byte_counts);
  const std::int64_t unit = params.unit_bytes / static_cast<int>(element_bytes);
  params.units = static_cast<unsigned>(halos[0].size() / unit);
  std::ranges::fill(params.sizes, 1);
  for (int axis = 0; axis <= last; ++axis) {
    params.sizes[axis] = static_cast<unsigned>(halos[0].shape()[axis] / (axis == last ? unit : 1));
    for (const std::size_t side : {0, 1}) {
      params.halos[side].data = const_cast<void*>(halos.at(side).data());
      params.halos[side].strides[axis] = halos.at(side).strides()[axis] / (axis == last ? 1 : unit);
    }
  }
  return params;
}

void exchange(const Call& call, const NeighbourExchangeArgs& a) {
  Neighbours::Link& link = a.neighbours->link();
  const std::size_t bytes = a.to_lower.size() * size_of(a.to_lower.dtype());
  link.check_call(call, bytes);

  // Loading a kernel may wait for the GPU, and so for a rank of this process that is waiting for this one.
  call.load<HaloMoveParams>(move_halos_kernel(true));
  call.load<HaloMeetingParams>(meeting_kernel());

  const Scratch scratch(call, {}, link.scratch_bytes(bytes));
  const Neighbours::Link::Buffers buffers = link.buffers(bytes, scratch.as<char>());
  const auto move = [&](bool receives, const std::array<ConstTensor, 2>& halos,
                        const std::array<char*, 2>& packed) {
    HaloMoveParams params = move_params_of(halos);
    std::ranges::copy(packed, params.packed);
    params.slot_bytes = static_cast<std::int64_t>(buffers.slot_bytes);
    params.mailbox = link.mailbox();
    params.progress = link.progress();
    const std::int64_t blocks = 2 * divide_up(std::max(params.units, 1U), halo_threads);
    call.launch(move_halos_kernel(receives), {.grid = blocks, .block = int{halo_threads}}, params);
  };

  move(false, {a.to_lower, a.to_upper}, buffers.outgoing);
  call.launch(meeting_kernel(), {.grid = 1, .block = 1}, link.transfer(call, buffers, bytes));
  move(true, {a.from_lower, a.from_upper}, buffers.incoming);
  link.mark_end(call);
}

struct HaloExchange {
  using Args = HaloExchangeArgs;
  static constexpr std::string_view name = "halo_exchange";
  static constexpr std::string_view summary = "fills the halos of a tensor that is split across ranks";

  static constexpr std::array arguments = {
      update<&Args::x>("x", {.shape = "axes...", .types = any_type, .strides = Strides::any}),
      setting<&Args::axis>("axis", range::from_zero),
      setting<&Args::halo>("halo", range::from_zero),
      setting<&Args::neighbours>("neighbours"),
  };

  static void check(const Checked<HaloExchange>& a) {
    check_halos(a, a->x, a->neighbours);
    if (a->axis >= a->x.rank() || a->x.shape()[a->axis] < std::int64_t{3} * a->halo) {
      refuse(a, "x is {}, but needs an axis {} with two halos of {} slices, and as many of its own",
             to_string(a->x.shape()), a->axis, a->halo);
    }
  }

  static std::vector<KernelName> kernels(const Problem<HaloExchange>& /*p*/, const Gpu& /*gpu*/) {
    return {move_halos_kernel(false), meeting_kernel(), move_halos_kernel(true)};
  }

  static void run(const Call& call, const Checked<HaloExchange>& a) {
    const Tensor& x = a->x;
    std::array<std::int64_t, halo_axes> shape{};
    std::ranges::copy(x.shape(), shape.begin());
    const std::int64_t slices = std::exchange(shape.at(a->axis), a->halo);
    const auto halo_at = [&](std::int64_t first) {
      const std::int64_t offset = x.size() > 0 ? first * x.strides()[a->axis] : 0;
      return Tensor(static_cast<char*>(x.data()) + offset * static_cast<std::int64_t>(size_of(x.dtype())),
                    x.dtype(), std::span(shape).first(x.rank()), x.strides());
    };
    exchange(call, {halo_at(a->halo), halo_at(slices - std::int64_t{2} * a->halo), halo_at(0),
                    halo_at(slices - a->halo), a->neighbours});
  }
};

struct NeighbourExchange {
  using Args = NeighbourExchangeArgs;
  static constexpr std::string_view name = "neighbour_exchange";
  static constexpr std::string_view summary =
      "sends a tensor to each of a rank's two neighbours, and receives theirs";
  static constexpr std::string_view recorded_as = HaloExchange::name;

  static constexpr std::array arguments = {
      input<&Args::to_lower>("to_lower", {.shape = "axes...", .types = any_type, .strides = Strides::any}),
      input<&Args::to_upper>("to_upper", {.types = any_type, .type_of = "to_lower", .strides = Strides::any}),
      output<&Args::from_lower>("from_lower", {.types = any_type,
                                               .type_of = "to_lower",
                                               .may_overlap = "to_lower to_upper",
                                               .strides = Strides::any}),
      output<&Args::from_upper>("from_upper", {.types = any_type,
                                               .type_of = "to_lower",
                                               .may_overlap = "to_lower to_upper",
                                               .strides = Strides::any}),
      setting<&Args::neighbours>("neighbours"),
  };

  static void check(const Checked<NeighbourExchange>& a) { check_halos(a, a->to_lower, a->neighbours); }

  static void run(const Call& call, const Checked<NeighbourExchange>& a) {
    const Problem<HaloExchange> problem;
    call.set_problem(problem);
    exchange(call, a.args());
  }
};

}  // namespace

Operations halo_operations() {
  return operations_of<HaloExchange, NeighbourExchange>();
}

void neighbour_exchange(Runtime& runtime, const NeighbourExchangeArgs& args, StreamRef stream) {
  run<NeighbourExchange>(runtime, args, stream);
}

void halo_exchange(Runtime& runtime, const HaloExchangeArgs& args, StreamRef stream) {
  run<HaloExchange>(runtime, args, stream);
}

}  // namespace kiln::ops
