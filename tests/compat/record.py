"""The work of `record`, which sets up the environment that this needs."""

import argparse
import contextlib
import difflib
import functools
import sys
import tempfile
from pathlib import Path

import facts
import stored
from driver import Driver, model_env
from scenarios import GROUPS, Rig


@contextlib.contextmanager
def fresh_rig(program):
    with tempfile.TemporaryDirectory() as folder:
        driver = Driver(program, Path(folder))
        (driver.folder / "model").mkdir()
        try:
            yield Rig(driver, functools.partial(model_env, driver.folder / "model"))
        finally:
            driver.close()


def observe(program, scenario):
    with fresh_rig(program) as rig:
        return dict.fromkeys(scenario(rig))


def report(title, lines):
    print("".join(f"{title}: {line}\n" for line in lines), end="", flush=True)
    return bool(lines)


def record_group(program, group, runs):
    """Fails on a fact that is not in every run: it needs a rule in facts.py. Wording may vary, and is then left out."""
    recorded, failed = {}, False
    for name, scenario in GROUPS[group].items():
        seen = [observe(program, scenario) for _ in range(runs)]
        recorded[name] = {fact: None for fact in seen[0] if all(fact in other for other in seen)}
        varying = {fact for run in seen for fact in run} - set(recorded[name])
        varying = sorted(fact for fact in varying if not fact.startswith(facts.WORDING))
        failed |= report(f"{group}/{name} varies", varying)
    facts.write(group, recorded)
    return failed


def diff_group(program, group):
    failed = False
    for name, scenario in GROUPS[group].items():
        old, new = facts.read(group, name), observe(program, scenario)
        lines = [f"- {fact}" for fact in old if fact not in new] + [f"+ {fact}" for fact in new if fact not in old]
        failed |= report(f"{group}/{name}", lines)
    return failed


def record_or_diff_stored(program, only_diff):
    failed = False
    with fresh_rig(program) as rig:
        stored.make_inputs(rig.driver, rig.env)
        for name in stored.COMMANDS:
            path, new = stored.FOLDER / f"{name}.txt", stored.transcript(rig.driver, name)
            if only_diff:
                lines = difflib.unified_diff(path.read_text().splitlines(), new.splitlines(), lineterm="", n=0)
                failed |= report(f"stored/{name}", list(lines))
            else:
                path.write_text(new)
    return failed


def main():
    groups = [*GROUPS, "stored"]
    parser = argparse.ArgumentParser(prog="record", description="Records the fixtures from a fabperf.")
    parser.add_argument("program", type=Path)
    parser.add_argument("--diff", action="store_true", help="write nothing, and show every difference, wording too")
    parser.add_argument("--only", choices=groups, action="append", help="this group alone; may be repeated")
    parser.add_argument("--runs", type=int, default=3, help="of each scenario, to find what varies (default 3)")
    arguments = parser.parse_args()
    program, failed = arguments.program.resolve(), False
    for group in arguments.only or groups:
        if group == "stored":
            failed |= record_or_diff_stored(program, arguments.diff)
        else:
            failed |= diff_group(program, group) if arguments.diff else record_group(program, group, arguments.runs)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
