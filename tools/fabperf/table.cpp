#include "tools/fabperf/table.h"

#include <fmt/format.h>

#include "common/text.h"
#include "tools/fabperf/remarks.h"
#include "tools/terminal/console.h"

namespace fabperf {
namespace {

constexpr std::array latency_columns{"min", "p50", "p90", "p99", "p99_9", "max", "mean", "stddev"};

std::string figure_at(const Json& object, const char* key, double scale) {
  return member(object, key).is_number() ? format_figure(number_at(object, key) * scale) : "-";
}

std::string list_at(const Json& object, const char* key) {
  std::vector<std::string> items;
  for (const Json& item : object.value(key, Json::array())) {
    items.push_back(item.is_string() ? item.get<std::string>() : to_text(item));
  }
  return join(items);
}

std::string describe_end(const Json& machine) {
  const std::string port = text_at(machine, "port");
  std::vector<std::string> parts{text_at(machine, "hostname"),
                                 text_at(machine, "device") + (port.empty() ? "" : ":" + port)};
  const auto add = [&](const char* before, const std::string& value, const char* after) {
    if (!value.empty()) {
      parts.push_back(before + value + after);
    }
  };
  add("", text_at(machine, "fabric"), "");
  add("", text_at(machine, "link_rate_gbps"), " Gb/s");
  add("", text_at(machine, "address"), "");
  if (machine.contains("gid") && !machine.contains("address")) {
    parts.push_back(fmt::format("GID {} ({})", text_at(machine, "gid_index"), text_at(machine, "gid")));
  }
  add("NUMA node ", text_at(machine, "numa_node"), "");
  add("CPU ", list_at(machine, "cpus"), "");
  return join(parts);
}

std::string describe_run(const Plan& plan, const Json& settings) {
  std::vector<std::string> parts{fmt::format("{} {} over {}", plan.mix ? "mixed" : name_of(plan.asked_op()),
                                             plan.streams() ? "bandwidth" : "latency", text_at(settings, "transport"))};
  if (settings.contains("provider")) {
    parts.front() += fmt::format(" {} ({})", text_at(settings, "provider"), text_at(settings, "endpoint"));
  }
  if (settings.at("loopback").get<bool>()) {
    parts.emplace_back("loopback");
  }
  if (settings.contains("mtu")) {
    parts.push_back("MTU " + text_at(settings, "mtu"));
  }
  if (plan.reverse) {
    parts.emplace_back("from the server");
  }
  if (plan.client.memory.type != MemoryKind::host || plan.server.memory.type != MemoryKind::host) {
    parts.push_back(fmt::format("memory {} and {}", plan.client.memory.text(), plan.server.memory.text()));
  }
  parts.push_back(counted(plan.queue_pairs.value_or(1), plan.qp_type == QpType::rc
                                                            ? "queue pair"
                                                            : fmt::format("{} queue pair", name_of(plan.qp_type))));
  parts.push_back(counted(plan.threads, "thread"));
  parts.push_back(plan.iterations ? counted(*plan.iterations, "message") + " each"
                                  : format_duration(plan.duration.value_or(Duration(0))));
  parts.back() = plan.endless ? "until interrupted" : parts.back();
  return join(parts);
}

}  // namespace

std::string Table::where(const Problem& problem) const {
  // A lost peer's message names it already, and locally the two ends are one machine.
  return remote_ && problem.side == "server" && !problem.code.starts_with("peer_") ? "on the server" : "";
}

void Table::print(const std::string& line) const {
  if (verbosity_ == Verbosity::everything) {
    console::print(line);
  }
}

void Table::on_waiting(const std::string& reason) {
  if (verbosity_ != Verbosity::silent) {
    console::note(reason);
  }
}

void Table::on_warning(const Problem& warning) {
  // Locally, the second end to notice something would only repeat the first.
  if (remote_ || std::ranges::count(warnings_, warning.code, &Problem::code) == 0) {
    warnings_.push_back(warning);
  }
  // Those that come once the table has begun wait for its end, so that they do not break it up.
  if (!has_heading_) {
    show_warnings();
  }
}

void Table::show_warnings() {
  for (; verbosity_ != Verbosity::silent && warnings_shown_ < warnings_.size(); ++warnings_shown_) {
    console::show(warnings_[warnings_shown_], where(warnings_[warnings_shown_]));
  }
}

void Table::on_case(std::size_t index, unsigned repetition) {
  case_ = index;
  repetition_ = repetition;
  if (!std::exchange(has_heading_, true)) {
    print_heading();
  }
  on_progress(0);
}

void Table::on_progress(double share) {
  if (verbosity_ != Verbosity::silent && !plan_.endless) {
    const std::size_t cases = document_.case_count();
    console::show_progress(
        (static_cast<double>(repetition_ * cases + case_) + share) / static_cast<double>(cases * plan_.repeat),
        document_.identity(case_).name);
  }
}

void Table::print_heading() {
  print(describe_run(plan_, document_.settings(case_)));
  for (std::size_t end = 0; end < end_names.size(); ++end) {
    const Json& machine = document_.machine(end);
    print(fmt::format("  {}: {}", end_names.at(end), describe_end(machine)));
    if (const std::string others = list_at(machine, "other_devices"); !others.empty()) {
      print(fmt::format("          chosen: {}; also there: {}", text_at(machine, "device_choice"), others));
    }
  }
  if (plan_.verify) {
    print("  verified: every byte is checked, so the speed is not comparable with other runs");
  }
  if (!plan_.streams()) {
    const char* closed = plan_.echoes() ? "  times are half a round trip" : "  times are a whole round trip";
    print(plan_.rate ? "  an open loop: times are a whole round trip, from when each message was due" : closed);
  }
  print("");
  if (plan_.streams()) {
    print_line("bytes", "part", {"messages", "Gb/s", "Mmsg/s", "depth", "batch", "signal", "inline"});
  } else {
    print_line("bytes", "part",
               {"samples", "min_us", "p50_us", "p90_us", "p99_us", "p99.9_us", "max_us", "mean_us", "stddev_us"});
  }
}

void Table::print_line(const std::string& size, const std::string& part, const std::vector<std::string>& cells) const {
  std::string line = fmt::format("{:>9}", size);
  if (has_part_column()) {
    line += fmt::format("  {:<{}}", part, plan_.bidirectional && plan_.repeat > 1 ? 21 : 16);
  }
  for (std::size_t column = 0; column < cells.size(); ++column) {
    const int stream_width = column < 3 ? 11 : 6;
    line += fmt::format(" {:>{}}", cells[column], plan_.streams() ? stream_width : 9);
  }
  print(line);
}

void Table::print_figures(std::size_t index, const std::string& part, const Json& figures) const {
  const Json latency = figures.value("latency_ns", Json());
  const std::string count = figures.contains("messages") ? text_at(figures, "messages") : text_at(latency, "samples");
  std::vector<std::string> cells{count.empty() ? "-" : count};
  if (plan_.streams()) {
    const Json settings = document_.settings(index);
    cells.insert(cells.end(), {figure_at(figures, "bandwidth_gbps", 1), figure_at(figures, "messages_per_s", 1e-6),
                               text_at(settings, "depth"), text_at(settings, "batch"),
                               text_at(settings, "signal_every"), settings.value("inlined", false) ? "yes" : "no"});
  } else {
    for (const char* key : latency_columns) {
      cells.push_back(figure_at(latency, key, 1e-3));
    }
  }
  if (!figures.value("complete", true)) {
    cells.emplace_back("(cut short)");
  }
  print_line(std::to_string(document_.identity(index).size_bytes), part, cells);
}

void Table::print_with_directions(std::size_t index, const std::string& part, const Json& figures) const {
  const std::string lead = part.empty() ? "" : part + ",";
  for (const Json& direction : figures.value("directions", Json::array())) {
    // A read's data travels towards whoever initiates it.
    const bool from_client = (direction.at("initiator") == "client") != (plan_.op == Op::read);
    print_figures(index, lead + (from_client ? "client>server" : "server>client"), direction);
  }
  const std::string whole = part.empty() ? "total" : part;
  print_figures(index, plan_.bidirectional ? lead + "both" : whole, figures);
}

void Table::on_interval(const Json& figures) {
  if (lines_) {
    Json line = {{"name", document_.identity(case_).name}};
    line.update(figures);
    write_all(lines_.get(), to_text(line) + "\n", "the JSON lines");
  }
  const auto start_s = figures.at("start_s").get<double>();
  const int decimals = plan_.series_width() % std::chrono::milliseconds(10) == Duration(0) ? 2 : 4;
  print_figures(case_,
                fmt::format("{0:.{2}f}-{1:.{2}f}s", start_s, start_s + figures.at("elapsed_s").get<double>(), decimals),
                figures);
}

void Table::on_repetition(std::size_t index, const Json& figures) {
  print_with_directions(index, plan_.repeat > 1 ? fmt::format("#{}", repetition_ + 1) : "", figures);
  for (const std::string& remark : remarks_on(plan_, document_.settings(index), figures)) {
    print(fmt::format("{:9}  {}", "", remark));
  }
}

void Table::finish() {
  console::clear_progress();
  for (std::size_t index = 0; repetition_ > 0 && index < document_.case_count(); ++index) {
    if (index == 0) {
      print("");
    }
    if (const Json summary = document_.summary(index); !summary.is_null()) {
      print_with_directions(index, plan_.streams() ? "median" : "merged", summary);
    }
  }
  show_warnings();
}

}  // namespace fabperf
