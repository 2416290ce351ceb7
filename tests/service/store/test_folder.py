"""The state folder: damage, refusals, the cap, and warm starts."""

import json
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from stream_connectors.errors import InputError
from stream_engine.config import Config
from stream_engine.engine.stored.journal import Unwritable
from stream_engine.service.store.folder import StateFolder
from stream_engine.service.store.record import open_record
from stream_engine.service.store.states import warm_start
from tests.live import tick_messages, unbroken_signals
from tests.service.driving import TICKS, by_name, deliveries, learn, send_all
from tests.service.store.folders import MESSAGES, spoil, verify, with_two_checkpoints


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_damaged_checkpoint_falls_back_to_the_one_before(start, state, caplog):
    with_two_checkpoints(start)
    spoil(max(state.glob("checkpoint-*")))
    core = start()
    learn(core, MESSAGES[500:])
    assert by_name(send_all(core)) == unbroken_signals(TICKS)
    assert "is damaged" in caplog.text


def test_with_no_sound_checkpoint_nothing_is_touched(start, state):
    with_two_checkpoints(start).folder.close()
    for path in state.glob("checkpoint-*"):
        spoil(path)
    before = contents(state)
    with pytest.raises(InputError, match=r"no checkpoint .* is sound"):
        start()
    assert contents(state) == before


@pytest.mark.parametrize("damage", ["entry", "file"])
def test_a_damaged_journal_is_refused_and_the_way_out_works(start, state, damage):
    with_two_checkpoints(start).folder.close()
    if damage == "entry":
        with sqlite3.connect(state / "journal.db") as db:
            db.execute("UPDATE entries SET ticks = zeroblob(length(ticks))")
        db.close()
    else:
        (state / "journal.db").write_bytes(b"junk" * 2000)
    with pytest.raises(InputError, match=r"damaged.*move journal\.db"):
        start()
    (state / "journal.db").unlink()
    core = start(resumed=False)
    learn(core, MESSAGES[400:])
    sent = by_name(send_all(core))
    assert len(sent) == 200
    assert sent.items() <= unbroken_signals(TICKS).items()
    assert verify(state) == (200, None)


def test_settings_that_do_not_fit_are_refused_and_nothing_is_touched(start, state, tmp_path):
    with_two_checkpoints(start)
    killed = shutil.copytree(state, tmp_path / "killed")
    before = contents(killed)
    with pytest.raises(InputError, match=r"horizon 10, not 20.*another --state"):
        StateFolder(killed, Config(horizon=20))
    assert contents(killed) == before


def test_a_second_engine_is_refused(start, state):
    start()
    with pytest.raises(InputError, match="another engine is using"):
        StateFolder(state, Config())


@pytest.mark.parametrize("name", [".", "journal.db"])
def test_a_read_only_folder_is_refused_at_once(name):
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        StateFolder(folder, Config()).close()
        for path in Path(folder), *Path(folder).iterdir():
            path.chmod(0o555 if path == Path(folder, name) else 0o777)
        os.seteuid(user or 65_534)  # root can write anywhere
        try:
            with pytest.raises(InputError, match="is read-only"):
                StateFolder(folder, Config())
        finally:
            os.seteuid(user)


def test_a_session_lasts_but_copies_of_a_folder_do_not_share_one(start, state, tmp_path):
    with warm_start(state, Config()):
        pass
    unused = shutil.copytree(state, tmp_path / "unused")
    session = start().folder.session("one")
    assert start().folder.session("one") == session
    for copy, name in (unused, "one"), (shutil.copytree(state, tmp_path / "used"), "two"):
        with closing(StateFolder(copy, Config())) as folder:
            assert folder.session(name) != session


def test_a_later_versions_journal_is_refused(start, state):
    core = start()
    core.journal._db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="later version"):
        start()


