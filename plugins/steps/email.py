"""`email`"""

import asyncio
import mimetypes
import re
import socket
from collections.abc import Iterator
from contextlib import closing, suppress
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import formatdate, quote
from typing import Self

from pydantic import Field, model_validator

from ...plugin import (
    CallContext,
    CallOptions,
    CallStep,
    Error,
    Html,
    Json,
    Settings,
    StepContext,
    Text,
    Value,
    read_address,
)

_MOST_BYTES = 25 * 2**20
_MOST_RECIPIENTS = _MOST_ATTACHMENTS = 100
_MOST_SUBJECT, _MOST_NAME = 2000, 200
_NEXT_ADDRESS_S = 3
_RECIPIENTS = ("to", "cc", "bcc")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_TYPE = re.compile(
    r"(?!multipart/)([\w.+-]{1,100})/([\w.+-]{1,100})(?: *; *charset=\"?([\w.-]{1,40})\"?)?", re.A | re.I
)
_ADDRESSES = "It takes one address or a list, each as `ann@example.com` or `Ann <ann@example.com>`."


class Email(CallStep):
    """Sends an email through the server of the `smtp` settings. Its output is `{message_id, refused}`."""

    class Options(CallOptions):
        to: Value | None = Field(None, description=f"Says whom it is for. {_ADDRESSES}")
        cc: Value | None = Field(None, description=f"Says who gets a copy. {_ADDRESSES}")
        bcc: Value | None = Field(None, description=f"Says who gets a copy that the others do not see. {_ADDRESSES}")
        reply_to: Value | None = Field(None, description=f"Says where answers go. {_ADDRESSES}")
        subject: Text = Field(description="Is the subject. A line break in it becomes a space.")
        text: Text | None = Field(None, description="Is the message as plain text.")
        html: Html | None = Field(
            None, description="Is the message as HTML. Each expression is escaped, unless its last filter is `safe`."
        )
        attach: Value | None = Field(
            None,
            description="Is one attachment or a list, each `{name, type, data}`. "
            "`data` is text, `{base64}` or `{folder, path}`.",
        )

        @model_validator(mode="after")
        def _fit_together(self) -> Self:
            if not (self.to or self.cc or self.bcc):
                raise ValueError("'to' is missing")
            for key in (*_RECIPIENTS, "reply_to"):
                for written in _many(getattr(self, key) and getattr(self, key).source):
                    if not (isinstance(written, str) and "{{" in written):
                        _mailbox(key, written)
            for written in _many(self.attach and self.attach.source):
                if not isinstance(written, str) or "{{" not in written:
                    _check_attachment(written)
            return self

    options: Options

    def check(self, settings: Settings) -> Iterator[str]:
        if not settings.smtp:
            yield "the settings have no 'smtp', so no email can be sent; add it to fuseway.yaml"
        for attachment in _many(self.options.attach and self.options.attach.source):
            match attachment:
                case {"data": {"folder": str(folder)}} if "{{" not in folder:
                    yield from settings.lacks("folders", folder)

    def request(self, step: StepContext) -> Json:
        """Refuses here what cannot be sent, so that a flow test sees it too."""
        request = super().request(step)
        if not 0 < len(_recipients(request)) <= _MOST_RECIPIENTS:
            raise ValueError(f"an email needs 1 to {_MOST_RECIPIENTS} recipients, not {len(_recipients(request))}")
        _mailboxes(request, "reply_to")
        if len(request["subject"]) > _MOST_SUBJECT:
            raise ValueError(f"the subject is longer than {_MOST_SUBJECT:,} characters")
        if len(attachments := _many(request.get("attach"))) > _MOST_ATTACHMENTS:
            raise ValueError(f"an email may have at most {_MOST_ATTACHMENTS} attachments")
        for attachment in attachments:
            _check_attachment(attachment)
            _name_and_type(attachment)
        return request

    @staticmethod
    async def execute(request: Json, call: CallContext) -> Json:
        import aiosmtplib

        from ...actors.base import smtp

        if not (settings := call.settings.smtp):
            raise Error("invalid_value", "the settings have no 'smtp', so no email can be sent")
        login, recipients = smtp.login_of(settings, call.render), _recipients(request)
        sender = settings.sender.name, _with_ascii_domain(settings.sender.address)
        message_id = f"<{call.idempotency_key}@{sender[1].rpartition('@')[2]}>"
        content = await asyncio.to_thread(_compose, request, sender, message_id, call)
        client = await asyncio.to_thread(smtp.client_for, settings, login, call.timeout_s + 1)
        try:
            with closing(client):
                await client.connect(sock=await _reach(call, settings.host, settings.effective_port), port=None)
                if client.is_ehlo_or_helo_needed:
                    with suppress(aiosmtplib.SMTPHeloError):  # sending falls back to HELO
                        await client.ehlo()
                call.checkpoint()
                wide = client.supports_extension("smtputf8")
                why = (553, "the server takes only ASCII addresses")
                refused = {address: why for address in recipients if not (wide or address.isascii())}
                if others := [address for address in recipients if address not in refused]:
                    options = ["SMTPUTF8"] if wide and not (content.isascii() and "".join(others).isascii()) else []
                    refused |= await smtp.refusals(client.sendmail(sender[1], others, content, mail_options=options))
                smtp.take_leave(client)
        except aiosmtplib.SMTPResponseException as error:
            said = f"the mail server answered {error.code} {error.message[:300]}"
            if error.code == 421 or (isinstance(error, ConnectionError) and not smtp.is_final(error.code)):
                raise Error("connection_failed", said, retry=True) from None
            raise Error("email_refused", said, retry=not smtp.is_final(error.code)) from None
        except (aiosmtplib.SMTPException, OSError) as error:
            said = f"the mail server {settings.host} cannot be used: {str(error)[:300] or type(error).__name__}"
            raise Error("connection_failed", said, retry=True) from None
        if len(refused) == len(recipients):
            codes = {code for code, _ in refused.values()}
            code = "connection_failed" if 421 in codes else "email_refused"
            raise Error(code, smtp.describe(refused), retry=not all(map(smtp.is_final, codes)))
        listed = [
            {"address": address, "code": code, "message": text[:300]} for address, (code, text) in refused.items()
        ]
        return {"message_id": message_id, "refused": listed}


