// <cassert> and <assert.h>. NVRTC's own assert heeds NDEBUG only if that is an option.
#ifdef NDEBUG
#undef assert
#define assert(...) ((void)0)
#endif
