"""What a run has cost, read from the store, the transcripts, the tools' own record and what callers were told."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

import psycopg

from tests.chaos.work import SCHEDULE_CHAT, Job
from umwelten.core.store.steps import OUTCOME_UNKNOWN
from umwelten.infra.files import file_name_for


@dataclass
class Damage:
    lost_tasks: list
    repeated_once_tools: list
    undelivered_answers: list
    broken_sessions: list


NONE = Damage([], [], [], [])


class Books:
    def __init__(self, machine):
        self._machine = machine

    def rows(self, query):
        with psycopg.connect(self._machine.env["UMWELTEN_DATABASE_URL"]) as connection:
            found = "SELECT table_schema FROM information_schema.tables WHERE table_name = 'steps'"
            [[schema]] = connection.execute(found)
            connection.execute(f'SET search_path = "{schema}"')
            return connection.execute(query).fetchall()

    def open_jobs(self):
        return self.rows("SELECT id, workflow FROM jobs WHERE is_open")

    def damage(self, jobs, told, telegram):
        states, sessions, said = dict(self.rows("SELECT id, state FROM tasks")), defaultdict(list), defaultdict(list)
        for session, task, id, text in self.rows(
            "SELECT session_id, task_id, id, message FROM messages ORDER BY position"
        ):
            sessions[session].append((task, id, message := json.loads(text)))
            said[task].append(message.get("content"))
        # A job's Task is the one that begins with its prompt, and there has to be just one.
        answers = defaultdict(list)
        for texts in said.values():
            answers[texts[0].rpartition("]: ")[2]].append(texts[-1])
        helpers = [Job(job.name, "helper") for job in jobs if job.kind == "agent"]
        lost = [job for job in (*jobs, *helpers) if answers[job.prompt] != [job.answer]]
        lost += [(task, state) for task, state in states.items() if state != "completed"] + self.open_jobs()
        # Only a call that is reported as cut off may have been without effect.
        charges, unsure = (
            self.charges(),
            {texts[0].rpartition("]: ")[2] for texts in said.values() if OUTCOME_UNKNOWN in texts},
        )
        charging = [job for job in (*jobs, *helpers) if job.kind not in ("talk", "agent")]
        lost += [(job, "never charged") for job in charging if not charges[job.name] and job.prompt not in unsure]
        undelivered = [(job, told.get(job)) for job in jobs if told.get(job) != job.answer]
        posted = "\n".join(telegram.texts_in(SCHEDULE_CHAT))
        undelivered += [answer for answer in answers["TICK"] if answer not in posted]
        broken = [name for name, messages in sessions.items() if not self._is_whole(name, messages)]
        asked = "SELECT context_id FROM tasks WHERE parent_task_id IS NULL"
        broken += self.rows(f"{asked} GROUP BY channel, context_id HAVING count(DISTINCT session_id) > 1")
        return Damage(lost, [job for job, times in charges.items() if times > 1], undelivered, broken)

    def charges(self):
        return Counter((self._machine.home / "charges").read_text().split())

    def _is_whole(self, session, messages):
        """One turn after another, each call with one result, and a transcript that has each message once."""
        turns = [task for at, (task, _, _) in enumerate(messages) if not at or messages[at - 1][0] != task]
        shape = "".join("c" if it.get("tool_calls") else it["role"][0] for _, _, it in messages)
        calls = [call["id"] for _, _, it in messages for call in it.get("tool_calls", ())]
        results = [it["tool_call_id"] for _, _, it in messages if it["role"] == "tool"]
        return (
            len(turns) == len(set(turns))
            and re.fullmatch("(u(ct+)*a)+", shape)
            and sorted(calls) == sorted(results)
            and [line["uuid"] for line in self._machine.transcript(file_name_for(session))]
            == [it[1] for it in messages]
        )
