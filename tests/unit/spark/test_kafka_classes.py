"""The Kafka connector is unpacked beneath a running engine."""

import zipfile

from dbt.adapters.lakeflow.spark.local import warehouse

SERVICE = "META-INF/services/org.apache.spark.sql.sources.DataSourceRegister"


def test_no_data_source_is_announced_before_all_classes_are_there(tmp_path, monkeypatch):
    jars, config = tmp_path / "jars", warehouse.EngineConfig(tmp_path / "warehouse")
    jars.mkdir()
    for jar, names in {"a.jar": [SERVICE, "Provider.class"], "b.jar": ["Client.class"]}.items():
        with zipfile.ZipFile(jars / jar, "w") as archive:
            for name in names:
                archive.writestr(name, name)
    extract, announced = zipfile.ZipFile._extract_member, []

    def watching(*arguments):
        announced.append((config.kafka_classes / SERVICE).exists())
        return extract(*arguments)

    monkeypatch.setattr(zipfile.ZipFile, "_extract_member", watching)
    monkeypatch.setattr(warehouse, "kafka_jars", lambda *_: jars)
    config.provide_kafka(print)
    assert announced == [False, False]
    assert (config.kafka_classes / SERVICE).read_text() == SERVICE
