"""`tsvq serve`."""

import ipaddress
import logging
import re
import socket
import warnings

import click

from tsvq_codec.catalog.catalog import Catalog
from tsvq_codec.cli.batches import PATH, catalog_option
from tsvq_codec.cli.console import progress_bar, say, threads_option
from tsvq_codec.errors import InputError, UsageError
from tsvq_codec.storage.locate import locate, shown

_MOST_CONNECTIONS = 512
_MOST_TOKEN_BYTES = 4096
_TOKEN = rb"[!-~]{16,}"
_ORIGIN = r"https?://[^/*\s]+"


@click.command("serve")
@click.argument("archives", nargs=-1, type=PATH)
@catalog_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8080,
    show_default=True,
    help="0 takes any free one.",
)
@click.option("--token-file", metavar="FILE", help="Require the bearer token that this file holds.")
@click.option(
    "--allow-origin",
    "origins",
    multiple=True,
    metavar="ORIGIN",
    help="Let web pages from here read, as in http://localhost:3000.",
)
@click.option(
    "--allow-host",
    "names",
    multiple=True,
    metavar="NAME",
    help="A name by which clients or a proxy reach this server.",
)
@threads_option
def command(
    archives: tuple[str, ...],
    catalog: str | None,
    host: str,
    port: int,
    token_file: str | None,
    origins: tuple[str, ...],
    names: tuple[str, ...],
    threads: int,
) -> None:
    """Let viewers and PACS read archives, by DICOMweb.

    It answers under /dicom-web, and changes no archive. A folder among ARCHIVES stands for the
    .tsvq files below it. Any address but loopback needs --token-file.
    """
    if not (archives or catalog):
        raise UsageError("give archives or --catalog")
    token = None if token_file is None else _read_token(token_file)
    if token is None and not _is_loopback(host):
        raise UsageError(
            f"other machines can reach {host or 'that host'}, so it needs --token-file"
        )
    origins = tuple(origin.lower().removesuffix("/") for origin in origins)
    if not all(re.fullmatch(_ORIGIN, origin) for origin in origins):
        raise UsageError("an origin is a scheme and a host, as in http://localhost:3000")
    try:
        import uvicorn

        from tsvq_codec.serve.app import make_app
        from tsvq_codec.serve.holdings import Holdings
        from tsvq_codec.serve.media import ROOT
    except ModuleNotFoundError as error:
        raise InputError(f"{error.name} is missing: install tsvq with its serve extra") from None
    # The libraries' own messages may quote a header or a request.
    warnings.simplefilter("ignore")
    logging.disable()
    places = [locate(name) for name in archives]
    with Catalog(catalog or None, create=bool(places)) as known:
        holdings = Holdings(known, places, threads)
        if places:
            with progress_bar("reading") as progress:
                found = holdings.refresh(progress)
            for failure in found.failures:
                say(f"tsvq: error: {failure.input}: {failure.error}")
            if found.failures and not (found.entered or found.unchanged):
                raise click.exceptions.Exit(1)
        hosts = [name.lower() for name in (host, socket.gethostname(), *names)]
        app = make_app(holdings, hosts=hosts, origins=origins, token=token, log=say)
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=1,
            proxy_headers=bool(names),  # Without a proxy, a client must not say where it is from.
            forwarded_allow_ips="127.0.0.1,::1",
        )
        family, address = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        with socket.create_server((host, port), family=family) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            say(f"serving http://{address}:{listener.getsockname()[1]}{ROOT}")
            uvicorn.Server(config).run([listener])


def _read_token(name: str) -> bytes:
    token = locate(name).read_bytes(_MOST_TOKEN_BYTES + 1).removeprefix(b"\xef\xbb\xbf").strip()
    if len(token) > _MOST_TOKEN_BYTES or not re.fullmatch(_TOKEN, token):
        raise UsageError(f"{shown(name)} must hold one token of 16 or more ASCII characters")
    return token


def _is_loopback(host: str) -> bool:
    """No name is looked up, since it may stand for another address tomorrow."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
