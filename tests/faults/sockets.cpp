// Preloaded into fabperf by the end-to-end tests, to break libfabric's tcp provider from underneath. FABPERF_FAULT is
// "corrupt", "crash" or "spin", and happens at the twentieth large read of a socket.

#include <dlfcn.h>
#include <sys/socket.h>

#include <csignal>
#include <cstdlib>
#include <string_view>

namespace {

constexpr ssize_t large_read = 20'000;

void inject(void* data, ssize_t length) {
  static int large_reads = 0;
  const char* named = std::getenv("FABPERF_FAULT");
  if (named == nullptr || length < large_read || ++large_reads != 20) {
    return;
  }
  const std::string_view fault = named;
  if (fault == "corrupt") {
    static_cast<unsigned char*>(data)[length / 2] ^= 1U;
  } else if (fault == "crash") {
    static_cast<void>(std::signal(SIGSEGV, SIG_DFL));
    static_cast<void>(std::raise(SIGSEGV));
  } else {
    for (volatile bool stuck = true; stuck;) {
    }
  }
}

}  // namespace

extern "C" ssize_t recv(int fd, void* buf, size_t n, int flags) {
  static const auto real = reinterpret_cast<decltype(&recv)>(dlsym(RTLD_NEXT, "recv"));
  const ssize_t length = real(fd, buf, n, flags);
  inject(buf, length);
  return length;
}
