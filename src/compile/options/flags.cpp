#include "compile/options/flags.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "platform/environment.hpp"
#include "platform/paths.hpp"

namespace kiln::compile {
namespace {

using Options = std::vector<std::string>;

enum class Value : bool { none, needed };

enum class Effect {
  set,      ///< the last one counts
  added,    ///< each one counts
  dropped,  ///< it is for host code, or is always on
};

struct Flag {
  std::string_view names;  ///< separated by spaces, with NVRTC's own first
  Value value;
  Effect effect;
  std::string_view forwards = {};  ///< if its value is flags for another tool, the prefixes allowed
};

constexpr std::string_view ptxas_flags =
    "-v --verbose -O --opt-level -dlcm --def-load-cache -dscm --def-store-cache -maxrregcount "
    "--maxrregcount --register-usage-level -warn- --warn- --allow-expensive-optimizations";
constexpr std::string_view host_flags =
    "-W -O -g -fPIC -fpic -pthread -fopenmp -fvisibility -fno-strict-aliasing -fno-omit-frame-pointer "
    "-march -mtune /W /O /EH /MD /MT";

constexpr auto known_flags = std::to_array<Flag>({
    {"define-macro D", Value::needed, Effect::added},
    {"undefine-macro U", Value::needed, Effect::added},
    {"std", Value::needed, Effect::set},
    {"use_fast_math use-fast-math", Value::none, Effect::set},
    {"ftz", Value::needed, Effect::set},
    {"prec-div", Value::needed, Effect::set},
    {"prec-sqrt", Value::needed, Effect::set},
    {"fmad", Value::needed, Effect::set},
    {"maxrregcount", Value::needed, Effect::set},
    {"restrict", Value::none, Effect::set},
    {"extra-device-vectorization", Value::none, Effect::set},
    {"device-int128", Value::none, Effect::set},
    {"dopt", Value::needed, Effect::set},
    {"device-debug G", Value::none, Effect::set},
    {"generate-line-info lineinfo", Value::none, Effect::set},
    {"disable-warnings w", Value::none, Effect::set},
    {"diag-error", Value::needed, Effect::added},
    {"diag-suppress", Value::needed, Effect::added},
    {"diag-warn", Value::needed, Effect::added},
    {"extended-lambda expt-extended-lambda", Value::none, Effect::set},
    {"expt-relaxed-constexpr", Value::none, Effect::set},
    {"minimal", Value::none, Effect::set},
    {"ptxas-options Xptxas", Value::needed, Effect::added, ptxas_flags},

    {"optimize O threads t split-compile x compiler-bindir ccbin cudart default-stream Xfatbin Xlinker",
     Value::needed, Effect::dropped},
    {"compiler-options Xcompiler", Value::needed, Effect::dropped, host_flags},
    {"Xcudafe", Value::needed, Effect::dropped, "--diag_suppress --display_error_number"},
    {"default-device device-as-default-execution-space", Value::none, Effect::dropped},
    {"debug g m64 compile c cubin resource-usage res-usage source-in-ptx src-in-ptx", Value::none,
     Effect::dropped},
    {"Wno-deprecated-gpu-targets Wno-deprecated-declarations", Value::none, Effect::dropped},
    {"allow-unsupported-compiler forward-unknown-to-host-compiler", Value::none, Effect::dropped},
});

/// kiln does the job of these flags in another way, which the error names.
constexpr auto hints = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"arch gpu-architecture gencode generate-code code gpu-code",
     "kiln picks the architecture: that of the GPU, or those that warming names"},
    {"I include-path isystem system-include", "Give the directory in include_dirs"},
    {"include pre-include", "Include the header in the source"},
    {"rdc relocatable-device-code dc device-c dlto dlink-time-opt",
     "Give the other sources in link. A kernel that launches another needs no flag"},
});

constexpr std::string_view relocatable = "--relocatable-device-code=true";
constexpr std::string_view link_time = "--dlink-time-opt";

bool has(const Options& options, std::string_view option) {
  return std::ranges::count(options, option) > 0;
}

