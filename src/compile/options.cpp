#include "compile/options.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// NVRTC's options whose effect depends on nothing but their own text, in long and short form.
constexpr std::array<std::string_view, 27> known_flags = {
    "std",
    "use_fast_math",
    "ftz",
    "prec-div",
    "prec-sqrt",
    "fmad",
    "maxrregcount",
    "restrict",
    "extra-device-vectorization",
    "device-int128",
    "dopt",
    "device-debug",
    "G",
    "lineinfo",
    "generate-line-info",
    "w",
    "disable-warnings",
    "diag-error",
    "diag-suppress",
    "diag-warn",
    "default-device",
    "device-as-default-execution-space",
    "define-macro",
    "undefine-macro",
    "minimal",
    "Xptxas",
    "ptxas-options",
};

bool is_known_flag(std::string_view flag) {
  if ((flag.starts_with("-D") || flag.starts_with("-U")) && flag.size() > 2) {
    return true;
  }
  if (!consume(flag, "--") && !consume(flag, "-")) {
    return false;
  }
  return std::ranges::find(known_flags, flag.substr(0, flag.find_first_of("= "))) != known_flags.end();
}

}  // namespace

std::vector<std::string> user_options(const std::map<std::string, std::string>& defines,
                                      const std::vector<std::string>& flags) {
  std::vector<std::string> options;
  for (const auto& [name, value] : defines) {
    // A function-like macro has its parameters in its name.
    if (!is_identifier(std::string_view(name).substr(0, name.find('(')))) {
      fail(ErrorCode::invalid_argument, "cannot define '{}': it is not a macro's name", name);
    }
    options.push_back(formatted("-D{}={}", name, value));
  }

  for (const std::string& flag : flags) {
    if (!is_known_flag(flag)) {
      fail(ErrorCode::invalid_argument,
           "the flag '{}' is not supported. kiln picks the architecture itself, takes include directories as "
           "their own option, and otherwise passes on -D, -U and these: {}",
           flag, join({known_flags.begin(), known_flags.end()}, ", "));
    }
    options.push_back(flag);
  }

  for (const std::string& option : options) {
    if (option.find_first_of(std::string_view("\n\r\0", 3)) != std::string::npos) {
      fail(ErrorCode::invalid_argument, "the option '{}' has a line break or a null byte", option);
    }
  }
  return options;
}

std::vector<std::string> own_options(const Target& target, Version nvrtc) {
  std::vector<std::string> options = {"--gpu-architecture=" + target.name()};
  if (target.output == Output::cubin) {
    options.emplace_back("--ptxas-options=-v");  // registers and spills
  }

  // From 12.9 NVRTC has a cache of its own, which initialises the driver and whose hits lack ptxas's report.
  if (nvrtc >= Version{12, 9}) {
    options.emplace_back("--no-cache");
  }
  return options;
}

std::string normalise_kernel_name(std::string_view name) {
  const auto binds_tightly = [](char c) { return c == '<' || c == '>' || c == ','; };

  std::string normal;
  for (const std::string_view token : split(name, whitespace)) {
    if (!normal.empty() && !binds_tightly(normal.back()) && !binds_tightly(token.front())) {
      normal += ' ';
    }
    normal += token;
  }

  if (normal.starts_with("::")) {
    normal.erase(0, 2);
  }
  if (normal.empty() || contains(normal, std::string_view("\0", 1))) {
    fail(ErrorCode::invalid_argument, "'{}' is not a kernel's name", name);
  }
  return normal;
}

bool needs_instantiation(std::string_view name) {
  return contains(name, "<");
}

}  // namespace kiln::compile
