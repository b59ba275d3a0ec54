"""Plain-text mail over SMTP. Its link only opens the card, so a scanner can decide nothing."""

import re
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from sayso.notify.channel import TIMEOUT, Channel, DeliveryError, Problems, secret
from sayso.notify.message import Message
from sayso.policy.model import MAIL_ADDRESS, Person

_ADDRESS = re.compile(MAIL_ADDRESS)
_NAMED_ADDRESS = re.compile(rf"[^<>,;:\"@\r\n]*<({_ADDRESS.pattern})>|({_ADDRESS.pattern})")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
# Python's mail parsers raise on other addresses, or take them for someone else's.
_SENDABLE = re.compile(r"(?!\.|.*=\?)[^\[\]\\]+@([\w-]+(\.[\w-]+)*|\[[\d.]+\])")


class _Refusal(NamedTuple):
    code: int
    words: bytes
    of_whole_mail: bool = False

    @property
    def is_lasting(self) -> bool:
        """RFC 5321 says that 552 for a recipient means too many at once, as 452 does."""
        return self.code >= 500 and (self.of_whole_mail or self.code != 552)


class Email(Channel):
    host: str
    sender: str
    port: Annotated[int, Meta(ge=1, le=65535)] = 587
    to: tuple[str, ...] = ()
    """Addresses that get every message, beside the people that it is meant for."""
    security: Literal["starttls", "tls", "none"] | None = None
    user: str | None = None
    password_env: str | None = None

    def problems(self) -> Problems:
        if not re.fullmatch(r"[\w.-]+|[\da-fA-F:]*::[\da-fA-F:]*", self.host):
            yield "host", "`host` is a name such as smtp.example.com. The port goes in `port`."
        named = _NAMED_ADDRESS.fullmatch(self.sender)
        if not (named and _on_the_wire(named[1] or named[2])):
            yield "sender", "`sender` must be an address, or a name and an <address>."
        if wrong := [address for address in self.to if not _on_the_wire(address)]:
            yield "to", f"{wrong[0]!r:.60} is not an e-mail address."
        if (self.user is None) != (self.password_env is None):
            yield "user" if self.user else "password_env", "Give both `user` and `password_env`."
        elif self.user and self.security == "none" and self.host not in _THIS_MACHINE:
            yield "security", 'With "none", the password would cross the network in the clear.'

    def reaches(self, person: Person) -> bool:
        return bool(self.to or person.email)

    def send(self, message: Message) -> None:
        own = (person.email for person in message.to.values() if person.email)
        recipients = list(dict.fromkeys((*own, *self.to)))
        if not recipients:
            names = ", ".join(message.to) or "anyone who may decide it"
            # Waiting for an address would hold up the action's later messages to other people.
            raise DeliveryError(
                f"There is no address for {names}. Add one to their account or to [people].",
                permanent=True,
            )
        spelt = {address: _on_the_wire(address) for address in recipients}
        refused = {one: _Refusal(553, b"It is not valid.") for one in spelt if not spelt[one]}
        due = [one for one in dict.fromkeys(spelt.values()) if one and one not in message.reached]
        reached: list[str] = []
        # Mail for a mailbox that is not ASCII needs SMTPUTF8 all the way, so it goes by itself.
        groups = [[one for one in due if one.isascii() is is_ascii] for is_ascii in (True, False)]
        for group in filter(None, groups):
            try:
                answers = self._submit(message, group)
            except DeliveryError as error:
                error.reached = tuple(reached)
                raise
            if group[1:] and any(answer.of_whole_mail for answer in answers.values()):
                # One recipient may be the cause, as in Amazon's sandbox, so each is tried alone.
                groups += ([one] for one in group)
            else:
                refused |= answers
                reached += [one for one in group if one not in answers]
        if refused:
            address, worst = min(refused.items(), key=lambda item: item[1].is_lasting)
            whom = address + (f" and {len(refused) - 1} more" if len(refused) > 1 else "")
            raise DeliveryError(
                f"{self.host} refused {whom}: {worst.code} {worst.words.decode(errors='replace')}",
                # If it refuses everyone, the setup is more likely at fault: a login, or the sender.
                permanent=worst.is_lasting and bool(reached or message.reached),
                shorten=any(one.of_whole_mail and one.code >= 500 for one in refused.values()),
                reached=reached,
            )

    def _submit(self, message: Message, recipients: list[str]) -> dict[str, _Refusal]:
        """The server's answer for each recipient who did not get the mail."""
        import smtplib
        import ssl
        from email.headerregistry import Address
        from email.message import EmailMessage
        from email.policy import SMTP
        from email.utils import formatdate

        name, _, sender = self.sender.rstrip(">").rpartition("<")
        mailbox, _, domain = (_on_the_wire(sender) or sender).rpartition("@")
        mail = EmailMessage(SMTP.clone(cte_type="7bit"))
        mail["From"], mail["To"] = Address(name.strip(), mailbox, domain), ", ".join(recipients)
        # "=?" would open an encoded word, which can hold anything, line breaks included.
        mail["Subject"] = message.subject.replace("=?", "= ?")
        mail["Date"], mail["Message-ID"] = formatdate(usegmt=True), f"<{message.id}@{domain}>"
        mail["Auto-Submitted"] = "auto-generated"
        if message.action:
            mail["References"] = f"<{message.action.id}@{domain}>"
        mail.set_content(message.text)

        usual = "tls" if self.port == 465 else "none" if self.host in _THIS_MACHINE else "starttls"
        security, address = self.security or usual, (self.host, self.port, domain)
        try:
            with (
                smtplib.SMTP_SSL(*address, timeout=TIMEOUT, context=ssl.create_default_context())
                if security == "tls"
                else smtplib.SMTP(*address, timeout=TIMEOUT)
            ) as server:
                if security == "starttls":
                    server.starttls(context=ssl.create_default_context())
                if self.user and self.password_env:
                    server.login(self.user, secret(self.password_env))
                server.ehlo_or_helo_if_needed()
                if not (recipients[0].isascii() or server.has_extn("smtputf8")):
                    return dict.fromkeys(recipients, _Refusal(553, b"The server lacks SMTPUTF8."))
                answers = server.send_message(mail, to_addrs=recipients)
        except smtplib.SMTPRecipientsRefused as error:
            answers = error.recipients
            for code, words in answers.values():
                if code == 421:  # It ends the session, so even those who were accepted got nothing.
                    return dict.fromkeys(recipients, _Refusal(code, words, of_whole_mail=True))
        except smtplib.SMTPResponseException as error:
            code, said = error.smtp_code, error.smtp_error
            words = said if isinstance(said, bytes) else said.encode()
            if isinstance(error, smtplib.SMTPDataError):
                return dict.fromkeys(recipients, _Refusal(code, words, of_whole_mail=True))
            cause = f"{self.host} answered {code} {words.decode(errors='replace')}"
            raise DeliveryError(cause) from None
        except OSError as error:
            raise DeliveryError(f"Cannot send through {self.host}:{self.port}: {error}") from None
        return {address: _Refusal(*answer) for address, answer in answers.items()}


def _on_the_wire(address: str) -> str | None:
    """The address with its domain in ASCII, or None if it cannot be one."""
    # Python's own codec is IDNA 2003, which would send mail for straße.de to strasse.de.
    import idna

    if not (_ADDRESS.fullmatch(address) and address.isprintable()):
        return None
    mailbox, _, domain = address.rpartition("@")
    try:
        domain = domain if domain.isascii() else idna.encode(domain, uts46=True).decode()
    except idna.IDNAError:
        return None
    return spelt if _SENDABLE.fullmatch(spelt := f"{mailbox}@{domain}") else None
