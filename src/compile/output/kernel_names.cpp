#include "compile/output/kernel_names.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <optional>
#include <set>
#include <utility>

#include "compile/output/symbols.hpp"
#include "compile/output/type_aliases.hpp"
#include "compile/syntax/code.hpp"
#include "compile/syntax/declarations.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace kiln::compile {
namespace {

/// Returns the kind that a type's spelling proves, or nothing. A parameter's name may follow the type.
std::optional<ParameterKind> kind_spelled(std::string_view type) {
  // Template arguments say nothing of the type itself, nor does an expression.
  const std::string_view outer = type.substr(type.rfind('>') + 1);
  if (contains(type, "decltype") || contains(outer, "::*")) {
    return std::nullopt;
  }
  if (contains(outer, "*") || outer.ends_with(']')) {
    return ParameterKind::pointer;
  }
  if (type == "float" || type == "double") {
    return ParameterKind::floating;
  }
  const bool is_integer =
      !contains(type, "(") && std::ranges::any_of(find_words(outer), [](std::string_view word) {
        return is_listed("bool char short long int int64_t uint64_t size_t ptrdiff_t intptr_t uintptr_t",
                         word);
      });
  return is_integer ? std::optional(ParameterKind::integer) : std::nullopt;
}

/// Gives the first parameters their `types`.
void add_types(std::vector<Parameter>& parameters, const std::vector<std::string>& types) {
  for (std::size_t i = 0; i < std::min(types.size(), parameters.size()); ++i) {
    parameters[i].type = types[i];
    if (parameters[i].kind == ParameterKind::unknown ||
        parameters[i].kind == ParameterKind::pointer_or_integer) {
      parameters[i].kind = kind_spelled(types[i]).value_or(parameters[i].kind);
    }
  }
}

/// Returns the offset of the parenthesis that the last character closes.
std::size_t start_of_parameters(std::string_view signature) {
  std::size_t open = signature.size();
  int depth = 0;
  do {
    --open;
    depth += static_cast<int>(signature[open] == ')') - static_cast<int>(signature[open] == '(');
  } while (depth > 0 && open > 0);
  return open;
}

/// Returns a demangled name without its anonymous namespaces, and without the casts that NVIDIA's demangler
/// adds.
std::string source_spelling(std::string name) {
  constexpr auto respellings = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"(anonymous namespace)::", ""},
      {"<unnamed>::", ""},
      {"<(int)", "<"},
      {", (int)", ", "},
      {"(bool)0", "false"},
      {"(bool)1", "true"},
  });
  for (const auto& [from, to] : respellings) {
    name = replace_all(std::move(name), from, to);
  }
  return normalise_kernel_name(name);
}

/// Takes the name and the types from a signature such as "void ns::scale<float>(float*, int)".
void add_demangled(KernelInfo& kernel, std::string_view signature) {
  const std::size_t open = start_of_parameters(signature);
  std::string_view name = signature.substr(0, open);
  consume(name, "void ");
  kernel.name = source_spelling(std::string(name));

  // NVIDIA's demangler writes a pack as one parameter.
  if (const auto types = split_parameters(signature.substr(open)); types.size() == kernel.parameters.size()) {
    add_types(kernel.parameters, types);
  }
}

/// Returns the first parameter types of a symbol that is too long to demangle. They tell overloads apart,
/// which declarations cannot. The start of such a symbol is the symbol of a function with fewer parameters.
std::vector<std::string> leading_types(const std::string& symbol) {
  constexpr std::size_t longest_demangled = 1024;
  for (std::size_t size = symbol.size() > longest_demangled ? longest_demangled : 0; size > 0; --size) {
    if (const auto start = demangle(symbol.substr(0, size)); start && start->ends_with(')')) {
      std::vector<std::string> types = split_parameters(start->substr(start_of_parameters(*start)));
      // The last may have lost its template arguments.
      types.resize(std::max<std::size_t>(types.size(), 1) - 1);
      return types;
    }
  }
  return {};
}

/// Returns a parameter's type as written: "const float* x = nullptr" gives "const float*".
std::string without_name(std::string_view parameter) {
  parameter = trim(parameter.substr(0, parameter.find('=')));
  const std::string_view last = trailing_word(parameter);
  const std::string_view rest = trim(parameter.substr(0, parameter.size() - last.size()));
  const bool last_is_type =
      rest.empty() || rest == "const" || rest.ends_with("::") || is_listed("long int short char", last);
  return std::string(last_is_type ? parameter : rest);
}

std::vector<KernelDeclaration> declarations_in(const SourceTree& tree) {
  std::vector<KernelDeclaration> declarations;
  for (const SourceFile& file : tree.files) {
    std::ranges::move(find_kernel_declarations(Code(*file.text).text()), std::back_inserter(declarations));
  }
  return declarations;
}

