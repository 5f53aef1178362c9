"""Turns what fabperf prints, saves or sends into facts: lines that are the same on every host and in every run.

A later release must still produce each recorded fact, and may produce more. A fact that starts with WORDING is a
sentence for people. It may change, so only `record --diff` compares it.
"""

import itertools
import json
import re
from pathlib import Path

FOLDER = Path(__file__).resolve().parent / "facts"
WORDING = "~ "

# Each pattern is matched against the end of a key's path. The first that matches says what is recorded of the key.
PRESENCE, TYPE, SENTENCE = "presence", "type", "sentence"
RULES = [
    (PRESENCE, r"hostname|(client|server|host|machine|machines\[\d\])\.cpu|architecture|governor|kernel|clock\.source"),
    (PRESENCE, r"cpus|cpu_numa_nodes|memory_numa_node|counters\.\w+|body\.host"),
    (SENTENCE, r"message|hint|fix|reason|device_choice"),
    (TYPE, r"fabperf|version|started_at|command\[0\]|sysfs|tick_ns|run_id|challenge|proof|label"),
    (TYPE, r"(?<!settings\.)(?<!plan\.)(elapsed_s|elapsed_ns|start_s|bandwidth_gbps|messages_per_s|polls|empty_polls)"),
    (TYPE, r"min|max|mean|stddev|median|jain|bound|p\d+(_\d+)?|user_s|system_s|preemptions|off_cpu_s"),
]
# Lists whose length varies. What is recorded is the type of each key that any of their elements has.
VARYING_LISTS = r"intervals|histogram_ns|samples_ns|providers|buckets"
# Warnings and findings that do not depend on the host or on how busy it is.
STEADY_CODES = {"loopback", "software_device", "shared_host", "port", "gid", "low_mtu", "port_down"}


def ends_with(pattern, path):
    return re.search(rf"(^|\.|\s)({pattern})$", path)


def type_of(value):
    return {bool: "boolean", int: "number", float: "number", str: "string", type(None): "null"}[type(value)]


def wording(name, text):
    return f"{WORDING}{name}: {re.sub(r'[0-9]+([.][0-9]+)?', '#', text)}"


def json_facts(value, path, rules=(), exact=True):
    """`rules` come before RULES. Where `exact` is false, every value is reduced to its type."""
    rule = next((rule for rule, pattern in [*rules, *RULES] if ends_with(pattern, path)), None)
    if rule == PRESENCE:
        yield f"{path} is there"
    elif isinstance(value, dict):
        yield from [f"{path} is an object"] if not value else []
        for key, child in value.items():
            yield from json_facts(child, f"{path}.{key}", rules, exact and rule != TYPE)
    elif isinstance(value, list):
        yield from list_facts(value, path, rules, exact and rule != TYPE)
    elif rule == SENTENCE and value is not None:
        yield from (f"{path} is a {type_of(value)}", wording(path, value))
    elif value is not None and (rule == TYPE or not exact):
        yield f"{path} is a {type_of(value)}"
    else:
        yield f"{path} = {json.dumps(value)}"


def list_facts(items, path, rules, exact):
    if ends_with("warnings|findings", path):
        yield f"{path} is a list"
        for item in items:
            if item["code"] in STEADY_CODES:
                yield from json_facts(item, f"{path}[{item.get('side', item.get('part', ''))}:{item['code']}]", rules)
    elif not exact or ends_with(VARYING_LISTS, path):
        yield f"{path} is a list"
        for item in items:
            yield from json_facts(item, f"{path}[]", rules, exact=False)
    elif items and all(isinstance(item, int) for item in items):
        yield f"{path} = {json.dumps(items)}"
    else:
        yield f"{path} is a list of {len(items)}"
        for index, item in enumerate(items):
            yield from json_facts(item, f"{path}[{index}]", rules)


def parent_of(fact):
    found = re.match(r"((client |server )?[^ ]+\.)[^ .]+ (=|is) ", fact)
    return found and found[1]


def write(group, recorded):
    """Each fact is stored once, under the names of all the scenarios that have it."""
    sections = {}
    for fact in dict.fromkeys(fact for facts in recorded.values() for fact in facts):
        sections.setdefault(tuple(name for name, facts in recorded.items() if fact in facts), []).append(fact)
    lines = []
    for names, facts in sections.items():
        lines.append(f"== {' '.join(names)}")
        for parent, siblings in itertools.groupby(facts, parent_of):
            siblings = list(siblings)
            # The path of a JSON object is written once, above its keys.
            if parent and len(siblings) > 1:
                siblings = [f"@ {parent}", *("\t" + fact.removeprefix(parent) for fact in siblings)]
            lines += siblings
    (FOLDER / f"{group}.txt").write_text("".join(f"{line}\n" for line in lines))


def read(group, name):
    facts, applies, parent = [], False, ""
    for line in (FOLDER / f"{group}.txt").read_text().splitlines():
        if line.startswith("== "):
            applies = name in line.split()
        elif line.startswith("@ "):
            parent = line[2:]
        elif applies:
            facts.append(parent + line[1:] if line.startswith("\t") else line)
    assert facts, f"nothing is recorded for {group}/{name}"
    return facts
