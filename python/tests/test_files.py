import errno
import os
from pathlib import Path

import pytest
from torch.utils import file_baton

from _flyte_elastic.adapters.huggingface import checkpoints
from _flyte_elastic.rank import build_lock
from _flyte_elastic.state.aside import Aside


def writing(text):
    return lambda where: Path(where).write_text(text)


def test_a_save_that_is_cut_short_replaces_nothing(tmp_path, generation):
    def cut_short(where):
        Path(where).write_text("half")
        raise KeyboardInterrupt

    last = tmp_path / "last"
    Aside().save(last, writing("first"))
    with pytest.raises(KeyboardInterrupt):
        Aside().save(last, cut_short)
    assert last.read_text() == "first"
    generation(2)
    Aside().save(last, writing("second"))
    assert (last.read_text(), os.listdir(tmp_path)) == ("second", ["last"])


def test_a_thawed_ranks_save_replaces_no_newer_one(tmp_path, generation):
    def frozen(where):
        Path(where).write_text("old")
        generation(2)
        Aside().save(tmp_path / "last", writing("new"))

    with pytest.raises(FileNotFoundError):
        Aside().save(tmp_path / "last", frozen)
    assert (tmp_path / "last").read_text() == "new"


def test_another_writers_save_in_the_same_folder_is_left_alone(tmp_path):
    def interrupted(where):
        Path(where).write_text("one")
        Aside().save(tmp_path / "other", writing("other"))

    Aside().save(tmp_path / "one", interrupted)
    assert sorted(os.listdir(tmp_path)) == ["one", "other"]


def test_a_folder_that_cannot_rename_is_written_in_place(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(os, "replace", refuse)
    aside, places = Aside(), []
    aside.save(tmp_path / "last", writing("first"))
    assert ((tmp_path / "last").read_text(), os.listdir(tmp_path)) == ("first", ["last"])
    aside.save(tmp_path / "last", places.append)
    assert places == [tmp_path / "last"]


WHOLE = ["trainer_state.json", "flyte_elastic_0_of_2.state", "flyte_elastic_1_of_2.state"]


@pytest.mark.parametrize(
    ("files", "marks", "has_earlier", "resumed"),
    [
        (WHOLE, [], True, "checkpoint-10"),
        (["trainer_state.json"], [], True, "checkpoint-10"),
        (["a script's own"], [], True, "checkpoint-10"),
        (["model.safetensors"], [0], True, "checkpoint-9"),
        (["model.safetensors"], [0], False, None),
        (["flyte_elastic_1_of_2.state"], [1], False, None),
        (["adapter.bin", *WHOLE[1:]], [], True, "checkpoint-10"),
        (WHOLE[:2], [1], True, "checkpoint-9"),
        (WHOLE[:2], [1], False, "checkpoint-10"),
    ],
)
def test_the_trainer_resumes_from_the_newest_that_is_whole(tmp_path, files, marks, has_earlier, resumed):
    for step, names in {10: files, **({9: WHOLE} if has_earlier else {})}.items():
        (tmp_path / f"checkpoint-{step}").mkdir()
        for name in names:
            (tmp_path / f"checkpoint-{step}" / name).write_text("{}")
    for rank in marks:
        (tmp_path / f".checkpoint-10.saving-{rank}").touch()
    for asked in True, str(tmp_path / "checkpoint-10"):
        assert checkpoints.to_resume(asked, tmp_path) == (resumed and str(tmp_path / resumed))
    checkpoints.clear_unfinished(tmp_path, int(resumed.removeprefix("checkpoint-")) if resumed else 0)
    assert set(os.listdir(tmp_path)) == {resumed, "checkpoint-9" if has_earlier else None} - {None}


def test_only_a_dead_ranks_build_lock_is_taken_over(tmp_path, generation):
    def acquire(name):
        baton = file_baton.FileBaton(str(tmp_path / name))
        return build_lock.try_acquire(file_baton.FileBaton.try_acquire, baton) and baton

    (tmp_path / "foreign").touch()
    alive, dead = acquire("alive"), acquire("dead")
    os.close(dead.fd)
    assert not acquire("dead"), "a file system may not show the lock of a peer on another node"
    generation(2)
    assert not acquire("foreign")
    assert not acquire("alive")
    acquire("dead").release()
    alive.release()
    assert os.listdir(tmp_path) == ["foreign"]
