// <cuda.h>. Most sources that include it use nothing of it, so it may be absent.
#pragma once

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif
