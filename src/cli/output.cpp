#include "cli/output.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace kiln::cli {
namespace {

constexpr std::array outcomes = {WarmOutcome::compiled, WarmOutcome::cached, WarmOutcome::missing,
                                 WarmOutcome::failed};

void write_line(std::FILE* stream, std::string_view line) noexcept {
  std::fwrite(line.data(), 1, line.size(), stream);
  std::fputc('\n', stream);
}

std::vector<std::string> distinct_errors(const WarmReport& report) {
  std::vector<std::string> errors;
  for (const WarmResult& result : report.results) {
    if (result.outcome == WarmOutcome::failed && std::ranges::find(errors, result.error) == errors.end()) {
      errors.push_back(result.error);
    }
  }
  return errors;
}

}  // namespace

void print_result(std::string_view line) {
  write_line(stdout, line);
}

void print_json(const Json& object) {
  // A log may quote source text that is not UTF-8.
  print_result(object.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_message(std::string_view line) noexcept {
  write_line(stderr, line);
}

void print_error(std::string_view text) noexcept {
  std::fputs("kiln: ", stderr);
  print_message(text);
}

void flush_results() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail(ErrorCode::system_failed, "cannot write to standard output");
  }
}

std::string_view name_of(WarmOutcome outcome) {
  constexpr std::array<std::string_view, outcomes.size()> names = {"compiled", "cached", "missing", "failed"};
  return names.at(static_cast<std::size_t>(outcome));
}

std::string summary_of(const WarmReport& report) {
  std::vector<std::string> counts;
  for (const WarmOutcome outcome : outcomes) {
    counts.push_back(formatted("{} {}", report.count(outcome), name_of(outcome)));
  }
  return join(counts, ", ");
}

Json json_of(const WarmReport& report) {
  Json object = Json::object();
  for (const WarmOutcome outcome : outcomes) {
    object[std::string(name_of(outcome))] = report.count(outcome);
  }

  Json& lacking = object["lacking"] = Json::array();
  for (const WarmResult& result : report.results) {
    if (!result.binary) {
      lacking.push_back(
          {{"name", result.name}, {"target", result.target}, {"outcome", name_of(result.outcome)}});
    }
  }
  object["errors"] = distinct_errors(report);
  return object;
}

void print_refusal_as_json(std::string_view error) {
  Json object = json_of({});
  object["errors"].push_back(error);
  print_json(object);
}

void print_errors(const WarmReport& report) {
  for (const std::string& error : distinct_errors(report)) {
    print_error(error);
  }
}

}  // namespace kiln::cli
