#include <fmt/format.h>

#include "common/text.h"
#include "results/export/export.h"
#include "results/io/escape.h"
#include "results/tables.h"

namespace fabperf {
namespace {

/// A failure is a figure that is too poor. An error is a figure that could not be had, which is no pass either.
enum class Outcome : std::uint8_t { passed, failure, error };

struct TestCase {
  std::string name;
  Outcome outcome;
  std::string message;
  std::string figures;
  double seconds = 0;
};

std::string labelled(const Cells& heading, const Cells& cells) {
  std::vector<std::string> parts;
  for (std::size_t column = 1; column < cells.size(); ++column) {
    if (cells[column] != "-") {
      parts.push_back(heading[column] + ": " + cells[column]);
    }
  }
  return join(parts);
}

std::vector<TestCase> test_cases(const Stored& result) {
  std::vector<TestCase> tests;
  for (const StoredCase& entry : result.cases) {
    const Outcome by_marks = entry.missed_marks.empty() ? Outcome::passed : Outcome::failure;
    tests.push_back({entry.name, entry.ok() ? by_marks : Outcome::error, entry.complaint(),
                     labelled(result_heading(), result_cells(entry))});
    for (const StoredRepetition& repetition : entry.repetitions) {
      tests.back().seconds += repetition.elapsed_s;
    }
  }
  // A run can fail after its last figure.
  if (!member(result.head, "error").is_null() && std::ranges::count(tests, Outcome::error, &TestCase::outcome) == 0) {
    tests.push_back({"the run", Outcome::error, text_at(member(result.head, "error"), "message"), ""});
  }
  return tests;
}

std::vector<TestCase> test_cases(const Comparison& comparison) {
  std::vector<TestCase> tests;
  for (const ComparedCase& compared : comparison.cases) {
    const Outcome unless_passed = compared.verdict == Verdict::regressed ? Outcome::failure : Outcome::error;
    tests.push_back({compared.name, compared.verdict <= Verdict::improved ? Outcome::passed : unless_passed,
                     fmt::format("{} ({}) {}", name_of(compared.verdict), compared.change_text(), compared.reason),
                     labelled(comparison_heading(), comparison_cells(compared))});
  }
  return tests;
}

void write_suite(const char* suite, const std::vector<TestCase>& tests, const Emit& emit) {
  double seconds = 0;
  for (const TestCase& test : tests) {
    seconds += test.seconds;
  }
  emit(fmt::format(R"(  <testsuite name="{}" tests="{}" failures="{}" errors="{}" skipped="0" time="{:.3f}">)"
                   "\n",
                   suite, tests.size(), std::ranges::count(tests, Outcome::failure, &TestCase::outcome),
                   std::ranges::count(tests, Outcome::error, &TestCase::outcome), seconds));
  for (const TestCase& test : tests) {
    emit(fmt::format(R"(    <testcase classname="{}" name="{}" time="{:.3f}">)", suite, xml_text(test.name),
                     test.seconds));
    if (test.outcome != Outcome::passed) {
      emit(fmt::format(R"(<{0} message="{1}">{1}</{0}>)", test.outcome == Outcome::failure ? "failure" : "error",
                       xml_text(trim(test.message))));
    }
    emit(fmt::format("<system-out>{}</system-out></testcase>\n", xml_text(test.figures)));
  }
  emit("  </testsuite>\n");
}

}  // namespace

void export_junit(const Reading& reading, const Emit& emit) {
  emit("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
  if (!reading.is_only_comparison()) {
    write_suite("fabperf", test_cases(reading.result), emit);
  }
  if (reading.comparison) {
    write_suite("fabperf.compare", test_cases(*reading.comparison), emit);
  }
  emit("</testsuites>\n");
}

}  // namespace fabperf
