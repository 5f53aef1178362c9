#pragma once

#include "results/model/result.h"

namespace fabperf {

/// A <figure> of a mesh's pairs, with its legend. Large meshes are drawn in blocks, and their bad hosts labelled.
[[nodiscard]] std::string plot_heat_map(const Result& result);

}  // namespace fabperf
