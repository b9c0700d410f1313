"""Each format's payload has what its service documents, and keeps within its limits."""

import json
from datetime import datetime

import pytest

from dbt.adapters.lakeflow.config.profile.hooks import read_hooks
from dbt.adapters.lakeflow.errors import ConfigError, StateError
from dbt.adapters.lakeflow.event_log.flows import flow_failure
from dbt.adapters.lakeflow.event_log.payloads import payload
from dbt.adapters.lakeflow.sql.names import TableName

URL = "https://chat.invalid/hook"
TEXT = "<!channel> [bank](https://evil.invalid) & *more* "


def sent(**hook):
    event = flow_failure(TableName.of("shop", "t" * 300), StateError(TEXT * 1000), {}).as_dict("shop", "run", 0)
    (read,) = read_hooks([{"webhook": URL, **hook}])
    return read, json.loads(json.dumps(payload(read, event)))


def test_slack():
    hook, body = sent(format="slack")
    (section,) = body["blocks"]
    assert body.keys() == {"text", "blocks"} and hook.when == {"failure", "quality", "lag"}
    assert "&lt;!channel&gt;" in body["text"] and "<" not in body["text"] and " &amp; " in body["text"]
    assert (section["type"], section["text"]["type"]) == ("section", "plain_text")
    assert TEXT in section["text"]["text"] and len(section["text"]["text"]) <= 3000


def test_teams():
    _, body = sent(format="teams")
    (attachment,) = body["attachments"]
    assert (body["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    card = attachment["content"]
    assert (card["type"], card["version"]) == ("AdaptiveCard", "1.2") and len(json.dumps(body)) < 28_000
    runs = [run for block in card["body"] for run in block["inlines"]]
    assert {run["type"] for run in runs} == {"TextRun"} and TEXT in runs[1]["text"]


def test_pagerduty():
    hook, body = sent(format="pagerduty", routing_key="secret")
    details = body["payload"]
    assert (body["routing_key"], body["event_action"], details["severity"]) == ("secret", "trigger", "error")
    assert len(body["dedup_key"]) == 255 and len(details["summary"]) == 1024 and details["source"]
    assert datetime.fromisoformat(details["timestamp"]).tzinfo
    assert hook.when == {"failure", "lag"} and "secret" not in repr(hook)


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        ({"webhook": URL, "format": "slak"}, "Did you mean 'slack'"),
        ({"webhook": URL, "format": "pagerduty"}, "go together"),
        ({"webhook": URL, "routing_key": "secret"}, "go together"),
        ({"python": "a:b", "format": "slack"}, "is for a webhook"),
    ],
)
def test_mistakes(hook, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        read_hooks([hook])
    assert "secret" not in str(raised.value)
