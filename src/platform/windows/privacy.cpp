// Who may write to a directory.
#include <algorithm>
#include <array>
#include <cstddef>

#include "platform/files.hpp"
#include "platform/windows/descriptor.hpp"

#include <aclapi.h>

namespace kiln::platform {
namespace {

bool is_one_of(PSID id, std::initializer_list<WELL_KNOWN_SID_TYPE> kinds) {
  return std::ranges::any_of(kinds, [&](WELL_KNOWN_SID_TYPE kind) { return IsWellKnownSid(id, kind) != 0; });
}

bool is_this_user(PSID id) {
  HANDLE handle = nullptr;
  OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &handle);
  const Descriptor token(handle);
  struct {
    TOKEN_USER user;
    std::array<std::byte, SECURITY_MAX_SID_SIZE> room_for_id;
  } found{};
  DWORD size = 0;
  return GetTokenInformation(token.handle(), TokenUser, &found, sizeof found, &size) != 0 &&
         EqualSid(found.user.User.Sid, id) != 0;
}

/// Only the groups that take in all users count. A profile grants rights to many accounts of the system's
/// own.
bool lets_others_write(ACL* rights) {
  constexpr DWORD writing = FILE_ADD_FILE | FILE_ADD_SUBDIRECTORY | GENERIC_WRITE | GENERIC_ALL;
  void* entry = nullptr;
  for (DWORD index = 0; GetAce(rights, index, &entry) != 0; ++index) {
    auto* const grant = static_cast<ACCESS_ALLOWED_ACE*>(entry);
    if (grant->Header.AceType == ACCESS_ALLOWED_ACE_TYPE && (grant->Mask & writing) != 0 &&
        is_one_of(&grant->SidStart,
                  {WinWorldSid, WinAuthenticatedUserSid, WinBuiltinUsersSid, WinInteractiveSid})) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::error_code create_private_directories(const std::filesystem::path& directory) {
  // Within %LOCALAPPDATA% they inherit rights that keep other users out.
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  return error;
}

std::optional<std::string> why_not_private(const std::filesystem::path& directory) {
  PSID owner = nullptr;
  ACL* rights = nullptr;
  PSECURITY_DESCRIPTOR security = nullptr;
  if (GetSecurityInfo(Descriptor(directory, READ_CONTROL).handle(), SE_FILE_OBJECT,
                      OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION, &owner, nullptr, &rights,
                      nullptr, &security) != ERROR_SUCCESS) {
    return std::nullopt;
  }

  // What an elevated process creates belongs to the administrators.
  const std::unique_ptr<void, decltype(&LocalFree)> memory(security, LocalFree);
  if (owner != nullptr && !is_this_user(owner) &&
      !is_one_of(owner, {WinBuiltinAdministratorsSid, WinLocalSystemSid})) {
    return "another user owns it";
  }
  if (rights == nullptr || lets_others_write(rights)) {
    return "other users may write to it";
  }
  return std::nullopt;
}

}  // namespace kiln::platform
