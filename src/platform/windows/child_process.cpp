// The channel is one pipe for both directions. It is opened for overlapped use, or else a thread that waits
// for a message would hold up another that sends one.
#include "platform/child_process.hpp"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "platform/environment.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"
#include "platform/windows/api.hpp"

#include <psapi.h>

namespace kiln::platform {
namespace {

namespace fs = std::filesystem;

constexpr DWORD pipe_buffer_bytes = 1U << 16U;

/// Waits for the read or write that `start` starts, or cancels it. Returns its error, if any.
template <class Start>
DWORD transfer(HANDLE pipe, DWORD timeout_ms, DWORD& count, const Start& start) {
  const Descriptor done(CreateEventW(nullptr, TRUE, FALSE, nullptr));
  OVERLAPPED request{};
  request.hEvent = done.handle();
  if (start(&request) == 0 && GetLastError() != ERROR_IO_PENDING) {
    return GetLastError();
  }
  if (WaitForSingleObject(done.handle(), timeout_ms) == WAIT_TIMEOUT) {
    CancelIoEx(pipe, &request);
  }
  return GetOverlappedResult(pipe, &request, &count, TRUE) != 0 ? ERROR_SUCCESS : GetLastError();
}

/// Calls ReadFile or WriteFile. Returns the number of bytes, which is 0 once the other end is gone.
template <class Function, class Bytes>
std::size_t transfer_bytes(HANDLE pipe, Function function, Bytes bytes) {
  const auto start = [&](OVERLAPPED* request) {
    return function(pipe, bytes.data(), transfer_size(bytes.size()), nullptr, request);
  };
  DWORD count = 0;
  return transfer(pipe, INFINITE, count, start) == ERROR_SUCCESS ? count : 0;
}

/// Finds a program on PATH. Left to itself, CreateProcess would look in the working directory too.
fs::path find_program(fs::path program) {
  if (!program.has_extension()) {
    program += L".exe";
  }
  if (!program.has_parent_path()) {
    for (const fs::path& directory : paths_variable("PATH")) {
      if (directory.is_absolute() && stat_file(directory / program)) {
        return directory / program;
      }
    }
    return {};
  }
  return program;
}

/// Returns the block of variables that a child gets. Each ends with a null, and so does the block.
std::wstring environment_for_child() {
  wchar_t* const all = GetEnvironmentStringsW();
  std::wstring block;
  for (std::wstring_view entry = all; !entry.empty(); entry = std::to_address(entry.end()) + 1) {
    if (!is_withheld_from_children(narrow(entry))) {
      block.append(entry).push_back(L'\0');
    }
  }
  FreeEnvironmentStringsW(all);
  return block + L'\0';
}

/// Starts a child with the pipe as its standard input. It inherits no other handle of the host's.
HANDLE spawn(const fs::path& program, const std::string& argument, HANDLE pipe) {
  const Descriptor nowhere(
      CreateFileW(L"NUL", GENERIC_WRITE, FILE_SHARE_WRITE, nullptr, OPEN_EXISTING, 0, nullptr));
  std::array<HANDLE, 2> inherited = {pipe, nowhere.handle()};
  for (HANDLE handle : inherited) {
    SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
  }

  SIZE_T size = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &size);
  std::vector<std::byte> attributes(size);
  STARTUPINFOEXW startup{};
  startup.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(attributes.data());
  InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &size);
  UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                            static_cast<void*>(inherited.data()), sizeof inherited, nullptr, nullptr);
  startup.StartupInfo.cb = sizeof startup;
  startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES | STARTF_FORCEOFFFEEDBACK;
  startup.StartupInfo.hStdInput = pipe;
  startup.StartupInfo.hStdOutput = nowhere.handle();
  startup.StartupInfo.hStdError = nowhere.handle();

  // Without a console the child gets no Ctrl-C, and opens no window.
  std::wstring line = L'"' + program.native() + L"\" " + widen(argument);
  PROCESS_INFORMATION started{};
  CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, TRUE,
                 DETACHED_PROCESS | EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT,
                 environment_for_child().data(), nullptr, &startup.StartupInfo, &started);
  const DWORD outcome = GetLastError();
  DeleteProcThreadAttributeList(startup.lpAttributeList);
  if (started.hThread != nullptr) {
    CloseHandle(started.hThread);
  }
  SetLastError(outcome);
  return started.hProcess;
}

}  // namespace

