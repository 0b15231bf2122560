"""A running `umwelten habitat gaia`, and what a test asks of it."""

import contextlib
import json
import re
import sqlite3
import threading

import pytest

from tests.support.habitats import calls
from tests.support.served import Client, Server, answer_of, talkative
from tests.support.waiting import until
from umwelten.gaia.site import FLEET, HABITAT
from umwelten.infra.sealing import unseal

SLOW_SECONDS = 150
"""Containers start slowly beside the other tests."""
RUNS_COMMANDS = {"approvals": {"bash": "allow"}}


class Script:
    """`talkative`, and `HOLD name` answers only once the test has released that name."""

    def __init__(self):
        self.held, self._gates = [], {}

    def __call__(self, request):
        match request.prompt.split():
            case ["HOLD", name]:
                self.held.append(name)
                assert self._gates.setdefault(name, threading.Event()).wait(SLOW_SECONDS * 2)
                return f"Released {name}."
        return talkative(request)

    def release(self, *names):
        for name in names or list(self._gates):
            self._gates.setdefault(name, threading.Event()).set()


class Visitor(Client):
    """One caller of one habitat, through the proxy."""

    def __init__(self, url, token):
        super().__init__(url, token)
        self.timeout = SLOW_SECONDS

    def ask(self, text, **fields):
        task = self.say(text, configuration={"blocking": True}, **fields)
        return answer_of(self.task_in(task["id"], "completed"))

    def use(self, tool, **arguments):
        return _parsed(self.ask(calls([tool, arguments])))

    def bash(self, command):
        return self.use("bash", command=command)["stdout"]


class Gaia(Server):
    def __init__(self, machine, docker=None, *flags, folder="gaia-data", env=None, wait=True):
        self.docker, self.data, self.fleet_id = docker, machine.home / folder, None
        self._flags, self._env = ("--data-dir", self.data, *flags), env
        super().__init__(machine, *self._flags, command=("habitat", "gaia"), env=env, wait=False)
        self.work = self.data
        machine.callback(self._clean_up)
        if wait:
            self.wait()

    def wait(self):
        super().wait()
        self.operator = self.user("ada", operator=True)
        self.operator.timeout = SLOW_SECONDS
        return self

    def restart(self, env=None):
        self.process.crash()
        self.process = self.machine.start("habitat", "gaia", "--port", self.port, *self._flags, env=env or self._env)
        return self.wait()

    def api(self, method, path, body=None, *, expect=(200, 201)):
        reply = self.operator.request(method, f"/api/{path}", json=body)
        assert reply.status_code in expect, reply.text
        return reply.json()

    def cli(self, *arguments, expect=0):
        return self.machine.run("gaia", *arguments, "--data-dir", self.data, expect=expect)

    def use(self, tool, on=None, **arguments):
        """One of Gaia's tools, called by its model."""
        return _parsed(answer_of((on or self.operator).say(calls([tool, arguments]))))

    def create(self, habitat_id, **fields):
        self.fleet_id = self.api("POST", "habitats", {"id": habitat_id, **fields})["container"].split("-")[1]
        return self.visit(habitat_id)

    def visit(self, habitat_id, caller=None):
        url, token = f"{self.url}/api/habitats/{habitat_id}", (caller or self.operator).token
        return self.machine.enter_context(Visitor(url, token))

    def show(self, habitat_id):
        return self.api("GET", f"habitats/{habitat_id}")

    def in_state(self, habitat_id, *states):
        def look():
            return (found := self.show(habitat_id))["state"] in states and found

        return until(look, f"{habitat_id} to be {' or '.join(states)}", SLOW_SECONDS)

    def containers(self, habitat_id=None):
        labels = [f"{FLEET}={self.fleet_id}", *([f"{HABITAT}={habitat_id}"] if habitat_id else [])]
        return self.docker.client.api.containers(all=True, filters={"label": labels})

    def inspect(self, habitat_id):
        [container] = self.containers(habitat_id)
        return self.docker.client.api.inspect_container(container["Id"])

    def environment(self, habitat_id):
        return dict(each.split("=", 1) for each in self.inspect(habitat_id)["Config"]["Env"])

    def key_of(self, habitat_id):
        """From the store, for a habitat that has no container."""
        with contextlib.closing(sqlite3.connect(self.data / ".umwelten/store/store.db")) as store:
            [(member,)] = store.execute("SELECT member FROM members WHERE id = ?", [habitat_id])
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HOME", str(self.machine.home))
            return unseal(json.loads(member)["key"], habitat_id)

    def starts(self, habitat_id):
        noted = self.api("GET", "audit?n=1000")["entries"]
        return sum(each["operation"] == "start_habitat" and each["habitatId"] == habitat_id for each in noted)

    def _clean_up(self):
        self.process.crash()
        print(self.process.err)
        if self.docker and self.fleet_id:
            api, ours = self.docker.client.api, {"label": f"{FLEET}={self.fleet_id}"}
            for each in self.containers():
                print(each["Names"], api.logs(each["Id"], tail=30).decode())
                if found := self.docker.client.find(each["Id"]):
                    self.docker.client.remove(found)
            for each in api.volumes(filters=ours)["Volumes"] or ():
                api.remove_volume(each["Name"])
            api.prune_networks(filters=ours)


def _parsed(answer):
    [result] = json.loads(answer)
    return json.loads(result) if re.match(r'\{|\[["{\]]', result) else result
