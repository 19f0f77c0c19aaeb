"""The HTTP endpoints."""

import asyncio
import gzip
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from aiohttp import web

from r2monitor.apps.daemon.access import Access
from r2monitor.apps.daemon.bodies import (
    MAX_RECORDS,
    Bodies,
    RefusedError,
    check_lengths,
    check_records,
    json_response,
)
from r2monitor.apps.daemon.core import Core
from r2monitor.apps.daemon.renders import Renders
from r2monitor.apps.daemon.submissions import Reply, Submission
from r2monitor.apps.daemon.writer import Writer
from r2monitor.config.schema import Config
from r2monitor.decode import values
from r2monitor.decode.barrier import fault
from r2monitor.decode.decoder import Decoder
from r2monitor.decode.files import kind_of
from r2monitor.decode.formats.documents import as_lines
from r2monitor.decode.payload import HEAD_BYTES
from r2monitor.decode.presets.message import header_name
from r2monitor.store.replies import Replies
from r2monitor.views.daemon import DaemonView
from r2monitor.views.page import status, status_json
from r2monitor.views.prometheus import CONTENT_TYPE, exposition

MOMENTS = "moments"  # their source's name in metrics
_CSV_TYPES = ("text/csv", "application/csv", "text/tab-separated-values")
_FLUSH_SECONDS = 3
_INLINE_BYTES = 2**20  # larger bodies are split into lines off the event loop


