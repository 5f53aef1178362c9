#include <fmt/format.h>

#include "bench/control/server.h"
#include "bench/control/service.h"
#include "common/process.h"
#include "common/signals.h"
#include "common/socket.h"
#include "common/text.h"
#include "tools/fabperf/commands.h"
#include "tools/fabperf/console.h"

namespace fabperf {

Exit serve_command(const ServeFlags& flags) {
  signals::catch_stop_requests();
  raise_soft_limits();
  const bool bracketed = flags.bind.starts_with('[') && flags.bind.ends_with(']');
  const std::vector<Fd> listeners =
      listen_on(bracketed ? flags.bind.substr(1, flags.bind.size() - 2) : flags.bind, flags.port);
  ServerSettings settings{std::nullopt, flags.once};
  if (!flags.no_auth) {
    settings.token = find_or_create_token(flags.token_file);
  }

  std::vector<std::string> names;
  names.reserve(listeners.size());
  for (const Fd& listener : listeners) {
    names.push_back(local_name(listener.get()).text());
  }
  console::log("fabperf is ready, listening on " + join(names, " and "));
  if (settings.token) {
    console::log(fmt::format(
        "clients need the token in {}: copy it to ~/.config/fabperf/token on each, or set FABPERF_TOKEN there",
        settings.token->source));
  } else {
    console::log("--no-auth: anyone who can reach this port may run tests here, with no token");
  }
  return serve(listeners, settings, console::log);
}

Exit admitted_service() {
  die_with_parent();
  signals::catch_stop_requests();
  Channel client(inherited_fd(0));
  const Fd lifeline = inherited_fd(1);
  const std::string name = peer_name(client.fd()).text();
  const auto problem = serve_client(client, [&](const Plan& plan) {
    const std::size_t others = plan.sizes.size() - 1;
    console::log(fmt::format("{}: {}{}", name, identify_case(plan, plan.sizes.front()).name,
                             others == 0 ? "" : fmt::format(" and {} more", others)));
  });
  if (!problem) {
    console::log(name + ": done");
    return Exit::ok;
  }
  const bool theirs = problem->side == "client" && !problem->code.starts_with("peer_");
  console::show(*problem, (theirs ? "on the client " : "serving ") + name);
  return problem->exit;
}

Exit local_service() {
  // Stop signals stay blocked: the client gets them too, and decides. If it is killed, this end is left to clean up.
  Channel client(inherited_fd(0));
  const auto problem = serve_client(client, [](const Plan& /*plan*/) {});
  return problem ? problem->exit : Exit::ok;
}

}  // namespace fabperf
