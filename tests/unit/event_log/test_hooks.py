"""Event hooks, without Spark."""

import time

import pytest
import yaml

from dbt.adapters.lakeflow.config.profile.hooks import read_hooks
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.event_log.event import Event
from dbt.adapters.lakeflow.event_log.hooks import Hooks
from scripts.thrift_server import free_port
from tests.support.project import Project
from tests.support.servers.webhooks import SECRET, receiver

URL = f"https://chat.invalid/{SECRET}"
FUNCTIONS = f"""
import sys, time
def hangs(event): time.sleep(600)
def exits(event): sys.exit(3)
def quotes_its_url(event): raise ValueError("no answer from {URL} today")
"""


def deliver(hooks, folder, count=1, message="m"):
    running, event = Hooks(read_hooks(hooks), str(folder)), Event("flow_progress", message, {})
    for number in range(count):
        running.offer(event.as_dict("shop", "run", number), event.occasions)
    return running.finish()


def test_hooks_that_hang_or_fail_share_one_timeout_however_many_events_wait(tmp_path):
    (tmp_path / "faulty_hooks.py").write_text(FUNCTIONS)
    with receiver("hang") as hanging, receiver(503) as busy, receiver(302) as moved:
        urls = (hanging.url, busy.url, moved.url, f"http://127.0.0.1:{free_port()}/{SECRET}")
        functions = ("hangs", "exits", "quotes_its_url", "absent")
        hooks = [*({"webhook": url} for url in urls), *({"python": f"faulty_hooks:{name}"} for name in functions)]
        started = time.monotonic()
        ends = deliver([{**hook, "timeout": 2} for hook in hooks], tmp_path, count=50)
        # One timeout, with room for a busy machine. One for each hook would be 14 s, and one for each event 100 s.
        assert time.monotonic() - started < 4
    causes = (
        *("not done within its timeout of 2 s", "answered 503", "answered 302", "ended in ConnectionError"),
        *("not done within", "SystemExit: 3, at line 4", "no answer from ... today", "cannot be loaded"),
    )
    for end, cause in zip(ends, causes, strict=True):
        assert "missed 50 of 50 events" in end.message and cause in end.message and SECRET not in repr(end)


def test_a_chat_line_is_one_line_and_mentions_no_one(tmp_path):
    with receiver(429, 204) as chat:
        (end,) = deliver([{"webhook": chat.url}], tmp_path, message="n < 3 for <!channel>\nA second line.")
    assert [body["text"] for body in chat.bodies] == ["shop: n < 3 for < !channel>"] * 2
    assert end.details["status"] == "ENABLED"


def test_a_run_that_cannot_reach_spark_still_raises_the_alarm(tmp_path):
    with receiver(200) as chat:
        hooks = [{"webhook": chat.url, "when": "failure"}]
        project = Project(
            tmp_path, "s", {"method": "thrift", "host": "127.0.0.1", "port": free_port(), "event_hooks": hooks}
        )
        project.models(orders="select 1 as id")
        project.run(ok=False)
    (body,) = chat.bodies
    assert body["text"].startswith("shop: The update is FAILED.") and "127.0.0.1" in body["text"]


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"webhook": URL}, "must be a list"),
        ([URL], "must be a mapping"),
        ([{URL: None}], "unknown key"),
        ([{"webhok": URL}], "Did you mean `webhook`"),
        ([{"webhook": URL.removeprefix("https://")}], "must be a URL"),
        ([{"webhook": URL, "python": "a:b"}], "either"),
        ([{"python": URL}], "a module and a function"),
        ([{"webhook": URL, "when": ["failures"]}], "Did you mean 'failure'"),
        ([{"webhook": URL, "timeout": 0}], "above zero"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_hook_is_refused_without_showing_its_url(tmp_path, hooks, message):
    with pytest.raises(ConfigError, match=message):
        read_hooks(hooks)
    project = Project(tmp_path, "s", yaml.safe_load(yaml.safe_dump({"event_hooks": hooks})))
    output = project.dbt("parse", ok=False).output
    assert "hook" in output and SECRET not in output + (tmp_path / "logs/dbt.log").read_text()


def test_a_webhook_gets_the_wait_that_it_asks_for(tmp_path):
    with receiver(429, 200) as patient, receiver(429) as impatient:
        started = time.monotonic()
        ends = deliver([{"webhook": impatient.url, "timeout": 2}, {"webhook": patient.url}], tmp_path)
    assert time.monotonic() - started >= 3
    assert "answered 429, and asked for a wait of 3 s" in ends[0].message
    assert (len(impatient.bodies), ends[1].details["delivered"]) == (1, 1)


@pytest.mark.parametrize(
    "entries",
    [{"password": 987654321}, {"server_side_parameters": ["key=987654321"]}, {"kafka_options": {"a": 987654321}}],
)
def test_a_profile_entry_of_the_wrong_type_is_named_and_not_shown(tmp_path, entries):
    project = Project(tmp_path, "shop", entries)
    output = project.dbt("parse", ok=False).output
    assert f"`{next(iter(entries))}`" in output
    assert "987654321" not in output + (tmp_path / "logs/dbt.log").read_text()