struct ParsedFlag {
  std::string_view name;
  std::optional<std::string_view> value;
};

/// Parses a flag such as "-std=c++20", "--threads 4", "-DN=1" or "-O3". Text without a dash has no name.
ParsedFlag parse_option(std::string_view flag) {
  flag = trim(flag);
  const bool is_long = consume(flag, "--");
  if (!is_long && !consume(flag, "-")) {
    return {};
  }

  const bool is_attached =
      !is_long && flag.size() > 1 &&
      (contains("DUI", flag.substr(0, 1)) || (contains("Ot", flag.substr(0, 1)) && is_digit(flag[1])));
  const std::size_t end = is_attached ? 1 : flag.find_first_of("= ");
  if (end == npos) {
    return {flag, std::nullopt};
  }
  std::string_view value = flag.substr(end);
  consume(value, "=");
  return {flag.substr(0, end), trim(value)};
}

const Flag* find_flag(std::string_view name) {
  const auto flag =
      std::ranges::find_if(known_flags, [&](const Flag& it) { return is_listed(it.names, name); });
  return flag != known_flags.end() ? &*flag : nullptr;
}

/// Says whether a value runs on into another flag, as in "-O3 --use_fast_math". A macro's text may have a
/// minus sign, and the value of -Xptxas is made of flags.
bool hides_another_flag(const Flag& flag, std::string_view value) {
  const std::vector<std::string_view> words = split(value, whitespace);
  const bool takes_dashes = flag.names.starts_with("define-macro") || !flag.forwards.empty();
  const auto is_flag = [&](std::string_view word) {
    const bool is_known = flag.forwards.empty() && find_flag(parse_option(word).name) != nullptr;
    return word.starts_with('-') && (!takes_dashes || is_known);
  };
  return std::any_of(words.begin() + (flag.value == Value::needed && !words.empty() ? 1 : 0), words.end(),
                     is_flag);
}

[[noreturn]] void refuse(std::string_view flag, std::string_view name) {
  const auto hint = std::ranges::find_if(hints, [&](const auto& it) { return is_listed(it.first, name); });
  if (hint != hints.end()) {
    fail(ErrorCode::invalid_argument, "the flag '{}' is not supported. {}", flag, hint->second);
  }

  Options passed;
  for (const Flag& known : known_flags) {
    if (known.effect != Effect::dropped) {
      passed.push_back(formatted("--{}", split(known.names, " ").front()));
    }
  }
  fail(ErrorCode::invalid_argument, "the flag '{}' is not supported. Those that reach the compiler are: {}",
       flag, join(passed, ", "));
}

/// Checks the flags that are meant for another tool, and returns them without ptxas's -v, which is always on.
std::string forwarded_flags(const Flag& flag, std::string_view name, std::string_view value) {
  Options kept;
  for (const std::string_view part : split(value, ", \"")) {
    // A plain word is the value of the flag before it. Anything else could name a file.
    const bool is_harmless =
        !kept.empty() && (flag.effect == Effect::dropped ? !part.starts_with('-') && !part.starts_with('/')
                                                         : std::ranges::all_of(part, is_word_character));
    if (!is_harmless && std::ranges::none_of(split(flag.forwards, " "),
                                             [&](auto start) { return part.starts_with(start); })) {
      fail(ErrorCode::invalid_argument,
           "the flag '{}' is not supported through -{}, which takes those that start with: {}", part, name,
           flag.forwards);
    }
    if (part != "-v" && part != "--verbose") {
      kept.emplace_back(part);
    }
  }
  return join(kept, ",");
}

/// Says whether `name` is an identifier, alone or with the parameters of a function-like macro.
bool is_macro_heading(std::string_view name) {
  const std::size_t open = name.find('(');
  const auto is_in_list = [](char c) { return is_word_character(c) || c == ',' || c == '.' || c == ' '; };
  return is_identifier(name.substr(0, open)) &&
         (open == npos || (name.ends_with(')') &&
                           std::ranges::all_of(name.substr(open + 1, name.size() - open - 2), is_in_list)));
}

