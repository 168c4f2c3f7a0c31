#include "cli/output.hpp"

#include <array>
#include <cstdio>
#include <set>
#include <vector>

#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace kiln::cli {
namespace {

constexpr std::array outcomes = {WarmOutcome::compiled, WarmOutcome::cached, WarmOutcome::missing,
                                 WarmOutcome::failed};

bool has_printed_binary = false;

std::FILE* result_stream() {
  return has_printed_binary ? stderr : stdout;
}

void write_line(std::FILE* stream, std::string_view line) noexcept {
  std::fwrite(line.data(), 1, line.size(), stream);
  std::fputc('\n', stream);
}

std::vector<std::string> distinct_errors(const WarmReport& report) {
  std::vector<std::string> errors;
  std::set<std::string_view> seen;
  for (const WarmResult& result : report.results) {
    if (result.outcome == WarmOutcome::failed && seen.insert(result.error).second) {
      errors.push_back(result.error);
    }
  }
  return errors;
}

}  // namespace

void print_result(std::string_view text) {
  write_line(result_stream(), printable(text));
}

void print_row(std::string_view line) {
  write_line(result_stream(), printable_line(line));
}

void print_json(const Json& object) {
  // In ASCII, no name can hold a terminal's commands. Bytes that are not UTF-8 become U+FFFD.
  constexpr bool ascii_only = true;
  write_line(result_stream(), object.dump(2, ' ', ascii_only, Json::error_handler_t::replace));
}

void print_result(bool as_json, const Json& object, std::string_view text) {
  as_json ? print_json(object) : print_result(text);
}

void print_message(std::string_view text) noexcept {
  write_line(stderr, printable(text));
}

void print_error(std::string_view text) noexcept {
  std::fputs("kiln: ", stderr);
  print_message(text);
}

void print_binary(std::string_view bytes) {
  std::fwrite(bytes.data(), 1, bytes.size(), stdout);
  flush_results();
  has_printed_binary = true;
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
  const bool has_used_remote = report.fetched() + report.pushed() > 0;
  return join(counts, ", ") +
         (has_used_remote ? formatted(" ({} fetched, {} pushed)", report.fetched(), report.pushed()) : "");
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
