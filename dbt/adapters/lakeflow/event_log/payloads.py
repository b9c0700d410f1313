"""The body of a webhook's request in each format. A model's text stays text in each."""

import html
import re
from collections.abc import Mapping
from typing import Any

from dbt.adapters.lakeflow.config.profile.hooks import LAG_EVENT, Hook

_Json = dict[str, Any]
# Slack takes 3,000 characters in a section, and Teams 28 KB in all.
_LONGEST_MESSAGE = 2_900
# PagerDuty's limits.
_LONGEST_SUMMARY, _LONGEST_KEY = 1_024, 255
_SEVERITIES = {"ERROR": "error", "WARN": "warning"}
_COLOURS = {"ERROR": "attention", "WARN": "warning"}


def payload(hook: Hook, event: Mapping[str, Any]) -> _Json:
    origin, message = event["origin"], event["message"].strip()
    subject = ": ".join(filter(None, (origin["pipeline_name"], origin["dataset_name"])))
    line = f"{subject}: {message.partition(chr(10))[0]}"
    if hook.format == "slack":
        return _slack(line, f"{subject}\n{message}"[:_LONGEST_MESSAGE])
    if hook.format == "teams":
        return _teams(subject, message[:_LONGEST_MESSAGE], event["level"])
    if hook.format == "pagerduty":
        return {"routing_key": hook.routing_key, **_pagerduty(event, line)}
    # Chat tools that take Slack's format show `text`, and take <!channel> and <@someone> for commands.
    return {**event, "text": re.sub(r"<(?=[!@#]|\w+:)", "< ", line)}


def _slack(line: str, text: str) -> _Json:
    """An incoming webhook's message. Its `text` is what a notification shows."""
    section = {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
    return {"text": html.escape(line[:_LONGEST_MESSAGE], quote=False), "blocks": [section]}


def _teams(subject: str, message: str, level: str) -> _Json:
    """An Adaptive Card. A TextRun, unlike a TextBlock, is not read as Markdown."""
    heading = {"type": "TextRun", "text": subject, "weight": "bolder", "color": _COLOURS.get(level, "default")}
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [
            {"type": "RichTextBlock", "inlines": [run]} for run in (heading, {"type": "TextRun", "text": message})
        ],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def _pagerduty(event: Mapping[str, Any], line: str) -> _Json:
    """An event of the Events API v2. Those of one kind and one model are one incident."""
    origin, kind = event["origin"], event["event_type"]
    cause = kind if kind == LAG_EVENT else f"{kind} {event['level']}"
    key = f"{cause} {origin['table_name'] or ''} {origin['pipeline_name']}"
    if kind == LAG_EVENT and event["level"] == "INFO":
        return {"event_action": "resolve", "dedup_key": key[:_LONGEST_KEY]}
    details = {
        "summary": line[:_LONGEST_SUMMARY],
        "source": origin["table_name"] or origin["pipeline_name"],
        "severity": _SEVERITIES.get(event["level"], "info"),
        "timestamp": event["timestamp"],
        "group": origin["pipeline_name"],
        "class": kind,
        "custom_details": {"message": event["message"][:_LONGEST_MESSAGE], "update_id": origin["update_id"]},
    }
    return {"event_action": "trigger", "dedup_key": key[:_LONGEST_KEY], "payload": details}
