"""Messages for a run that is under way."""

from dataclasses import dataclass


@dataclass
class Mail:
    sent: list[str]
    delivered: int = 0
    """How many of them some agent has read."""


@dataclass
class Mailbox:
    """One worker's place in the mail. A worker that it hands off to goes on from there."""

    mail: Mail
    read: int = 0

    @property
    def has_unread(self) -> bool:
        return self.read < len(self.mail.sent)

    def take(self) -> list[str]:
        unread, self.read = self.mail.sent[self.read :], len(self.mail.sent)
        self.mail.delivered = self.read
        return unread
