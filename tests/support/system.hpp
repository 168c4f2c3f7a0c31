// What the tests ask of the operating system.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/system.hpp"

namespace kiln::test {

using platform::is_windows;

enum class Signal { kill, interrupt, terminate, crash, stop, resume };

void send(int process, Signal signal);

/// The exit status of a process that the signal has ended.
int status_after(Signal signal);

std::vector<int> children_of(int process);

/// Whether it has a library whose name starts so. One that has ended has none.
bool has_loaded(int process, std::string_view library);

/// Wine takes a limit on a process's memory, but does not hold it to that.
bool can_limit_memory();

/// Of this process.
std::int64_t resident_bytes();

/// Without a value, it is removed.
void set_variable(const std::string& name, const std::optional<std::string>& value);

}  // namespace kiln::test
