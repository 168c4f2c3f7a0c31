// Recursive descent over the grammar in section 5.1 of the Itanium C++ ABI.
#include "core/itanium_tree.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/text.hpp"

namespace kiln::itanium {
namespace {

// Tables of "code=meaning;". Within each, no code is the start of another.
constexpr std::string_view builtin_types =
    "v=void;b=bool;c=char;a=signed char;h=unsigned char;s=short;t=unsigned short;i=int;j=unsigned int;l=long;"
    "m=unsigned long;x=long long;y=unsigned long long;n=__int128;o=unsigned __int128;f=float;d=double;"
    "e=long double;g=__float128;w=wchar_t;z=...;Du=char8_t;Ds=char16_t;Di=char32_t;Dh=half;Df=decimal32;"
    "Dd=decimal64;De=decimal128;Dn=decltype(nullptr);";
constexpr std::string_view deduced_types = "Da=auto;Dc=decltype(auto);";
constexpr std::string_view type_qualifiers = "r= restrict;V= volatile;K= const;";
constexpr std::string_view integer_suffixes = "i=;j=u;l=l;m=ul;x=ll;y=ull;";
constexpr std::string_view standard_names =
    "Sa=allocator;Sb=basic_string;Ss=string;Si=istream;So=ostream;Sd=iostream;";
constexpr std::string_view type_data =
    "TV=vtable for @;TT=VTT for @;TI=typeinfo for @;TS=typeinfo name for @;";
constexpr std::string_view unary_operators = "ps=+;ng=-;ad=&;de=*;co=~;nt=!;";
constexpr std::string_view binary_operators =
    "pl=+;mi=-;ml=*;dv=/"
    ";rm=%;an=&;or=|;eo=^;ls=<<;rs=>>;eq===;ne=!=;lt=<;gt=>;le=<=;ge=>=;ss=<=>;aa=&&;oo=||;"
    "cm=,;pm=->*;aS==;pL=+=;mI=-=;mL=*=;dV=/=;rM=%=;aN=&=;oR=|=;eO=^=;lS=<<=;rS=>>=;";
constexpr std::string_view other_operators =
    "cl=();ix=[];pt=->;pp=++;mm=--;nw= new;na= new[];dl= delete;da= delete[];";
constexpr std::string_view expression_patterns =
    "gt=($>$);ix=$[@];qu=$?$ : $;sz=sizeof $;at=alignof $;az=alignof $;pp_=++$;mm_=--$;";

/// Deeper than real symbols nest, and shallow enough for a small stack.
constexpr int max_nesting = 128;

/// A name, with what it says about the signature that may follow.
struct Name {
  const Node* node = nullptr;
  const Node* arguments = nullptr;  ///< Those of its last part.
  bool is_structor = false;         ///< Constructors, destructors and conversions have no result type.
  std::string qualifiers = {};
};

/// A dependent name such as `Trait<T>::value` ends its scopes with 'E', except where g++ mangled it.
enum class Scopes { terminated, as_type };

/// Thrown where it shows that the scopes were not terminated, to read the symbol again the other way.
struct UnterminatedScopes : Refusal {};

class Reader {
 public:
  Reader(std::string_view encoding, std::deque<Node>& nodes, Scopes scopes)
      : rest_(encoding), nodes_(&nodes), scopes_(scopes) {}

  const Node& symbol() {
    const Node* root = nullptr;
    if (const auto pattern = take_from(type_data)) {
      root = add(Kind::pattern, *pattern, {type()});
    } else if (take("GV")) {
      root = add(Kind::pattern, "guard variable for @", {plain(name())});
    } else {
      root = encoding();
    }
    require(rest_.empty());
    return *root;
  }

 private:
  using Rule = const Node* (Reader::*)();

  // Characters

  [[nodiscard]] bool at(std::string_view code) const { return rest_.starts_with(code); }
  [[nodiscard]] bool at_any(std::string_view letters) const { return rest_.find_first_of(letters) == 0; }
  [[nodiscard]] bool at_digit() const { return !rest_.empty() && is_digit(rest_.front()); }
  bool take(std::string_view code) { return consume(rest_, code); }

