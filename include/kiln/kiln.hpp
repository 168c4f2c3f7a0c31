/// @file
/// Includes all of kiln except the operations, which have a header for each family in `<kiln/ops/>`.
#pragma once

#include <kiln/binary.hpp>
#include <kiln/dtype.hpp>
#include <kiln/error.hpp>
#include <kiln/event.hpp>
#include <kiln/graph.hpp>
#include <kiln/kernel.hpp>
#include <kiln/launch.hpp>
#include <kiln/log.hpp>
#include <kiln/manifest.hpp>
#include <kiln/memory.hpp>
#include <kiln/preload.hpp>
#include <kiln/program.hpp>
#include <kiln/runtime.hpp>
#include <kiln/safetensors.hpp>
#include <kiln/source.hpp>
#include <kiln/stream.hpp>
#include <kiln/template_argument.hpp>
#include <kiln/tensor.hpp>
#include <kiln/tensor_map.hpp>
#include <kiln/tune.hpp>
#include <kiln/variable.hpp>
#include <kiln/version.hpp>
#include <kiln/warm.hpp>
