"""Each kind of secret, through a real worker, into every place where Buslens shows or keeps text."""

import json

APP = """
    import logging
    import pickle
    from dataclasses import dataclass
    from types import SimpleNamespace
    from typing import Annotated, Any
    from urllib.parse import quote

    import pydantic
    from buslens.bus import Bus, Retry, Secret
    from buslens.collector import Collector

    @dataclass
    class Badge:
        code: Annotated[str, Secret]

    @dataclass
    class Plain:
        password: str
        badges: list[Badge]
        raw: Annotated[bytes, Secret]
        url: str
        note: str

    class Model(pydantic.BaseModel):
        phrase: pydantic.SecretStr
        door: Annotated[str, Secret, pydantic.Field(alias="doorCode")]

    @dataclass
    class Inline:
        pin: Annotated[str, Secret]
        extra: Any

    bus = Bus()
    Collector().attach(bus)

    @bus.message(codec=SimpleNamespace(encode=pickle.dumps, decode=pickle.loads))
    @dataclass
    class Pickled:
        password: str

    @bus.handler
    def pickled(message: Pickled):
        logging.getLogger("app").info(message.password)
        raise ValueError(message.password)

    logging.getLogger("app").setLevel("INFO")
    logging.getLogger("app").propagate = False
    bus.route(Plain, Model, Pickled, queue="work", retry=Retry(max_retries=1, delay=0))

    @bus.handler
    def plain(message: Plain):
        with open("received", "a") as received:
            print(message.password, file=received)
        try:
            raise KeyError(message.badges[0].code)
        except KeyError as error:
            raise ValueError(message, quote(message.password)) from error

    @bus.handler
    def model(message: Model):
        raise ValueError(message.phrase.get_secret_value(), message.door)

    @bus.handler
    def inline(message: Inline):
        logging.warning(message.extra[0].code)
        raise ValueError(message.pin, message.extra)
"""

SEND = """
    import contextlib
    from app import *

    message = Plain("zqone é'x", [Badge("zqtwo")], b"zqthree", "amqp://app:zqfour@host/", "see zqtwo")
    print(bus.dispatch(message, stamps=[Badge("zqfive")]).id)
    print(bus.dispatch(Model(phrase="zqsix", doorCode="zqseven")).id)
    print(bus.dispatch(Pickled("zqpickled")).id)
    with contextlib.suppress(ValueError):
        bus.dispatch(Inline("zqeight", [Badge("zqnine")]))
    with contextlib.suppress(ValueError):
        bus.dispatch(Inline("zqeight", [Badge("zqten"), "long " * 60_000]))
    with contextlib.suppress(ValueError):
        bus.dispatch(Plain("", [], b"", "", Badge("zqrefused")))
"""


def test_only_the_handler_and_the_store_see_a_secret(project):
    project.write(APP)
    ids = project.python(SEND).split()
    worker = project.buslens("worker", "app:bus", "--burst")
    assert project.lines("received") == ["zqone é'x"] * 2
    assert "ValueError" in worker.stdout + worker.stderr

    listed = project.buslens("messages", "--json").stdout
    states = sorted(item["state"] for item in json.loads(listed)["items"])
    assert states == ["dead", "dead", "dead", "discarded", "failed", "failed"]
    shown = [worker.stdout, worker.stderr, listed]
    for file in (project.folder / ".buslens").glob("traces.db*"):
        shown.append(file.read_text("latin-1"))
    # Without the traces, a dead letter is read from the store.
    for traces in (".buslens/traces.db", "absent.db"):
        for message_id in ids:
            story = project.buslens("failed", "show", message_id, "--json", "--traces", traces).stdout
            assert "[redacted]" in story
            shown.append(story)
    numbers = (
        "one",
        "two",
        "three",
        "four",
        "five",
        "six",
        "seven",
        "eight",
        "nine",
        "ten",
        "refused",
        "pickled",
    )
    secrets = [f"zq{number}" for number in numbers]
    assert [secret for secret in secrets if secret in "".join(shown)] == []