std::string definition(std::string_view name, std::string_view value) {
  if (!is_macro_heading(name)) {
    fail(ErrorCode::invalid_argument, "cannot define '{}': it is not a macro's name", name);
  }
  return formatted("-D{}={}", name, value);
}

void add_option(Options& options, const Flag& flag, const ParsedFlag& given) {
  const std::string_view name = split(flag.names, " ").front();
  std::string value(given.value.value_or(""));
  if (!flag.forwards.empty()) {
    value = forwarded_flags(flag, given.name, value);
  }
  if (flag.effect == Effect::dropped || (flag.value == Value::needed && value.empty())) {
    return;
  }

  if (name == "define-macro") {
    const std::size_t equals = value.find('=');
    options.push_back(definition(value.substr(0, equals), equals == npos ? "1" : value.substr(equals + 1)));
  } else if (name == "undefine-macro") {
    if (!is_identifier(value)) {
      fail(ErrorCode::invalid_argument, "cannot undefine '{}': it is not a macro's name", value);
    }
    options.push_back("-U" + value);
  } else if (name == "expt-relaxed-constexpr") {
    options.emplace_back("-D__CUDACC_RELAXED_CONSTEXPR__=1");  // It is always on, but sources test for it.
  } else if (name == "extended-lambda") {
    options.emplace_back("-Xcudafe=--extended-lambda");  // Only NVRTC's front end knows the flag.
  } else {
    if (flag.effect == Effect::set) {
      std::erase_if(options, [&](const std::string& it) { return parse_option(it).name == name; });
    }
    options.push_back(formatted("--{}{}{}", name, value.empty() ? "" : "=", value));
  }
}

}  // namespace

Options user_options(const std::map<std::string, std::string>& defines, const Options& flags) {
  Options options;
  for (const auto& [name, value] : defines) {
    options.push_back(definition(name, value));
  }

  for (std::size_t i = 0; i < flags.size(); ++i) {
    const std::string& text = flags[i];
    ParsedFlag given = parse_option(text);
    const Flag* const flag = find_flag(given.name);
    if (flag == nullptr) {
      refuse(text, given.name);
    }

    if (flag->value == Value::needed && !given.value && i + 1 < flags.size()) {
      given.value = trim(flags[++i]);
    }
    if (hides_another_flag(*flag, given.value.value_or(""))) {
      fail(ErrorCode::invalid_argument, "'{}' is several flags. Give each as a string of its own", text);
    }
    if (given.value.value_or("").empty() == (flag->value == Value::needed)) {
      fail(ErrorCode::invalid_argument, "the flag '{}' {}", text,
           flag->value == Value::needed ? "needs a value" : "takes no value");
    }
    add_option(options, *flag, given);
  }

  for (const std::string& option : options) {
    if (option.find_first_of(std::string_view("\n\r\0", 3)) != npos) {
      fail(ErrorCode::invalid_argument, "the option '{}' has a line break or a null byte", option);
    }
  }
  return options;
}

std::string_view macro_named_by(std::string_view option) {
  const bool is_macro = consume(option, "-D") || consume(option, "-U");
  return is_macro ? option.substr(0, option.find_first_of("(=")) : std::string_view();
}

std::string macro_text_of(std::string_view option) {
  const std::size_t equals = option.find('=');
  return formatted("{} {}", option.substr(2, equals - 2), option.substr(equals + 1));
}

bool enables_trigraphs(std::string_view option) {
  return option == "--std=c++03" || option == "--std=c++11" || option == "--std=c++14";
}

Options compiler_environment() {
  // NVRTC reads these, and does not document them. The first chooses its code generator.
  constexpr std::array names = {"NV_NVVM_VERSION", "NVRTC_APPEND_FLAGS", "NVRTCWIZ", "CAN_FINALIZE_DEBUG"};
  Options settings;
  for (const char* const name : names) {
    if (const auto value = platform::variable(name)) {
      settings.push_back(formatted("{}={}", name, *value));
    }
  }
  return settings;
}

bool wants_line_information(const Options& options) {
  return has(options, "--generate-line-info") || has(options, "--device-debug");
}

