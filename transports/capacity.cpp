#include "transports/capacity.h"

#include "common/json.h"

namespace fabperf {
namespace {

Json write_limit(const ResourceLimit& found) {
  return {{"got", found.got},
          {"bound", found.bound},
          {"stopped_by", found.stopped_by},
          {"limit", found.limit},
          {"fix", or_null(found.fix)}};
}

ResourceLimit read_limit(const Json& json) {
  return {json.at("got"), json.at("bound"), json.at("stopped_by"), json.at("limit"), text_at(json, "fix")};
}

}  // namespace

void to_json(Json& json, const Capacity& capacity) {
  json = {{"device", capacity.device}, {"contexts", write_limit(capacity.contexts)}};
  if (capacity.queue_pairs && capacity.memory_bytes) {
    json["queue_pairs"] = write_limit(*capacity.queue_pairs);
    json["memory_bytes"] = write_limit(*capacity.memory_bytes);
  }
}

void from_json(const Json& json, Capacity& capacity) {
  capacity = {json.at("device"), read_limit(json.at("contexts"))};
  if (json.contains("queue_pairs")) {
    capacity.queue_pairs = read_limit(json.at("queue_pairs"));
    capacity.memory_bytes = read_limit(json.at("memory_bytes"));
  }
}

}  // namespace fabperf