async def _reach(call: CallContext, host: str, port: int) -> socket.socket:
    """Connects only to addresses that `egress` has seen."""
    addresses = await call.resolve(host, port)
    while True:
        address = addresses.pop(0)
        link = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        try:
            link.setblocking(False)
            async with asyncio.timeout(_NEXT_ADDRESS_S if addresses else None):
                await asyncio.get_running_loop().sock_connect(link, (address, port))
            return link
        except BaseException as error:
            link.close()
            if not (addresses and isinstance(error, OSError)):
                raise


def _many(value: Json) -> list[Json]:
    return [one for one in (value if isinstance(value, list) else [value]) if one not in (None, "")]


def _with_ascii_domain(address: str) -> str:
    import idna

    name, _, domain = address.rpartition("@")
    return address if domain.isascii() else f"{name}@{idna.encode(domain, uts46=True).decode()}"


def _mailbox(key: str, written: Json) -> tuple[str, str]:
    """One text is one address, so that data cannot add another."""
    named = isinstance(written, str) and re.fullmatch(r"([^<>\r\n]*)<([^<>]*)>", written.strip())
    try:
        address = _with_ascii_domain(read_address(named[2] if named else written))
    except ValueError:
        advice = "; write several as a list" if str(written).count("@") > 1 else ""
        raise ValueError(f"{key}: {repr(written)[:80]} is not one email address{advice}") from None
    return named[1].strip(' "')[:_MOST_NAME] if named else "", address


def _mailboxes(request: Json, key: str) -> list[tuple[str, str]]:
    return [_mailbox(key, written) for written in _many(request.get(key))]


