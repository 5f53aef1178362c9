#include "tools/fabperf/ending.h"

#include "tools/terminal/console.h"

namespace fabperf {

void Ending::attempt(const std::function<void()>& step) {
  try {
    step();
  } catch (...) {
    const Problem problem = current_problem();
    console::show(problem);
    note(problem.exit);
  }
}

void Ending::print(const std::function<void()>& step) {
  if (prints_) {
    attempt(step);
  }
}

void Ending::save_now(const Author& author) {
  attempt([&] {
    if (const auto warning = store_.save(author)) {
      console::show(*warning);
    }
  });
}

Exit Ending::finish() {
  if (!store_.saved_file().empty()) {
    print([&] { console::print("saved: " + store_.saved_file().string()); });
  }
  return exit_;
}

}  // namespace fabperf
