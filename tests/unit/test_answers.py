"""When an answer that the models of a run share is no longer given."""

from itertools import count

import pytest

from dbt.adapters.lakeflow.spark.cache import Answers

ORDERS, ITEMS = ("DESCRIBE HISTORY `s`.`Orders`", ()), ("DESCRIBE HISTORY `s`.`items`", ())


@pytest.fixture
def ask():
    return count(1).__next__


def test_a_write_ends_only_the_answers_about_its_table(ask):
    answers = Answers()
    assert [answers.recall(question, ask) for question in (ORDERS, ITEMS, ORDERS)] == [1, 2, 1]
    answers.forget("oRDERS")
    assert [answers.recall(question, ask) for question in (ORDERS, ITEMS)] == [3, 2]


def test_an_answer_that_was_on_its_way_during_a_write_is_not_kept(ask):
    answers = Answers()
    assert answers.recall(ORDERS, lambda: answers.forget("orders") or "stale") == "stale"
    assert answers.recall(ORDERS, ask) == 1


def test_an_answer_that_proves_outdated_ends_the_others(ask):
    answers = Answers()
    assert [answers.recall(question, ask) for question in (ORDERS, ITEMS)] == [1, 2]
    assert (answers.recall(ORDERS, lambda: 1, anew=True), answers.recall(ITEMS, ask)) == (1, 2)
    assert (answers.recall(ORDERS, ask, anew=True), answers.recall(ITEMS, ask)) == (3, 4)


def test_all_answers_end_together(ask, monkeypatch):
    answers, given = Answers(), []
    for now, question in ((100, ORDERS), (129, ITEMS), (129, ORDERS), (131, ITEMS)):
        monkeypatch.setattr("time.monotonic", lambda now=now: now)
        given.append(answers.recall(question, ask))
    assert given == [1, 2, 1, 3]