Channel Channel::to_parent() {
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);  // A crash must not wait for a click.
  return Channel(Descriptor(GetStdHandle(STD_INPUT_HANDLE)));
}

bool Channel::wait_readable(std::chrono::milliseconds timeout) const {
  // A read of no bytes ends when there is something to read.
  char nothing = 0;
  DWORD count = 0;
  return transfer(connection_.handle(), static_cast<DWORD>(timeout.count()), count, [&](OVERLAPPED* request) {
           return ReadFile(connection_.handle(), &nothing, 0, nullptr, request);
         }) != ERROR_OPERATION_ABORTED;
}

std::size_t Channel::send_some(std::string_view bytes) const {
  return transfer_bytes(connection_.handle(), WriteFile, bytes);
}

std::size_t Channel::receive_some(std::span<char> bytes) const {
  return transfer_bytes(connection_.handle(), ReadFile, bytes);
}

ChildProcess::ChildProcess(const fs::path& program, const std::string& argument) {
  const auto require = [&](std::error_code error) {
    if (error) {
      fail(ErrorCode::system_failed, "cannot start {}: {}", text_of(program), error.message());
    }
  };

  // The pipe takes one client, so if this process gets to be it, no other is.
  const std::wstring name = widen(temporary_name(R"(\\.\pipe\kiln)", ""));
  Descriptor ours(CreateNamedPipeW(
      name.c_str(), PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
      PIPE_REJECT_REMOTE_CLIENTS, 1, pipe_buffer_bytes, pipe_buffer_bytes, 0, nullptr));
  require(ours.open_error());
  const Descriptor theirs(CreateFileW(name.c_str(), GENERIC_READ | GENERIC_WRITE, 0, nullptr, OPEN_EXISTING,
                                      FILE_FLAG_OVERLAPPED, nullptr));
  require(theirs.open_error());
  channel_ = Channel(std::move(ours));

  const fs::path file = find_program(program);
  require(file.empty() ? error_for(ERROR_FILE_NOT_FOUND) : std::error_code());
  process_ = spawn(file, argument, theirs.handle());
  require(process_ == nullptr ? last_error() : std::error_code());
}

std::string ChildProcess::terminate() {
  if (process_ == nullptr) {
    return "an unknown status";
  }

  // A child that is ending already keeps its own status.
  const Descriptor process(std::exchange(process_, nullptr));
  TerminateProcess(process.handle(), 1);
  WaitForSingleObject(process.handle(), INFINITE);
  DWORD status = 0;
  GetExitCodeProcess(process.handle(), &status);
  constexpr DWORD first_exception = 0x80000000;
  return status >= first_exception ? formatted("exception {:#X}", status) : formatted("status {}", status);
}

void limit_own_memory(std::uint64_t bytes) {
  // Jobs nest and cannot be left, so one serves for all calls.
  static const Descriptor job(CreateJobObjectW(nullptr, nullptr));
  PROCESS_MEMORY_COUNTERS used{};
  K32GetProcessMemoryInfo(GetCurrentProcess(), &used, sizeof used);

  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_PROCESS_MEMORY;
  limits.ProcessMemoryLimit =
      used.PagefileUsage + std::min<std::uint64_t>(bytes, MAXSIZE_T - used.PagefileUsage);
  SetInformationJobObject(job.handle(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
  AssignProcessToJobObject(job.handle(), GetCurrentProcess());
}

}  // namespace kiln::platform