class Server:
    def __init__(self, config: Config) -> None:
        self.writer: Writer | None = None  # set once the state is restored
        self._bodies = Bodies()
        self._refused: Counter[int] = Counter()
        self._renderer = ThreadPoolExecutor(1, "render")  # its own thread, so writers cannot starve scrapes
        self._renders = Renders()
        self.configure(config)
        self.app = web.Application()
        self.app.add_routes(
            [
                web.post("/v1/records", self._records),
                web.post("/v1/records/{source}", self._records),
                web.post("/v1/moments", self._moments),
                web.delete("/v1/models/{name:.+}", partial(self._change_model, Core.delete_model)),
                web.post("/v1/models/{name:.+}/reset", partial(self._change_model, Core.reset_model)),
                web.get("/metrics", self._metrics),
                web.get("/v1/status", self._status),
                web.get("/", self._page),
                web.get("/-/healthy", self._healthy),
                web.get("/-/ready", self._ready),
            ]
        )

    def configure(self, config: Config) -> None:
        self._access = Access(config)
        self._sources = {s.name: name for name, s in config.named_sources().items() if s.type == "http"}
        self._headers = {name: Decoder(config, s).headers for name, s in config.named_sources().items()}

    async def _records(self, request: web.Request) -> web.Response:
        return await self._write(request, self._sources.get(request.match_info.get("source")), False)

    async def _moments(self, request: web.Request) -> web.Response:
        return await self._write(request, MOMENTS if self._sources else None, True)

    async def _write(self, request: web.Request, source: str | None, moments: bool) -> web.Response:
        try:
            writer = self._authorised(request, None if moments else source)
            if source is None:
                paths = ", ".join(f"/v1/records/{name or ''}".rstrip("/") for name in self._sources)
                raise RefusedError(404, f"No http source listens here. Configured: {paths or 'none'}.")
            body = await self._bodies.read(request)
            key = request.headers.get("Idempotency-Key")
            submission = Submission(source, moments, False, body, Replies.key(source, key) if key else None)
            prepare = partial(_prepare, submission, request, None if moments else self._headers.get(source))
            prepare() if len(body) < _INLINE_BYTES else await asyncio.to_thread(prepare)
            return self._respond(await writer.submit(submission))
        except RefusedError as refusal:
            return self._refuse(refusal)
        finally:
            self._bodies.release(request)

    async def _change_model(
        self, change: Callable[[Core, str, int], Reply], request: web.Request
    ) -> web.Response:
        try:
            writer = self._authorised(request)
        except RefusedError as refusal:
            return self._refuse(refusal)
        return self._respond(
            await writer.call(lambda core, now: change(core, request.match_info["name"], now))
        )

    def _authorised(self, request: web.Request, source: str | None = None) -> Writer:
        if refusal := self._access.refusal(request.headers, source):
            raise RefusedError(*refusal)
        if not self.writer:
            raise RefusedError(503, "The daemon is starting or stopping.")
        return self.writer

    def _refuse(self, refusal: RefusedError) -> web.Response:
        self._refused[refusal.status] += 1
        return refusal.response()

    def _respond(self, reply: Reply) -> web.Response:
        if reply.status == 503:
            self._refused[reply.status] += 1
        return json_response(
            reply.status, reply.body, {"Idempotent-Replayed": "true"} if reply.repeated else None
        )

    async def _metrics(self, request: web.Request) -> web.Response:
        refused = dict(self._refused)
        return await self._render(
            request, lambda view: exposition(view, refused), {"Content-Type": CONTENT_TYPE}
        )

    async def _page(self, request: web.Request) -> web.Response:
        query = dict(request.query)
        return await self._render(request, lambda view: status.status_page(view, query), status.HEADERS)

    async def _status(self, request: web.Request) -> web.Response:
        render = partial(status_json.status_json, query=dict(request.query))
        return await self._render(request, render, status_json.HEADERS)

    async def _render(
        self, request: web.Request, render: Callable[[DaemonView], bytes], headers: dict[str, str]
    ) -> web.Response:
        if not (writer := self.writer):
            return await self._ready(request)
        compress = "gzip" in request.headers.get("Accept-Encoding", "")

        def body(view: DaemonView) -> bytes:
            plain = render(view)
            return gzip.compress(plain, 1) if compress else plain

        async def fresh_body() -> bytes:
            view = await self._fresh_view(writer)
            return await asyncio.get_running_loop().run_in_executor(self._renderer, body, view)

        content = await self._renders.body(
            (request.path_qs, compress), fresh_body, hung_up=lambda: request.transport is None
        )
        return web.Response(
            body=content, headers=headers | ({"Content-Encoding": "gzip"} if compress else {})
        )

    async def _fresh_view(self, writer: Writer) -> DaemonView:
        """One whose windows hold every pair that its counters do, unless the writer is stuck."""
        core, loop = writer.core, asyncio.get_running_loop()
        if view := await loop.run_in_executor(self._renderer, core.view_if_flushed, writer.clock.now()):
            return view

        def flush_and_view(core: Core, now: int) -> DaemonView | None:
            core.flush()
            return None if gave_up.is_set() else core.view(now)

        gave_up = threading.Event()
        asked = writer.call(flush_and_view)
        await asyncio.wait([asked], timeout=_FLUSH_SECONDS)
        gave_up.set()
        view = asked.result() if asked.done() else None
        return view or await loop.run_in_executor(self._renderer, core.view, writer.clock.now())

    async def _healthy(self, request: web.Request) -> web.Response:
        if hung := self.writer and self.writer.core.sources.hung():
            return web.Response(status=503, text=hung + "\n")
        return web.Response(text="Alive.\n")

    async def _ready(self, request: web.Request) -> web.Response:
        return web.Response(text="Ready.\n") if self.writer else web.Response(status=503, text="Not ready.\n")


def _prepare(one: Submission, request: web.Request, headers: set[str] | None) -> None:
    """Finds the body's format, and cuts JSON into lines."""
    try:
        if len(one.body) > MAX_RECORDS:
            check_records(one.body)
        one.headers = _chosen_headers(request, headers)
        one.csv = not one.headers and _is_csv(request, one.body)
        one.body = one.body if one.csv or one.headers else as_lines(one.body)
        check_lengths(one.body, one_record=bool(one.headers))
    except RefusedError:
        raise
    except Exception as error:
        one.fault = fault(error)


def _chosen_headers(request: web.Request, wanted: set[str] | None) -> dict[str, str] | None:
    if not wanted:
        return None
    named = ((header_name(name), value) for name, value in request.headers.items())
    return {name: values.text(value) or "" for name, value in named if name in wanted}


def _is_csv(request: web.Request, body: bytes) -> bool:
    """The content counts for more than its type, because curl labels every body as a form."""
    if body.startswith(b"{") or "json" in request.content_type:
        return False
    return request.content_type in _CSV_TYPES or (b"\n" in body and kind_of("", body[:HEAD_BYTES]) == "csv")
