"""The tables of a journal, and the migrations from older formats."""

import sqlite3

FORMAT = 2
FIRST_SCHEMA = """
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE header (body TEXT NOT NULL);
CREATE TABLE facts (number INTEGER PRIMARY KEY, time REAL NOT NULL, body TEXT NOT NULL);
CREATE TABLE spend (task TEXT NOT NULL, body TEXT NOT NULL);
CREATE TABLE speakers (task TEXT PRIMARY KEY, worker TEXT NOT NULL);
CREATE TABLE messages (number INTEGER PRIMARY KEY, task TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX messages_by_task ON messages (task);
CREATE TABLE holds (span TEXT PRIMARY KEY, task TEXT NOT NULL, body TEXT NOT NULL);
CREATE TABLE questions (
    number INTEGER PRIMARY KEY, task TEXT NOT NULL, command TEXT NOT NULL,
    answer INTEGER, taken INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE verdicts (tree TEXT, command TEXT, passed INTEGER, PRIMARY KEY (tree, command));
CREATE TABLE stops (task TEXT);
PRAGMA user_version = 1;
COMMIT;
"""
MIGRATIONS = {
    2: [
        # Format 1's `verdicts` were reached in reused worktrees, so they are kept apart from these.
        "CREATE TABLE checks (number INTEGER PRIMARY KEY, body TEXT NOT NULL)",
        "CREATE TABLE commands (number INTEGER PRIMARY KEY, body TEXT NOT NULL, applied INTEGER)",
        # `stops` stays, as a process of the last release may be polling it.
        "INSERT INTO commands (body) SELECT json_object('kind', 'stop', 'task', task) FROM stops",
    ]
}
"""By format: the statements that lead to it from the one before."""


def format_of(db: sqlite3.Connection) -> int:
    """Zero for a file that has no tables yet."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def create(db: sqlite3.Connection) -> None:
    db.executescript(FIRST_SCHEMA)
    upgrade(db)


def upgrade(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")  # another process may be doing the same
        for number in range(format_of(db) + 1, FORMAT + 1):
            for statement in MIGRATIONS[number]:
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {number}")
