"""Servers, workers and a bot on one Temporal and one PostgreSQL, and what is done to them."""

import contextlib
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import httpx2

from tests.support.machine import UMWELTEN
from tests.support.postgresql import free_port
from tests.support.served import KEY
from tests.support.waiting import until
from umwelten.infra.services import recorded_process

VICTIMS = ("worker", "server", "bot", "Temporal", "PostgreSQL")
# Some pauses outlast a lease of six seconds, and so count as deaths.
PAUSE_SECONDS = (1, 9)
WITHOUT_RECORDS = (sys.executable, str(Path(__file__).with_name("without_records.py")))


class Cluster:
    """Whatever dies is started again, as a service manager would."""

    def __init__(self, machine, postgresql, *, each, bot, with_records):
        self.faults = Counter()
        self._machine, self._postgresql = machine, postgresql
        self._program = (UMWELTEN,) if with_records else WITHOUT_RECORDS
        self._ports = [free_port() for _ in range(2 * each)]
        self.urls = [f"http://127.0.0.1:{port}" for port in self._ports[:each]]
        self._commands = [("server", "habitat", "serve", "--no-worker", "--port", it) for it in self._ports[:each]]
        self._commands += [("worker", "worker", "--port", port) for port in self._ports[each:]]
        self._commands += [("bot", "habitat", "telegram")] if bot else []
        self._running, self.started, self._ended = {}, [], threading.Event()
        self._keeper = threading.Thread(target=self._keep_running)

    def __enter__(self):
        self._machine.env |= {"HABITAT_API_KEY": KEY, "UMWELTEN_IDLE_SECONDS": "3600"}
        self._machine.run("up")
        self._machine.env |= {"TEMPORAL_ADDRESS": self._machine.address()}
        self._keeper.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._keeper.join()

    def wait_until_ready(self):
        def is_ready(port):
            with contextlib.suppress(httpx2.TransportError):
                return httpx2.get(f"http://127.0.0.1:{port}/ready", verify=False, trust_env=False).status_code == 200

        until(lambda: all(map(is_ready, self._ports)), "the servers and workers", seconds=180)

    def suffer(self, fault, victim, dice):
        seconds, choice = dice.uniform(*PAUSE_SECONDS), dice.random()
        send = self._signaller(victim, choice)
        send(signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
        self.faults[f"{fault} {victim}"] += 1
        if fault == "pause":
            time.sleep(seconds)
            send(signal.SIGCONT)
        elif victim == "PostgreSQL":
            time.sleep(seconds / 3)
            self._postgresql.start()

    def _signaller(self, victim, choice):
        if victim == "PostgreSQL":
            return self._postgresql.send_signal
        if victim == "Temporal":  # its supervisor starts it again
            pid = until(lambda: recorded_process(self._machine.temporal, "server"), "Temporal").pid
            return lambda number: os.kill(pid, number)
        commands = [command for command in self._commands if command[0] == victim]
        command = commands[int(choice * len(commands))]
        return until(lambda: self._running[command].poll() is None and self._running[command]).send_signal

    def _keep_running(self):
        while not self._ended.wait(0.2):
            for command in self._commands:
                if command not in self._running or self._running[command].poll() is not None:
                    self._running[command] = self._machine.spawn(*self._program, *command[1:])
                    self.started.append(self._running[command])


def faults_for(seed, rounds):
    """Each round has every fault once, in an order of its own."""
    dice, deck = random.Random(seed), [(fault, victim) for fault in ("kill", "pause") for victim in VICTIMS]
    return [each for _ in range(rounds) for each in dice.sample(deck, len(deck))]
