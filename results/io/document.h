#pragma once

// TRANSITION: this whole file, and document.cpp. Use ResultBuilder, or start_head for a head alone.

#include "results/io/result_builder.h"

namespace fabperf {

class Document : public ResultBuilder {
 public:
  using ResultBuilder::ResultBuilder;
  explicit Document(ResultBuilder builder) : ResultBuilder(std::move(builder)) {}

  bool add_warning(const Problem& warning) { return ResultBuilder::head.add_warning(warning); }
  void finish(const std::optional<Problem>& error) { ResultBuilder::head.finish(error); }
  [[nodiscard]] Json settings(std::size_t index) const { return ResultBuilder::settings(index).json; }
  [[nodiscard]] const Json& machine(std::size_t end) const { return ResultBuilder::machine(end).json; }
  [[nodiscard]] Json head() const;
  [[nodiscard]] Json whole_case(std::size_t index) const;
  [[nodiscard]] Author author() const { return writer(); }
};

}  // namespace fabperf