/// Takes the types from the declarations of the kernel whose unqualified name is `name`.
void add_declared(KernelInfo& kernel, std::string_view name,
                  const std::vector<KernelDeclaration>& declarations) {
  std::vector<std::vector<std::string>> spellings;
  for (const KernelDeclaration& declaration : declarations) {
    if (declaration.name == name) {
      std::ranges::transform(declaration.parameters, std::back_inserter(spellings.emplace_back()),
                             without_name);
    }
  }

  // The text proves nothing if overloads or conditionals give several declarations, or an `#if` cuts through
  // one.
  const auto is_certain = [&](const std::vector<std::string>& types) {
    return types == spellings.front() && types.size() == kernel.parameters.size() &&
           !contains(join(types, ""), "#");
  };
  if (!spellings.empty() && std::ranges::all_of(spellings, is_certain)) {
    add_types(kernel.parameters, spellings.front());
  }
}

}  // namespace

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
  return contains(name, "<") || name.ends_with(')');
}

std::string name_expression(std::string_view name) {
  if (!name.ends_with(')')) {
    return std::string(name);
  }
  const std::size_t open = start_of_parameters(name);
  return formatted("static_cast<void (*){}>({})", name.substr(open), name.substr(0, open));
}

void add_names(std::vector<KernelInfo>& kernels, const SourceTree& tree,
               const std::vector<std::string>& options) {
  std::vector<KernelDeclaration> declarations;
  AliasesByKernel aliases;
  bool has_read_source = false;
  for (KernelInfo& kernel : kernels) {
    const std::optional<std::string> signature = demangle(kernel.symbol);
    if (signature && signature->ends_with(')')) {
      add_demangled(kernel, *signature);
      continue;
    }
    if (!std::exchange(has_read_source, true)) {
      declarations = declarations_in(tree);
      aliases = find_type_aliases(tree, options);
    }

    // The kernel is `extern "C"`, or its symbol is too long to demangle.
    kernel.name = signature ? kernel.symbol : leading_name(kernel.symbol);
    const std::string_view name =
        trailing_word(std::string_view(kernel.name).substr(0, kernel.name.find('<')));
    add_declared(kernel, name, declarations);
    add_types(kernel.parameters, leading_types(kernel.symbol));

    // Aliases change no kind, so a pointer behind a typedef may be given as an integer. A template's
    // parameters may hide aliases of the same names.
    if (!needs_instantiation(kernel.name)) {
      for (Parameter& parameter : kernel.parameters) {
        parameter.type = without_aliases(parameter.type, aliases[std::string(name)]);
      }
    }
  }
}

std::string variable_name(const std::string& symbol) {
  // NVRTC puts a static variable into a namespace of its own, and gives its symbol a prefix in an object.
  const std::size_t start = symbol.starts_with("__nv_static_") ? symbol.find("_Z") : npos;
  const std::string mangled = start != npos ? symbol.substr(start) : symbol;
  const std::string name = source_spelling(demangle(mangled).value_or(leading_name(mangled)));
  return name.starts_with("_INTERNAL_") ? name.substr(name.find("::") + 2) : name;
}

std::vector<std::string> parameter_types(const KernelInfo& kernel) {
  std::vector<std::string> types;
  std::ranges::transform(kernel.parameters, std::back_inserter(types), &Parameter::type);
  return types;
}

std::string signature_text(const KernelInfo& kernel) {
  return kernel.name + '(' + join(parameter_types(kernel), ", ") + ')';
}

void fail_unknown_kernel(std::string_view name, const SourceTree& tree, const Binary& compiled,
                         std::string_view detail) {
  std::set<std::string> names;
  for (const KernelInfo& kernel : compiled.kernels) {
    names.insert(kernel.name);
  }
  for (const std::string& heading : compiled.templates) {
    names.insert(heading.substr(heading.rfind(' ') + 1) + "<...>");
  }
  for (const KernelDeclaration& declaration : declarations_in(tree)) {
    if (declaration.is_template && compiled.templates.empty()) {
      names.insert(declaration.name + "<...>");
    } else if (!declaration.is_template && !detail.empty()) {
      names.insert(declaration.name);
    }
  }

  if (name.empty() && names.empty()) {
    fail(ErrorCode::unknown_kernel, "{} has no kernel: no __global__ function was compiled",
         tree.files.front().origin);
  }

  const std::string wanted = name.empty() ? "that is not a template" : formatted("'{}'", name);
  const std::string offered =
      names.empty() ? "It has none at all" : "It has: " + join({names.begin(), names.end()}, ", ");
  fail(ErrorCode::unknown_kernel, "{} has no kernel {}. {}{}{}", tree.files.front().origin, wanted, offered,
       detail.empty() ? "" : "\nThe compiler said:\n", detail);
}

}  // namespace kiln::compile
