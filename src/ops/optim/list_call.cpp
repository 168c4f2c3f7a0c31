#include "ops/optim/list_call.hpp"

#include <algorithm>
#include <span>

#include "ops/common/row_plan.hpp"
#include "ops/optim/rounding_seed.hpp"

namespace kiln::ops {
namespace {

/// The norm that clips is kept while a later one is found.
enum ListTotal : std::uint8_t { clipping_total, later_total, list_total_count };

/// Returns the number of totals, norms and partial measures, each of which is a double.
std::int64_t measure_words(const detail::ListState& lead) {
  return list_total_count + (lead.size() + lead.chunks() * ListBlocking::max_parts) * max_measures;
}

/// Returns the size of the tables that a call uploads. Each of the `arrays` has at most a word for each
/// tensor.
std::int64_t table_words(const detail::ListState& lead, int arrays, bool has_layout) {
  return std::int64_t{arrays} * lead.size() + (has_layout ? 0 : 2 * std::ssize(lead.starts()));
}

ScalarParam<float>& scalar_param(ListParams& params, int number) {
  const std::array of_scaling = {&params.scaling.scale, &params.scaling.loss_scale, &params.scaling.max_norm};
  return number < scale_setting ? params.hyperparameters[number] : *of_scaling[number - scale_setting];
}

bool is_host_array(const Scalar* scalar) {
  return scalar != nullptr && !scalar->value() && !scalar->on_device().has_value();
}

bool takes_measures(const ListArguments& arguments) {
  return arguments.needs_own_norm || arguments.options.measure() != Measure::nothing ||
         arguments.options.op == ListOp::clip_by_norm;
}

}  // namespace

bool needs_workspace(const ListArguments& arguments) {
  const auto is_unprepared = [](const ListArguments::List& it) {
    return it.given != nullptr && it.given->has_value() &&
           detail::ListState::of_prepared(*it.given) == nullptr;
  };
  return takes_measures(arguments) || std::ranges::any_of(arguments.lists, is_unprepared) ||
         std::ranges::any_of(arguments.scalars, is_host_array, &ListArguments::Number::given);
}

template <class T>
ScalarParam<std::remove_const_t<T>> ListCall::on_device(std::string_view name,
                                                        const ConstTensor& numbers) const {
  call_.check_pointer(name, numbers.data());
  return {dense<T>(numbers), 0, numbers.size() == lead().size() ? 1 : 0};
}

ListCall::ListCall(const Call& call, const ListArguments& arguments)
    : call_(call), arguments_(arguments), lists_(arguments_) {
  for (int slot = 0; slot < max_lists; ++slot) {
    if (lists_[slot] != nullptr) {
      lists_[slot]->require_on_gpu(call, arguments.lists[slot].name);
    }
  }

  params.scaling = arguments.scaling;
  params.skip_if = arguments.skip;
  params.overflow = arguments.overflow;
  int arrays = place_numbers();

  const ListAddresses replaced = pair_list_elements(call, arguments, lists_);
  for (int slot = 0; slot < max_lists; ++slot) {
    if (const detail::ListState* const list = lists_[slot]; list != nullptr && !list->is_flat()) {
      arrays += list->is_prepared() && replaced[slot].empty() ? 0 : 1;
    }
  }

  const std::int64_t words = table_words(lead(), arrays, lead().is_prepared());
  const bool measures = takes_measures(arguments);
  const std::size_t bytes = (words + (measures ? measure_words(lead()) : 0)) * sizeof(long long);
  auto* const memory = scratch_.emplace(call, arguments.workspace, bytes).as<long long>();
  place_tables(replaced, memory);
  if (measures) {
    totals_ = reinterpret_cast<double*>(memory + words);
    params.found_total = totals_ + later_total;
    params.found_norms = totals_ + list_total_count;
    params.partials = params.found_norms + std::int64_t{max_measures} * lead().size();
  }
}

/// Gives the parameters the step and the scalars. Returns how many scalars are arrays that need an upload.
int ListCall::place_numbers() {
  if (const Step* const step = arguments_.step; step != nullptr && step->on_device().has_value()) {
    params.step = step->is_counted() ? on_device<int>("step", step->on_device())
                                     : on_device<const int>("step", step->on_device());
  } else if (step != nullptr) {
    params.step.value =
        step->value() != 0 ? static_cast<int>(step->value()) : seed_without_step(call_, options());
  }

  int host_arrays = 0;
  for (int number = 0; number < list_scalar_count; ++number) {
    const auto& [name, scalar, range] = arguments_.scalars[number];
    if (is_host_array(scalar)) {
      ++host_arrays;
    } else if (scalar != nullptr) {
      const std::optional<float> value = scalar->value();
      scalar_param(params, number) =
          value ? ScalarParam<float>{nullptr, *value, 0} : on_device<const float>(name, scalar->on_device());
    }
  }
  return host_arrays;
}

/// Points the parameters at each table, and uploads to `memory` those that are not on the device yet.
void ListCall::place_tables(const ListAddresses& replaced, long long* memory) {
  std::vector<long long> words;
  const auto place = [&]<class T>(std::span<const T> part) {
    const std::size_t start = words.size();
    words.insert(words.end(), (part.size_bytes() + sizeof(long long) - 1) / sizeof(long long), 0);
    std::ranges::copy(std::as_bytes(part), reinterpret_cast<std::byte*>(words.data() + start));
    return reinterpret_cast<const T*>(memory + start);
  };

  params.table = lead().is_prepared() ? lead().device_table()
                                      : ListTable{place(lead().starts()), place(lead().first_chunks()),
                                                  nullptr, lead().size()};
  for (int slot = 0; slot < max_lists; ++slot) {
    const detail::ListState* const list = lists_[slot];
    if (list == nullptr) {
      continue;
    }

    const std::span<const long long> pointers = replaced[slot].empty() ? list->pointers() : replaced[slot];
    if (list->is_flat()) {
      params.lists[slot].flat = reinterpret_cast<void*>(pointers.front());
    } else {
      const bool is_on_device = list->is_prepared() && replaced[slot].empty();
      params.lists[slot].pointers =
          reinterpret_cast<void* const*>(is_on_device ? list->device_pointers() : place(pointers));
    }
  }
  for (int number = 0; number < list_scalar_count; ++number) {
    if (const Scalar* const scalar = arguments_.scalars[number].given; is_host_array(scalar)) {
      scalar_param(params, number) = {place(scalar->each()), 0, 1};
    }
  }

  for (std::size_t done = 0; done < words.size(); done += upload_words) {
    UploadParams upload{
        memory + done, static_cast<int>(std::min<std::size_t>(words.size() - done, upload_words)), {}};
    std::copy_n(&words[done], upload.count, std::begin(upload.words));
    call_.launch(upload_table_kernel(), {.block = tensor_threads}, upload);
  }
}

void ListCall::begin_step(Measure of_each) {
  if (arguments_.needs_own_norm) {
    find_clipping_norm();
  }
  params.guard = params.scaling.norm;

  const bool is_measured = arguments_.needs_own_norm && of_each == Measure::squares;
  if (of_each != Measure::nothing && !is_measured) {
    params.guard.found = measure_first_list(params.found_total, of_each, nullptr);
  }
  if (arguments_.step->is_counted()) {
    for_each_tensor(count_step_kernel());
  }
}

void ListCall::find_clipping_norm(float* total_norm) {
  params.scaling.norm.found = measure_first_list(totals_ + clipping_total, Measure::squares, total_norm);
}

const double* ListCall::measure_first_list(double* total, Measure measure, float* total_norm) const {
  ListParams own = params;
  own.norms[0] = nullptr;
  own.norms[1] = nullptr;
  own.found_total = total;
  own.total_norm = total_norm;

  run(own, {options(), ListPass::measure, measure});
  reduce(own, measure, true);
  return total;
}

void ListCall::run(ListPass pass) {
  run(params, {options(), pass, pass == ListPass::main ? options().measure() : Measure::nothing});
}

void ListCall::run(ListParams& own, const EnginePass& engine) const {
  own.measures = engine.options.finds_lamb_updates() ? 2 : 1;
  own.blocks_per_chunk = ListBlocking(engine.options.lists).parts;
  launch(engine.kernel(), own, lead().chunks() * own.blocks_per_chunk, ListBlocking::threads);
}

void ListCall::run(const Kernel<void(ListParams)>& kernel) const {
  const std::int64_t blocks = lead().chunks() * ListBlocking(options().lists).parts;
  if (is_dry_run_) {
    call_.record();
    kernel.load(call_.stream());
  } else if (blocks > 0) {
    kernel.launch(
        {.grid = blocks, .block = ListBlocking::threads, .stream = call_.stream(), .early_start = true},
        params);
  }
}

void ListCall::reduce(const ListParams& own, Measure measure, bool wants_total) const {
  launch(tensor_norms_kernel(measure), own, std::int64_t{own.table.tensors} * own.measures);
  launch(total_norm_kernel(measure), own, wants_total ? 1 : 0);
}

void ListCall::for_each_tensor(const KernelName& kernel) const {
  launch(kernel, params, std::max<std::int64_t>(divide_up(params.table.tensors, tensor_threads), 1));
}

void ListCall::launch(const KernelName& kernel, const ListParams& own, std::int64_t blocks,
                      int threads) const {
  if (blocks > 0 && is_dry_run_) {
    call_.load<ListParams>(kernel);
  } else if (blocks > 0) {
    call_.launch(kernel, {.grid = blocks, .block = threads}, own);
  }
}

std::size_t workspace_bytes(Runtime& /*runtime*/, const ListRef& list, StreamRef /*stream*/) {
  const auto bytes_for = [](const detail::ListState& lead) {
    return (table_words(lead, max_lists + int{list_scalar_count}, false) + measure_words(lead)) *
           sizeof(long long);
  };
  const detail::ListState* const prepared = detail::ListState::of_prepared(list);
  return prepared != nullptr ? bytes_for(*prepared) : bytes_for({"workspace_bytes", "list", list});
}

}  // namespace kiln::ops