  std::string_view take_characters(std::size_t count) {
    require(count <= rest_.size());
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  std::string_view take_run(std::string_view letters) {
    return take_characters(std::min(rest_.find_first_not_of(letters), rest_.size()));
  }

  std::optional<std::string> take_from(std::string_view table) {
    for (; !table.empty(); table.remove_prefix(table.find(';') + 1)) {
      const std::size_t equals = table.find('=');
      if (take(table.substr(0, equals))) {
        return std::string(table.substr(equals + 1, table.find(';') - equals - 1));
      }
    }
    return std::nullopt;
  }

  std::size_t number(std::size_t base = 10) {
    const std::string_view alphabet =
        std::string_view("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ").substr(0, base);
    const std::string_view digits = take_run(alphabet);
    require(!digits.empty() && digits.size() <= 5);

    std::size_t value = 0;
    for (const char digit : digits) {
      value = value * base + alphabet.find(digit);
    }
    return value;
  }

  /// "_" is 0, "0_" is 1, and so on.
  std::size_t index(std::size_t base = 10) {
    const std::size_t value = at("_") ? 0 : number(base) + 1;
    require(take("_"));
    return value;
  }

  // Nodes

  const Node* add(Kind kind, std::string_view text, std::vector<const Node*> children = {},
                  std::size_t number = 0) {
    return &nodes_->emplace_back(Node{kind, std::string(text), std::move(children), number});
  }

  const Node* remember(const Node* node) { return substitutions_.emplace_back(node); }

  /// Every cycle of rules passes through here.
  template <class Result>
  Result descend(Result (Reader::*rule)()) {
    require(++nesting_ <= max_nesting);
    Result result = (this->*rule)();
    --nesting_;
    return result;
  }

  const Node* list_of(Rule item) {
    std::vector<const Node*> items;
    while (!take("E")) {
      items.push_back(descend(item));
    }
    return add(Kind::list, "", std::move(items));
  }

  // Names

  /// A variable or a function. A local function does not show its result within another symbol.
  const Node* encoding() {
    const bool is_inner_local = nesting_ > 0 && at("Z");
    const Name entity = descend(&Reader::name);
    if (rest_.empty() || at("E")) {
      return plain(entity);
    }
    const Node* result = entity.arguments != nullptr && !entity.is_structor ? type() : nullptr;
    return add(Kind::function, entity.qualifiers,
               {entity.node, is_inner_local ? nullptr : result, parameters(), entity.arguments});
  }

  /// The name of a type or a variable.
  static const Node* plain(const Name& entity) {
    require(entity.qualifiers.empty() && !entity.is_structor);
    return entity.node;
  }

  Name name() {
    if (take("N")) {
      return nested_name();
    }
    if (take("Z")) {
      return local_name();
    }

    const bool is_closure = at("U");
    Name entity = member_of(take("St") ? add(Kind::name, "std") : nullptr);
    if (at("I")) {
      require(!is_closure);
      remember(entity.node);
      instantiate(entity);
    }
    return entity;
  }

  Name nested_name() {
    std::string qualifiers = cv_qualifiers();
    qualifiers += take_from("R= &;O= &&;").value_or("");

    Name entity;
    if (take("St")) {
      entity.node = add(Kind::name, "std");
    } else if (at("S")) {
      entity.node = substitution();
    } else if (at("T")) {
      entity.node = remember(template_parameter());
    } else if (at("Dt") || at("DT")) {
      entity.node = remember(type());
    }

    do {
      if (at("I")) {
        instantiate(entity);
      } else {
        // A lambda in the initialiser of a variable has that variable as its scope.
        require(!take("M") || entity.node != nullptr);
        entity = member_of(entity.node);
      }
      if (!at("E")) {
        remember(entity.node);
      }
    } while (!take("E"));

    entity.qualifiers = qualifiers;
    return entity;
  }

  Name local_name() {
    Node scope = *encoding();
    if (scope.kind == Kind::function) {
      scope.children[1] = nullptr;  // a scope does not show its result
    }
    // String literals and the scopes of default arguments are not covered.
    require(take("E") && !at_any("sdZ"));

    Name entity = descend(&Reader::name);
    skip_discriminator(*entity.node);
    entity.node = add(Kind::pattern, "@::@", {&nodes_->emplace_back(std::move(scope)), entity.node});
    return entity;
  }

  /// It tells apart the entities of one name within a function. Those without a name are numbered already.
  void skip_discriminator(const Node& entity) {
    if (entity.kind == Kind::lambda || entity.kind == Kind::pattern) {
      return;
    }
    if (take("__")) {
      require(number() >= 10 && take("_"));
    } else if (take("_")) {
      number();
    }
  }

  /// Reads one part of a name. `scope` may be null.
  Name member_of(const Node* scope) {
    const bool is_structor = at_any("CD") || at("cv");
    const Node* member = unqualified_name();

    const std::string class_name = class_name_;
    while (take("B")) {
      member = add(Kind::tagged, "@[abi:@]", {member, source_name()});
    }
    class_name_ = class_name;

    return {.node = scope == nullptr ? member : add(Kind::scoped, "@::@", {scope, member}),
            .is_structor = is_structor && member->kind != Kind::tagged};
  }

  const Node* unqualified_name() {
    if (at_digit()) {
      return source_name();
    }
    if (take("L")) {
      const Node* internal = source_name();
      skip_discriminator(*internal);
      return internal;
    }
    if (take("Ul")) {
      const Node* signature = parameters();
      require(take("E"));
      return add(Kind::lambda, "", {signature}, index() + 1);
    }
    if (take("Ut")) {
      return remember(add(Kind::pattern, "{unnamed type#" + std::to_string(index() + 1) + '}'));
    }
    if (const auto tilde = take_from("C1=;C2=;C3=;C4=;C5=;D0=~;D1=~;D2=~;D4=~;D5=~;")) {
      require(!class_name_.empty());
      return add(Kind::pattern, *tilde + '@', {add(Kind::name, class_name_)});
    }
    return operator_name();
  }

  const Node* operator_name() {
    if (take("cv")) {
      // It ends a nested name. Within an expression GCC takes it for a cast.
      const Node* target = type();
      require(at("E") && !has_expression_);
      return add(Kind::pattern, "operator @", {target});
    }
    for (const std::string_view table : {unary_operators, binary_operators, other_operators}) {
      if (const auto sign = take_from(table)) {
        return add(Kind::pattern, "operator" + *sign);
      }
    }
    throw Refusal();
  }

  const Node* source_name() {
    class_name_ = take_characters(number());
    if (class_name_.starts_with("_GLOBAL__N")) {
      class_name_ = "(anonymous namespace)";
    }
    require(!class_name_.empty() && !class_name_.starts_with("_GLOBAL_"));
    return add(Kind::name, class_name_);
  }

  const Node* substitution() {
    const bool is_template = at("Sa") || at("Sb");
    if (const auto abbreviated = take_from(standard_names)) {
      // Before a constructor GCC writes the others in full.
      require(!at("B") && (is_template || !at_any("CD")));
      class_name_ = is_template ? *abbreviated : "";
      return add(Kind::pattern, "std::" + *abbreviated);
    }

    require(take("S"));
    const std::size_t earlier = index(36);
    require(earlier < substitutions_.size());
    return substitutions_[earlier];
  }

  // Templates

  void instantiate(Name& entity) {
    require(entity.node != nullptr && entity.arguments == nullptr);
    entity.arguments = template_argument();
    entity.node = add(Kind::instance, "", {entity.node, entity.arguments});
  }

  const Node* with_arguments(const Node* node) {
    return at("I") ? add(Kind::instance, "", {node, template_argument()}) : node;
  }

  const Node* template_argument() {
    if (take("I") || take("J")) {
      const std::string class_name = class_name_;
      const Node* arguments = list_of(&Reader::template_argument);
      class_name_ = class_name;
      return arguments;
    }
    if (take("X")) {
      return closed(expression());
    }
    return take("L") ? closed(literal()) : type();
  }

  const Node* closed(const Node* node) {
    require(take("E"));
    return node;
  }

  const Node* template_parameter() {
    require(take("T"));
    return add(Kind::parameter, "", {}, index());
  }

  // Types

  const Node* type() {
    if (const auto builtin = take_from(builtin_types)) {
      return add(Kind::pattern, *builtin);
    }
    if (const auto deduced = take_from(deduced_types)) {
      return add(Kind::name, *deduced);
    }
    if (at("T") || (at("S") && !at("St"))) {
      const Node* known = at("T") ? remember(template_parameter()) : substitution();
      return at("I") ? remember(with_arguments(known)) : known;
    }
    return remember(descend(&Reader::compound_type));
  }

  const Node* compound_type() {
    const std::string qualifiers = cv_qualifiers();
    if (take("Do")) {
      return function_type(" noexcept" + qualifiers);
    }
    if (at("F")) {
      return function_type(qualifiers);
    }
    if (!qualifiers.empty()) {
      return add(Kind::qualified, qualifiers, {type()});
    }
    if (take("P")) {
      return add(Kind::pointer, "*", {type()});
    }
    if (const auto sign = take_from("R=&;O=&&;")) {
      return add(Kind::reference, *sign, {type()});
    }
    if (take("M")) {
      return add(Kind::member_pointer, "", {type(), type()});
    }
    if (take("A")) {
      const Node* bound = at_digit() || at("_") ? add(Kind::name, take_run("0123456789")) : expression();
      require(take("_"));
      return add(Kind::array, "", {bound, type()});
    }
    if (take("Dp")) {
      return add(Kind::expansion, "", {type()});
    }
    if (take("Dt") || take("DT")) {
      return add(Kind::pattern, "decltype (@)", {closed(expression())});
    }
    if (take("u")) {
      return add(Kind::pattern, "@", {source_name()});
    }
    require(at_digit() || at_any("NZS"));
    return plain(name());
  }

  std::string cv_qualifiers() {
    std::string qualifiers;
    while (const auto qualifier = take_from(type_qualifiers)) {
      require(!contains(qualifiers, *qualifier));
      qualifiers.insert(0, *qualifier);
    }
    return qualifiers;
  }

  const Node* function_type(std::string qualifiers) {
    require(take("F"));
    take("Y");  // extern "C"
    const Node* result = type();
    const Node* signature = parameters();
    qualifiers += take_from("R= &;O= &&;").value_or("");
    return closed(add(Kind::function, qualifiers, {nullptr, result, signature, nullptr}));
  }

  const Node* parameters() {
    const bool starts_with_void = at("v");
    std::vector<const Node*> types;
    do {
      types.push_back(type());
    } while (!rest_.empty() && !at("E") && !at("RE") && !at("OE"));

    if (starts_with_void && types.size() == 1) {
      types.clear();
    }
    return add(Kind::list, "", std::move(types));
  }

  // Expressions

  const Node* literal() {
    if (take("_Z") || take("Z")) {
      return encoding();
    }
    if (at("DnE")) {
      return type();
    }
    if (at("b0E") || at("b1E")) {
      return add(Kind::pattern, take_characters(2) == "b0" ? "false" : "true");
    }

    const bool is_real = at_any("fdeg") || at("Dh");
    const auto suffix = take_from(integer_suffixes);
    const Node* cast = suffix ? nullptr : type();
    const std::string sign = take("n") ? "-" : "";
    const std::string digits(take_run("0123456789abcdef"));
    require(!digits.empty());

    if (suffix) {
      return add(Kind::pattern, sign + digits + *suffix);
    }
    return add(Kind::pattern, "(@)" + sign + (is_real ? '[' + digits + ']' : digits), {cast});
  }

  const Node* expression() {
    has_expression_ = true;
    if (take("L")) {
      return closed(descend(&Reader::literal));
    }
    if (at("T")) {
      return template_parameter();
    }
    if (at_digit()) {
      return with_arguments(source_name());
    }
    if (take("fp")) {
      return add(Kind::name, "{parm#" + std::to_string(index() + 1) + '}');
    }
    if (take("sr")) {
      require(at_digit() || at_any("NSTD"));
      const Node* scope = scopes_ == Scopes::terminated && at_digit() ? terminated_scopes() : type();
      return add(Kind::scoped, "@::@", {scope, with_arguments(source_name())});
    }
    return descend(&Reader::operation);
  }

  const Node* terminated_scopes() {
    const Node* scope = with_arguments(source_name());
    while (at_digit()) {
      scope = with_arguments(add(Kind::scoped, "@::@", {scope, source_name()}));
    }
    if (!take("E") || !at_digit()) {
      throw UnterminatedScopes();
    }
    return scope;
  }

  const Node* operation() {
    if (take("sp")) {
      return add(Kind::expansion, "", {expression()});
    }
    if (take("sZ")) {
      return add(Kind::pack_size, "", {template_parameter()});
    }
    if (at("fl") || at("fr")) {
      const bool is_left = take_characters(2) == "fl";
      const std::string sign = take_from(binary_operators).value_or("");
      require(!sign.empty());
      return add(Kind::fold, is_left ? "(..." + sign + "$)" : "($" + sign + "...)", {expression()});
    }
    if (take("tl")) {
      return add(Kind::braced, "@{@}", {type(), list_of(&Reader::expression)});
    }
    if (take("st")) {
      return add(Kind::pattern, "sizeof (@)", {type()});
    }
    if (take("sc")) {
      return add(Kind::pattern, "static_cast<@>(@)", {type(), expression()});
    }
    if (take("cv")) {
      return add(Kind::pattern, "(@)$", {type(), take("_") ? list_of(&Reader::expression) : expression()});
    }
    if (take("cl")) {
      const Node* callee = expression();
      require(callee->kind != Kind::function);
      return add(Kind::pattern, "$(@)", {callee, list_of(&Reader::expression)});
    }
    if (const auto access = take_from("dt=$.$;pt=$->$;")) {
      return add(Kind::pattern, *access, {expression(), with_arguments(source_name())});
    }
    if (take("ad")) {
      // A function in a scope goes by its name alone.
      const Node* target = expression();
      const bool is_named =
          target->kind == Kind::function && target->text.empty() && target->children[0]->kind == Kind::scoped;
      return add(Kind::pattern, "&$", {is_named ? target->children[0] : target});
    }

    const std::string pattern = operator_pattern();
    std::vector<const Node*> operands;
    for (const char c : pattern) {
      if (c == '$' || c == '@') {
        operands.push_back(expression());
      }
    }
    return add(Kind::pattern, pattern, std::move(operands));
  }

  std::string operator_pattern() {
    if (const auto pattern = take_from(expression_patterns)) {
      return *pattern;
    }
    if (const auto sign = take_from(unary_operators)) {
      return *sign + '$';
    }
    if (const auto sign = take_from(binary_operators)) {
      return '$' + *sign + '$';
    }
    throw Refusal();
  }

  std::string_view rest_;
  std::deque<Node>* nodes_;
  Scopes scopes_;
  std::vector<const Node*> substitutions_;
  std::string class_name_;  ///< The last identifier, which is what a constructor is called.
  bool has_expression_ = false;
  int nesting_ = 0;
};

}  // namespace

const Node& read_tree(std::string_view encoding, std::deque<Node>& nodes) {
  try {
    return Reader(encoding, nodes, Scopes::terminated).symbol();
  } catch (const UnterminatedScopes&) {
    return Reader(encoding, nodes, Scopes::as_type).symbol();
  }
}

}  // namespace kiln::itanium
