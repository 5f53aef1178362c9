#include "transports/libfabric/discovery.h"

#include <fmt/format.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstring>

#include "common/json.h"
#include "common/text.h"

namespace fabperf::libfabric {
namespace {

constexpr std::array endpoint_types{FI_EP_MSG, FI_EP_RDM};

struct Query {
  std::string provider;
  fi_ep_type type = FI_EP_MSG;
  Op op = Op::send;
  bool ordered = false;
  bool threaded = false;
  std::size_t slots = 0;  ///< 0: the provider's default.
  std::string source;
  bool gpu = false;
};

const char* type_name(fi_ep_type type) { return type == FI_EP_MSG ? "msg" : "rdm"; }

Info hints_for(const Query& query) {
  Info hints = own_info(Library::get().dupinfo(nullptr));
  // Every operation needs RMA, for Lane::probe.
  hints->caps = FI_RMA | (query.op == Op::send ? FI_MSG : 0) | (is_atomic(query.op) ? FI_ATOMIC : 0);
  if (query.op == Op::write_imm) {
    hints->caps |= FI_MSG;
    hints->domain_attr->cq_data_size = sizeof(std::uint32_t);
  }
  hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
  hints->ep_attr->type = query.type;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  if (query.gpu) {
    hints->caps |= FI_HMEM;
    hints->domain_attr->mr_mode |= FI_MR_HMEM;
  }
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->threading = query.threaded ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
  // We poll all the time, and a provider's own progress thread would only compete with us.
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->tx_attr->msg_order = (query.op == Op::send ? FI_ORDER_SAS : 0) | (query.ordered ? FI_ORDER_RMA_RAW : 0);
  hints->rx_attr->msg_order = hints->tx_attr->msg_order;
  hints->tx_attr->size = query.slots;
  hints->rx_attr->size = query.slots;
  if (const std::string_view owner = provider_of_fabric(query.provider); !owner.empty()) {
    hints->fabric_attr->name = strdup(query.provider.c_str());
    hints->fabric_attr->prov_name = strndup(owner.data(), owner.size());
  } else if (!query.provider.empty()) {
    hints->fabric_attr->prov_name = strdup(query.provider.c_str());
  }
  return hints;
}

std::string provider_of(const Info& entry) { return entry->fabric_attr->prov_name; }

std::vector<Info> get_info(const Query& query) {
  const Library& library = Library::get();
  fi_info* first = nullptr;
  const bool has_source = !query.source.empty();
  const int status = library.getinfo(library.api_version, has_source ? query.source.c_str() : nullptr, nullptr,
                                     has_source ? FI_SOURCE | FI_NUMERICHOST : 0, hints_for(query).get(), &first);
  if (status == -FI_ENODATA) {
    return {};
  }
  check(status, "asking libfabric for a provider");
  const Info list = own_info(first);
  std::vector<Info> entries;
  for (fi_info* entry = first; entry != nullptr; entry = entry->next) {
    if (!(query.type == FI_EP_MSG && has_quirk(*entry, Quirk::no_msg_endpoints)) &&
        !(query.op == Op::write_imm && has_quirk(*entry, Quirk::no_write_imm))) {
      // Shares the list's ownership.
      entries.emplace_back(list, entry);
    }
  }
  return entries;
}

/// Keeps one provider stack, so that the entries differ only in device and address.
std::vector<Info> best_stack(std::vector<Info> entries) {
  const auto is_last_resort = [](const Info& entry) { return has_quirk(*entry, Quirk::last_resort); };
  if (!std::ranges::all_of(entries, is_last_resort)) {
    std::erase_if(entries, is_last_resort);
  }
  if (!entries.empty()) {
    std::erase_if(entries,
                  [stack = provider_of(entries.front())](const Info& entry) { return provider_of(entry) != stack; });
  }
  return entries;
}

std::vector<std::string> operations_of(const std::string& provider, fi_ep_type type) {
  std::vector<std::string> names;
  for (const Op op : all_ops) {
    if (!get_info({.provider = provider, .type = type, .op = op, .source = ""}).empty()) {
      names.emplace_back(name_of(op));
    }
  }
  return names;
}

/// The providers that a user can name: the core of each stack.
std::vector<std::string> provider_names() {
  std::vector<std::string> names;
  for (const fi_ep_type type : endpoint_types) {
    for (const Info& entry : get_info({.provider = "", .type = type, .source = ""})) {
      const std::string name(core_provider(entry->fabric_attr->prov_name));
      if (std::ranges::count(names, name) == 0) {
        names.push_back(name);
      }
    }
  }
  return names;
}

[[noreturn]] void refuse_query(const Query& query) {
  std::vector<std::string> working;
  for (const fi_ep_type type : endpoint_types) {
    if (const auto operations = operations_of(query.provider, type); !operations.empty()) {
      working.push_back(fmt::format("with --endpoint {} it can do {}", type_name(type), join(operations)));
    }
  }
  if (working.empty()) {
    const auto names = provider_names();
    throw machine_error(
        "no_provider", fmt::format("libfabric has no usable provider '{}' here", query.provider),
        names.empty()
            ? "it has none at all; check FI_PROVIDER, and see why with FI_LOG_LEVEL=info"
            : "install a libfabric that has it (`fi_info -l` lists them), or give --provider one of " + join(names));
  }
  if (query.gpu && !get_info({.provider = query.provider, .type = query.type, .op = query.op, .source = ""}).empty()) {
    refuse_option(
        fmt::format("libfabric's {} provider has no FI_HMEM here, so it cannot use GPU memory", query.provider),
        "use a libfabric that was built with CUDA or ROCm, or --transport verbs");
  }
  const bool works_with_one_thread =
      !get_info({.provider = query.provider, .type = query.type, .op = query.op, .source = ""}).empty();
  refuse_option(fmt::format("libfabric's {} provider cannot do {} on {} endpoints{}", query.provider, name_of(query.op),
                            type_name(query.type), works_with_one_thread ? " with several threads" : ""),
                join(working, "; "));
}

}  // namespace

Matches discover(const Request& request) {
  Query query{.provider = request.provider, .source = ""};
  if (request.endpoint_type == "rdm" || (request.endpoint_type.empty() && get_info(query).empty())) {
    query.type = FI_EP_RDM;
  }
  query.op = request.op;
  query.threaded = request.threaded;
  if (provider_has(request.provider, Quirk::uses_sockets) && request.device.empty()) {
    query.source = request.control_address ? request.control_address->text() : "127.0.0.1";
  }
  query.ordered = request.uses(Op::write);
  query.gpu = request.involves_gpu;
  std::vector<Info> entries = best_stack(get_info(query));
  if (entries.empty() && query.ordered) {
    query.ordered = false;
    entries = best_stack(get_info(query));
  }
  if (entries.empty()) {
    refuse_query(query);
  }
  // A deep queue has to be asked for. If the provider has none, the default size is reported as the limit.
  if (const std::size_t slots = request.depth.value_or(0) + 1; slots > entries.front()->tx_attr->size) {
    query.slots = slots;
    if (auto deeper = best_stack(get_info(query)); !deeper.empty()) {
      entries = std::move(deeper);
    }
  }
  // A provider may ignore the hint, or keep the order only for small messages.
  const fi_info& given = *entries.front();
  const bool ordered = query.ordered && (given.tx_attr->msg_order & (FI_ORDER_RMA_RAW | FI_ORDER_RAW)) != 0 &&
                       given.ep_attr->max_order_raw_size >= std::max<std::uint64_t>(request.largest_message_bytes, 1);
  return {std::move(entries), ordered};
}

bool has_provider(const std::string& provider) {
  return std::ranges::any_of(endpoint_types, [&](fi_ep_type type) {
    return !get_info({.provider = provider, .type = type, .source = ""}).empty();
  });
}

std::optional<Address> address_of(const fi_info& entry) {
  const bool is_ip =
      entry.addr_format == FI_SOCKADDR || entry.addr_format == FI_SOCKADDR_IN || entry.addr_format == FI_SOCKADDR_IN6;
  return is_ip ? Address::of(static_cast<const sockaddr*>(entry.src_addr)) : std::nullopt;
}

const char* endpoint_type_of(const fi_info& entry) { return type_name(entry.ep_attr->type); }

Json list_providers() {
  Json listing = Json::array();
  for (const std::string& provider : provider_names()) {
    for (const fi_ep_type type : endpoint_types) {
      std::vector<std::string> devices;
      for (const Info& entry : best_stack(get_info({.provider = provider, .type = type, .source = ""}))) {
        if (std::ranges::count(devices, entry->domain_attr->name) == 0) {
          devices.emplace_back(entry->domain_attr->name);
        }
      }
      if (!devices.empty()) {
        listing.push_back({{"provider", provider},
                           {"endpoint", type_name(type)},
                           {"devices", devices},
                           {"ops", operations_of(provider, type)}});
      }
    }
  }
  return listing;
}

}  // namespace fabperf::libfabric
