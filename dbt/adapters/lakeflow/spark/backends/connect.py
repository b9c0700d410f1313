"""A Spark Connect server.

It calls the server's methods itself. pyspark's session would analyse each query twice, and may send a statement again.
"""

import os
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any

import grpc
import pyarrow
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status
from pyspark.errors import PySparkValueError
from pyspark.sql.connect import proto
from pyspark.sql.connect.client.core import DefaultChannelBuilder
from pyspark.sql.connect.types import proto_schema_to_pyspark_data_type
from pyspark.sql.conversion import ArrowTableToRowsConversion
from pyspark.sql.types import StructType

from dbt.adapters.lakeflow.errors import Cancelled, ConfigError, ConnectionLost, EngineError, LakeflowError, Unreachable
from dbt.adapters.lakeflow.spark.backends.rows import result_of
from dbt.adapters.lakeflow.spark.backends.tokens import Tokens
from dbt.adapters.lakeflow.spark.capabilities import Capabilities
from dbt.adapters.lakeflow.spark.errors import UNTOLD_CAUSE, spark_error
from dbt.adapters.lakeflow.spark.transport import CONNECT_MODE, SESSION_SETTINGS, Grammar, Result, user_name

# The server would take the next statement in a new session, without the settings that guard a write.
_SESSION_GONE = ("INVALID_HANDLE.SESSION_", "OPERATION_CANCELED")
# gRPC's own messages under the status UNKNOWN. Any other is the server's.
_CUT_OFF = ("Stream removed", "Received http2 header")
# gRPC's servers hang up on a client that pings more often than every five minutes.
_CHANNEL = [("grpc.keepalive_time_ms", 360_000), ("grpc.use_local_subchannel_pool", 1)]
_REFUSALS = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)
_THIS_MACHINE = ("localhost", "127.0.0.1")
_SECONDS_FOR_HOUSEKEEPING = 10
_python_models = threading.Lock()


class _ChannelBuilder(DefaultChannelBuilder):
    """Gives each call the current token, also in the session of a Python model."""

    def __init__(self, remote: str, tokens: Tokens | None) -> None:
        super().__init__(remote, _CHANNEL)
        self._tokens = tokens

    def metadata(self) -> list[tuple[str, str]]:
        bearer = [("authorization", f"Bearer {self._tokens.current()}")] if self._tokens else []
        return [*super().metadata(), *bearer]


