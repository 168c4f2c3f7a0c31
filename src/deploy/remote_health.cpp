#include "deploy/remote_health.hpp"

#include <kiln/error.hpp>

#include "core/text.hpp"
#include "jit/remote_names.hpp"

namespace kiln::deploy {
namespace {

std::string describe_keys(const remote::Keyring& keyring) {
  std::vector<std::string> names;
  for (const remote::PublicKey& key : keyring.trusted) {
    names.push_back(key.name);
  }
  const std::string trusted = keyring.trusts_any ? "any" : join(names, ", ");
  return formatted("{}{}{}{}", trusted.empty() ? "" : "\ntrusted keys: ", trusted,
                   keyring.own ? "\nsigning key: " : "", keyring.own ? keyring.own->public_key().text() : "");
}

}  // namespace

Finding examine_remote(detail::RemoteCache& remote) try {
  const remote::Keyring& keyring = remote.keyring();
  const auto finding = [&](Health health, const std::string& text) {
    return Finding{"remote", health, remote.about(text) + describe_keys(keyring)};
  };

  const std::string name = detail::marker_name();
  const auto download = remote.start({.name = name});
  const remote::Answer& answer = download->answer();
  using enum remote::Answer::Kind;
  if (answer.is_failure()) {
    return finding(Health::problem,
                   formatted("is {}: {}", answer.kind == fault ? "unreachable" : "refused", answer.problem));
  }
  if (answer.kind == absent) {
    const bool is_denied = contains(answer.problem, "AccessDenied");
    return finding(Health::limited,
                   formatted("is empty{}: {}. `kiln warm --push` fills it",
                             is_denied ? ", or may not be read with these credentials" : "", answer.problem));
  }
  if (const auto reason =
          answer.kind == nonsense ? answer.problem : remote::why_rejected(answer.body, name, keyring)) {
    return finding(Health::problem, "is untrusted. Of the object that its last push wrote, " + *reason);
  }

  const std::string_view signer = remote::read_object(answer.body).value_or(remote::Object()).key_name;
  return finding(Health::ok, formatted("answered in {:.0f} ms, and was last pushed to with the key {}",
                                       answer.elapsed.count() * 1e3, printable_line(excerpt(signer))));
} catch (const Error& error) {
  return {"remote", Health::problem, remote.about(formatted("is not used, because {}", error.what()))};
}

}  // namespace kiln::deploy
