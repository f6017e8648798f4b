import contextlib
import io
import json
import socket
import threading
import types

import pytest
import torch

from _flyte_elastic.snapshot import holder as holder_module
from _flyte_elastic.snapshot import layout, transfer
from _flyte_elastic.snapshot.belongings import Belongings
from _flyte_elastic.snapshot.holder import Due, Holder, Piece
from _flyte_elastic.snapshot.parcel import Parcel, State
from _flyte_elastic.snapshot.saved import Saved
from _flyte_elastic.state import tensors
from _flyte_elastic.state.record import Record


class Shelf:
    """Stands for a holder, and keeps all ranks' pieces."""

    def __init__(self, rank, pieces):
        self.rank, self.pieces = rank, pieces
        self.ranks = len({giver for giver, *_ in pieces})

    def give(self, pieces):
        for piece in pieces:
            content = io.BytesIO()
            piece.write(types.SimpleNamespace(socket=types.SimpleNamespace(sendall=content.write)))
            assert content.tell() == piece.size
            self.pieces[self.rank, piece.name, piece.shared] = content.getvalue()

    @contextlib.contextmanager
    def reading(self, _, giver, name, shared=False):
        content = self.pieces[giver, name, shared]
        yield len(content), types.SimpleNamespace(fill=io.BytesIO(content).readinto)


def belongings_of(model):
    return Belongings([model], {"model": model}, [], {})


def given(models, checkpoints, sharers):
    record, pieces = Record("between steps", {}, {}, {}, [], {}), {}
    states = [State(4, [m.state_dict()], c, record, belongings_of(m)) for m, c in zip(models, checkpoints)]
    parcels = [Parcel(state, torch.device("cpu"), compares=True) for state in states]
    common = [layout.in_common(marks) for marks in zip(*(parcel.marks() for parcel in parcels[:sharers]))]
    for rank, parcel in enumerate(parcels):
        parcel.give(common, rank, sharers, ("", ""), Shelf(rank, pieces).give)
    return pieces


def saved_in(pieces, rank):
    shelf = Shelf(rank, pieces)
    return Saved(shelf, {"snapshot": {"step": 4, "takenAt": 5, "ranks": shelf.ranks}}, torch.device("cpu"))


def restored(model, rank, pieces):
    saved = saved_in(pieces, rank)
    checkpoint = saved.read_checkpoint([model.state_dict()])
    saved.restore_models([model], belongings_of(model))
    return checkpoint


def network(*seeds):
    layers = []
    for seed in seeds:
        torch.manual_seed(seed)
        layers.append(torch.nn.Linear(200, 200))
    return torch.nn.Sequential(*layers)


@pytest.mark.parametrize("is_on_host", [True, False])
def test_what_ranks_share_is_given_once_and_each_gets_its_own_back(monkeypatch, is_on_host):
    monkeypatch.setattr(transfer, "is_on_host", lambda _: is_on_host)  # a device's tensors go through the stage
    monkeypatch.setattr(transfer, "STAGE_BYTES", 50_000)
    models = [network(1, 1, 2, 10), network(1, 1, 2, 11), network(1, 1, 2, 12), network(1, 1, 7, 13)]
    pieces = given(models, [None] * 4, sharers=3)
    assert sum(len(content) for (_, _, shared), content in pieces.items() if shared) == 2 * 200 * 200 * 4
    for rank, model in enumerate(models):
        fresh = network(5, 6, 7, 8)
        places = [each.data_ptr() for each in fresh.parameters()]
        restored(fresh, rank, pieces)
        torch.testing.assert_close(fresh.state_dict(), model.state_dict(), rtol=0, atol=0)
        assert [each.data_ptr() for each in fresh.parameters()] == places


def test_tensors_of_any_form_come_back_and_are_not_pickled():
    base = torch.arange(120_000.0)
    checkpoint = {
        "empty": torch.empty(0, 3),
        "scalar": torch.tensor(3),
        "bool": base > 7,
        "odd offset": base.bfloat16()[1:],
        "strided": base[::2],
        "channels last": base.view(10, 3, 40, 100).contiguous(memory_format=torch.channels_last),
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "sparse": torch.eye(3).to_sparse(),
        "twice": [base, base],
    }
    pieces = given([network(1)] * 2, [checkpoint] * 2, sharers=2)
    got = restored(network(2), 1, pieces)
    torch.testing.assert_close(got, checkpoint, rtol=0, atol=0)
    assert got["channels last"].stride() == checkpoint["channels last"].stride()
    assert got["twice"][0] is got["twice"][1]
    assert len(pieces[0, "header", False]) < 5000


def test_a_digest_tells_tensors_with_the_same_elements_apart():
    masks = [(torch.arange(4093 * 8) % 4 == rank).float() for rank in range(4)]
    assert len({tensors.digest(each) for each in [*masks, -masks[0], masks[0].view(8, -1)]}) == 6


def test_a_stored_snapshot_of_version_1_is_restored(testdata):
    (folder,) = (testdata / "stored" / "snapshot-v1").iterdir()
    pieces = {(0, file.suffix[1:], "shared" in file.parent.name): file.read_bytes() for file in folder.glob("*/0.*")}
    model, totals = torch.nn.Linear(2, 1), {"steps": 0}
    saved = saved_in(pieces, 0)
    checkpoint = saved.read_checkpoint([model.state_dict()])
    saved.restore_models([model], Belongings([model], {"Linear 0": model, "dict 1": totals}, [], {}))
    assert (model.weight.tolist(), totals) == ([[-6.125, -6.125]], {"steps": 4})
    assert checkpoint["stateful"][0]["state"][0]["momentum_buffer"].tolist() == [[1.875, 1.875]]
    assert saved.record.moment == "between steps"


def test_the_shim_and_the_holder_agree_on_their_lines(testdata, tmp_path, monkeypatch):
    answers, heard = (testdata / "shim" / "holder-answers.jsonl").read_bytes().splitlines(keepends=True), []
    monkeypatch.setattr(holder_module, "RUNTIME_FOLDER", str(tmp_path))
    listener = socket.create_server(str(tmp_path / "holder.sock"), family=socket.AF_UNIX)

    def serve():
        for answer in answers:
            with listener.accept()[0] as connection, connection.makefile("rb") as reader:
                heard.append(json.loads(reader.readline()))
                connection.sendall(answer + b"abc" * (b"size" in answer))
                if b"wanted" in answer and reader.read(3) == b"abc":
                    connection.sendall(b"{}\n")

    threading.Thread(target=serve, daemon=True).start()
    holder = Holder(1, 2)
    assert holder.begin() == 2
    found, others = holder.find("f")
    assert others == ["e"]
    with holder.reading(found, 0, "rest", shared=True) as (size, connection):
        assert connection.reader.read(size) == b"abc"
    holder.spoil(found)
    holder.forget()
    assert holder.due(5, 0.25, wait_for_copy=True) == Due(1.5, 5, "no room", is_enough=True)
    holder.give(6, 7, 5, [Piece("rest", 3, lambda line: line.socket.sendall(b"abc"), shared=True, key="k")])
    holder.abandon(6, 7, "a file has gone")
    assert heard == list(map(json.loads, (testdata / "shim" / "holder-requests.jsonl").read_text().splitlines()))
