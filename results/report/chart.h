#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace fabperf {

struct Axis {
  enum class Scale : std::uint8_t { linear, logarithmic, sizes, named };

  std::string title;
  Scale scale = Scale::linear;
  std::vector<std::string> names;  ///< For a named axis: of 0, 1, 2 and so on.
};

struct Curve {
  std::string label;
  std::vector<std::array<double, 2>> points;
  std::size_t colour = 0;
  bool dashed = false;
};

struct Chart {
  std::string title;
  Axis x;
  Axis y;
  std::vector<Curve> curves;
  std::optional<Curve> limit;
};

/// A <figure> with inline SVG and a legend; "" if there is no point to draw.
[[nodiscard]] std::string draw(Chart chart);

}  // namespace fabperf
