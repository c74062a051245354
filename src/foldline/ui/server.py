"""Serve the page over HTTP, with its static files and one route under /api for each handler method."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from pydantic import validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from foldline.api.context import AnyPath, find_descriptor_bundle
from foldline.core.errors import FoldlineError, InputError
from foldline.core.io.files import find_files
from foldline.core.io.loopback_server import LOOPBACK_HOST, open_server_socket, serve_application
from foldline.descriptors.predictor import DescriptorModel
from foldline.ui.label_handlers import LabelHandlers
from foldline.ui.photo_cache import PhotoCache
from foldline.ui.photo_handlers import PhotoHandlers
from foldline.ui.plan_handlers import PlanHandlers
from foldline.ui.simulation_handlers import SimulationHandlers
from foldline.ui.workspace_handlers import GraspHandlers, TrialHandlers
from foldline.workspace.context import find_workspace

# static/api.js has the same limit.
MAX_UPLOAD_BYTES = 100_000_000
_STATIC_DIRECTORY = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_logger = logging.getLogger(__name__)


def serve_page(port: int, models: AnyPath | None) -> None:
    """Serve the current workspace on the loopback `port` until interrupted.

    `models` is a directory of bundles that overrides the workspace's champions.
    """
    server_socket = open_server_socket(port)
    workspace = find_workspace(Path.cwd()) or Path.cwd()
    app = make_app(workspace, models)
    print(f"Open http://{LOOPBACK_HOST}:{server_socket.getsockname()[1]}/", flush=True)
    serve_application(app, server_socket)


def make_app(workspace: Path, models: AnyPath | None) -> Starlette:
    """Return the Starlette application that serves the page, and reads and writes the files of `workspace`.

    `models` is a directory of bundles that overrides the default models.
    """
    cache = PhotoCache(DescriptorModel.load(find_descriptor_bundle(models)))
    photos = PhotoHandlers(cache)
    labels = LabelHandlers(workspace, cache)
    plans = PlanHandlers(workspace)
    simulations = SimulationHandlers(models)
    grasps = GraspHandlers(workspace)
    trials = TrialHandlers(workspace)
    get_handlers: list[Callable[..., Any]] = [
        photos.get_photo, photos.get_photo_preview,
        labels.list_labelled_photos, labels.get_labelled_photo, labels.get_labels,
        plans.list_plans, plans.get_plan,
        simulations.get_simulation,
        grasps.list_batches, grasps.list_grasps, grasps.get_grasp_image,
        trials.list_trials, trials.get_trial, trials.get_trial_file,
    ]  # fmt: skip
    post_handlers: list[Callable[..., Any]] = [
        photos.upload_photo, photos.resolve_target, photos.locate_steps,
        labels.change_labels,
        plans.import_plan, plans.save_plan, plans.delete_plan,
        simulations.start_simulation, simulations.cancel_simulation,
        grasps.label_grasp,
        trials.label_trial,
    ]  # fmt: skip

    @asynccontextmanager
    async def cancel_on_shutdown(_: Starlette) -> AsyncIterator[None]:
        yield
        await run_in_threadpool(simulations.cancel_simulation)

    routes = [_make_static_route("/", _STATIC_DIRECTORY / "index.html")]
    for pattern in ("*.js", "*.css"):
        routes += [_make_static_route(f"/static/{path.name}", path) for path in find_files(_STATIC_DIRECTORY, pattern)]
    routes += [_make_api_route(handler, "GET") for handler in get_handlers]
    routes += [_make_api_route(handler, "POST") for handler in post_handlers]
    return Starlette(routes=routes, lifespan=cancel_on_shutdown)


def _make_static_route(url_path: str, path: Path) -> Route:
    return Route(url_path, lambda _: FileResponse(path, headers=_HEADERS, media_type=_MEDIA_TYPES[path.suffix]))


def _make_api_route(handler: Callable[..., Any], method: str) -> Route:
    validated_handler = validate_call(handler)

    async def handle_request(request: Request) -> Response:
        try:
            arguments = await _read_arguments(request)
            return _make_response(await run_in_threadpool(validated_handler, **arguments))
        except Exception as error:
            return _make_error_response(error)

    return Route(f"/api/{handler.__name__}", handle_request, methods=[method])


async def _read_arguments(request: Request) -> dict[str, Any]:
    """Return the handler's keyword arguments from the query string or the JSON body of `request`.

    A POST with a query string is a file upload, whose body becomes the argument `content`.
    """
    if request.method != "POST":
        return dict(request.query_params)
    if int(request.headers.get("content-length", MAX_UPLOAD_BYTES + 1)) > MAX_UPLOAD_BYTES:
        raise InputError(f"That file is larger than {MAX_UPLOAD_BYTES // 10**6} MB. Choose a smaller one.")
    if request.query_params:
        return {**request.query_params, "content": await request.body()}
    return dict(await request.json())


def _make_response(result: Any) -> Response:
    if isinstance(result, bytes):
        return Response(result, headers=_HEADERS, media_type="image/jpeg")
    if isinstance(result, Path):
        return FileResponse(result, headers=_HEADERS)
    return JSONResponse(result, headers=_HEADERS)


def _make_error_response(error: Exception) -> Response:
    """Return the JSON response for `error`, with status 400 and its own message if it is a FoldlineError.

    Any other error is logged, and its response has status 500 and a generic message.
    """
    if isinstance(error, FoldlineError):
        return JSONResponse({"message": str(error), "type": type(error).__name__}, 400)
    _logger.error("A request from the page failed.", exc_info=error)
    if isinstance(error, OSError) and error.strerror:
        message = f"Cannot access the workspace: {error.strerror.lower()}. Check its files, permissions and free space."
    else:
        message = "The server could not do that. The terminal that runs 'foldline ui' has the details."
    return JSONResponse({"message": message, "type": "ServerError"}, 500)
