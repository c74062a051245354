"""Notify the operator through Prefect events and a notification block."""

from pathlib import Path

from prefect.blocks.core import Block
from prefect.events import emit_event

from foldline.workspace.operation_settings import read_operation_settings


def send_notification(event_name: str, message: str) -> None:
    """Emit `message` as the event `foldline.<event_name>`, and send it through the block in `operations.notify`."""
    print(message)
    resource = {"prefect.resource.id": f"foldline.workspace.{Path.cwd().name}"}
    emit_event(f"foldline.{event_name}", resource, payload={"message": message})
    if block_name := read_operation_settings().notify:
        try:
            Block.load(block_name, _sync=True).notify(message, f"Foldline: {event_name}", _sync=True)  # type: ignore
        except Exception as error:
            # A failed notification must not interrupt the pause or the fault handling that it reports.
            print(f"The notification block '{block_name}' failed: {error}")
