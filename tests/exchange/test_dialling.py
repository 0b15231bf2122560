"""The dial-in protocol, spoken by a plain WebSocket client as an agent of the TypeScript Umwelten would."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.exchange.running import name, refusal, words_in
from tests.exchange.upstream import chunk
from tests.support.waiting import until
from umwelten.exchange import parties
from umwelten.exchange.tables import SUPPLIERS


class Agent(contextlib.AbstractContextManager):
    def __init__(self, mycel, key, **hello):
        headers = {"authorization": f"Bearer {key}"}
        self.socket = connect(f"ws{mycel.url[4:]}/suppliers/connect", additional_headers=headers, proxy=None)
        self.send(**{"type": "hello", "wireVersion": 1} | hello)
        self.greeting = self.take()

    def send(self, **frame):
        self.socket.send(json.dumps(frame))

    def take(self):
        return json.loads(self.socket.recv(30))

    def close_code(self):
        with pytest.raises(ConnectionClosed) as closed:
            while True:
                self.take()
        return closed.value.rcvd.code

    def __exit__(self, *_):
        self.socket.close()


def offer(model):
    return [{"model": model, "capabilities": ["chat", "streaming"], "servingMode": "adapted"}]


def test_requests_share_one_connection_and_a_hang_up_is_a_cancel(mycel):
    buyer, (supplier, key) = mycel.buyer(), mycel.supplier(model := name("model"))

    with Agent(mycel, key, offers=offer(model)) as agent, ThreadPoolExecutor() as pool:
        assert agent.greeting == {"type": "welcome", "wireVersion": 1, "supplierId": supplier}
        calls = [pool.submit(buyer.ask, model, word, stream=True) for word in ("one", "two")]
        asked = [agent.take() for _ in calls]
        assert set(asked[0]) == {"type", "id", "path", "body"}
        for each in asked:
            agent.send(type="response-head", id=each["id"], status=200)
        agent.socket.send("not a frame")
        replies = [
            (chunk({"content": it["body"]["messages"][0]["content"]}, "stop") + b"data: [DONE]\n\n").decode()
            for it in asked
        ]
        for start in range(0, 400, 50):
            for each, reply in zip(asked, replies, strict=True):
                agent.send(type="chunk", id=each["id"], data=reply[start : start + 50])
        assert [list(words_in(each.result().text.split("\n"))) for each in calls] == [["one"], ["two"]]

        def hang_up():
            with buyer.streaming(model, "Hi") as response:
                return response

        leaving = pool.submit(hang_up)
        last = until(lambda: (frame := agent.take())["type"] == "request" and frame)["id"]
        agent.send(type="response-head", id=last, status=200)
        agent.send(type="chunk", id=last, data=chunk({"content": " word"}).decode())
        assert agent.take() == {"type": "cancel", "id": last}
        assert mycel.record(leaving.result()).outcome == "buyer-aborted"

    until(lambda: mycel.read(parties.connections, supplier, 1)[0].reason == "closed")
    assert buyer.ask(model).json()["error"]["considered"][0]["reason"] == "supplier-disconnected"


def test_a_new_connection_displaces_the_old_whose_requests_fail_and_a_new_key_ends_it(mycel):
    buyer, (supplier, key) = mycel.buyer(), mycel.supplier(model := name("model"))

    with Agent(mycel, key, offers=offer(model)) as old, ThreadPoolExecutor() as pool:
        call = pool.submit(buyer.ask, model)
        old.take()
        with Agent(mycel, key) as new:
            assert (old.close_code(), refusal(call.result())) == (4000, (502, "upstream_error"))
            call = pool.submit(buyer.ask, model)
            new.send(type="request-error", id=new.take()["id"], message="out of memory")
            assert (refusal(call.result()), buyer.balance) == ((502, "upstream_error"), 10**7)
            mycel.write(parties.rotate, SUPPLIERS, supplier)
            assert new.close_code() == 4004

    assert "displaced" in [each.reason for each in mycel.read(parties.connections, supplier, 9)]


def test_a_bad_greeting_is_refused_with_its_code(mycel, upstream):
    (supplier, key), (_, vendors) = mycel.supplier(name("model")), mycel.supplier(name("model"), upstream.url())

    for hello, code in (({"type": "chunk"}, 4002), ({"wireVersion": 2}, 4003), ({"offers": [{"price": 1}]}, 4004)):
        with Agent(mycel, key, **hello) as agent:
            assert (agent.greeting["type"], agent.close_code()) == ("goodbye", code)
    mycel.write(parties.change, SUPPLIERS, supplier, enabled=False)
    for given, status in (("guess", 401), (mycel.buyer().key, 401), (vendors, 403), (key, 403)):
        with pytest.raises(InvalidStatus) as refused:
            Agent(mycel, given)
        assert refused.value.response.status_code == status
