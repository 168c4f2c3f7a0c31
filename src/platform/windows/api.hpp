// The Windows API, with kiln's kinds of text and error.
#pragma once

#include <string>
#include <string_view>
#include <system_error>

#ifndef NOMINMAX
#define NOMINMAX
#endif
#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <windows.h>

namespace kiln::platform {

/// To UTF-16, and back. What cannot be converted is replaced.
std::wstring widen(std::string_view text, UINT code_page = CP_UTF8);
std::string narrow(std::wstring_view text, UINT code_page = CP_UTF8);

/// The POSIX error where there is one, so that callers and users see the same on every system.
std::error_code error_for(DWORD code);

inline std::error_code last_error() {
  return error_for(GetLastError());
}

/// One of the system's that has no import library. Null if it is absent.
template <class Function>
Function* kernel_function(const char* name, const wchar_t* library = L"ntdll.dll") {
  void* const address = reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(library), name));
  return reinterpret_cast<Function*>(address);
}

/// The result of a function that takes a buffer and its size, and returns the text's length if that is less
/// than the size. Empty if it fails.
template <class Get>
std::wstring get_text(const Get& get) {
  for (std::wstring text(MAX_PATH, L'\0');; text.resize(2 * text.size())) {
    if (const DWORD length = get(text.data(), static_cast<DWORD>(text.size())); length < text.size()) {
      text.resize(length);
      return text;
    }
  }
}

}  // namespace kiln::platform
