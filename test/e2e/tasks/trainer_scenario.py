"""The Hugging Face example, with its steps recorded."""

import flytekit
from transformers import Trainer, TrainerCallback

import saving
import trainer_task
from scenario_tasks import elastic

save_rng_state = Trainer._save_rng_state


class Steps(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        saving.on_step(state.global_step)


def after_the_weights(trainer, folder):
    saving.in_mid_save(trainer.state.global_step)
    save_rng_state(trainer, folder)


@flytekit.task(task_config=elastic)
def fit() -> float:
    Trainer._save_rng_state = after_the_weights
    return saving.note_weights(trainer_task.train(saving.STEPS, saving.FOLDER, [Steps()]).model)