Options nvrtc_options(const Options& options, const Target& target, Version nvrtc,
                      std::string_view pre_include, std::span<const std::filesystem::path> toolkit) {
  // NVRTC has no host side, and would refuse each constexpr function, generic lambda or small helper that
  // has no __device__.
  Options all = {"--gpu-architecture=" + target.name(), "--device-as-default-execution-space"};

  // nvcc gets these macros from the host compiler. Left undefined, they would all compare equal.
  all.insert(all.end(), {"-D__ORDER_LITTLE_ENDIAN__=1234", "-D__ORDER_BIG_ENDIAN__=4321",
                         "-D__BYTE_ORDER__=__ORDER_LITTLE_ENDIAN__"});
  if (target.output == Output::cubin) {
    all.emplace_back("--ptxas-options=-v");  // ptxas then reports registers and spills.
  }

  // From 12.9 NVRTC has a cache of its own, which initialises the driver and whose hits lack ptxas's report.
  if (nvrtc >= Version{12, 9}) {
    all.emplace_back("--no-cache");
  }

  all.insert(all.end(), options.begin(), options.end());
  if (nvrtc < Version{12, 4}) {
    std::erase(all, "--minimal");  // These releases lack the option, which only saves time.
  }
  if (!pre_include.empty()) {
    all.push_back(formatted("--pre-include={}", pre_include));
  }
  for (const std::filesystem::path& directory : toolkit) {
    all.push_back("--include-path=" + code_page_text_of(directory));
  }

  // libcu++ needs C++17 from CUDA 13 on, where the host's library would do with less.
  if (!toolkit.empty() && nvrtc.major >= 13) {
    std::erase(all, "--std=c++11");
    std::erase(all, "--std=c++14");
  }
  return all;
}

std::optional<Options> assembly_options(const Options& options, const Target& target, Version nvrtc) {
  if (makes_object(options) || has(options, "--device-debug")) {
    return std::nullopt;
  }

  // The line information is in the PTX already, and NVRTC must add none of its own.
  Options all = nvrtc_options({}, target, nvrtc);
  for (const std::string& option : options) {
    if (option.starts_with("--")) {
      all.push_back(option == "--generate-line-info" ? "--ptxas-options=-lineinfo" : option);
    }
  }
  return all;
}

Options object_options(Options options, bool lto) {
  options.emplace_back(relocatable);
  if (lto && !has(options, "--device-debug")) {
    options.emplace_back(link_time);
  }
  return options;
}

bool makes_object(const Options& options) {
  return has(options, relocatable);
}

bool makes_lto_object(const Options& options) {
  return has(options, link_time);
}

Options link_options(const Options& options, const Target& target) {
  Options link = {"-arch=" + target.name()};
  if (makes_lto_object(options)) {
    link.insert(link.end(), {"-lto", "-Xptxas=-v"});

    // The objects do not carry the floating-point settings, so the linker is told them again.
    const bool is_fast = has(options, "--use_fast_math");
    const auto setting = [&](std::string_view name, bool usual) {
      return has(options, formatted("--{}={}", name, !usual)) != usual ? 1 : 0;
    };
    link.insert(link.end(), {formatted("-ftz={}", setting("ftz", is_fast)),
                             formatted("-prec-div={}", setting("prec-div", !is_fast)),
                             formatted("-prec-sqrt={}", setting("prec-sqrt", !is_fast)),
                             formatted("-fma={}", setting("fmad", true))});
  }

  for (const std::string& option : options) {
    const ParsedFlag given = parse_option(option);
    if (given.name == "generate-line-info" || given.name == "device-debug") {
      link.emplace_back(given.name == "device-debug" ? "-g" : "-lineinfo");
    } else if (given.name == "maxrregcount") {
      link.push_back(option.substr(1));
    } else if (given.name == "ptxas-options") {
      for (const std::string_view part : split(given.value.value_or(""), ",")) {
        link.push_back(formatted("-Xptxas={}", part));
      }
    }
  }
  return link;
}

}  // namespace kiln::compile
