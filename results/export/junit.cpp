#include <fmt/format.h>

#include "common/text.h"
#include "results/export/escape.h"
#include "results/export/export.h"
#include "results/export/tables.h"

namespace fabperf {
namespace {

/// In JUnit, a failure is a figure that is too poor, and an error is a figure that could not be measured.
enum class JunitStatus : std::uint8_t { passed, failure, error };

struct TestCase {
  std::string name;
  JunitStatus status;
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

std::vector<TestCase> test_cases(const Result& result) {
  std::vector<TestCase> tests;
  for (const Case& entry : result.cases) {
    const JunitStatus by_marks = entry.passed() ? JunitStatus::passed : JunitStatus::failure;
    tests.push_back({entry.name, entry.ok() ? by_marks : JunitStatus::error, entry.failure_reason(),
                     labelled(result_heading(), result_cells(entry))});
    for (const Repetition& repetition : entry.repetitions) {
      tests.back().seconds += repetition.elapsed_s;
    }
  }
  // A run can fail after its last figure.
  if (result.error && std::ranges::count(tests, JunitStatus::error, &TestCase::status) == 0) {
    tests.push_back({"the run", JunitStatus::error, result.error->message, ""});
  }
  return tests;
}

std::vector<TestCase> test_cases(const Comparison& comparison) {
  std::vector<TestCase> tests;
  for (const ComparedCase& compared : comparison.cases) {
    const JunitStatus unless_passed =
        compared.verdict == Verdict::regressed ? JunitStatus::failure : JunitStatus::error;
    tests.push_back({compared.name, compared.verdict <= Verdict::improved ? JunitStatus::passed : unless_passed,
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
                   suite, tests.size(), std::ranges::count(tests, JunitStatus::failure, &TestCase::status),
                   std::ranges::count(tests, JunitStatus::error, &TestCase::status), seconds));
  for (const TestCase& test : tests) {
    emit(fmt::format(R"(    <testcase classname="{}" name="{}" time="{:.3f}">)", suite, xml_text(test.name),
                     test.seconds));
    if (test.status != JunitStatus::passed) {
      emit(fmt::format(R"(<{0} message="{1}">{1}</{0}>)", test.status == JunitStatus::failure ? "failure" : "error",
                       xml_text(trim(test.message))));
    }
    emit(fmt::format("<system-out>{}</system-out></testcase>\n", xml_text(test.figures)));
  }
  emit("  </testsuite>\n");
}

}  // namespace

void export_junit(const Result& result, const Emit& emit) {
  emit("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
  if (!result.is_only_comparison()) {
    write_suite("fabperf", test_cases(result), emit);
  }
  if (result.comparison) {
    write_suite("fabperf.compare", test_cases(*result.comparison), emit);
  }
  emit("</testsuites>\n");
}

}  // namespace fabperf
