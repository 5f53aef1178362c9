#include "tests/emulated/events.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cerrno>
#include <string>
#include <vector>

#include "tests/emulated/vendor.h"

namespace emulated {
namespace {

template <class Record>
bool push_event(int pipe, const Record& record) {
  const bool written = write(pipe, &record, sizeof record) == sizeof record;
  if (!written) {
    violation("thousands of events were never read");
  }
  return written;
}

template <class Record>
std::uint32_t remove_events(int pipe, __u64 Record::*field, std::uint64_t user_handle) {
  std::vector<Record> records;
  for (Record record{}; read(pipe, &record, sizeof record) == sizeof record;) {
    records.push_back(record);
  }
  const auto removed = std::erase_if(records, [&](const Record& record) { return record.*field == user_handle; });
  for (const Record& record : records) {
    push_event(pipe, record);
  }
  return static_cast<std::uint32_t>(removed);
}

bool report_async_events(const Context& context, Object& object) {
  const std::atomic_ref due(object.due_events);
  if (due.load(std::memory_order_relaxed) == 0) {
    return false;
  }
  for (std::uint32_t types = due.exchange(0); types != 0; types &= types - 1) {
    const ib_uverbs_async_event_desc event{object.user_handle, static_cast<__u32>(std::countr_zero(types))};
    object.async_events += push_event(context.async_events.own_end, event) ? 1U : 0U;
  }
  return true;
}

}  // namespace

EventPipe open_event_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    fail_command(errno);
  }
  // Opened anew, so that O_NONBLOCK does not also apply to the program's end.
  const int own_end = open(("/proc/self/fd/" + std::to_string(ends[0])).c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
  const int error = errno;
  close(ends[1]);
  if (own_end < 0) {
    close(ends[0]);
    fail_command(error);
  }
  return {ends[0], own_end};
}

void raise_event(Object& object, ibv_event_type type) { std::atomic_ref(object.due_events).fetch_or(1U << type); }

bool report_events(Context& context) {
  bool reported = false;
  for (auto& [handle, queue] : context.completion_queues) {
    reported |= report_async_events(context, queue.shared);
    if (queue.channel >= 0 && vendor::is_event_due(queue.shared) &&
        push_event(queue.channel, ib_uverbs_comp_event_desc{queue.shared.user_handle})) {
      ++queue.shared.completion_events;
      reported = true;
    }
  }
  for (auto& [handle, queue_pair] : context.queue_pairs) {
    reported |= report_async_events(context, queue_pair.shared);
  }
  return reported;
}

std::uint32_t withdraw_async_events(const Context& context, const Object& object) {
  if (object.async_events == 0) {
    return 0;
  }
  return object.async_events -
         remove_events(context.async_events.own_end, &ib_uverbs_async_event_desc::element, object.user_handle);
}

std::uint32_t withdraw_completion_events(const LocalCq& queue) {
  if (queue.shared.completion_events == 0) {
    return 0;
  }
  return queue.shared.completion_events -
         remove_events(queue.channel, &ib_uverbs_comp_event_desc::cq_handle, queue.shared.user_handle);
}

}  // namespace emulated
