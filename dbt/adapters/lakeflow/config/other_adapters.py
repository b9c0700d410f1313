"""Configs of other adapters that look like misspellings of ours. A package may set them for every warehouse."""

KEYS_OF_OTHER_ADAPTERS = (
    # Athena, Trino, DuckDB and Dremio
    *("partitioned_by", "partitions", "partitions_limit", "table_properties", "properties", "location", "format"),
    *("external_location", "bucketed_by", "update_condition", "delete_condition", "insert_condition"),
    # BigQuery, Snowflake and Redshift
    *("require_partition_filter", "partition_expiration_days", "copy_partitions", "automatic_clustering"),
    *("refresh_mode", "base_location_root", "base_location_subpath", "copy_grants", "auto_refresh", "query_tag"),
    *("row_access_policy", "table_tag", "target_lag", "immutable_where"),
    # ClickHouse, StarRocks, Doris, Oracle, Teradata and Vertica
    *("partition_type", "partition_by_init", "partition_config", "partition_by_string", "partition_key", "key"),
    *("sharding_key", "distributed_by", "refresh_method", "table_option", "query_settings", "cluster_keys"),
)
