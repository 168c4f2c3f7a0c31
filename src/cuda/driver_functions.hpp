#pragma once

#include <cudaTypedefs.h>

namespace kiln::cuda {

/// Lists the driver functions that kiln calls, as (member, exported symbol, type). All are in every driver
/// since 12.0. Symbol and type are both pinned to one version, because cuda.h remaps the plain names from
/// release to release. The symbols are the legacy-stream ones.
#define KILN_DRIVER_FUNCTIONS(X)                                                                          \
  X(init, "cuInit", PFN_cuInit_v2000)                                                                     \
  X(get_version, "cuDriverGetVersion", PFN_cuDriverGetVersion_v2020)                                      \
  X(get_error_name, "cuGetErrorName", PFN_cuGetErrorName_v6000)                                           \
  X(get_error_string, "cuGetErrorString", PFN_cuGetErrorString_v6000)                                     \
  X(device_get, "cuDeviceGet", PFN_cuDeviceGet_v2000)                                                     \
  X(device_get_count, "cuDeviceGetCount", PFN_cuDeviceGetCount_v2000)                                     \
  X(device_get_name, "cuDeviceGetName", PFN_cuDeviceGetName_v2000)                                        \
  X(device_get_attribute, "cuDeviceGetAttribute", PFN_cuDeviceGetAttribute_v2000)                         \
  X(device_total_memory, "cuDeviceTotalMem_v2", PFN_cuDeviceTotalMem_v3020)                               \
  X(primary_retain, "cuDevicePrimaryCtxRetain", PFN_cuDevicePrimaryCtxRetain_v7000)                       \
  X(primary_release, "cuDevicePrimaryCtxRelease_v2", PFN_cuDevicePrimaryCtxRelease_v11000)                \
  X(context_get_current, "cuCtxGetCurrent", PFN_cuCtxGetCurrent_v4000)                                    \
  X(context_get_id, "cuCtxGetId", PFN_cuCtxGetId_v12000)                                                  \
  X(context_get_device, "cuCtxGetDevice", PFN_cuCtxGetDevice_v2000)                                       \
  X(context_push, "cuCtxPushCurrent_v2", PFN_cuCtxPushCurrent_v4000)                                      \
  X(context_pop, "cuCtxPopCurrent_v2", PFN_cuCtxPopCurrent_v4000)                                         \
  X(library_load, "cuLibraryLoadData", PFN_cuLibraryLoadData_v12000)                                      \
  X(library_unload, "cuLibraryUnload", PFN_cuLibraryUnload_v12000)                                        \
  X(library_get_kernel, "cuLibraryGetKernel", PFN_cuLibraryGetKernel_v12000)                              \
  X(library_get_global, "cuLibraryGetGlobal", PFN_cuLibraryGetGlobal_v12000)                              \
  X(library_get_managed, "cuLibraryGetManaged", PFN_cuLibraryGetManaged_v12000)                           \
  X(kernel_get_function, "cuKernelGetFunction", PFN_cuKernelGetFunction_v12000)                           \
  X(function_get_attribute, "cuFuncGetAttribute", PFN_cuFuncGetAttribute_v2020)                           \
  X(function_set_attribute, "cuFuncSetAttribute", PFN_cuFuncSetAttribute_v9000)                           \
  X(resident_clusters, "cuOccupancyMaxActiveClusters", PFN_cuOccupancyMaxActiveClusters_v11070)           \
  X(largest_cluster, "cuOccupancyMaxPotentialClusterSize", PFN_cuOccupancyMaxPotentialClusterSize_v11070) \
  X(resident_blocks, "cuOccupancyMaxActiveBlocksPerMultiprocessor",                                       \
    PFN_cuOccupancyMaxActiveBlocksPerMultiprocessor_v6050)                                                \
  X(launch_host_function, "cuLaunchHostFunc", PFN_cuLaunchHostFunc_v10000)                                \
  X(launch, "cuLaunchKernelEx", PFN_cuLaunchKernelEx_v11060)                                              \
  X(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode",                                           \
    PFN_cuThreadExchangeStreamCaptureMode_v10010)                                                         \
  X(stream_create, "cuStreamCreate", PFN_cuStreamCreate_v2000)                                            \
  X(stream_destroy, "cuStreamDestroy_v2", PFN_cuStreamDestroy_v4000)                                      \
  X(stream_get_context, "cuStreamGetCtx", PFN_cuStreamGetCtx_v9020)                                       \
  X(stream_get_flags, "cuStreamGetFlags", PFN_cuStreamGetFlags_v5050)                                     \
  X(stream_is_capturing, "cuStreamIsCapturing", PFN_cuStreamIsCapturing_v10000)                           \
  X(stream_synchronize, "cuStreamSynchronize", PFN_cuStreamSynchronize_v2000)                             \
  X(stream_wait_event, "cuStreamWaitEvent", PFN_cuStreamWaitEvent_v3020)                                  \
  X(begin_capture, "cuStreamBeginCapture_v2", PFN_cuStreamBeginCapture_v10010)                            \
  X(end_capture, "cuStreamEndCapture", PFN_cuStreamEndCapture_v10000)                                     \
  X(graph_instantiate, "cuGraphInstantiateWithFlags", PFN_cuGraphInstantiateWithFlags_v11040)             \
  X(graph_launch, "cuGraphLaunch", PFN_cuGraphLaunch_v10000)                                              \
  X(graph_destroy, "cuGraphDestroy", PFN_cuGraphDestroy_v10000)                                           \
  X(graph_exec_destroy, "cuGraphExecDestroy", PFN_cuGraphExecDestroy_v10000)                              \
  X(event_create, "cuEventCreate", PFN_cuEventCreate_v2000)                                               \
  X(event_destroy, "cuEventDestroy_v2", PFN_cuEventDestroy_v4000)                                         \
  X(event_record, "cuEventRecord", PFN_cuEventRecord_v2000)                                               \
  X(event_synchronize, "cuEventSynchronize", PFN_cuEventSynchronize_v2000)                                \
  X(event_elapsed_time, "cuEventElapsedTime", PFN_cuEventElapsedTime_v2000)                               \
  X(memory_allocate, "cuMemAlloc_v2", PFN_cuMemAlloc_v3020)                                               \
  X(memory_free, "cuMemFree_v2", PFN_cuMemFree_v3020)                                                     \
  X(memory_copy, "cuMemcpyAsync", PFN_cuMemcpyAsync_v4000)                                                \
  X(memory_set, "cuMemsetD8Async", PFN_cuMemsetD8Async_v3020)                                             \
  X(host_allocate, "cuMemHostAlloc", PFN_cuMemHostAlloc_v2020)                                            \
  X(host_free, "cuMemFreeHost", PFN_cuMemFreeHost_v2000)                                                  \
  X(ipc_export, "cuIpcGetMemHandle", PFN_cuIpcGetMemHandle_v4010)                                         \
  X(ipc_open, "cuIpcOpenMemHandle_v2", PFN_cuIpcOpenMemHandle_v11000)                                     \
  X(ipc_close, "cuIpcCloseMemHandle", PFN_cuIpcCloseMemHandle_v4010)                                      \
  X(enable_peer_access, "cuCtxEnablePeerAccess", PFN_cuCtxEnablePeerAccess_v4000)                         \
  X(pool_create, "cuMemPoolCreate", PFN_cuMemPoolCreate_v11020)                                           \
  X(pool_destroy, "cuMemPoolDestroy", PFN_cuMemPoolDestroy_v11020)                                        \
  X(pool_set_attribute, "cuMemPoolSetAttribute", PFN_cuMemPoolSetAttribute_v11020)                        \
  X(pool_allocate, "cuMemAllocFromPoolAsync", PFN_cuMemAllocFromPoolAsync_v11020)                         \
  X(pool_release, "cuMemFreeAsync", PFN_cuMemFreeAsync_v11020)                                            \
  X(pointer_get_attributes, "cuPointerGetAttributes", PFN_cuPointerGetAttributes_v7000)

struct DriverFunctions {
#define KILN_DECLARE(member, symbol, Type) Type member = nullptr;
  KILN_DRIVER_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE

  /// This is null with a driver that lacks it, which then serves all else.
  PFN_cuTensorMapEncodeTiled_v12000 encode_tensor_map = nullptr;
};

}  // namespace kiln::cuda
