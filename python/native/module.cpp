// `kiln._native`, which binds `<kiln/kiln.h>`. `_native.pyi` gives the arguments of its functions.
#include <array>

#include "contents.hpp"
#include "deploy.hpp"
#include "kernels.hpp"
#include "nccl_memory.hpp"
#include "operations.hpp"
#include "peers.hpp"
#include "prepared_lists.hpp"
#include "runtime.hpp"
#include "safetensors.hpp"
#include "tensor_map.hpp"
#include "tune.hpp"

namespace kiln::python {
namespace {

Object version(Keywords& /*given*/) {
  return string_of(kiln_version());
}

}  // namespace
}  // namespace kiln::python

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): Python looks for this name
PyMODINIT_FUNC PyInit__native() {
  using namespace kiln::python;
  static std::array functions = {function_named<version>("version"),
                                 function_named<make_runtime>("make_runtime"),
                                 function_named<has_started>("has_started"),
                                 function_named<shut_down>("shut_down"),
                                 function_named<read_counters>("read_counters"),
                                 function_named<list_devices>("list_devices"),
                                 function_named<synchronize>("synchronize"),
                                 function_named<make_program>("make_program"),
                                 function_named<unload_program>("unload_program"),
                                 function_named<make_kernel>("make_kernel"),
                                 function_named<load_kernel>("load_kernel"),
                                 function_named<read_variable>("read_variable"),
                                 function_named<write_variable>("write_variable"),
                                 function_named<encode_tensor_map>("encode_tensor_map"),
                                 function_named<tune>("tune"),
                                 function_named<warm>("warm"),
                                 function_named<start_preload>("start_preload"),
                                 function_named<wait_for_preload>("wait_for_preload"),
                                 function_named<cancel_preload>("cancel_preload"),
                                 function_named<list_operations>("list_operations"),
                                 function_named<bind_operation>("bind_operation"),
                                 function_named<make_prepared_list>("make_prepared_list"),
                                 function_named<addresses_in>("addresses_in"),
                                 function_named<adapt_nccl_memory>("adapt_nccl_memory"),
                                 function_named<make_peer_pool>("make_peer_pool"),
                                 function_named<connect_peer_pool>("connect_peer_pool"),
                                 function_named<allocate_in_peer_pool>("allocate_in_peer_pool"),
                                 function_named<reset_peer_pool>("reset_peer_pool"),
                                 function_named<address_in_peer_pool>("address_in_peer_pool"),
                                 function_named<make_nccl_id>("make_nccl_id"),
                                 function_named<pool_bytes_of_neighbours>("pool_bytes_of_neighbours"),
                                 function_named<make_neighbours>("make_neighbours"),
                                 function_named<choose_neighbours>("choose_neighbours"),
                                 function_named<check_neighbours>("check_neighbours"),
                                 function_named<open_safetensors>("open_safetensors"),
                                 function_named<load_safetensors>("load_safetensors"),
                                 PyMethodDef{}};
  static PyModuleDef definition{PyModuleDef_HEAD_INIT,
                                "kiln._native",
                                nullptr,
                                -1,
                                functions.data(),
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr};
  return PyModule_Create(&definition);
}
