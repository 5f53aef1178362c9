#include "tests/emulated/mlx5/doorbell_trap.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <map>
#include <mutex>
#include <vector>

#include "tests/emulated/nic.h"
#include "tests/emulated/settings.h"

namespace emulated::mlx5 {
namespace {

struct RegisterPage {
  const void* context;
  char* start;
  std::size_t length;
};

struct Trap {
  SpinLock lock;
  std::vector<RegisterPage> register_pages;
  std::map<char*, unsigned> record_pages;  ///< With the number of queue pairs that have a record in each.
  struct sigaction previous_action {};
};

char* page_of(std::uint64_t address) {
  return reinterpret_cast<char*>(address - address % static_cast<std::uint64_t>(getpagesize()));
}

void protect_registers(const Trap& trap, int rights) {
  for (const RegisterPage& page : trap.register_pages) {
    mprotect(page.start, page.length, rights);
  }
}

void protect_records(const Trap& trap, int rights) {
  for (const auto& [page, users] : trap.record_pages) {
    mprotect(page, 1, rights);
  }
}

/// Protects before it unprotects, so that no other thread's post can pass both.
void await_register_write(const Trap& trap) {
  protect_registers(trap, PROT_READ);
  protect_records(trap, PROT_READ | PROT_WRITE);
}

Trap* the_trap = nullptr;

[[gnu::noinline]] void nic_entry_fault(const char* address) {
  const int error = errno;
  Trap& trap = *the_trap;
  std::unique_lock locked(trap.lock);
  if (std::ranges::any_of(trap.register_pages, [&](const RegisterPage& page) {
        return address >= page.start && address < page.start + page.length;
      })) {
    protect_records(trap, PROT_READ);
    protect_registers(trap, PROT_READ | PROT_WRITE);
    locked.unlock();
    serve_doorbells();
  } else if (trap.record_pages.contains(page_of(reinterpret_cast<std::uintptr_t>(address)))) {
    await_register_write(trap);
  } else {
    // The program's own fault, which happens again under the program's own handler.
    sigaction(SIGSEGV, &trap.previous_action, nullptr);
  }
  errno = error;
}

/// Callgrind does not see the start of a signal handler as a call, so the handler makes one.
void on_fault(int /*signal*/, siginfo_t* details, void* /*registers*/) {
  nic_entry_fault(static_cast<char*>(details->si_addr));
  asm volatile("");  // Prevents a tail call.
}

template <class Change>
void change_trap(Change change) {
  if (settings().trigger != Trigger::trap) {
    return;
  }
  if (the_trap == nullptr) {
    the_trap = new Trap;
    struct sigaction action {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, &the_trap->previous_action);
  }
  const std::lock_guard locked(the_trap->lock);
  change(*the_trap);
}

}  // namespace

void trap_register_page(const void* context, void* page, std::size_t length) {
  change_trap([&](Trap& trap) {
    trap.register_pages.push_back({context, static_cast<char*>(page), length});
    await_register_write(trap);
  });
}

void release_register_pages(const void* context) {
  change_trap([&](Trap& trap) {
    std::erase_if(trap.register_pages, [&](const RegisterPage& page) { return page.context == context; });
  });
}

void trap_doorbell_record(std::uint64_t address) {
  change_trap([&](Trap& trap) {
    ++trap.record_pages[page_of(address)];
    await_register_write(trap);
  });
}

void release_doorbell_record(std::uint64_t address) {
  change_trap([&](Trap& trap) {
    await_register_write(trap);
    if (--trap.record_pages[page_of(address)] == 0) {
      trap.record_pages.erase(page_of(address));
    }
  });
}

}  // namespace emulated::mlx5
