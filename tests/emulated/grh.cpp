#include "tests/emulated/grh.h"

#include <endian.h>
#include <netinet/ip.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

namespace emulated {
namespace {

iphdr make_ipv4_header(const Gid& source, const Route& route, std::uint16_t payload_bytes) {
  iphdr header{};
  header.version = 4;
  header.ihl = sizeof header / 4;
  header.tos = route.traffic_class;
  header.tot_len = htobe16(static_cast<std::uint16_t>(sizeof header + payload_bytes));
  header.frag_off = htobe16(IP_DF);
  header.ttl = route.hop_limit;
  header.protocol = IPPROTO_UDP;
  std::memcpy(&header.saddr, &source.bytes[12], 4);
  std::memcpy(&header.daddr, &route.dgid[12], 4);
  // ibv_init_ah_from_wc tells the two versions apart by this checksum.
  const auto words = std::bit_cast<std::array<std::uint16_t, sizeof header / 2>>(header);
  const unsigned sum = std::accumulate(words.begin(), words.end(), 0U);
  const unsigned folded = (sum & 0xffffU) + (sum >> 16U);
  header.check = static_cast<std::uint16_t>(~(folded + (folded >> 16U)));
  return header;
}

}  // namespace

Grh make_grh(const Gid& source, const Route& route, std::uint64_t message_bytes) {
  // UDP for RoCE v2; then BTH, DETH, the message padded to 4 bytes, and the ICRC.
  const auto payload_bytes =
      static_cast<std::uint16_t>((source.is_roce_v2 ? 8 : 0) + 20 + (message_bytes + 3) / 4 * 4 + 4);
  if (source.is_roce_v2 && source.is_ipv4()) {
    Grh grh{};
    const iphdr header = make_ipv4_header(source, route, payload_bytes);
    std::memcpy(&grh[grh.size() - sizeof header], &header, sizeof header);
    return grh;
  }
  constexpr std::uint8_t infiniband_transport = 0x1b;
  ibv_grh header{htobe32(6U << 28U | std::uint32_t{route.traffic_class} << 20U | route.flow_label),
                 htobe16(payload_bytes), source.is_roce_v2 ? std::uint8_t{IPPROTO_UDP} : infiniband_transport,
                 route.hop_limit};
  std::ranges::copy(source.bytes, std::begin(header.sgid.raw));
  std::ranges::copy(route.dgid, std::begin(header.dgid.raw));
  return std::bit_cast<Grh>(header);
}

}  // namespace emulated