def test_a_change_of_costs_is_part_of_the_record(start, state):
    steps = np.cumsum(np.repeat(np.resize([1, -1], 100), 40))  # easy to call
    ticks = [TICKS[0]._replace(payload=b'{"ts":1700000000,"price":%d}' % (10_000 + step)) for step in steps]
    messages, reasons = deliveries(ticks), []
    for cost, part in (0, messages[:3000]), (500, messages[3000:3500]), (0, messages[3500:]):
        core = start(Config(horizon=1, cost_bps=cost))
        learn(core, part)
        reasons.append({json.loads(message.payload)["reason"] for message in send_all(core)[-100:]})
    assert ["call" in seen for seen in reasons] == [True, False, True]
    assert verify(state) == (4000, None)


def test_the_journal_keeps_to_its_cap_but_drops_nothing_unconfirmed(start, state):
    ticks = tick_messages(30_000)
    messages, core = deliveries(ticks), start(journal_mb=1)

    def work(part, confirming):
        for first in range(0, len(part), 500):
            learn(core, part[first : first + 500])
            sent.extend(send_all(core) if confirming else [])
            core.tidy()
            if core.folder.checkpoint_due:
                core.begin_checkpoint()()

    sent = []
    work(messages[:12_000], confirming=False)
    assert core.journal.size > 1.5 * 2**20
    core = start(journal_mb=1)
    work(messages[12_000:], confirming=True)
    assert core.journal.size < 1.3 * 2**20
    assert len(list(state.glob("checkpoint-*"))) <= 5
    assert by_name(sent) == unbroken_signals(ticks)
    agreed, difference = verify(state)
    assert difference is None
    assert 1000 < agreed < 10_000
    spoil(max(state.glob("checkpoint-*")))
    assert start().engine.scorecard() == core.engine.scorecard()


def test_a_full_disk_loses_nothing(start):
    core = start()
    learn(core, MESSAGES[:100])
    core.journal._db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(Unwritable, match="disk is full"):
        learn(core, MESSAGES[100:])
    assert core.begin_checkpoint() is None
    sent = send_all(core)
    assert len(sent) == 100
    core.journal._db.execute("PRAGMA max_page_count = 1000000")
    core.connect(resumed=True)
    learn(core, deliveries(TICKS[100:], 101, resent=True))
    assert by_name(sent + send_all(core)) == unbroken_signals(TICKS)


def test_a_warm_start_publishes_nothing_and_keeps_what_was_owed(start, state):
    core = start()
    learn(core, MESSAGES[:100])
    core.folder.close()
    with warm_start(state, Config()) as engine:
        history = unbroken_signals(TICKS[100:400], engine)
    spoil(max(state.glob("checkpoint-*")))
    core = start()
    learn(core, deliveries(TICKS[400:], 101))
    sent = by_name(send_all(core))
    assert len(sent) == 300
    assert sent | history == unbroken_signals(TICKS)
    assert verify(state) == (200, None)
    with open_record(state) as record:
        assert record.not_replayed() == (0, 100)


def test_a_warm_start_that_fails_keeps_neither_its_settings_nor_its_losses(start, state):
    state.mkdir()
    with pytest.raises(KeyboardInterrupt), warm_start(state, Config(bar="5s")):
        raise KeyboardInterrupt
    with warm_start(state, both := Config(horizon=(10, 100))) as engine:
        unbroken_signals(TICKS, engine)
    with pytest.raises(KeyboardInterrupt), warm_start(state, Config(horizon=10, latency="1s", max_symbols=1)):
        raise KeyboardInterrupt
    assert start(both).engine.snapshot().to_bytes() == engine.snapshot().to_bytes()


def test_a_horizon_added_just_before_a_kill_can_be_the_one_that_stays(start):
    learn(start(Config(horizon=10)), MESSAGES[:100])
    start(Config(horizon=(10, 20)))
    assert start(Config(horizon=20)).engine.horizons == (20,)


def test_a_warm_start_that_fails_leaves_the_state_as_it_was(start, state):
    with pytest.raises(KeyboardInterrupt), warm_start(state, Config()) as engine:
        unbroken_signals(TICKS, engine)
        raise KeyboardInterrupt
    assert start().engine.symbols == []
