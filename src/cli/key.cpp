#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "core/format.hpp"
#include "platform/paths.hpp"
#include "remote/keys.hpp"

namespace kiln::cli {
namespace {

int print_public_key(const CommonArguments& common, const remote::SecretKey& key, const std::string& file) {
  const std::string text = key.public_key().text();
  print_result(common.json, {{"name", key.public_key().name}, {"public_key", text}, {"file", file}}, text);
  return exit_done;
}

}  // namespace

int run_key_generate(const CommonArguments& common, const std::string& name) {
  const auto key = remote::SecretKey::generate(text_of(path_of(name).filename()));
  const std::string file = name + ".key";
  key.write(path_of(file));
  print_message(
      formatted("Wrote the secret key to {}. Readers need this public one in KILN_REMOTE_KEYS:", file));
  return print_public_key(common, key, file);
}

int run_key_show(const CommonArguments& common, const std::string& file) {
  return print_public_key(common, remote::SecretKey::read(path_of(file), "the argument"), file);
}

}  // namespace kiln::cli
