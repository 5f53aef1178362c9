#include "transports/libfabric/connections.h"

#include <rdma/fi_cm.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "common/error.h"

namespace fabperf::libfabric {
namespace {

struct Event {
  std::uint32_t type = 0;
  Info request;  ///< Comes with FI_CONNREQ.
  std::string data;
};

[[noreturn]] void fail_to_connect(const std::string& reason, long status = 0) {
  require_spare_descriptors(4, "connecting through libfabric");
  throw with_status(
      peer_error(
          "unreachable", "connecting through libfabric failed: " + reason,
          "the data path uses a port of its own: check the firewall, and that the chosen devices reach each other"),
      status);
}

Event await_event(fid_eq* queue, SetupMonitor& monitor) {
  constexpr int wait_ms = 50;
  while (true) {
    monitor.check();
    alignas(fi_eq_cm_entry) std::array<char, sizeof(fi_eq_cm_entry) + 256> buffer{};
    Event event;
    const ssize_t length = fi_eq_sread(queue, &event.type, buffer.data(), buffer.size(), wait_ms, 0);
    if (length >= static_cast<ssize_t>(sizeof(fi_eq_cm_entry))) {
      if (event.type == FI_CONNREQ) {
        event.request = own_info(reinterpret_cast<fi_eq_cm_entry*>(buffer.data())->info);
        event.data.assign(buffer.data() + sizeof(fi_eq_cm_entry), buffer.data() + length);
      } else if (event.type != FI_CONNECTED) {
        fail_to_connect("the peer shut the connection down");
      }
      return event;
    }
    if (fi_eq_err_entry failed{}; length == -FI_EAVAIL && fi_eq_readerr(queue, &failed, 0) > 0) {
      fail_to_connect(error_text(failed.err), failed.err);
    }
    if (length < 0 && length != -FI_EAGAIN && length != -FI_ETIMEDOUT && length != -EINTR) {
      fail_to_connect(error_text(length), length);
    }
    // The tcp provider reports no error when it has no descriptor left to accept with.
    require_spare_descriptors(1, "connecting through libfabric");
  }
}

}  // namespace

Name address_name(fid* object) {
  Name name(FI_NAME_MAX);
  std::size_t length = name.size();
  int status = fi_getname(object, name.data(), &length);
  if (status == -FI_ETOOSMALL) {
    name.resize(length);
    status = fi_getname(object, name.data(), &length);
  }
  check(status, "reading an endpoint's address");
  name.resize(length);
  return name;
}

void connect_links(Domain& domain, const fi_info& own, const Name& listener, const std::string& run_id,
                   SetupMonitor& monitor) {
  // The verbs provider resolves the route as it opens an endpoint, so it must know the destination by then.
  const Info info = own_info(Library::get().dupinfo(&own));
  std::free(info->dest_addr);
  info->dest_addrlen = own.src_addrlen;
  info->dest_addr = std::malloc(listener.size());
  if (info->dest_addr == nullptr) {
    throw std::bad_alloc();
  }
  std::memcpy(info->dest_addr, listener.data(), listener.size());
  for (std::uint32_t link = 0; link < domain.links(); ++link) {
    fid_ep* endpoint = domain.open_link(link, info.get());
    monitor.step("connecting through libfabric");
    const std::string private_data = link_ticket(run_id, link);
    if (const int status = fi_connect(endpoint, listener.data(), private_data.data(), private_data.size());
        status != 0) {
      fail_to_connect(error_text(status), status);
    }
    await_event(domain.events(), monitor);
  }
}

void accept_links(Domain& domain, fid_pep* listener, const std::string& run_id, SetupMonitor& monitor) {
  for (std::uint32_t connected = 0; connected < domain.links();) {
    monitor.step("waiting for the client to connect through libfabric");
    const Event event = await_event(domain.events(), monitor);
    const auto link = ticket_link(run_id, event.data);
    if (event.type == FI_CONNECTED) {
      ++connected;
    } else if (link && *link < domain.links() && domain.endpoint(*link) == nullptr) {
      check(fi_accept(domain.open_link(*link, event.request.get()), nullptr, 0), "accepting a connection");
    } else {
      fi_reject(listener, event.request->handle, nullptr, 0);
    }
  }
}

}  // namespace fabperf::libfabric
