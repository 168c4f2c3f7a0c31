// The channel is one pipe for both directions. It is opened for overlapped use, or else a thread that waits
// for a message would hold up another that sends one.
#include "platform/child.hpp"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "platform/environment.hpp"
#include "platform/files.hpp"
#include "platform/paths.hpp"
#include "platform/windows/descriptor.hpp"

#include <psapi.h>

namespace kiln::platform {
namespace {

namespace fs = std::filesystem;

constexpr DWORD pipe_buffer_bytes = 1U << 16U;

/// Waits for the read or write that `start` starts, or cancels it. Returns its error, if any.
template <class Start>
DWORD transfer(HANDLE pipe, DWORD patience_ms, DWORD& count, const Start& start) {
  const Descriptor done(CreateEventW(nullptr, TRUE, FALSE, nullptr));
  OVERLAPPED request{};
  request.hEvent = done.handle();
  if (start(&request) == 0 && GetLastError() != ERROR_IO_PENDING) {
    return GetLastError();
  }
  if (WaitForSingleObject(done.handle(), patience_ms) == WAIT_TIMEOUT) {
    CancelIoEx(pipe, &request);
  }
  return GetOverlappedResult(pipe, &request, &count, TRUE) != 0 ? ERROR_SUCCESS : GetLastError();
}

/// Left to itself, CreateProcess would look in the working directory too.
fs::path find_program(fs::path program) {
  if (!program.has_extension()) {
    program += L".exe";
  }
  if (!program.has_parent_path()) {
    for (const fs::path& directory : paths_variable("PATH")) {
      if (directory.is_absolute() && inspect(directory / program)) {
        return directory / program;
      }
    }
    return {};
  }
  return program;
}

/// The pipe becomes the child's standard input. It inherits no other handle of the host's.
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

  // Without a console it gets no Ctrl-C, and opens no window.
  std::wstring line = L'"' + program.native() + L"\" " + widen(argument);
  PROCESS_INFORMATION started{};
  CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, TRUE,
                 DETACHED_PROCESS | EXTENDED_STARTUPINFO_PRESENT, nullptr, nullptr, &startup.StartupInfo,
                 &started);
  const DWORD outcome = GetLastError();
  DeleteProcThreadAttributeList(startup.lpAttributeList);
  if (started.hThread != nullptr) {
    CloseHandle(started.hThread);
  }
  SetLastError(outcome);
  return started.hProcess;
}

}  // namespace

struct Child::Process {
  explicit Process(HANDLE handle) : descriptor(handle) {}

  Descriptor descriptor;
};

Channel::Channel(std::unique_ptr<Descriptor> connection) : connection_(std::move(connection)) {}

Channel::~Channel() = default;

Channel Channel::to_parent() {
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);  // a crash must not wait for a click
  return Channel(std::make_unique<Descriptor>(GetStdHandle(STD_INPUT_HANDLE)));
}

bool Channel::has_news(std::chrono::milliseconds patience) const {
  // A read of nothing ends when there is something to read.
  HANDLE pipe = connection_->handle();
  char nothing = 0;
  DWORD count = 0;
  return transfer(pipe, static_cast<DWORD>(patience.count()), count, [&](OVERLAPPED* request) {
           return ReadFile(pipe, &nothing, 0, nullptr, request);
         }) != ERROR_OPERATION_ABORTED;
}

void Channel::send_all(std::string_view bytes) const {
  HANDLE pipe = connection_->handle();
  const auto start = [&](OVERLAPPED* request) {
    return WriteFile(pipe, bytes.data(), static_cast<DWORD>(std::min(bytes.size(), longest_transfer)),
                     nullptr, request);
  };
  DWORD count = 0;
  while (!bytes.empty() && transfer(pipe, INFINITE, count, start) == ERROR_SUCCESS) {
    bytes.remove_prefix(count);
  }
}

bool Channel::receive_exactly(std::string& bytes) const {
  HANDLE pipe = connection_->handle();
  std::size_t done = 0;
  const auto start = [&](OVERLAPPED* request) {
    return ReadFile(pipe, &bytes[done], static_cast<DWORD>(std::min(bytes.size() - done, longest_transfer)),
                    nullptr, request);
  };
  DWORD count = 0;
  while (done < bytes.size() && transfer(pipe, INFINITE, count, start) == ERROR_SUCCESS) {
    done += count;
  }
  return done == bytes.size();
}

Child::Child(const fs::path& program, const std::string& argument) {
  const auto require = [&](std::error_code error) {
    if (error) {
      fail(ErrorCode::system_failed, "cannot start {}: {}", text_of(program), error.message());
    }
  };

  // The pipe takes one client, so if this process gets to be it, no other is.
  const std::wstring name = widen(temporary_name(R"(\\.\pipe\kiln)", ""));
  auto ours = std::make_unique<Descriptor>(CreateNamedPipeW(
      name.c_str(), PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
      PIPE_REJECT_REMOTE_CLIENTS, 1, pipe_buffer_bytes, pipe_buffer_bytes, 0, nullptr));
  require(ours->open_error());
  const Descriptor theirs(CreateFileW(name.c_str(), GENERIC_READ | GENERIC_WRITE, 0, nullptr, OPEN_EXISTING,
                                      FILE_FLAG_OVERLAPPED, nullptr));
  require(theirs.open_error());
  channel_ = std::make_unique<Channel>(std::move(ours));

  const fs::path file = find_program(program);
  require(file.empty() ? error_for(ERROR_FILE_NOT_FOUND) : std::error_code());
  process_ = std::make_unique<Process>(spawn(file, argument, theirs.handle()));
  require(process_->descriptor.open_error());
}

Child::~Child() {
  end();
}

std::string Child::end() {
  const std::unique_ptr<Process> process = std::move(process_);
  if (!process) {
    return "an unknown status";
  }

  // One that is ending already keeps its own status.
  HANDLE handle = process->descriptor.handle();
  TerminateProcess(handle, 1);
  WaitForSingleObject(handle, INFINITE);
  DWORD status = 0;
  GetExitCodeProcess(handle, &status);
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