class ConnectTransport:
    _checked: dict[str, Grammar] = {}  # noqa: RUF012

    def __init__(
        self,
        remote: str,
        settings: Mapping[str, str],
        timeout: int,
        provide_kafka: Callable[[], None] = lambda: None,
        on_close: Callable[[], None] = lambda: None,
        tokens: Tokens | None = None,
    ) -> None:
        try:
            builder = _ChannelBuilder(remote, tokens)
        except (PySparkValueError, ValueError):
            # Their messages repeat the URL, which may hold a token.
            raise ConfigError("`remote` is not a Spark Connect URL.", "Write: sc://host:15002/;key=value") from None
        if tokens and builder.token:
            raise ConfigError("`remote` has a token, and so has the profile beside it.", "Keep one.")
        if tokens and not (builder.secure or builder.host in _THIS_MACHINE):
            raise ConfigError("A token would cross the network unencrypted.", "Add ;use_ssl=true to `remote`.")
        if builder.host in _THIS_MACHINE:
            # Its token goes without TLS.
            builder.setChannelOption("grpc.enable_http_proxy", 0)
        self._provide_kafka, self._on_close = provide_kafka, on_close
        self._server, self._tokens = builder.endpoint, tokens
        self._builder, self._channel = builder, builder.toChannel()
        self._stub: Any = proto.SparkConnectServiceStub(self._channel)
        self._cancelled = False
        self._session: dict[str, Any] = {
            "session_id": str(uuid.uuid4()),
            "user_context": proto.UserContext(user_id=builder.userId or user_name()),
            "client_type": "dbt-lakeflow",
        }
        try:
            self._configure({**SESSION_SETTINGS, **settings}, timeout)
            if self._server not in self._checked:
                named = f"The Spark Connect server at {self._server}"
                self._checked[self._server] = Capabilities(self.execute).require_supported(named)
            self.grammar = self._checked[self._server]
        except LakeflowError:
            self.close()
            raise

    def execute(self, sql: str) -> Result:
        request = proto.ExecutePlanRequest(
            plan=proto.Plan(root=proto.Relation(sql=proto.SQL(query=sql))), **self._session
        )
        schema, batches = StructType(), []
        with self._translated_errors():
            for response in self._call(self._started, request):
                if response.HasField("schema"):
                    schema = proto_schema_to_pyspark_data_type(response.schema)  # type: ignore[assignment]
                if response.arrow_batch.row_count:
                    batches += pyarrow.ipc.open_stream(response.arrow_batch.data)
        rows = ArrowTableToRowsConversion.convert(pyarrow.Table.from_batches(batches), schema) if batches else []
        return result_of(schema, rows)

    def provide_kafka(self) -> None:
        self._provide_kafka()

    @contextmanager
    def python_session(self) -> Iterator[Any]:
        """Yield a pyspark session that shares this connection's session on the server."""
        from pyspark.sql.connect.session import SparkSession

        class Session(SparkSession):
            def __del__(self) -> None:
                """Do nothing. Before 4.2, a close from the garbage collector can deadlock on a shared thread pool."""

        self._builder.set(self._builder.PARAM_SESSION_ID, self._session["session_id"])
        session = Session(self._builder, self._session["user_context"].user_id)
        # pyspark finds its session through globals, so the models take turns at making their DataFrames.
        with _python_models:
            # It stays set, as removing it would break another thread's reading of the environment.
            os.environ[CONNECT_MODE] = "1"
            SparkSession._set_default_and_active_session(session)
            try:
                yield session
            finally:
                SparkSession._default_session = SparkSession._active_session.session = None
                session.client.close()

    def cancel(self) -> None:
        self._cancelled = True
        everything = proto.InterruptRequest.INTERRUPT_TYPE_ALL
        self._try(self._stub.Interrupt, proto.InterruptRequest(interrupt_type=everything, **self._session))

    def close(self) -> None:
        """Release the session, which makes the server end its statements, and close the channel."""
        self._session.pop("client_observed_server_side_session_id", None)
        self._try(self._stub.ReleaseSession, proto.ReleaseSessionRequest(**self._session))
        self._channel.close()
        self._on_close()

    def _configure(self, settings: Mapping[str, str], timeout: int) -> None:
        pairs = [proto.KeyValue(key=key, value=value) for key, value in settings.items()]
        operation = proto.ConfigRequest.Operation(set=proto.ConfigRequest.Set(pairs=pairs))
        try:
            request = proto.ConfigRequest(operation=operation, **self._session)
            answer = self._call(self._stub.Config, request, timeout=timeout)
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                raise Unreachable(
                    f"Cannot reach a Spark Connect server at {self._server} ({_reason(error)}).",
                    "Check that it is running, and the profile's `remote`.",
                ) from None
            if error.code() in _REFUSALS:
                raise self._login_error(error) from None
            raise EngineError(f"The server at {self._server} refused the session: {_reason(error)}") from None
        # With this, a server that has lost the session says so.
        self._session["client_observed_server_side_session_id"] = answer.server_side_session_id

    def _try(self, method: Any, request: object) -> Any:
        # A channel that is closed gives ValueError.
        with suppress(grpc.RpcError, ValueError, EngineError):
            return self._call(method, request, timeout=_SECONDS_FOR_HOUSEKEEPING)

    def _call(self, method: Any, request: object, **options: object) -> Any:
        """Call the server. A call whose token is refused has not run, so it is made once more with a fresh one."""
        token = self._tokens.current() if self._tokens else None
        try:
            return method(request, metadata=self._builder.metadata(), **options)
        except grpc.RpcError as error:
            if not (error.code() in _REFUSALS and self._tokens and token and self._tokens.renew(token)):
                raise
        return method(request, metadata=self._builder.metadata(), **options)

    def _started(self, request: object, metadata: object) -> Iterator[Any]:
        """Return a statement's responses, once the first has shown that it was let in."""
        responses = self._stub.ExecutePlan(request, metadata=metadata)
        return chain(list(islice(responses, 1)), responses)

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            raise self._failure(error) from None
        except KeyboardInterrupt:
            self.cancel()
            raise

    def _login_error(self, error: Any) -> EngineError:
        # The server's own words may repeat the token.
        return EngineError(
            f"The server at {self._server} refused the login ({error.code().name}).",
            "Check the token in `remote`, or the profile's `token` or `token_command`.",
        )

    def _failure(self, error: Any) -> LakeflowError:
        if self._cancelled:
            return Cancelled()
        if error.code() in _REFUSALS:
            return self._login_error(error)
        info, status = ErrorInfo(), rpc_status.from_call(error)
        is_sparks = status is not None and any(detail.Unpack(info) for detail in status.details)
        if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
            return spark_error(error.details())
        if error.code() == grpc.StatusCode.UNKNOWN and not (error.details() or "").startswith(_CUT_OFF):
            # Of the JVM's own errors the server sends only the message, and a stack overflow has none.
            return spark_error(error.details() or "java.lang.StackOverflowError")
        if not is_sparks or info.metadata.get("errorClass", "").startswith(_SESSION_GONE):
            return ConnectionLost(f"The connection to {self._server} was lost ({_reason(error)}).")
        # The status has only the start of the outermost message.
        request = proto.FetchErrorDetailsRequest(error_id=info.metadata.get("errorId"), **self._session)
        details = self._try(self._stub.FetchErrorDetails, request)
        if details is None:
            # Spark fails to list the causes if one of them has no message.
            return spark_error(f"{error.details()}\nCaused by: {UNTOLD_CAUSE}")
        causes, index = [], details.root_error_idx if details.HasField("root_error_idx") else None
        while index is not None:
            cause = details.errors[index]
            causes.append(f"{cause.error_type_hierarchy[0]}: {cause.message}")
            index = cause.cause_idx if cause.HasField("cause_idx") else None
        return spark_error("\nCaused by: ".join(causes) or error.details())


def _reason(error: Any) -> str:
    return str(error.details() or error.code().name).rpartition("; last error: ")[2].partition("\n")[0]