def _recipients(request: Json) -> list[str]:
    return list(dict.fromkeys(address for key in _RECIPIENTS for _, address in _mailboxes(request, key)))


def _check_attachment(written: Json) -> None:
    if not (isinstance(written, dict) and "data" in written and written.keys() <= {"name", "type", "data"}):
        raise ValueError("attach: an attachment is {name, type, data}, where data is text, {base64} or {folder, path}")
    if isinstance(data := written["data"], str) and re.fullmatch(r"[\w./-]+\.(pdf|xlsx|docx|zip|png|jpe?g|csv)", data):
        raise ValueError("attach: 'data' is the content, and this is a file's name; write {folder, path}")


def _name_and_type(attachment: Json) -> tuple[str, re.Match[str]]:
    data = attachment["data"]
    name = attachment.get("name") or (isinstance(data, dict) and str(data.get("path", "")).rpartition("/")[2])
    if not name or len(str(name)) > 255:
        raise ValueError("attach: an attachment needs a name of up to 255 characters")
    name = re.sub(r"[/\\]|(?<==)\?", "_", _CONTROL.sub(" ", str(name)))
    guessed, packed = mimetypes.guess_type(f"/{name}")
    written = attachment.get("type") or (not packed and guessed) or "application/octet-stream"
    if not (kind := _TYPE.fullmatch(str(written).strip())):
        raise ValueError(f"attach: {repr(written)[:80]} is not a type such as application/pdf")
    return name, kind


def _encoded(text: str, header: str) -> str:
    text = _CONTROL.sub(" ", text).strip()
    plain = text.isascii() and not re.search(r"=\?|\S{200}| {50}", text)
    return Header(text, "us-ascii" if plain else "utf-8", header_name=header).encode()


def _spelled(name: str, address: str) -> str:
    if name.isascii() and name.isprintable() and "=?" not in name:
        return f'"{quote(name)}" <{address}>' if name else address
    return f"{Header(_CONTROL.sub(' ', name), 'utf-8', header_name='Reply-To').encode()} <{address}>"


def _compose(request: Json, sender: tuple[str, str], message_id: str, call: CallContext) -> bytes:
    message, text, html = EmailMessage(policy.SMTP), request.get("text"), request.get("html")
    room = _take(_MOST_BYTES, f"{text or ''}{html or ''}".encode())
    if text is None and html is not None:
        message.set_content(html, "html", cte="quoted-printable")
    else:
        message.set_content(text or "", cte="quoted-printable")
        if html is not None:
            message.add_alternative(html, "html", cte="quoted-printable")
    for attachment in _many(request.get("attach")):
        with call.open(attachment["data"]) as source:
            room = _take(room, data := source.read(room + 1))
        name, kind = _name_and_type(attachment)
        main, sub = ("application", "octet-stream") if kind[1].lower() == "message" else (kind[1], kind[2])
        charset = "utf-8" if isinstance(attachment["data"], str) and main == "text" else kind[3]
        message.add_attachment(data, main, sub, filename=name, params={"charset": charset} if charset else None)
    headers = {
        "From": _spelled(*sender),
        **{
            header: ",\n ".join(_spelled(*mailbox) for mailbox in _mailboxes(request, key))
            for header, key in (("To", "to"), ("Cc", "cc"), ("Reply-To", "reply_to"))
        },
        "Subject": _encoded(request["subject"], "Subject"),
        "Date": formatdate(usegmt=True),
        "Message-ID": message_id,
    }
    if not (headers["To"] or headers["Cc"]):
        headers["To"] = "undisclosed-recipients:;"
    # Not through `message`, which would decode what looks like an encoded word in data, even to a line break.
    head = "".join(f"{header}: {value}\n" for header, value in headers.items() if value)
    return head.replace("\n", "\r\n").encode() + message.as_bytes()


def _take(room: int, data: bytes) -> int:
    if len(data) > room:
        raise Error("msg_too_big", f"the text and attachments of an email may have {_MOST_BYTES >> 20}MiB in all")
    return room - len(data)
