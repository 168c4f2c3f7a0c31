#include "compile/options.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// NVRTC's options whose effect depends on nothing but their own text, in long and short form.
constexpr std::array<std::string_view, 25> known_flags = {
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
};

/// The same for what -Xptxas passes on.
constexpr std::array<std::string_view, 17> known_ptxas_flags = {"v",
                                                                "verbose",
                                                                "O0",
                                                                "O1",
                                                                "O2",
                                                                "O3",
                                                                "opt-level",
                                                                "dlcm",
                                                                "def-load-cache",
                                                                "dscm",
                                                                "def-store-cache",
                                                                "maxrregcount",
                                                                "register-usage-level",
                                                                "warn-spills",
                                                                "warn-on-spills",
                                                                "warn-lmem-usage",
                                                                "warn-on-local-memory-usage"};

/// "--std=c++20" gives "std". Anything without a dash gives nothing.
std::string_view flag_name(std::string_view flag) {
  const bool has_dash = consume(flag, "--") || consume(flag, "-");
  return has_dash ? flag.substr(0, flag.find_first_of("= ")) : std::string_view();
}

bool is_among(std::span<const std::string_view> names, std::string_view flag) {
  return std::ranges::find(names, flag_name(flag)) != names.end();
}

bool is_known_flag(std::string_view flag) {
  if (flag_name(flag) == "Xptxas" || flag_name(flag) == "ptxas-options") {
    const std::vector<std::string_view> passed = split(flag.substr(flag.find_first_of("= ") + 1), ", ");
    return std::ranges::all_of(passed, [](std::string_view it) { return is_among(known_ptxas_flags, it); });
  }
  const bool is_macro = (flag.starts_with("-D") || flag.starts_with("-U")) && flag.size() > 2;
  return is_macro || is_among(known_flags, flag);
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
           "their own option, and otherwise passes on -D, -U and these: {}; and through -Xptxas: {}",
           flag, join({known_flags.begin(), known_flags.end()}, ", "),
           join({known_ptxas_flags.begin(), known_ptxas_flags.end()}, ", "));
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

bool wants_line_information(const std::vector<std::string>& options) {
  constexpr std::array<std::string_view, 4> names = {"lineinfo", "generate-line-info", "G", "device-debug"};
  return std::ranges::any_of(options, [&](const std::string& option) { return is_among(names, option); });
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
  const auto binds_tightly = [](char c) { return contains("<>,*():", {&c, 1}); };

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
