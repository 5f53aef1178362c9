#pragma once

#include "results/gate/comparison.h"
#include "results/io/document.h"
#include "results/model/stored.h"

namespace fabperf {

/// What a file holds. A result of `ab` or `run --baseline` has both parts; a comparison's has no cases.
struct Reading {
  Stored result;
  std::optional<Comparison> comparison;

  [[nodiscard]] bool is_only_comparison() const { return comparison && result.cases.empty(); }
};

// These read case by case, and throw a usage error with the reason for a file that is cut, foreign or newer.
[[nodiscard]] Reading read_document(TextSource& source);
[[nodiscard]] Reading read_document(const Path& path);

/// The files that a word stands for: a file, several with commas between, or a folder's *.json in order of name.
[[nodiscard]] std::vector<Path> files_named(const std::string& word);
/// Refuses a comparison.
[[nodiscard]] std::vector<Stored> read_results(const std::vector<std::string>& words);

/// A run that is still in hand, as it would be read back.
[[nodiscard]] Stored read_back(const Document& document);

/// The same without the repetitions.
[[nodiscard]] Stored read_back_summaries(const Document& document);

}  // namespace fabperf
