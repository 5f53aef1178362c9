#include "results/mesh/heat.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/text.h"
#include "common/units.h"

namespace fabperf::mesh {
namespace {

/// Gives each machine the place of its value under `key` among the distinct ones, which go to `labels`.
std::vector<std::size_t> places_by(const Json& machines, const char* key, std::vector<std::string>& labels) {
  std::map<std::string, std::size_t> known;
  std::vector<std::size_t> places;
  for (const Json& machine : machines) {
    const auto [entry, is_new] = known.try_emplace(text_at(machine, key), labels.size());
    if (is_new) {
      labels.push_back(entry->first);
    }
    places.push_back(entry->second);
  }
  return places;
}

Heat::Cell cell_of(const StoredCase& entry, double median) {
  if (!entry.ok()) {
    return {entry.status == "interrupted" ? Heat::Grade::absent : Heat::Grade::failed, 0, &entry};
  }
  const double value = entry.headline(*entry.summary);
  double share = 1;
  if (median > 0 && value > 0) {
    share = entry.is_latency ? median / value : value / median;
  }
  const auto steps_down =
      std::ranges::count_if(std::array{0.95, 0.9, 0.75, 0.5}, [&](double step) { return share < step; });
  return {entry.missed_marks.empty() ? static_cast<Heat::Grade>(1 + steps_down) : Heat::Grade::missed_mark, share,
          &entry};
}

}  // namespace

Heat heat_of(const Stored& result, std::size_t most_cells) {
  const Json& mesh = member(result.head, "mesh");
  const Json& machines = member(result.head, "machines");
  Heat heat;
  const std::vector<std::size_t> rows = places_by(machines, "peer", heat.rows);
  const std::vector<std::size_t> columns =
      places_by(machines, member(mesh, "pattern") == "loopback" ? "rail" : "peer", heat.columns);
  heat.block =
      std::max<std::size_t>((std::max(heat.rows.size(), heat.columns.size()) + most_cells - 1) / most_cells, 1);
  const auto blocks = [&](std::size_t count) { return (count + heat.block - 1) / heat.block; };
  heat.cells.assign(blocks(heat.rows.size()), std::vector<Heat::Cell>(blocks(heat.columns.size())));
  std::map<double, double> medians;
  for (const Json& size : member(mesh, "fleet")) {
    medians[number_at(size, "size_bytes")] = number_at(size, "median");
  }
  for (const StoredCase& entry : result.cases) {
    if (entry.ends && std::ranges::max(*entry.ends) < rows.size()) {
      Heat::Cell& cell = heat.cells[rows[(*entry.ends)[0]] / heat.block][columns[(*entry.ends)[1]] / heat.block];
      const Heat::Cell own = cell_of(entry, medians[static_cast<double>(entry.size_bytes)]);
      cell = std::pair(own.grade, -own.share) > std::pair(cell.grade, -cell.share) ? own : cell;
    }
  }
  return heat;
}

std::vector<std::string> overview_of(const Json& mesh) {
  const auto count = [&](const char* key, const char* noun) {
    return counted(static_cast<std::uint64_t>(std::clamp(number_at(mesh, key), 0.0, 1e15)), noun);
  };
  std::vector<std::string> lines{fmt::format("{} of {}: {} in {}, {} of them failed; {}", text_at(mesh, "pattern"),
                                             count("ranks", "rank"), count("pairs_done", "pair"),
                                             count("rounds_done", "round"), text_at(mesh, "pairs_failed"),
                                             count("retests", "retest"))};
  const bool is_latency = member(mesh, "metric") == "latency_p50_ns";
  for (const Json& size : member(mesh, "fleet")) {
    const auto figure = [&](const Json& source, const char* key) {
      return is_latency ? format_figure(number_at(source, key) / 1e3) + " us"
                        : format_figure(number_at(source, key)) + " Gb/s";
    };
    const Json& spread = member(size, "fairness");
    lines.push_back(
        fmt::format("{} bytes: the fleet's median is {} without its slowest rank; pairs ran from {} to {}{}",
                    text_at(size, "size_bytes"), figure(size, "median"), figure(spread, "min"), figure(spread, "max"),
                    size.contains("total_gbps")
                        ? fmt::format("; total {} Gb/s, fairness {:.3f}", format_figure(number_at(size, "total_gbps")),
                                      number_at(spread, "jain"))
                        : ""));
  }
  return lines;
}

}  // namespace fabperf::mesh
