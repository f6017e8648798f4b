import pytest

from _flyte_elastic.rank.activity import Doing, classify
from _flyte_elastic.rank.stopping import ThreadState

SITE, TASK = "/opt/lib/python3.11/site-packages/", "/root/train.py:main"
BARRIER = SITE + "torch/distributed/distributed_c10d.py:barrier"
SAVE = SITE + "torch/serialization.py:save"


@pytest.mark.parametrize(
    ("stack", "doing"),
    [
        ([], Doing.UNKNOWN),
        (["/root/train.py:save_and_train"], Doing.UNKNOWN),
        ([SITE + "torch/serialization.py:load"], Doing.UNKNOWN),
        ([SITE + "torch/distributed/distributed_c10d.py:get_rank"], Doing.UNKNOWN),
        ([SITE + "torch/autograd/__init__.py:backward", SITE + "torch/utils/checkpoint.py:checkpoint"], Doing.STEPPING),
        ([SITE + "transformers/trainer.py:training_step"], Doing.STEPPING),
        ([SITE + "pytorch_lightning/loops/optimization/automatic.py:run"], Doing.STEPPING),
        ([SAVE, SITE + "lightning/pytorch/loops/optimization/manual.py:run"], Doing.SAVING),
        ([SITE + "boto3/s3/inject.py:upload_file"], Doing.SAVING),
        (["/opt/lib/python3.11/threading.py:wait", SITE + "fsspec/asyn.py:_put"], Doing.SAVING),
        (["/opt/lib/python3.11/threading.py:wait", SITE + "fsspec/asyn.py:_get"], Doing.RESTING),
        (
            ["/opt/lib/python3.11/threading.py:wait", "/opt/lib/python3.11/queue.py:get", SITE + "a.py:_uploader"],
            Doing.RESTING,
        ),
        ([BARRIER], Doing.WAITING),
        ([BARRIER, SITE + "torch/distributed/checkpoint/state_dict_saver.py:save"], Doing.WAITING_TO_SAVE),
        ([BARRIER, SITE + "torch/distributed/checkpoint/state_dict_loader.py:load"], Doing.WAITING),
    ],
)
def test_a_stack_shows_what_its_thread_does(stack, doing):
    assert classify([*stack, TASK]) == doing


def test_an_adapter_knows_of_saves_that_no_stack_shows():
    assert classify([TASK], in_save=True) == Doing.SAVING


@pytest.mark.parametrize(
    ("thread", "gently", "device_behind_for", "may_be_killed"),
    [
        (ThreadState(Doing.STEPPING), False, 0, True),
        (ThreadState(Doing.WAITING, still_for=0.01), False, 0, False),
        (ThreadState(Doing.WAITING, still_for=0.2), False, 0, True),
        (ThreadState(Doing.WAITING_TO_SAVE, still_for=1), False, 0, False),
        (ThreadState(Doing.WAITING_TO_SAVE, still_for=3), False, 0, True),
        (ThreadState(Doing.WAITING_TO_SAVE, still_for=300), True, 0, False),
        (ThreadState(Doing.UNKNOWN, still_for=20), False, 0, False),
        (ThreadState(Doing.UNKNOWN, still_for=20), False, 2, True),
        (ThreadState(Doing.UNKNOWN, still_for=0.1), False, 2, False),
        (ThreadState(Doing.SAVING, still_for=20), False, 20, False),
    ],
)
def test_only_a_rank_in_a_step_or_a_wait_is_killed(thread, gently, device_behind_for, may_be_killed):
    assert thread.is_in_step(gently, device_behind_for) == may_be_killed


@pytest.mark.parametrize(
    ("thread", "is_waited_for"),
    [
        (ThreadState(Doing.SAVING, is_daemon=True), True),
        (ThreadState(Doing.UNKNOWN), True),
        (ThreadState(Doing.UNKNOWN, is_daemon=True), False),
        (ThreadState(Doing.RESTING), False),
        (ThreadState(Doing.WAITING_TO_SAVE, still_for=3), False),
    ],
)
def test_a_thread_that_may_be_saving_is_waited_for(thread, is_waited_for):
    assert thread.may_be_saving(gently=False) == is_waited_for
