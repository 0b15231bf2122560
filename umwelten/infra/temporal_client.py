"""Connecting to Temporal: the cluster that TEMPORAL_ADDRESS names, else the embedded server."""

import asyncio
import functools
import time
from datetime import timedelta

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import CompositePayloadConverter, DataConverter
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import GrpcCompression, RPCError

from umwelten.infra.errors import ServiceError, one_line
from umwelten.infra.settings import settings
from umwelten.infra.temporal_server import EMBEDDED_TEMPORAL, SEARCH_ATTRIBUTES
from umwelten.infra.threads import in_thread

RPC_TIMEOUT = timedelta(seconds=3)
CONNECT_SECONDS = 10
# They write the same plain JSON as the default ones, and read it several times faster.
_CONVERTERS = tuple(PydanticPayloadConverter().converters.values())


class _Payloads(CompositePayloadConverter):
    """Each workflow makes one. With converters of its own it would build every type's validator again."""

    def __init__(self) -> None:
        super().__init__(*_CONVERTERS)


DATA_CONVERTER = DataConverter(payload_converter_class=_Payloads)


async def locate() -> str:
    """The address to dial. This starts the embedded server if that is the one, and it is down."""
    return settings().temporal_address or f"127.0.0.1:{(await in_thread(EMBEDDED_TEMPORAL.ensure))[0]}"


async def connect(address: str | None = None) -> Client:
    """A client whose namespace is there. A cluster is configured by the SDK's standard variables."""
    address = address or await locate()
    external = settings().temporal_address is not None
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                return await _dial(address, external)
        except (RuntimeError, ValueError, TimeoutError, RPCError) as error:
            # The embedded server opens its port a moment before it serves.
            if external or time.monotonic() > deadline:
                remedy = "check TEMPORAL_ADDRESS" if external else f"see {EMBEDDED_TEMPORAL.log_file}"
                cause = "connection refused" if "ConnectionRefused" in str(error) else one_line(error, 200)
                raise ServiceError(f"Temporal at {address} cannot be used ({cause or 'no answer'}); {remedy}") from None
            await asyncio.sleep(0.05)


async def _dial(address: str, external: bool) -> Client:
    if external:
        config = ClientConfig.load_client_connect_config()
        config["target_host"] = address
        client = await Client.connect(**config, data_converter=DATA_CONVERTER, runtime=_runtime())
    else:
        plain = GrpcCompression.NONE
        client = await Client.connect(
            address, data_converter=DATA_CONVERTER, runtime=_runtime(), grpc_compression=plain
        )
    request = DescribeNamespaceRequest(namespace=client.namespace)
    await client.workflow_service.describe_namespace(request, timeout=RPC_TIMEOUT)
    return client


@functools.cache
def _runtime() -> Runtime:
    """Left to itself, the SDK's core prints to the terminal each poll that fails during an outage."""
    return Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=None)


async def register_search_attributes(client: Client) -> bool:
    """Add our search attributes to the namespace. False where that is not allowed, as on Temporal Cloud."""
    operator = client.operator_service
    try:
        known = await operator.list_search_attributes(
            ListSearchAttributesRequest(namespace=client.namespace), timeout=RPC_TIMEOUT
        )
        missing = {
            name: IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
            for name in SEARCH_ATTRIBUTES.values()
            if name not in known.custom_attributes
        }
        if missing:
            request = AddSearchAttributesRequest(namespace=client.namespace, search_attributes=missing)
            await operator.add_search_attributes(request, timeout=RPC_TIMEOUT)
    except RPCError:
        return False
    return True
