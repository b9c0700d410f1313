"""The sample project against its raw files: on the shared engine, and on a cluster behind a stock Thrift server."""

import csv
import json
import os
import shutil
import subprocess
from collections import Counter, defaultdict
from contextlib import closing
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from itertools import groupby

import pytest
import yaml

from sample_project.land import land
from scripts.thrift_server import free_port, thrift_server
from tests.support.cdc_model import history_rows
from tests.support.paths import ROOT
from tests.support.processes import finished, start_dbt
from tests.support.project import Project, in_order
from tests.support.servers.cluster import cluster
from tests.support.servers.gateway import Gateway, make_certificate, token_command

SAMPLE = ROOT / "sample_project"
MODELS = (
    *("weather_raw", "airports_raw", "airport_changes_raw", "weather", "airports"),
    *("monthly_weather", "weekly_rain", "airports_by_state"),
)


def sample_in(folder, output, schema="sample"):
    project = Project(folder / "sample", f"{schema}_{os.getpid()}", output)
    shutil.copytree(SAMPLE / "models", project.folder / "models")
    settings = yaml.safe_load((SAMPLE / "dbt_project.yml").read_text())
    project.write("dbt_project.yml", yaml.safe_dump({**settings, "profile": "shop"}))
    return project


@pytest.mark.essential
def test_the_sample_project_equals_its_raw_files(request, outputs, tmp_path):
    check(sample_in(tmp_path, outputs[request.config.getoption("method") or "connect"]))


def test_it_runs_over_https_while_its_tokens_expire(outputs, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate := make_certificate(tmp_path)))
    with closing(Gateway(outputs["http"]["port"], certificate, requests_per_token=300)) as gateway:
        secure = {"host": "localhost", "port": gateway.server_port, "use_ssl": True}
        sample = sample_in(tmp_path, {**outputs["http"], **secure, "token_command": token_command(tmp_path)}, "https")
        land(1, sample.folder)
        sample.run()
        assert len(gateway.uses) > 2
        assert_equals_files(sample)
        sample.close()
    assert "granted" not in (sample.folder / "logs/dbt.log").read_text()


@pytest.mark.long
def test_a_warehouse_of_the_oldest_spark_goes_on(tmp_path):
    subprocess.run(["make", "build/spark-4.0"], cwd=ROOT, check=True)
    sample, oldest = sample_in(tmp_path, {}), {**os.environ, "PYTHONPATH": str(ROOT / "build/spark-4.0")}
    assert "Spark: 4.0." in finished(start_dbt(sample.folder, "debug", env=oldest))
    for number in (1, 2):
        land(number, sample.folder)
        finished(start_dbt(sample.folder, "run", env=oldest))
    land(3, sample.folder)
    output = finished(start_dbt(sample.folder, "run"))
    assert "OK full" not in output and "OK incremental: +12 rows" in output
    with thrift_server(sample.folder / ".lakeflow", port := free_port()):
        sample.output |= {"method": "thrift", "host": "127.0.0.1", "port": port}
        assert_equals_files(sample)
        sample.close()


@pytest.mark.long
def test_it_runs_on_a_cluster(outputs, tmp_path):
    port = free_port()
    project = sample_in(tmp_path, {**outputs["thrift"], "port": port})
    # Generated code stays on here, as it is for users.
    with cluster(tmp_path) as running, thrift_server(tmp_path / "server", port, running.settings):
        check(project)
        project.close()
    assert not (tmp_path / "server/metastore").exists()
    for worker in "ab":
        assert any("Finished task" in log.read_text() for log in (tmp_path / worker).rglob("stderr"))


def read_csv(folder):
    return [row for path in sorted(folder.iterdir()) for row in csv.DictReader(path.read_text().splitlines())]


def expected_tables(landing):
    days = []
    for row in read_csv(landing / "weather"):
        if row["date"][0].isdigit():
            rain = None if row["precipitation"].isalpha() else Decimal(row["precipitation"])
            day = datetime.strptime(row["date"], "%Y/%m/%d").date()
            days.append((day, rain, Decimal(row["temp_max"]), Decimal(row["temp_min"]), row["weather"]))
    good = [day for day in days if day[1] is not None and day[1] >= 0 and day[2] >= day[3]]
    months, weeks = defaultdict(list), defaultdict(list)
    for day in good:
        months[day[0].replace(day=1)].append(day)
        weeks[day[0] - timedelta(day[0].weekday())].append(day[1])
    watermark = max(day[0] for day in good) - timedelta(2)

    listed = [(row["iata"], row["name"], row["city"], row["state"]) for row in read_csv(landing / "airports")]
    events = [(row[:1], 0, "U", row[1:]) for row in listed]
    for path in landing.glob("airport_changes/*"):
        for change in map(json.loads, path.read_text().splitlines()):
            values = (change["name"], change["city"], change["state"])
            op = "D" if change["operation"] == "delete" else "U"
            events.append(((change["iata"],), change["change_number"], op, values))
    airports = history_rows(events)
    return {
        "weather": good,
        "weather__quarantine": [day for day in days if day not in good],
        "monthly_weather": [
            (
                month,
                len(rows),
                sum(row[1] for row in rows),
                sum(row[1] >= 20 for row in rows),
                (sum(row[2] for row in rows) / len(rows)).quantize(Decimal("0.1"), ROUND_HALF_UP),
            )
            for month, rows in months.items()
        ],
        "weekly_rain": [(week, len(mm), sum(mm)) for week, mm in weeks.items() if week + timedelta(7) <= watermark],
        "airports_raw": listed,
        "airports": airports,
        "airports_by_state": Counter(row[3] for row in airports if row[-1] is None).items(),
    }


def check(sample):
    land(1, sample.folder)
    sample.run()
    land(2, sample.folder)
    second = sample.dbt("build")
    assert {name: second.refresh(name) for name in MODELS} == {
        **dict.fromkeys(MODELS, "incremental"),
        "airports_raw": "no_op",
    }
    assert second["weather"].message == "OK incremental: +365 rows, 1 dropped, 3 quarantined"
    assert second.response("airport_changes_raw")["rows_duplicate"] == 1
    assert second.statuses()["a_late_change_takes_its_place"] == "pass"
    assert (second["has_a_day"].failures, second["rain_is_measured"].failures) == (1, 2)

    assert land(3, sample.folder) == ["weather/2015.csv"]
    third = sample.run()
    assert third["weather_raw"].message == "OK incremental: +365 rows from 1 file"
    assert third["monthly_weather"].message == "OK incremental: +12 rows"

    versions = [sample.version(name) for name in MODELS]
    idle = sample.run()
    assert {idle.refresh(name) for name in MODELS} == {"no_op"}
    assert [sample.version(name) for name in MODELS] == versions

    assert_equals_files(sample)
    assert len(sample.rows("weather_raw")) == 1461 + 4
    if sample.output.get("method") != "thrift":
        spells = [[*days] for is_dry, days in groupby(sample.rows("weather"), lambda day: day[1] == 0) if is_dry]
        assert sample.rows("dry_spells") == [(days[0][0], len(days)) for days in spells if len(days) >= 14] != []
        assert idle.refresh("dry_spells") == "no_op"


def assert_equals_files(sample):
    for name, rows in expected_tables(sample.folder / "landing").items():
        columns = "day, rain_mm, high_c, low_c, sky" if name.startswith("weather") else "*"
        assert sample.rows(name, columns) == in_order(rows), name
