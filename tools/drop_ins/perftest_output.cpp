#include "tools/drop_ins/perftest_output.h"

#include <fmt/printf.h>

#include "common/text.h"
#include "results/model/figures.h"

namespace fabperf::drop_ins {
namespace {

std::string rule() { return std::string(87, '-') + "\n"; }

const char* on_off(bool on) { return on ? "ON" : "OFF"; }

std::string title(const Plan& plan) {
  constexpr std::array verbs{"Send",      "RDMA_Write",           "RDMA_Write",
                             "RDMA_Read", "Atomic FETCH_AND_ADD", "Atomic CMP_AND_SWAP"};
  return fmt::format("{} {}{}{} Test", verbs.at(static_cast<std::size_t>(plan.op)),
                     plan.bidirectional ? "Bidirectional " : "", plan.batch.value_or(1) > 1 ? "Post List " : "",
                     plan.streams() ? "BW" : "Latency");
}

/// A line of the heading, which is also a key of --out_json's `test_info`.
struct Fact {
  const char* label;
  const char* key;
  Json value;
  const char* after = "\n";
};

/// What is in effect, which is not always what was asked.
std::vector<Fact> facts_of(const View& view) {
  const Plan& plan = view.plan;
  const Json& settings = view.settings;
  const std::string fabric = view.machine.value("fabric", "");
  const bool is_libfabric = settings.contains("provider");
  const bool uses_cm = settings.at("transport") == "rdmacm";
  const char* transport = fabric == "iWARP" ? "IW" : "IB";
  const char* link = fabric == "InfiniBand" ? "IB" : "Ethernet";
  std::vector<Fact> facts{
      {" Dual-port       : ", "Dual_port", "OFF", "\t\t"},
      {"Device         : ", "Device", settings.at("device")},
      {" Number of qps   : ", "Number_of_qps", settings.at("qps"), "\t\t"},
      {"Transport type : ", "Transport_type", is_libfabric ? "libfabric" : transport},
      {" Connection type : ", "Connection_type",
       is_libfabric ? settings.at("endpoint") : std::array{"RC", "UC", "UD"}.at(static_cast<std::size_t>(plan.qp_type)),
       "\t\t"},
      {"Using SRQ      : ", "Using_SRQ", on_off(plan.shares_receives)},
      {" PCIe relax order: ", "PCIe_relax_order", on_off(settings.at("relaxed_ordering") == true)},
      {" ibv_wr* API     : ", "ibv_wr_API", on_off(settings.value("post_api", "") == "extended")}};
  const auto add_if = [&](bool shown, const Fact& fact) {
    if (shown) {
      facts.push_back(fact);
    }
  };
  add_if(view.side == Side::client || plan.bidirectional, {" TX depth        : ", "TX_depth", settings.at("depth")});
  add_if(settings.at("batch") > 1, {" Post List       : ", "Post_List", settings.at("batch")});
  add_if(plan.op == Op::send && (view.side == Side::server || plan.bidirectional),
         {" RX depth        : ", "RX_depth", settings.at("receive_depth")});
  add_if(plan.streams(), {" CQ Moderation   : ", "CQ_Moderation", settings.at("signal_every")});
  facts.push_back({" Mtu             : ", "Mtu", settings.value("mtu", 0), "[B]\n"});
  facts.push_back({" Link type       : ", "Link_type", is_libfabric ? settings.at("provider") : link});
  const Json gid_index = settings.value("gid_index", Json());
  add_if(!gid_index.is_null(), {" GID index       : ", "GID_index", gid_index});
  add_if(!fetches(plan.op), {" Max inline data : ", "Max_inline_data", settings.at("inline_bytes"), "[B]\n"});
  add_if(fetches(plan.op),
         {" Outstand reads  : ", "Outstand_reads", settings.value("read_depth", settings.at("depth"))});
  facts.push_back({" rdma_cm QPs\t : ", "rdma_cm_QPs", on_off(uses_cm)});
  const bool has_tos = uses_cm && plan.traffic_class;
  facts.push_back({" Data ex. method : ", "Data_ex_method", uses_cm ? "rdma_cm" : "Ethernet", has_tos ? " \t" : "\n"});
  add_if(has_tos, {"TOS    : ", "TOS", or_null(plan.traffic_class)});
  return facts;
}

std::string address_lines(const View& view, const char* which) {
  const Json end = view.end(which);
  std::string text;
  for (const Json& pair : end.at("queue_pairs")) {
    text += fmt::sprintf(" %s address: LID %#04x QPN %#06x PSN %#06x", which, end.at("lid").get<unsigned>(),
                         pair.at(0).get<unsigned>(), pair.at(1).get<unsigned>());
    if (view.plan.op == Op::read) {
      text += fmt::sprintf(" OUT %#04x", end.at("reads").get<unsigned>());
    }
    if (view.plan.op == Op::read || view.plan.op == Op::write) {
      text += fmt::sprintf(" RKey %#08x VAddr %#016lx", end.at("key").get<unsigned>(),
                           end.at("address").get<std::uint64_t>());
    }
    const auto gid = Address::parse(end.value("gid", ""));
    text += gid ? fmt::format("\n GID: {:02}\n", fmt::join(gid->bytes, ":")) : "\n";
  }
  return text;
}

std::string column_names(const Plan& plan, const Presentation& how) {
  if (plan.streams()) {
    return fmt::format(" #bytes     #iterations    BW peak[{0}/sec]    BW average[{0}/sec]   MsgRate[Mpps]\n",
                       how.gigabits ? "Gb" : "MB");
  }
  return plan.iterations ? " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    "
                           "t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec] \n"
                         : " #bytes        #iterations       t_avg[usec]    tps average\n";
}

bool has_table(const View& view) { return view.plan.streams() || view.plan.posts(view.side); }

/// One row, as text and as the members of --out_json's `results`.
struct Line {
  std::string text;
  std::vector<std::string> members;
  double bandwidth = 0;
  double message_rate = 0;
};

Line bare_number(const char* key, double value) {
  return {fmt::format("{:f}\n", value), {fmt::format("\"{}\": {:f}", key, value)}};
}

Line bandwidth_line(const View& view, const View::Row& row, const Presentation& how,
                    const std::vector<Side>& initiators) {
  const Plan& plan = view.plan;
  double rate = 0;
  double peak = 0;
  std::uint64_t messages = 0;
  for (const Side initiator : initiators) {
    const Json flow = view.direction(row, initiator);
    const auto own_rate = flow.at("messages_per_s").get<double>();
    rate += own_rate;
    peak +=
        flow.at("intervals").empty() ? own_rate * row.stock_peak_share : (shows_peak(plan, how) ? peak_rate(flow) : 0);
    // A timed two-way send counts both directions. Every other test shows one.
    messages += messages == 0 || (plan.op == Op::send && plan.duration) ? flow.at("messages").get<std::uint64_t>() : 0;
  }
  if (plan.op == Op::send && !plan.measures(view.side)) {
    peak = 0;
    messages = plan.iterations ? *plan.iterations * plan.queue_pairs.value_or(1) : messages;
  }
  const double unit = static_cast<double>(row.size) / (how.gigabits ? 1e9 / 8 : 0x100000);
  const bool is_tiny = how.gigabits && rate * unit < 0.1;
  Line line{fmt::sprintf(is_tiny ? " %-7lu    %lu           %-7.6f            %-7.6f            %-7.6f\n"
                                 : " %-7lu    %-10lu       %-7.2f            %-7.2f\t\t   %-7.6f\n",
                         row.size, messages, peak * unit, rate * unit, rate / 1e6),
            {fmt::format("\"MsgSize\": {}", row.size), fmt::format("\"n_iterations\": {}", messages),
             fmt::format("\"BW_peak\": {:.{}f}", peak * unit, is_tiny ? 6 : 2),
             fmt::format("\"BW_average\": {:.{}f}", rate * unit, is_tiny ? 6 : 2),
             fmt::format("\"MsgRate\": {:f}", rate / 1e6)}};
  if (!how.only.empty()) {
    line = how.only == "bandwidth" ? bare_number("bw_avg", rate * unit) : bare_number("msgRate_avg", rate / 1e6);
  }
  line.bandwidth = rate * unit;
  line.message_rate = rate / 1e6;
  return line;
}

Line latency_line(const View& view, const View::Row& row, const Presentation& how) {
  const Json& latency = row.figures.at("latency_ns");
  const double unit_ns = how.in_cycles ? view.tick_ns() : 1000;
  const auto exact = [&](const char* key) { return latency.at(key).get<double>() / unit_ns; };
  const auto ranked = [&](double share) { return percentile_ns(row.figures, share) / unit_ns; };
  if (!how.only.empty()) {
    return bare_number(view.plan.iterations ? "avg_lat" : "t_avg", exact("mean"));
  }
  const auto count = view.plan.iterations.value_or(row.figures.at("messages").get<std::uint64_t>());
  Line line{"", {fmt::format("\"MsgSize\": {}", row.size), fmt::format("\"n_iterations\": {}", count)}};
  const auto member = [&](const char* key, double value) {
    line.members.push_back(fmt::format("\"{}\": {:.2f}", key, value));
    return value;
  };
  if (!view.plan.iterations) {
    const double mean = member("t_avg", exact("mean"));
    line.text = fmt::sprintf(" %-7lu       %lu            %-7.2f        %-7.2f\n", row.size, count, mean,
                             member("tps_average", row.figures.at("messages_per_s").get<double>()));
    return line;
  }
  const std::array cells{member("t_min", exact("min")),           member("t_max", exact("max")),
                         member("t_typical", ranked(0.5)),        member("t_avg", exact("mean")),
                         member("t_stdev", exact("stddev")),      member("percentile_99", ranked(0.99)),
                         member("percentile_99.9", ranked(0.999))};
  if (how.sorted_samples || how.unsorted_samples) {
    line.text = sample_lines(row.figures, !how.unsorted_samples, how.in_cycles ? "cycles" : "usec", unit_ns) + rule() +
                column_names(view.plan, how);
  }
  line.text += fmt::sprintf(
      " %-7lu %lu          %-7.2f        %-7.2f      %-7.2f  \t       %-7.2f     \t%-7.2f\t\t%-7.2f \t\t%-7.2f\n",
      row.size, count, cells[0], cells[1], cells[2], cells[3], cells[4], cells[5], cells[6]);
  return line;
}

/// One key to a line, because scripts read it with awk.
std::string json_of(const View& view, const Line& line) {
  std::string name = title(view.plan);
  std::ranges::replace(name, ' ', '_');
  std::vector<std::string> info{"\"test\": " + to_text(name)};
  for (const Fact& fact : facts_of(view)) {
    info.push_back(fmt::format("\"{}\": {}", fact.key, to_text(fact.value)));
  }
  info.insert(
      info.end(),
      {fmt::format(R"("Use_ROCm_memory": "{}")",
                   on_off(view.machine.contains("gpu") && text_at(view.machine.at("gpu"), "name").starts_with("rocm"))),
       R"("Use_MUSA_memory": "OFF")"});
  return fmt::format("{{\n\"test_info\": {{\n{}\n}},\n\"results\": {{\n{}\n}}\n}}\n", join(info, ",\n"),
                     join(line.members, ",\n"));
}

}  // namespace

bool shows_peak(const Plan& plan, const Presentation& how) {
  return !how.no_peak && plan.iterations && *plan.iterations <= 20000;
}

std::string perftest_heading(const View& view, const Presentation& how) {
  if (!how.only.empty()) {
    return "";
  }
  std::string text = rule() + std::string(20, ' ') + title(view.plan) + "\n";
  if (view.plan.events) {
    text += fmt::format(" Test with events. Using {}_comp0\n", printable(view.settings.value("device", "")));
  }
  for (const Fact& fact : facts_of(view)) {
    text += fact.label + printable(fact.value.is_string() ? fact.value.get<std::string>() : to_text(fact.value)) +
            fact.after;
  }
  if (view.side == Side::server && view.settings.at("transport") == "rdmacm") {
    text += rule() +
            " Waiting for client rdma_cm QP to connect\n Please run the same command with the IB/RoCE interface IP\n";
  }
  text += rule() + address_lines(view, "local") + address_lines(view, "remote");
  return has_table(view) ? text + rule() + column_names(view.plan, how) : text;
}

PerftestResults perftest_results(const View& view, const Presentation& how) {
  const Plan& plan = view.plan;
  const std::vector<Side> initiators =
      plan.bidirectional ? std::vector{view.side, other(view.side)} : std::vector{Side::client};
  PerftestResults results{"", "", std::numeric_limits<double>::max(), std::numeric_limits<double>::max()};
  // perftest's passive server hears only of the last size.
  const bool only_last = plan.streams() && !plan.measures(view.side) && plan.op != Op::send;
  for (std::size_t index = only_last ? view.rows.size() - 1 : 0; has_table(view) && index < view.rows.size(); ++index) {
    const View::Row& row = view.rows[index];
    const Line line = plan.streams() ? bandwidth_line(view, row, how, initiators) : latency_line(view, row, how);
    results = {results.text + line.text, json_of(view, line), std::min(results.lowest_bandwidth, line.bandwidth),
               std::min(results.lowest_message_rate, line.message_rate)};
  }
  if (how.both_directions && plan.bidirectional && view.rows.size() == 1 && how.only.empty()) {
    for (const Side initiator : initiators) {
      results.text +=
          fmt::format("{0}\n {1} results: \n{0}{2}{3}", rule(), initiator == view.side ? "Local" : "Remote",
                      column_names(plan, how), bandwidth_line(view, view.rows.front(), how, {initiator}).text);
    }
  }
  results.text += how.only.empty() ? rule() : "";
  return results;
}

std::string perftest_interval(View view, const Json& figures, const Presentation& how) {
  View::Row row{view.plan.largest_size(), figures};
  row.figures["intervals"] = Json::array();
  const bool sees_traffic = view.plan.measures(view.side) || view.plan.op == Op::send;
  // Two directions come already added.
  view.plan.bidirectional = false;
  return sees_traffic ? bandwidth_line(view, row, how, {Side::client}).text : "";
}

}  // namespace fabperf::drop_ins
