// What kiln_embed_folder writes for the example in docs/deployment.md.
#pragma once

#include <kiln/source.hpp>

std::span<const kiln::EmbeddedFile> app_kernels();
