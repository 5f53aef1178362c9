#include "bench/protocol/stock/handshake.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include "bench/loops/stop.h"
#include "bench/protocol/stock/conversation.h"
#include "common/socket.h"
#include "transports/pairing.h"

namespace fabperf::stock {
namespace {

/// The GID that perftest would take, since the client names its own before it knows the server's.
Candidate usual_gid(const std::vector<Candidate>& gids, bool prefers_ipv6) {
  if (gids.empty()) {
    throw machine_error("no_gid", "the port has no GID", "give its network interface an IP address");
  }
  Candidate best = std::ranges::max(gids, {}, [&](const Candidate& gid) {
    return std::tuple(gid.address.is_v4() != prefers_ipv6, !gid.address.is_link_local(), gid.roce_version,
                      gid.is_control);
  });
  best.is_control = false;
  return best;
}

}  // namespace

std::unique_ptr<Conversation> converse(const Assignment& assignment, Fd socket, const SharedStatus& board,
                                       Conversation& supervisor) {
  const auto make = assignment.plan.dialect == Dialect::perftest ? perftest_handshake : pingpong_handshake;
  return make(assignment, std::move(socket), board, supervisor);
}

Json Handshake::exchange(std::string_view topic, const Json& own, const Wait& wait) {
  // The peer has no word for "stop". Carrying on would have it print a part of a run as the whole.
  if (board_.stop() != Stop::no) {
    throw Abandoned();
  }
  wait_ = &wait;
  Json heard = answer(topic, own);
  wait_ = nullptr;
  return heard;
}

Json Handshake::answer(std::string_view topic, const Json& own) {
  if (topic == "route") {
    return {{"transport", "verbs"}, {"provider", ""}};
  }
  if (topic == "offer") {
    return answer_offer(own);
  }
  if (topic == "address") {
    return answer_address(own);
  }
  if (topic == "keys") {
    after_connecting();
    // All our queue pairs aim at the buffer of its first.
    return {{"exposed", {{"address", first_peer_.address}, {"key", first_peer_.key}}},
            {"mailboxes", {{"address", 0}, {"key", 0}}}};
  }
  // As late as can be, so that the two ends start together; but a timed run's first margin is traffic too.
  if (topic == (plan().duration && plan().warmup > Duration(0) ? "ready" : "start")) {
    before_traffic();
  } else if (topic == "counts") {
    after_traffic(own);
  } else if (topic == "goodbye") {
    part();
  }
  return own;
}

Json Handshake::answer_offer(const Json& own) {
  own_path_ = own.at("path");
  const Opening opening = open(own_path_.at("mtu").get<unsigned>());
  own_path_["mtu"] = opening.mtu;
  Json offer = own;
  offer["host"] = "";
  offer["label"] = fmt::format("the {} ({})", name_of(other(assignment_.side)), peer_name(socket()).host);
  offer["path"] = opening.client ? path_to(*opening.client) : own_path_;
  if (!opening.client && own_path_.at("global").get<bool>()) {
    offer["path"]["gids"] =
        Json::array({usual_gid(own_path_.at("gids").get<std::vector<Candidate>>(), assignment_.manners.prefers_ipv6)});
  }
  return offer;
}

Json Handshake::path_to(const Record& peer) const {
  if (!peer.gid && own_path_.at("global").get<bool>()) {
    throw peer_error("flag_mismatch", "the peer gave no GID, and this end's path needs one",
                     plan().dialect == Dialect::pingpong ? "start it with -g; `fabperf devices` lists the GIDs"
                                                         : "give -x at both ends or at neither");
  }
  // A record does not say which RoCE version its GID is.
  std::vector<Candidate> gids;
  for (unsigned version = 0; peer.gid && version <= 2; ++version) {
    gids.push_back({*peer.gid, 0, version, false});
  }
  Json path = own_path_;
  path.update({{"lid", peer.lid},
               {"global", peer.gid.has_value()},
               {"gids", gids},
               {"reads_in", std::max(peer.reads, 1U)},
               {"reads_out", 255}});
  return path;
}

Json Handshake::answer_address(const Json& own) {
  const Json& exposed = own.at("keys").at("exposed");
  // The peer takes this as its own read depth without checking it against its device.
  const std::uint32_t reads =
      fetches(plan().op) ? std::min(own_path_.at("reads_in").get<unsigned>(), plan().read_depth.value_or(255)) : 1;
  Record record{own_path_.at("lid").get<std::uint16_t>(),
                reads,
                0,
                own.at("first_sequence").get<std::uint32_t>(),
                exposed.at("key").get<std::uint32_t>(),
                exposed.at("address").get<std::uint64_t>(),
                std::nullopt};
  if (own.contains("gid")) {
    record.gid = own.at("gid").get<Candidate>().address;
  }
  std::vector<Record> records;
  for (const Json& number : own.at("queue_pairs")) {
    number.get_to(record.number);
    records.push_back(record);
  }
  const std::vector<Record> peers = trade_records(records);
  first_peer_ = peers.front();
  Json address = {{"path", path_to(first_peer_)},
                  {"loopback", first_peer_.lid == record.lid && first_peer_.gid == record.gid}};
  for (const Record& peer : peers) {
    address["queue_pairs"].push_back(peer.number);
    address["first_sequence"].push_back(peer.sequence);
  }
  return address;
}

Error Handshake::hung_up() const {
  return peer_error("peer_lost",
                    fmt::format("the {} went away: its control connection closed", name_of(other(assignment_.side))),
                    "it failed or was killed, and its own output may say why; a stock peer needs the same program and "
                    "flags as this end");
}

void Handshake::say(std::string_view bytes) const {
  // In one piece, because the stock programs read each record with one call. The two ends take turns, so it fits.
  if (send(socket(), bytes.data(), bytes.size(), MSG_NOSIGNAL) != static_cast<ssize_t>(bytes.size())) {
    throw hung_up();
  }
}

std::string Handshake::hear(std::size_t count) const {
  std::string bytes(count, '\0');
  for (std::size_t heard = 0; heard < count;) {
    const ssize_t got = recv(socket(), &bytes[heard], count - heard, 0);
    if (got > 0) {
      heard += static_cast<std::size_t>(got);
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
      throw hung_up();
    } else if (board_.stop() != Stop::no) {
      throw Abandoned();
    } else {
      (*wait_)(socket());
    }
  }
  return bytes;
}

}  // namespace fabperf::stock
